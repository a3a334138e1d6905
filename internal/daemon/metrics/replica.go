package metrics

import "github.com/prometheus/client_golang/prometheus"

// Replica holds the metrics of a daemon whose state is in etcd.
type Replica struct {
	Leads, CanLead      bool
	Terms               int64
	Replicas, Differing int
}

var (
	replicaLeading    = prometheus.NewDesc("berth_replica_leading", "1 on the replica that leads.", nil, nil)
	replicaCanLead    = prometheus.NewDesc("berth_replica_can_lead", "1 on a replica that leads, or is in line with a copy that fits its configuration.", nil, nil)
	replicaTerms      = prometheus.NewDesc("berth_replica_terms_total", "Times that this replica became the leader.", nil, nil)
	replicas          = prometheus.NewDesc("berth_replicas", "Replicas that have joined.", nil, nil)
	replicasDiffering = prometheus.NewDesc("berth_replicas_differing", "Replicas whose configuration or plugins differ from this one's.", nil, nil)
)

// WatchReplica adds the metrics of a replica.
func (m *Metrics) WatchReplica(read func() Replica) {
	m.registry.MustRegister(prometheus.CollectorFunc(func(out chan<- prometheus.Metric) {
		r := read()
		out <- prometheus.MustNewConstMetric(replicaLeading, prometheus.GaugeValue, oneIf(r.Leads))
		out <- prometheus.MustNewConstMetric(replicaCanLead, prometheus.GaugeValue, oneIf(r.CanLead))
		out <- prometheus.MustNewConstMetric(replicaTerms, prometheus.CounterValue, float64(r.Terms))
		out <- prometheus.MustNewConstMetric(replicas, prometheus.GaugeValue, float64(r.Replicas))
		out <- prometheus.MustNewConstMetric(replicasDiffering, prometheus.GaugeValue, float64(r.Differing))
	}))
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}
