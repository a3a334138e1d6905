package report

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/berth-scheduler/berth/engine"
	"github.com/berth-scheduler/berth/internal/simulate"
)

// maxResources limits how many resources a report shows. The JSON output has them all.
const maxResources = 6

// A comparison formats a simulation's result. The terminal report and the HTML page both use
// it. Its exported methods are the ones that page.html calls.
type comparison struct{ simulate.Result }

// A measure is a row of the comparison's table.
type measure struct {
	Name  string
	Cells []cell
}

type cell struct {
	Text string
	Best bool
}

// A direction says whether a lower or a higher value of a measure is better.
type direction float64

const (
	lowerIsBetter  direction = -1
	noneIsBetter   direction = 0
	higherIsBetter direction = 1
)

func formatPercent(share float64) string { return fmt.Sprintf("%.1f%%", 100*share) }
func formatWhole(count float64) string   { return fmt.Sprintf("%.0f", count) }
func formatMean(count float64) string    { return fmt.Sprintf("%.2f", count) }

// timeUnit chooses the unit in which to show a duration, and returns the unit's length in
// seconds and its name. Minutes, hours and days are used only from two upwards, so 90 seconds
// is shown in seconds.
func timeUnit(seconds float64) (length float64, name string) {
	switch {
	case seconds >= 2*86400:
		return 86400, "days"
	case seconds >= 2*3600:
		return 3600, "h"
	case seconds >= 2*60:
		return 60, "min"
	case seconds >= 1 || seconds == 0:
		return 1, "s"
	case seconds >= 1e-3:
		return 1e-3, "ms"
	}
	return 1e-6, "µs"
}

func formatDuration(seconds float64) string {
	length, name := timeUnit(seconds)
	if seconds/length >= 100 {
		return fmt.Sprintf("%.0f %s", seconds/length, name)
	}
	return fmt.Sprintf("%.3g %s", seconds/length, name)
}

// headline returns the one number that sums up a value over the replay. That is the mean if
// the trace has times and departures, and otherwise the last value.
func (c comparison) headline(course simulate.TimeSeries) float64 {
	if c.Departures && c.Timed {
		return course.Mean
	}
	return course.Last
}

func (c comparison) headlineLabel() string {
	if c.Departures && c.Timed {
		return "on average"
	}
	return "at the end"
}

// resources returns the names of the resources to show, highest peak use first.
func (c comparison) resources() []string {
	all, names := c.Profiles[0].Resources, c.kinds()
	slices.SortFunc(names, func(a, b string) int { return cmp.Or(cmp.Compare(all[b].Use.Peak, all[a].Use.Peak), cmp.Compare(a, b)) })
	return names[:min(len(names), maxResources)]
}

// kinds returns the names of the resources without single devices, such as gpu/0. Their kind stands for them.
func (c comparison) kinds() []string {
	return slices.DeleteFunc(slices.Collect(maps.Keys(c.Profiles[0].Resources)), func(name string) bool { return engine.ResourceKind(name) != name })
}

func (c comparison) anyProfile(has func(simulate.Profile) bool) bool {
	return slices.ContainsFunc(c.Profiles, has)
}

func pluginSum(p simulate.Profile, value func(simulate.Plugin) float64) (sum float64) {
	for _, plugin := range p.Plugins {
		sum += value(plugin)
	}
	return sum
}

func (c comparison) measure(name string, good direction, format func(float64) string, value func(simulate.Profile) float64) measure {
	m, best := measure{Name: name}, math.Inf(-1)
	for _, p := range c.Profiles {
		m.Cells, best = append(m.Cells, cell{Text: format(value(p))}), max(best, float64(good)*value(p))
	}
	if good != noneIsBetter && slices.ContainsFunc(m.Cells, func(other cell) bool { return other != m.Cells[0] }) {
		for i := range m.Cells {
			m.Cells[i].Best = m.Cells[i].Text == format(float64(good)*best)
		}
	}
	return m
}

