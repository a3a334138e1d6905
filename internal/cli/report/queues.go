package report

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/berth-scheduler/berth/engine"
	"github.com/berth-scheduler/berth/internal/simulate"
)

// This file has the parts of a simulation's report that tell of its queues.

// maxQueueCharts limits the charts of a page. The JSON output has every series.
const maxQueueCharts = 36

// backfills continues the sentence "requests wait for room".
func (c comparison) backfills() string {
	var kinds []string
	for _, p := range c.Profiles {
		kind := fmt.Sprintf("%q", p.Backfill)
		if p.LacksQueueing {
			kind += " (there is no [queueing] table)"
		}
		kinds = append(kinds, kind)
	}
	return ", with backfill " + strings.Join(slices.Compact(kinds), " against ")
}

func (c comparison) queueMeasures() (rows []measure) {
	type profile = simulate.Profile
	add := func(name string, format func(float64) string, value func(profile) float64) {
		rows = append(rows, c.measure(name, lowerIsBetter, format, value))
	}
	if c.Departures {
		add("Slowdown, mean", formatSlowdown, func(p profile) float64 { return p.Slowdown.Mean })
		add("Slowdown, 95th percentile", formatSlowdown, func(p profile) float64 { return p.Slowdown.P95 })
		add("Slowdown, worst", formatSlowdown, func(p profile) float64 { return p.Slowdown.Max })
	}
	if c.anyProfile(func(p profile) bool { return p.Preemption.Count > 0 }) {
		add("Preemptions", formatWhole, func(p profile) float64 { return float64(p.Preemption.Count) })
		add("Running time lost to preemption", formatDuration, func(p profile) float64 { return p.Preemption.LostSeconds })
		if c.SizeResource != "" {
			add(fmt.Sprintf("Work lost, as the time of one %s", c.SizeResource), formatDuration, func(p profile) float64 { return p.Preemption.Lost[c.SizeResource] })
		}
	}
	return rows
}

func formatSlowdown(times float64) string {
	if times >= 1000 {
		return formatWhole(times)
	}
	return fmt.Sprintf("%.1f", times)
}

var delayHeadings = []string{"Placed", "Wait: mean / p95 / worst", "Slowdown: mean / p95 / worst"}

func delayCells(d simulate.Delays) []string {
	three := func(s simulate.Spread, format func(float64) string) string {
		return format(s.Mean) + " / " + format(s.P95) + " / " + format(s.Max)
	}
	cells := []string{fmt.Sprint(d.Placed), "", ""}
	if d.Placed > 0 {
		cells[1] = three(d.Wait, formatDuration)
	}
	if d.Slowdown.Max > 0 {
		cells[2] = three(d.Slowdown, formatSlowdown)
	}
	return cells
}

// queueNames returns none if the default queue is the only one, and has no quota.
func (c comparison) queueNames() (names []string) {
	for _, p := range c.Profiles {
		names = slices.AppendSeq(names, maps.Keys(p.Queues))
	}
	slices.Sort(names)
	names = slices.Compact(names)
	if len(names) == 1 && names[0] == engine.DefaultQueue && !c.anyProfile(func(p simulate.Profile) bool { return len(p.Queues[names[0]].Quota) > 0 }) {
		return nil
	}
	return names
}

// QueueRows returns the table of the queues, with its header first, or nil.
func (c comparison) QueueRows() (rows [][]string) {
	for _, name := range c.queueNames() {
		for _, p := range c.Profiles {
			if q, has := p.Queues[name]; has {
				rows = append(rows, slices.Concat([]string{name, p.Profile}, delayCells(q.Delays), []string{fmt.Sprint(q.Preemptions), useAgainstQuota(q)}))
			}
		}
	}
	return withHeader(rows, slices.Concat([]string{"Queue", "Profile"}, delayHeadings, []string{"Preempted", "Mean use"}))
}

func useAgainstQuota(q simulate.Queue) string {
	var parts []string
	for _, resource := range slices.Sorted(maps.Keys(q.Use)) {
		part := fmt.Sprintf("%.1f %s", q.Use[resource].Mean, resource)
		if quota, has := q.Quota[resource]; has {
			part += fmt.Sprintf(" (quota %v)", quota)
		}
		parts = append(parts, part)
	}
	return strings.Join(parts, ", ")
}

// SizeRows returns the table of the requests' sizes, with its header first, or nil.
func (c comparison) SizeRows() (rows [][]string) {
	bySize := map[float64][][]string{}
	for _, p := range c.Profiles {
		for _, size := range p.Sizes {
			bySize[size.UpTo] = append(bySize[size.UpTo], append([]string{"up to " + formatWhole(size.UpTo), p.Profile}, delayCells(size.Delays)...))
		}
	}
	if len(bySize) < 2 {
		return nil
	}
	for _, size := range slices.Sorted(maps.Keys(bySize)) {
		rows = append(rows, bySize[size]...)
	}
	return withHeader(rows, append([]string{"Size in " + cmp.Or(c.SizeResource, "members"), "Profile"}, delayHeadings...))
}

func withHeader(rows [][]string, header []string) [][]string {
	if rows == nil {
		return nil
	}
	return slices.Insert(rows, 0, header)
}

func (c comparison) queueSection() (section, error) {
	s := section{Title: "Use of each queue", Note: "What a queue's work takes. A dashed line is its quota."}
	for _, name := range c.queueNames() {
		resources := map[string]simulate.TimeSeries{}
		for _, p := range c.Profiles {
			maps.Copy(resources, p.Queues[name].Use)
		}
		for _, resource := range slices.Sorted(maps.Keys(resources)) {
			if len(s.Figures) == maxQueueCharts {
				s.Note += fmt.Sprintf(" Only the first %d charts are shown; --json has every series.", maxQueueCharts)
				return s, nil
			}
			var quotas []mark
			for i, p := range c.Profiles {
				if quota, has := p.Queues[name].Quota[resource]; has {
					quotas = append(quotas, mark{i, quota.Float()})
				}
			}
			svg, err := c.lineChart(false, func(p simulate.Profile) simulate.TimeSeries { return p.Queues[name].Use[resource] }, quotas...)
			if err != nil {
				return s, err
			}
			s.Figures = append(s.Figures, figure{name + ": " + resource, svg})
		}
	}
	return s, nil
}
