package metrics

import (
	"cmp"
	"slices"

	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"

	"github.com/berth-scheduler/berth/engine"
)

// A Latency sums up berth_plugin_call_duration_seconds for one hook of a plugin.
type Latency struct {
	Hook  string  `json:"hook"`
	Calls uint64  `json:"calls"`
	Mean  float64 `json:"mean_seconds"`
	// These two are upper bounds of the histogram's buckets. One that would be above the last bucket is 0.
	MedianAtMost float64 `json:"median_at_most_seconds,omitempty"`
	P99AtMost    float64 `json:"p99_at_most_seconds,omitempty"`
}

// Latencies returns, for each plugin that has been called, its hooks sorted by name.
func (m *Metrics) Latencies() map[engine.PluginRef][]Latency {
	collected := make(chan prometheus.Metric, 64)
	go func() {
		m.calls.Collect(collected)
		close(collected)
	}()
	latencies := map[engine.PluginRef][]Latency{}
	for metric := range collected {
		var series dto.Metric
		if metric.Write(&series) != nil || series.GetHistogram().GetSampleCount() == 0 {
			continue
		}
		labels := map[string]string{}
		for _, pair := range series.GetLabel() {
			labels[pair.GetName()] = pair.GetValue()
		}
		h, plugin := series.GetHistogram(), engine.PluginRef{Profile: labels["profile"], Plugin: labels["plugin"]}
		latencies[plugin] = append(latencies[plugin], Latency{
			Hook: labels["hook"], Calls: h.GetSampleCount(), Mean: h.GetSampleSum() / float64(h.GetSampleCount()),
			MedianAtMost: quantileBound(h, 0.5), P99AtMost: quantileBound(h, 0.99),
		})
	}
	for _, hooks := range latencies {
		slices.SortFunc(hooks, func(a, b Latency) int { return cmp.Compare(a.Hook, b.Hook) })
	}
	return latencies
}

// quantileBound returns the upper bound of the bucket that holds a quantile, or 0 if none does.
func quantileBound(h *dto.Histogram, quantile float64) float64 {
	for _, bucket := range h.GetBucket() {
		if float64(bucket.GetCumulativeCount()) >= quantile*float64(h.GetSampleCount()) {
			return bucket.GetUpperBound()
		}
	}
	return 0
}
