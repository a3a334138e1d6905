// Package scrape reads a model server's load, models and adapters from its Prometheus metrics.
package scrape

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
)

// The metric names that plugins see.
const (
	QueueDepth   = "queue_depth"
	KVCacheUsage = "kv_cache_usage"
	MaxAdapters  = "max_adapters"
	// adapters is the series whose labels list LoRA adapters.
	adapters = "adapters"
)

const (
	timeout  = time.Second
	maxBytes = 4 << 20
)

var presets = map[string]map[string]string{
	"vllm": {
		QueueDepth: "vllm:num_requests_waiting", "running_requests": "vllm:num_requests_running",
		KVCacheUsage: "vllm:kv_cache_usage_perc", adapters: "vllm:lora_requests_info",
	},
	"sglang": {QueueDepth: "sglang:num_queue_reqs", "running_requests": "sglang:num_running_reqs", KVCacheUsage: "sglang:token_usage"},
}

// Facts is the result of one scrape. Active and Waiting list LoRA adapters.
type Facts struct {
	Metrics                 map[string]float64
	Models, Active, Waiting []string
}

// A Scraper reads servers of one kind.
type Scraper struct {
	client    *http.Client
	path      string
	selectors map[string]selector
	series    map[string]bool
}

// A selector is a series' name, and labels that it must have.
type selector struct {
	name   string
	labels map[string]string
}

var selectorPattern = regexp.MustCompile(`^([a-zA-Z_:][a-zA-Z0-9_:]*)(?:\{(\s*\w+\s*=[^,{}]*(?:,\s*\w+\s*=[^,{}]*)*)\})?$`)

// New returns a scraper for a kind of model server, "vllm" or "sglang". The overrides add
// metrics to that kind's preset, or change which series a metric is read from.
func New(transport http.RoundTripper, engine, path string, overrides map[string]string) (*Scraper, error) {
	if presets[engine] == nil {
		return nil, fmt.Errorf(`engine is %q; want "vllm" or "sglang"`, engine)
	}
	if !strings.HasPrefix(path, "/") {
		return nil, fmt.Errorf("metrics_path is %q; want one that starts with a slash", path)
	}
	stay := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	s := &Scraper{&http.Client{Transport: transport, Timeout: timeout, CheckRedirect: stay}, path, map[string]selector{}, map[string]bool{}}
	spelled := maps.Clone(presets[engine])
	maps.Copy(spelled, overrides)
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

// ErrUnreachable means that a server did not answer, or answered with a 5xx status. A server
// that is up but has no usable metrics gives a different error.
var ErrUnreachable = errors.New("unreachable")

// Scrape reads one server.
func (s *Scraper) Scrape(ctx context.Context, address string) (Facts, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+address+s.path, nil)
	if err != nil {
		return Facts{}, err
	}
	request.Header.Set("Accept", "text/plain; version=0.0.4")
	response, err := s.client.Do(request)
	if err != nil {
		return Facts{}, fmt.Errorf("%w: %w", ErrUnreachable, err)
	}
	defer response.Body.Close()
	if response.StatusCode >= http.StatusInternalServerError {
		return Facts{}, fmt.Errorf("%w: %s answers %s", ErrUnreachable, s.path, response.Status)
	} else if response.StatusCode != http.StatusOK {
		return Facts{}, fmt.Errorf("%s answers %s", s.path, response.Status)
	}
	return s.parse(response.Body)
}

func (s *Scraper) parse(body io.Reader) (Facts, error) {
	// Parse only the lines of the wanted series. Nearly all of the text is histograms, and
	// parsing them would take most of the time.
	var wanted bytes.Buffer
	limited := &io.LimitedReader{R: body, N: maxBytes + 1}
	lines := bufio.NewScanner(limited)
	for lines.Scan() {
		if end := bytes.IndexAny(lines.Bytes(), "{ \t"); end > 0 && s.series[string(lines.Bytes()[:end])] {
			wanted.Write(lines.Bytes())
			wanted.WriteByte('\n')
		}
	}
	if limited.N == 0 {
		return Facts{}, fmt.Errorf("the metrics are over the limit of %d MiB", maxBytes>>20)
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

// read sets one fact from the series that match its selector. All of them are untyped, because
// parse drops the "# TYPE" lines.
func (f *Facts) read(fact string, series []*dto.Metric) {
	if len(series) == 0 {
		return
	}
	if fact == adapters {
		// The server keeps reporting old series. Each one's value is a timestamp, so the largest is current.
		latest := slices.MaxFunc(series, func(a, b *dto.Metric) int { return cmp.Compare(a.GetUntyped().GetValue(), b.GetUntyped().GetValue()) })
		f.Active, f.Waiting = names(label(latest, "running_lora_adapters")), names(label(latest, "waiting_lora_adapters"))
		if slots, err := strconv.Atoi(label(latest, "max_lora")); err == nil {
			f.Metrics[MaxAdapters] = float64(slots)
		}
		return
	}
	value := slices.MaxFunc(series, func(a, b *dto.Metric) int { return cmp.Compare(a.GetTimestampMs(), b.GetTimestampMs()) }).GetUntyped().GetValue()
	if math.Abs(value) <= math.MaxFloat64 { // NaN and Inf are missing, as in the engine
		f.Metrics[fact] = value
	}
	for _, m := range series {
		if name := label(m, "model_name"); name != "" && !slices.Contains(f.Models, name) && len(f.Models) < 64 {
			f.Models = append(f.Models, name)
		}
	}
}

func names(list string) (names []string) {
	for name := range strings.SplitSeq(list, ",") {
		name = strings.TrimSpace(name)
		if name != "" {
			names = append(names, name)
		}
	}
	return names
}
