package metrics

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/berth-scheduler/berth/engine"
)

func resourceGauge(name, help string) *prometheus.Desc {
	return prometheus.NewDesc(name, help, []string{"resource"}, nil)
}

var (
	resourceCapacity    = resourceGauge("berth_resource_capacity", "The capacity of all candidates.")
	resourceUsed        = resourceGauge("berth_resource_used", "What is taken outside Berth.")
	resourceReserved    = resourceGauge("berth_resource_reserved", "What reservations take.")
	resourceUnavailable = resourceGauge("berth_resource_unavailable", "The idle room on candidates that are cordoned or lost.")
	resourceFree        = resourceGauge("berth_resource_free", "The idle room on all other candidates.")
)

// maxResources bounds the series, because clients choose the names of resources.
const maxResources = 64

func collectResources(uses []engine.ResourceUse, all chan<- prometheus.Metric) {
	for _, u := range uses[:min(len(uses), maxResources)] {
		gauge := func(d *prometheus.Desc, value float64) {
			all <- prometheus.MustNewConstMetric(d, prometheus.GaugeValue, value, u.Name)
		}
		gauge(resourceCapacity, u.Capacity)
		gauge(resourceUsed, u.Used)
		gauge(resourceReserved, u.Reserved)
		gauge(resourceUnavailable, u.Unavailable)
		gauge(resourceFree, u.Free)
	}
}