// Measures returns the rows of the comparison table. It omits rows that do not apply to the
// trace, such as waiting times when there is no queue.
func (c comparison) Measures() (rows []measure) {
	type profile = simulate.Profile
	add := func(name string, good direction, format func(float64) string, value func(profile) float64) {
		rows = append(rows, c.measure(name, good, format, value))
	}
	add("Placed", higherIsBetter, formatWhole, func(p profile) float64 { return float64(p.Placed) })
	add("Unschedulable", lowerIsBetter, formatWhole, func(p profile) float64 { return float64(p.Unschedulable) })
	if c.anyProfile(func(p profile) bool { return p.Errors > 0 }) {
		add("Errors", lowerIsBetter, formatWhole, func(p profile) float64 { return float64(p.Errors) })
	}
	if c.anyProfile(func(p profile) bool { return p.Repeats > 0 }) {
		add("Asked again while placed or waiting", noneIsBetter, formatWhole, func(p profile) float64 { return float64(p.Repeats) })
	}
	for _, name := range c.resources() {
		add(fmt.Sprintf("Use of %s, %s", name, c.headlineLabel()), noneIsBetter, formatPercent, func(p profile) float64 { return c.headline(p.Resources[name].Use) })
		if c.Departures {
			add(fmt.Sprintf("Use of %s, at its peak", name), noneIsBetter, formatPercent, func(p profile) float64 { return p.Resources[name].Use.Peak })
		}
	}
	for _, name := range c.resources() {
		if c.Profiles[0].Resources[name].Stranded != nil {
			add(fmt.Sprintf("Stranded %s, %s", name, c.headlineLabel()), lowerIsBetter, formatPercent, func(p profile) float64 { return c.headline(*p.Resources[name].Stranded) })
		}
	}
	add("Imbalance, "+c.headlineLabel(), noneIsBetter, formatPercent, func(p profile) float64 { return c.headline(p.Imbalance) })
	if c.Queue {
		if c.Departures && c.Timed {
			add("Length of the run", lowerIsBetter, formatDuration, func(p profile) float64 { return slices.Max(p.At) })
		}
		add("Placed after a wait", lowerIsBetter, formatWhole, func(p profile) float64 { return float64(p.Waiting.Waited) })
		add("Wait, mean", lowerIsBetter, formatDuration, func(p profile) float64 { return p.Waiting.Mean })
		add("Wait, 95th percentile", lowerIsBetter, formatDuration, func(p profile) float64 { return p.Waiting.P95 })
		add("Wait, longest", lowerIsBetter, formatDuration, func(p profile) float64 { return p.Waiting.Max })
		rows = append(rows, c.queueMeasures()...)
	}
	if i := slices.IndexFunc(c.Profiles, func(p profile) bool { return p.Gangs.Placed > 0 }); i >= 0 {
		add("Gangs placed", higherIsBetter, formatWhole, func(p profile) float64 { return float64(p.Gangs.Placed) })
		add("Candidates per gang", noneIsBetter, formatMean, func(p profile) float64 { return p.Gangs.Candidates })
		for _, level := range slices.Sorted(maps.Keys(c.Profiles[i].Gangs.Domains)) {
			add("Domains per gang: "+level, noneIsBetter, formatMean, func(p profile) float64 { return p.Gangs.Domains[level] })
		}
	}
	add("Time in plugins per request", noneIsBetter, formatDuration, func(p profile) float64 {
		return pluginSum(p, func(plugin simulate.Plugin) float64 { return plugin.Seconds }) / float64(c.Requests)
	})
	return rows
}

// PluginRows returns the table of each plugin's calls, time and faults. The first row is the
// header.
func (c comparison) PluginRows() [][]string {
	rows := [][]string{{"Profile", "Plugin", "Calls", "Time", "Per call", "Clamps", "Faults", "SHA-256"}}
	for _, p := range c.Profiles {
		for _, plugin := range p.Plugins {
			name := plugin.Name
			if plugin.Profile != p.Profile {
				name = plugin.Profile + "/" + name
			}
			rows = append(rows, []string{
				p.Profile, name, fmt.Sprint(plugin.Calls), formatDuration(plugin.Seconds), formatDuration(plugin.Seconds / float64(max(plugin.Calls, 1))),
				fmt.Sprint(plugin.Clamps), fmt.Sprint(plugin.Faults), fmt.Sprintf("%.12s", cmp.Or(plugin.SHA256, "built in")),
			})
		}
	}
	return rows
}

// ReasonRows returns the table of the most common reasons for refusing a request. The first
// row is the header. It returns nil if nothing was refused.
func (c comparison) ReasonRows() (rows [][]string) {
	const shown = 3
	for _, p := range c.Profiles {
		rest := p.Unschedulable + p.Errors
		for _, r := range p.Reasons[:min(len(p.Reasons), shown)] {
			rows, rest = append(rows, []string{p.Profile, fmt.Sprint(r.Count), r.Request, r.Reason}), rest-r.Count
		}
		if rest > 0 {
			rows = append(rows, []string{p.Profile, fmt.Sprint(rest), "", "other reasons"})
		}
	}
	return withHeader(rows, []string{"Profile", "Refused", "The first", "Because of"})
}
