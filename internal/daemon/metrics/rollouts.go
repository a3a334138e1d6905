package metrics

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/berth-scheduler/berth"
)

var (
	shadowDecisions = prometheus.NewDesc("berth_shadow_decisions_total", "Live decisions of a profile that has a shadow, by how the shadow fared.", []string{"profile", "shadow", "outcome"}, nil)
	rolledBack      = prometheus.NewDesc("berth_rolled_back", "1 while an earlier policy runs in place of the one in the files.", nil, nil)
)

func collectRollouts(s *berth.Scheduler, all chan<- prometheus.Metric) {
	for _, r := range s.Shadows() {
		for outcome, count := range map[string]int64{"same": r.Compared - r.Different, "different": r.Different - r.Failed, "failed": r.Failed, "skipped": r.Skipped} {
			all <- prometheus.MustNewConstMetric(shadowDecisions, prometheus.CounterValue, float64(count), r.Profile, r.Shadow, outcome)
		}
	}
	_, inForce := s.RolledBack()
	all <- prometheus.MustNewConstMetric(rolledBack, prometheus.GaugeValue, map[bool]float64{true: 1}[inForce])
}
