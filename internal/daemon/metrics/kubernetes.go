package metrics

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/berth-scheduler/berth/internal/kube"
)

var (
	leading       = prometheus.NewDesc("berth_kubernetes_leading", "1 on the replica that places gangs.", nil, nil)
	connected     = prometheus.NewDesc("berth_kubernetes_connected", "1 while the API server answers.", nil, nil)
	groupsWaiting = prometheus.NewDesc("berth_kubernetes_groups_waiting", "Gangs that have a pod for which no node has been chosen, for any reason. Only the leader counts them.", nil, nil)
	groupsRefused = prometheus.NewDesc("berth_kubernetes_groups_refused", "Those waiting gangs that have a pod that cannot be placed as it is.", nil, nil)
	groupOutcomes = prometheus.NewDesc("berth_kubernetes_groups_total", "Plans recorded, stuck gangs evicted, and gangs preempted, by this replica.", []string{"outcome"}, nil)
)

// WatchCluster adds the metrics of a replica's part in a Kubernetes cluster.
func (m *Metrics) WatchCluster(read func() kube.State) {
	m.registry.MustRegister(prometheus.CollectorFunc(func(out chan<- prometheus.Metric) {
		s := read()
		out <- prometheus.MustNewConstMetric(leading, prometheus.GaugeValue, oneIf(s.Leading))
		out <- prometheus.MustNewConstMetric(connected, prometheus.GaugeValue, oneIf(s.Connected))
		out <- prometheus.MustNewConstMetric(groupsWaiting, prometheus.GaugeValue, float64(s.Waiting))
		out <- prometheus.MustNewConstMetric(groupsRefused, prometheus.GaugeValue, float64(s.Refused))
		for outcome, count := range map[string]int64{"placed": s.Placed, "evicted": s.Evicted, "preempted": s.Preempted} {
			out <- prometheus.MustNewConstMetric(groupOutcomes, prometheus.CounterValue, float64(count), outcome)
		}
	}))
}
