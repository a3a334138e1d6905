package metrics

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/berth-scheduler/berth"
)

var (
	candidates   = prometheus.NewDesc("berth_candidates", "Candidates.", nil, nil)
	reservations = prometheus.NewDesc("berth_reservations", "Reservations.", nil, nil)
	guestMemory  = prometheus.NewDesc("berth_plugin_memory_bytes", "Linear memory of a plugin's instances.", []string{"profile", "plugin"}, nil)
	failing      = prometheus.NewDesc("berth_plugin_failing", "1 from a plugin's failure until its next success.", []string{"profile", "plugin"}, nil)
	stale        = prometheus.NewDesc("berth_plugin_stale", "1 if a plugin is a cached copy, because its registry could not be reached.", []string{"profile", "plugin"}, nil)
)

// Watch adds the gauges that are read from a scheduler at each scrape.
func (m *Metrics) Watch(s *berth.Scheduler) {
	m.Track(s.Plugins())
	m.registry.MustRegister(prometheus.CollectorFunc(func(out chan<- prometheus.Metric) {
		gauge := func(d *prometheus.Desc, value int64, labels ...string) {
			out <- prometheus.MustNewConstMetric(d, prometheus.GaugeValue, float64(value), labels...)
		}
		c, r := s.Size()
		gauge(candidates, int64(c))
		gauge(reservations, int64(r))
		collectResources(s.Resources(), out)
		collectRollouts(s, out)
		for _, p := range s.Plugins() {
			gauge(guestMemory, p.Memory, p.Profile, p.Name)
			gauge(failing, map[bool]int64{true: 1}[p.Health.Failing], p.Profile, p.Name)
			gauge(stale, map[bool]int64{true: 1}[p.Stale], p.Profile, p.Name)
		}
	}))
}

// Add adds the metrics of a part that keeps its own, such as the gateway.
func (m *Metrics) Add(collectors ...prometheus.Collector) { m.registry.MustRegister(collectors...) }

// WatchLog adds the decision log's counter, until stop is called.
func (m *Metrics) WatchLog(lost func() int64) (stop func() error) {
	counter := prometheus.NewCounterFunc(
		prometheus.CounterOpts{Name: "berth_decision_log_lost_total", Help: "Records that the decision log dropped."},
		func() float64 { return float64(lost()) })
	m.registry.MustRegister(counter)
	return func() error {
		m.registry.Unregister(counter)
		return nil
	}
}
