package berth

import (
	"cmp"
	"fmt"
	"math"
	"time"
)

// GatewayConfig is the [gateway] table, which docs/inference.md explains. Only the daemon uses
// it; a [Scheduler] ignores it.
type GatewayConfig struct {
	Listen       string `toml:"listen"`
	ExtProc      string `toml:"ext_proc"`
	HealthListen string `toml:"health_listen"`
	BodyMode     string `toml:"body_mode"`
	TokenFile    string `toml:"token_file"`
	Insecure     bool   `toml:"insecure"`
	TLSCert      string `toml:"tls_cert"`
	TLSKey       string `toml:"tls_key"`

	MaxBody       int64         `toml:"max_body"`
	MaxConcurrent int           `toml:"max_concurrent"`
	ReadTimeout   time.Duration `toml:"read_timeout"`

	// Wait is 0 if requests don't wait, and MaxInFlight is 0 for no limit.
	Wait            time.Duration `toml:"wait"`
	MaxInFlight     int           `toml:"max_in_flight"`
	MaxWaiting      int           `toml:"max_waiting"`
	MaxWaitingBytes int64         `toml:"max_waiting_bytes"`

	Retries          int           `toml:"retries"`
	TakeOutFor       time.Duration `toml:"take_out_for"`
	IdleTimeout      time.Duration `toml:"idle_timeout"`
	FirstByteTimeout time.Duration `toml:"first_byte_timeout"`
	ExtProcFallbacks bool          `toml:"ext_proc_fallbacks"`

	PrefillProfile   string `toml:"prefill_profile"`
	PrefillMinTokens int    `toml:"prefill_min_tokens"`

	Profile      string            `toml:"profile"`
	Headers      map[string]string `toml:"headers"`
	Priorities   map[string]int    `toml:"priorities"`
	BlockBytes   int               `toml:"block_bytes"`
	MaxBlocks    int               `toml:"max_blocks"`
	ScrapeEvery  time.Duration     `toml:"scrape_every"`
	StaleAfter   time.Duration     `toml:"stale_after"`
	ResolveEvery time.Duration     `toml:"resolve_every"`
	Endpoints    []EndpointsConfig `toml:"endpoints"`
}

// EndpointsConfig is one [[gateway.endpoints]] table: a group of model servers that share
// their settings.
type EndpointsConfig struct {
	Addresses   []string
	DNS         string
	Selector    string
	Namespace   string
	Port        int
	Engine      string
	MetricsPath string
	Metrics     map[string]string
	Labels      map[string]string
	Models      []string
	Adapters    []string
	APIKeyFile  string
}

// A configuration may name these profiles without defining them.
const (
	gatewayProfile = "gateway"
	prefillProfile = "prefill"
)

func readGateway(t *table, profiles map[string]Profile) *GatewayConfig {
	if t.values == nil {
		return nil
	}
	defer t.finish()
	g := &GatewayConfig{
		Listen:        t.text("listen"),
		ExtProc:       t.text("ext_proc"),
		HealthListen:  t.text("health_listen"),
		BodyMode:      cmp.Or(t.text("body_mode"), "full-duplex-streamed"),
		TokenFile:     t.path("token_file", ""),
		Insecure:      t.boolean("insecure"),
		TLSCert:       t.path("tls_cert", ""),
		TLSKey:        t.path("tls_key", ""),
		MaxBody:       cmp.Or(t.size("max_body"), 16<<20),
		MaxConcurrent: cmp.Or(t.count("max_concurrent"), 10_000),
		ReadTimeout:   cmp.Or(t.duration("read_timeout"), 30*time.Second),
		Profile:       cmp.Or(t.text("profile"), gatewayProfile),
		Headers:       entries(t.table("headers"), (*table).text),
		Priorities:    entries(t.table("priorities"), (*table).whole),
		BlockBytes:    cmp.Or(t.count("block_bytes"), 256),
		MaxBlocks:     cmp.Or(t.count("max_blocks"), 512),
		ScrapeEvery:   cmp.Or(t.duration("scrape_every"), 100*time.Millisecond),
		StaleAfter:    cmp.Or(t.duration("stale_after"), 2*time.Second),
		ResolveEvery:  cmp.Or(t.duration("resolve_every"), 5*time.Second),

		Wait:            max(t.durationOrNone("wait"), 0),
		MaxInFlight:     t.count("max_in_flight"),
		MaxWaiting:      cmp.Or(t.count("max_waiting"), 5000),
		MaxWaitingBytes: cmp.Or(t.size("max_waiting_bytes"), 256<<20),

		Retries:          t.whole("retries"),
		TakeOutFor:       cmp.Or(t.duration("take_out_for"), 5*time.Second),
		IdleTimeout:      cmp.Or(t.duration("idle_timeout"), 2*time.Minute),
		ExtProcFallbacks: t.boolean("ext_proc_fallbacks"),

		PrefillProfile:   t.text("prefill_profile"),
		PrefillMinTokens: cmp.Or(t.count("prefill_min_tokens"), 128),
	}
	// A server sends the whole of an answer that is not streamed at once, when it has finished.
	g.FirstByteTimeout = cmp.Or(t.duration("first_byte_timeout"), 5*min(g.IdleTimeout, math.MaxInt64/5))
	if !t.has("retries") {
		g.Retries = 2
	}
	if g.Listen == "" && g.ExtProc == "" {
		g.Listen = "127.0.0.1:7080"
	}
	for _, e := range t.tables("endpoints") {
		g.Endpoints = append(g.Endpoints, readEndpoints(e))
	}
	needProfile := func(key, name, defaultName string, byDefault Profile) {
		own, defined := profiles[name]
		// A table that is there only to try another policy must not change the live one.
		onlyTries := (own.Shadow != "" || own.Canary != Canary{}) && len(own.Filters)+len(own.Scorers) == 0 && own.Picker == nil
		if (!defined || onlyTries) && name == defaultName {
			byDefault.Shadow, byDefault.Canary, byDefault.StrictSpec = own.Shadow, own.Canary, own.StrictSpec
			profiles[name] = byDefault
		} else if !defined {
			t.found.add(t.keyOf(key), fmt.Errorf("there is no such profile; define it, or write %q for the default", defaultName))
		}
	}
	needProfile("profile", g.Profile, gatewayProfile, defaultGatewayProfile(g.hasSessions()))
	if g.PrefillProfile != "" {
		needProfile("prefill_profile", g.PrefillProfile, prefillProfile, defaultGatewayProfile(false))
	}
	return g
}

func readEndpoints(t *table) EndpointsConfig {
	defer t.finish()
	return EndpointsConfig{
		Addresses:   t.texts("addresses"),
		DNS:         t.text("dns"),
		Selector:    t.text("selector"),
		Namespace:   t.text("namespace"),
		Port:        t.count("port"),
		Engine:      cmp.Or(t.text("engine"), "vllm"),
		MetricsPath: cmp.Or(t.text("metrics_path"), "/metrics"),
		Metrics:     entries(t.table("metrics"), (*table).text),
		Labels:      entries(t.table("labels"), (*table).text),
		Models:      t.texts("models"),
		Adapters:    t.texts("adapters"),
		APIKeyFile:  t.path("api_key_file", ""),
	}
}
