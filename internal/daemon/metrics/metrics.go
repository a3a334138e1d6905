// Package metrics turns the daemon's events into Prometheus metrics. Label values come only
// from the configuration or from fixed lists, so that clients cannot create new series.
package metrics

import (
	"net/http"
	"strconv"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/engine"
	"github.com/berth-scheduler/berth/internal/state/durable"
)

// Metrics holds the daemon's metrics.
type Metrics struct {
	registry *prometheus.Registry

	decisions, lostRaces, clamps, faults, restarts *prometheus.CounterVec
	reloads, writes, responses                     *prometheus.CounterVec
	cycles, calls                                  *prometheus.HistogramVec
	writeTime                                      prometheus.Histogram
	records                                        prometheus.Counter
	reloadOK, reloading, lost                      prometheus.Gauge

	mu     sync.Mutex
	loaded []berth.PluginInfo
}

// New returns metrics whose counters are all zero.
func New() *Metrics {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	with, seconds := promauto.With(registry), prometheus.ExponentialBuckets(4e-6, 4, 11)
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return with.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
	}
	histogram := func(name, help string, labels ...string) *prometheus.HistogramVec {
		return with.NewHistogramVec(prometheus.HistogramOpts{Name: name, Help: help, Buckets: seconds}, labels)
	}
	m := &Metrics{
		registry:  registry,
		decisions: counter("berth_decisions_total", "Decisions.", "profile", "status", "dry_run"),
		cycles:    histogram("berth_cycle_duration_seconds", "Time to decide, without the write to the store.", "profile"),
		lostRaces: counter("berth_lost_races_total", "Cycles that ran again because a chosen candidate changed.", "profile"),
		calls:     histogram("berth_plugin_call_duration_seconds", "Time in a plugin's hook.", "profile", "plugin", "hook"),
		clamps:    counter("berth_plugin_clamps_total", "Scores that were missing or out of range.", "profile", "plugin"),
		faults:    counter("berth_plugin_faults_total", "Failures of plugins.", "profile", "plugin", "kind"),
		restarts:  counter("berth_plugin_restarts_total", "Instances started in place of one that ended.", "profile", "plugin"),
		reloads:   counter("berth_reloads_total", "Reloads.", "result"),
		reloadOK:  with.NewGauge(prometheus.GaugeOpts{Name: "berth_last_reload_successful", Help: "0 while the files on disk are refused."}),
		reloading: with.NewGauge(prometheus.GaugeOpts{Name: "berth_reload_in_progress", Help: "1 while plugins are being loaded."}),
		lost:      with.NewGauge(prometheus.GaugeOpts{Name: "berth_candidates_lost", Help: "Candidates that were not heard from within their ttl."}),
		writes:    counter("berth_store_writes_total", "Commits to the store.", "result"),
		records:   counter("berth_store_records_total", "Records in those commits.").WithLabelValues(),
		writeTime: with.NewHistogram(prometheus.HistogramOpts{Name: "berth_store_write_duration_seconds", Help: "Time to commit.", Buckets: seconds}),
		responses: counter("berth_http_responses_total", "Responses.", "route", "code"),
	}
	m.reloadOK.Set(1)
	for _, outcome := range []string{"ok", "error"} {
		m.reloads.WithLabelValues(outcome)
		m.writes.WithLabelValues(outcome)
	}
	return m
}

// Handler serves the metrics.
func (m *Metrics) Handler() http.Handler {
	return promhttp.HandlerFor(m.registry, promhttp.HandlerOpts{})
}

// Observer counts a scheduler's events.
func (m *Metrics) Observer() berth.Observer {
	return berth.Observer{
		Decided: func(e engine.DecisionEvent) {
			m.decisions.WithLabelValues(e.Profile, string(e.Status), strconv.FormatBool(e.DryRun)).Inc()
			m.cycles.WithLabelValues(e.Profile).Observe(e.Duration.Seconds())
			if e.LostRaces > 0 {
				m.lostRaces.WithLabelValues(e.Profile).Add(float64(e.LostRaces))
			}
		},
		Called: func(e engine.CallEvent) {
			m.calls.WithLabelValues(e.Profile, e.Plugin, string(e.Hook)).Observe(e.Duration.Seconds())
		},
		Clamped:   func(e engine.ClampEvent) { m.clamps.WithLabelValues(e.Profile, e.Plugin).Add(float64(e.Scores)) },
		Faulted:   func(e engine.FaultEvent) { m.faults.WithLabelValues(e.Profile, e.Plugin, string(e.Fault.Kind)).Inc() },
		Restarted: func(e engine.PluginRef) { m.restarts.WithLabelValues(e.Profile, e.Plugin).Inc() },
	}
}

func result(err error) string {
	if err != nil {
		return "error"
	}
	return "ok"
}

// Written counts a commit.
func (m *Metrics) Written(w durable.Write) {
	m.writes.WithLabelValues(result(w.Err)).Inc()
	m.records.Add(float64(w.Records))
	m.writeTime.Observe(w.Duration.Seconds())
}

// SetLost sets the number of candidates that are lost.
func (m *Metrics) SetLost(candidates int) { m.lost.Set(float64(candidates)) }

// Responded counts a response under its route's pattern.
func (m *Metrics) Responded(route string, code int) {
	m.responses.WithLabelValues(route, strconv.Itoa(code)).Inc()
}

// Reloading shows a reload as under way, until the function that it returns is called.
func (m *Metrics) Reloading() (done func()) {
	m.reloading.Inc()
	return m.reloading.Dec
}

// Reloaded counts a reload.
func (m *Metrics) Reloaded(err error) {
	m.reloads.WithLabelValues(result(err)).Inc()
	if err != nil {
		m.reloadOK.Set(0)
	} else {
		m.reloadOK.Set(1)
	}
}

// Track creates the series of the loaded plugins. It deletes the series of plugins and
// profiles that are gone, so that they don't pile up over many reloads.
func (m *Metrics) Track(loaded []berth.PluginInfo) {
	m.mu.Lock()
	defer m.mu.Unlock()
	present := map[engine.PluginRef]bool{}
	for _, p := range loaded {
		present[engine.PluginRef{Profile: p.Profile}], present[engine.PluginRef{Profile: p.Profile, Plugin: p.Name}] = true, true
		m.clamps.WithLabelValues(p.Profile, p.Name)
		m.restarts.WithLabelValues(p.Profile, p.Name)
		m.lostRaces.WithLabelValues(p.Profile)
	}
	vectors := []*prometheus.MetricVec{m.decisions.MetricVec, m.cycles.MetricVec, m.lostRaces.MetricVec, m.calls.MetricVec, m.clamps.MetricVec, m.faults.MetricVec, m.restarts.MetricVec}
	for _, p := range m.loaded {
		gone := prometheus.Labels{"profile": p.Profile}
		if present[engine.PluginRef{Profile: p.Profile, Plugin: p.Name}] {
			continue
		} else if present[engine.PluginRef{Profile: p.Profile}] {
			gone["plugin"] = p.Name
		}
		for _, v := range vectors {
			v.DeletePartialMatch(gone)
		}
	}
	m.loaded = loaded
}
