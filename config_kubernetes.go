package berth

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/berth-scheduler/berth/engine"
)

// KubernetesConfig is the [kubernetes] table, which docs/kubernetes.md explains. Only the
// daemon uses it; a [Scheduler] ignores it.
type KubernetesConfig struct {
	Kubeconfig  string `toml:"kubeconfig"`
	Context     string `toml:"context"`
	Namespace   string `toml:"namespace"`
	QPS         int    `toml:"qps"`
	GatewayOnly bool   `toml:"gateway_only"`

	Listen   string `toml:"listen"`
	TLSCert  string `toml:"tls_cert"`
	TLSKey   string `toml:"tls_key"`
	ClientCA string `toml:"client_ca"`
	Insecure bool   `toml:"insecure"`

	WebhookListen        string `toml:"webhook_listen"`
	WebhookSchedulerName string `toml:"webhook_scheduler_name"`

	Profile       string        `toml:"profile"`
	Shortlist     int           `toml:"shortlist"`
	GangProfile   string        `toml:"gang_profile"`
	BindTimeout   time.Duration `toml:"bind_timeout"`
	Lease         string        `toml:"lease"`
	LeaseDuration time.Duration `toml:"lease_duration"`

	// IgnoredResources is a pointer so that the struct stays comparable. It may be nil.
	IgnoredResources *[]string `toml:"ignored_resources"`
}

func readKubernetes(t *table, profiles map[string]Profile) *KubernetesConfig {
	if t.values == nil {
		return nil
	}
	defer t.finish()
	k := &KubernetesConfig{
		Kubeconfig:  t.path("kubeconfig", ""),
		Context:     t.text("context"),
		Namespace:   t.text("namespace"),
		QPS:         cmp.Or(t.count("qps"), 200),
		GatewayOnly: t.boolean("gateway_only"),
	}
	// The other keys would have no effect. They are left unread, so that finish reports them.
	if k.GatewayOnly {
		return k
	}
	k.Listen = cmp.Or(t.text("listen"), "127.0.0.1:7071")
	k.TLSCert, k.TLSKey, k.ClientCA, k.Insecure = t.path("tls_cert", ""), t.path("tls_key", ""), t.path("client_ca", ""), t.boolean("insecure")
	readWebhook(t, k)
	k.Shortlist = t.count("shortlist")
	if names := t.texts("ignored_resources"); len(names) > 0 {
		k.IgnoredResources = &names
	}
	k.BindTimeout = cmp.Or(t.duration("bind_timeout"), 2*time.Minute)
	k.Lease, k.LeaseDuration = cmp.Or(t.text("lease"), "berth"), cmp.Or(t.seconds("lease_duration"), 15*time.Second)

	k.Profile, k.GangProfile = cmp.Or(t.text("profile"), engine.DefaultProfile), t.text("gang_profile")
	if _, defined := profiles[k.Profile]; !defined {
		t.found.add(t.keyOf("profile"), errors.New("there is no profile "+k.Profile+" for the pods that name none; define it, or name another here"))
	}
	if _, defined := profiles[cmp.Or(k.GangProfile, "gang")]; defined {
		k.GangProfile = cmp.Or(k.GangProfile, "gang")
	} else if k.GangProfile != "" {
		t.wrong("gang_profile", "the name of a profile: "+strings.Join(slices.Sorted(maps.Keys(profiles)), ", "))
	}
	k.GangProfile = cmp.Or(k.GangProfile, k.Profile)
	return k
}
