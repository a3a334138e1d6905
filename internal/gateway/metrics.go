package gateway

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/berth-scheduler/berth"
)

// otherModel is the label for a name that no server or setting has. Clients cannot create series.
const otherModel = "other"

type metrics struct {
	firstToken, waited                *prometheus.HistogramVec
	tokens, errors, retries, refusals *prometheus.CounterVec
	waiting                           *prometheus.GaugeVec
}

func newMetrics(c *berth.GatewayConfig) *metrics {
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return prometheus.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
	}
	histogram := func(name, help string, labels ...string) *prometheus.HistogramVec {
		return prometheus.NewHistogramVec(prometheus.HistogramOpts{Name: name, Help: help, Buckets: prometheus.ExponentialBuckets(0.005, 2, 16)}, labels)
	}
	m := &metrics{
		firstToken: histogram("berth_gateway_time_to_first_token_seconds", "Time from a request's arrival to the first byte of a good answer.", "model", "endpoint", "stream"),
		waited:     histogram("berth_gateway_wait_seconds", "Time in the gateway's queue, of the requests that entered it.", "model"),
		tokens:     counter("berth_gateway_tokens_total", "Tokens, as servers report them or else estimated.", "model", "endpoint", "kind"),
		errors:     counter("berth_gateway_errors_total", "Attempts that failed.", "model", "endpoint", "cause"),
		retries:    counter("berth_gateway_retries_total", "Requests that were sent again after they failed on this endpoint.", "model", "endpoint"),
		refusals:   counter("berth_gateway_refusals_total", "Requests that got no endpoint because of load, or because there was none.", "model", "reason"),
		waiting:    prometheus.NewGaugeVec(prometheus.GaugeOpts{Name: "berth_gateway_requests_waiting", Help: "Requests that wait for an endpoint."}, []string{"model"}),
	}
	m.waiting.WithLabelValues(otherModel) // an autoscaler needs a 0, and not a missing series
	for _, e := range c.Endpoints {
		for _, name := range e.Models {
			m.waiting.WithLabelValues(name)
		}
	}
	return m
}

func (m *metrics) observeFirstToken(model, endpoint string, stream bool, delay time.Duration) {
	m.firstToken.WithLabelValues(model, endpoint, strconv.FormatBool(stream)).Observe(delay.Seconds())
}

func (m *metrics) countTokens(model, endpoint string, prompt, output int) {
	m.tokens.WithLabelValues(model, endpoint, "prompt").Add(float64(prompt))
	m.tokens.WithLabelValues(model, endpoint, "output").Add(float64(output))
}

func (m *metrics) countRefusal(model string, err error) {
	if reason := RefusalOf(err).dropped; reason != "" {
		m.refusals.WithLabelValues(model, strings.TrimPrefix(string(reason), "rejected-")).Inc()
	}
}

// forget deletes an endpoint's series, so that they don't pile up as pods come and go.
func (m *metrics) forget(endpoint string) {
	for _, v := range []*prometheus.MetricVec{m.firstToken.MetricVec, m.tokens.MetricVec, m.errors.MetricVec, m.retries.MetricVec} {
		v.DeletePartialMatch(prometheus.Labels{"endpoint": endpoint})
	}
}

// countRetry leaves out an endpoint that has been removed, whose series would stay for good.
func (p *pool) countRetry(model string, failedOn *endpoint) {
	p.mu.RLock()
	defer p.mu.RUnlock()
	if p.endpoints[failedOn.address] != nil {
		p.metrics.retries.WithLabelValues(model, failedOn.address).Inc()
	}
}

func (p *pool) labelOf(model string) string {
	p.mu.RLock()
	defer p.mu.RUnlock()
	if p.knows(model) != 0 || slices.ContainsFunc(p.groups, func(g *group) bool { return g.lastCatalog.knows(model) != 0 }) {
		return strings.ToValidUTF8(model, "?")
	}
	return otherModel
}

var (
	endpointsGauge  = prometheus.NewDesc("berth_gateway_endpoints", "The gateway's endpoints.", []string{"state"}, nil)
	inFlightGauge   = prometheus.NewDesc("berth_gateway_requests_in_flight", "Requests on all endpoints.", nil, nil)
	onEndpointGauge = prometheus.NewDesc("berth_gateway_endpoint_requests", "Requests on one endpoint.", []string{"endpoint", "state"}, nil)
)

// Collectors returns the gateway's metrics.
func (p *pool) Collectors() []prometheus.Collector {
	m := p.metrics
	return []prometheus.Collector{m.firstToken, m.waited, m.tokens, m.errors, m.retries, m.refusals, m.waiting, gauges{p}}
}

// gauges are read from the pool at each scrape.
type gauges struct{ *pool }

func (g gauges) Describe(out chan<- *prometheus.Desc) {
	out <- endpointsGauge
	out <- inFlightGauge
	out <- onEndpointGauge
}

func (g gauges) Collect(out chan<- prometheus.Metric) {
	for _, m := range g.read() { // sending may block, so it is done without the lock
		out <- m
	}
}

func (g gauges) read() (all []prometheus.Metric) {
	gauge := func(d *prometheus.Desc, value int, labels ...string) {
		all = append(all, prometheus.MustNewConstMetric(d, prometheus.GaugeValue, float64(value), labels...))
	}
	g.mu.RLock()
	defer g.mu.RUnlock()
	inState, members := map[string]int{stateReady: 0, stateUnreachable: 0, stateTakenOut: 0}, 0
	for _, c := range g.engine.Candidates(berth.Page{}) {
		state := g.stateOf(g.endpoints[c.ID])
		inState[state]++
		members += c.Members
		gauge(onEndpointGauge, c.Members, c.ID, state)
	}
	for state, count := range inState {
		gauge(endpointsGauge, count, state)
	}
	gauge(inFlightGauge, members)
	return all
}
