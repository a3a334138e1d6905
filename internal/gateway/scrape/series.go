package scrape

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	dto "github.com/prometheus/client_model/go"
)

// This file makes one fact out of several series. All series are untyped, because parse drops the "# TYPE" lines.

// maxModelNames bounds the names that are taken from one server's labels.
const maxModelNames = 64

// repeatingLabels tell apart series that count the same requests. SGLang's tensor and pipeline ranks each report
// the queue of their whole engine, and its series for one priority are parts of a total that it also reports.
var repeatingLabels = []string{"tp_rank", "pp_rank", "moe_ep_rank", "priority"}

// adapterLabels are those that hold the content of vLLM's series about adapters.
var adapterLabels = []string{"running_lora_adapters", "waiting_lora_adapters", "max_lora"}

func valueOf(m *dto.Metric) float64 { return m.GetUntyped().GetValue() }

func byValue(a, b *dto.Metric) int { return cmp.Compare(valueOf(a), valueOf(b)) }

// largestOfEachEngine returns one series for each engine. Series that differ only in some labels are of the same engine.
func largestOfEachEngine(series []*dto.Metric, ignored []string) (largest []*dto.Metric) {
	byEngine := map[string]*dto.Metric{}
	for _, m := range series {
		var pairs []string
		for _, pair := range m.GetLabel() {
			if !slices.Contains(ignored, pair.GetName()) {
				pairs = append(pairs, pair.GetName()+"="+pair.GetValue())
			}
		}
		slices.Sort(pairs)
		if engine := strings.Join(pairs, "\x00"); byEngine[engine] == nil || byValue(m, byEngine[engine]) > 0 {
			byEngine[engine] = m
		}
	}
	for _, engine := range slices.Sorted(maps.Keys(byEngine)) {
		largest = append(largest, byEngine[engine])
	}
	return largest
}

// read sets one fact from the series that match its selector.
func (f *Facts) read(fact string, series []*dto.Metric) {
	for _, m := range series {
		if name := label(m, "model_name"); name != "" && !slices.Contains(f.Models, name) && len(f.Models) < maxModelNames {
			f.Models = append(f.Models, name)
		}
	}
	// NaN and Inf are missing, as in the engine.
	series = slices.DeleteFunc(series, func(m *dto.Metric) bool { return !(math.Abs(valueOf(m)) <= math.MaxFloat64) })
	switch {
	case len(series) == 0:
	case fact == adapters:
		f.readAdapters(series)
	case fact == QueueDepth || fact == runningRequests:
		for _, m := range largestOfEachEngine(series, repeatingLabels) {
			f.Metrics[fact] += valueOf(m)
		}
	default: // a share or a temperature makes no sum, and the worst engine is the one that slows requests down
		f.Metrics[fact] = valueOf(slices.MaxFunc(series, byValue))
	}
}

// readAdapters takes the current series of each engine. The server keeps reporting old ones, and each one's value is a timestamp.
func (f *Facts) readAdapters(series []*dto.Metric) {
	for _, latest := range largestOfEachEngine(series, adapterLabels) {
		f.Active, f.Waiting = withNames(f.Active, label(latest, "running_lora_adapters")), withNames(f.Waiting, label(latest, "waiting_lora_adapters"))
		if slots, err := strconv.Atoi(label(latest, "max_lora")); err == nil {
			f.Metrics[MaxAdapters] = max(f.Metrics[MaxAdapters], float64(slots))
		}
	}
	slices.Sort(f.Active)
	slices.Sort(f.Waiting)
	f.Active, f.Waiting = slices.Compact(f.Active), slices.Compact(f.Waiting)
}

func withNames(names []string, list string) []string {
	for name := range strings.SplitSeq(list, ",") {
		if name = strings.TrimSpace(name); name != "" {
			names = append(names, name)
		}
	}
	return names
}
