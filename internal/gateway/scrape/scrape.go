// Package scrape asks a model server about itself. Its Prometheus metrics give its load and its adapters, and /v1/models gives what it serves.
package scrape

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
)

// The metric names that plugins see.
const (
	QueueDepth      = "queue_depth"
	runningRequests = "running_requests"
	KVCacheUsage    = "kv_cache_usage"
	MaxAdapters     = "max_adapters"
	// adapters is the series whose labels list LoRA adapters.
	adapters = "adapters"
)

// The kinds of server.
const (
	vLLM     = "vllm"
	SGLang   = "sglang"
	LlamaCpp = "llama.cpp"
)

var presets = map[string]map[string]string{
	vLLM: {
		QueueDepth: "vllm:num_requests_waiting", runningRequests: "vllm:num_requests_running",
		KVCacheUsage: "vllm:kv_cache_usage_perc", adapters: "vllm:lora_requests_info",
	},
	SGLang:   {QueueDepth: "sglang:num_queue_reqs", runningRequests: "sglang:num_running_reqs", KVCacheUsage: "sglang:token_usage"},
	LlamaCpp: {QueueDepth: "llamacpp:requests_deferred", runningRequests: "llamacpp:requests_processing"},
}

// Facts is the result of one scrape. Active and Waiting list LoRA adapters.
type Facts struct {
	Metrics                 map[string]float64
	Models, Active, Waiting []string
}

// Settings are for [New].
type Settings struct {
	Transport http.RoundTripper
	// Engine is the kind of server.
	Engine, MetricsPath string
	// Overrides add metrics to that kind's preset, or change which series a metric is read from.
	Overrides map[string]string
	// Key returns the servers' API key, or "" if they have none.
	Key func() string
}

// A Scraper reads servers of one kind.
type Scraper struct {
	Settings
	selectors map[string]selector
	series    map[string]bool
}

// A selector is a series' name, and labels that it must have.
type selector struct {
	name   string
	labels map[string]string
}

var selectorPattern = regexp.MustCompile(`^([a-zA-Z_:][a-zA-Z0-9_:]*)(?:\{(\s*\w+\s*=[^,{}]*(?:,\s*\w+\s*=[^,{}]*)*)\})?$`)

// New checks the settings, and returns a scraper.
func New(settings Settings) (*Scraper, error) {
	if presets[settings.Engine] == nil {
		return nil, fmt.Errorf("engine is %q; want %q, %q or %q", settings.Engine, vLLM, SGLang, LlamaCpp)
	}
	if !strings.HasPrefix(settings.MetricsPath, "/") {
		return nil, fmt.Errorf("metrics_path is %q; want one that starts with a slash", settings.MetricsPath)
	}
	s := &Scraper{settings, map[string]selector{}, map[string]bool{}}
	spelled := maps.Clone(presets[settings.Engine])
	maps.Copy(spelled, settings.Overrides)
	for fact, text := range spelled {
		parts := selectorPattern.FindStringSubmatch(text)
		if parts == nil {
			return nil, fmt.Errorf("metrics.%s is %q; want a name, or one such as name{label=value}", fact, text)
		}
		sel := selector{parts[1], map[string]string{}}
		for pair := range strings.SplitSeq(parts[2], ",") {
			if label, value, ok := strings.Cut(pair, "="); ok {
				sel.labels[strings.TrimSpace(label)] = strings.Trim(value, ` "`)
			}
		}
		s.selectors[fact], s.series[sel.name] = sel, true
	}
	return s, nil
}

// Scrape reads one server's metrics.
func (s *Scraper) Scrape(ctx context.Context, address string) (facts Facts, err error) {
	err = s.get(ctx, address, s.MetricsPath, "text/plain; version=0.0.4", func(page io.Reader) error {
		facts, err = s.parse(page)
		return err
	})
	return facts, err
}

func (s *Scraper) parse(body io.Reader) (Facts, error) {
	// Parse only the lines of the wanted series. Nearly all of the text is histograms, and
	// parsing them would take most of the time.
	var wanted bytes.Buffer
	lines := bufio.NewScanner(body)
	for lines.Scan() {
		if end := bytes.IndexAny(lines.Bytes(), "{ \t"); end > 0 && s.series[string(lines.Bytes()[:end])] {
			wanted.Write(lines.Bytes())
			wanted.WriteByte('\n')
		}
	}
	var parser expfmt.TextParser
	families, err := parser.TextToMetricFamilies(&wanted)
	if err := cmp.Or(lines.Err(), err); err != nil {
		return Facts{}, err
	}
	facts := Facts{Metrics: map[string]float64{}}
	for fact, sel := range s.selectors {
		facts.read(fact, slices.DeleteFunc(slices.Clone(families[sel.name].GetMetric()), sel.rejects))
	}
	if len(facts.Metrics) == 0 {
		return Facts{}, fmt.Errorf("it has none of the metrics %s; check engine", strings.Join(slices.Sorted(maps.Keys(s.series)), ", "))
	}
	return facts, nil
}

func (sel selector) rejects(m *dto.Metric) bool {
	for name, value := range sel.labels {
		if label(m, name) != value {
			return true
		}
	}
	return false
}

func label(m *dto.Metric, name string) string {
	for _, pair := range m.GetLabel() {
		if pair.GetName() == name {
			return pair.GetValue()
		}
	}
	return ""
}
