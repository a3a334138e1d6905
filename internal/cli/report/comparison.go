package report

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/berth-scheduler/berth/internal/simulate"
)

// maxResources keeps a report short; the JSON has them all.
const maxResources = 6

// A comparison puts a simulation's result into words, for the terminal and the page alike.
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

// better says which way a measure is good, if either is.
type better float64

const (
	lower   better = -1
	neither better = 0
	higher  better = 1
)

func percent(share float64) string { return fmt.Sprintf("%.1f%%", 100*share) }
func whole(count float64) string   { return fmt.Sprintf("%.0f", count) }
func mean(count float64) string    { return fmt.Sprintf("%.2f", count) }

// timeUnit returns the largest unit of which a span has two or more.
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

func span(seconds float64) string {
	length, name := timeUnit(seconds)
	if seconds/length >= 100 {
		return fmt.Sprintf("%.0f %s", seconds/length, name)
	}
	return fmt.Sprintf("%.3g %s", seconds/length, name)
}

// headline is the mean where requests come and go, and the end state where they only come.
func (c comparison) headline(course simulate.Course) float64 {
	if c.Departures && c.Timed {
		return course.Mean
	}
	return course.Last
}

func (c comparison) when() string {
	if c.Departures && c.Timed {
		return "on average"
	}
	return "at the end"
}

// resources lists those that are used most, the busiest first.
func (c comparison) resources() []string {
	all := c.Profiles[0].Resources
	names := slices.SortedFunc(maps.Keys(all), func(a, b string) int { return cmp.Or(cmp.Compare(all[b].Use.Peak, all[a].Use.Peak), cmp.Compare(a, b)) })
	return names[:min(len(names), maxResources)]
}

func (c comparison) some(has func(simulate.Profile) bool) bool {
	return slices.ContainsFunc(c.Profiles, has)
}

func pluginSum(p simulate.Profile, value func(simulate.Plugin) float64) (sum float64) {
	for _, plugin := range p.Plugins {
		sum += value(plugin)
	}
	return sum
}

func (c comparison) measure(name string, good better, format func(float64) string, value func(simulate.Profile) float64) measure {
	m, best := measure{Name: name}, math.Inf(-1)
	for _, p := range c.Profiles {
		m.Cells, best = append(m.Cells, cell{Text: format(value(p))}), max(best, float64(good)*value(p))
	}
	if good != neither && slices.ContainsFunc(m.Cells, func(other cell) bool { return other != m.Cells[0] }) {
		for i := range m.Cells {
			m.Cells[i].Best = m.Cells[i].Text == format(float64(good)*best)
		}
	}
	return m
}

// Measures leaves out what the trace has no bearing on.
func (c comparison) Measures() (rows []measure) {
	type profile = simulate.Profile
	add := func(name string, good better, format func(float64) string, value func(profile) float64) {
		rows = append(rows, c.measure(name, good, format, value))
	}
	add("Placed", higher, whole, func(p profile) float64 { return float64(p.Placed) })
	add("Unschedulable", lower, whole, func(p profile) float64 { return float64(p.Unschedulable) })
	if c.some(func(p profile) bool { return p.Errors > 0 }) {
		add("Errors", lower, whole, func(p profile) float64 { return float64(p.Errors) })
	}
	if c.some(func(p profile) bool { return p.Repeats > 0 }) {
		add("Asked again while placed or waiting", neither, whole, func(p profile) float64 { return float64(p.Repeats) })
	}
	for _, name := range c.resources() {
		add(fmt.Sprintf("Use of %s, %s", name, c.when()), neither, percent, func(p profile) float64 { return c.headline(p.Resources[name].Use) })
		if c.Departures {
			add(fmt.Sprintf("Use of %s, at its peak", name), neither, percent, func(p profile) float64 { return p.Resources[name].Use.Peak })
		}
	}
	for _, name := range c.resources() {
		if c.Profiles[0].Resources[name].Stranded != nil {
			add(fmt.Sprintf("Stranded %s, %s", name, c.when()), lower, percent, func(p profile) float64 { return c.headline(*p.Resources[name].Stranded) })
		}
	}
	add("Imbalance, "+c.when(), neither, percent, func(p profile) float64 { return c.headline(p.Imbalance) })
	if c.Queue {
		if c.Departures && c.Timed {
			add("Length of the run", lower, span, func(p profile) float64 { return slices.Max(p.At) })
		}
		add("Placed after a wait", lower, whole, func(p profile) float64 { return float64(p.Waiting.Waited) })
		add("Wait, mean", lower, span, func(p profile) float64 { return p.Waiting.Mean })
		add("Wait, 95th percentile", lower, span, func(p profile) float64 { return p.Waiting.P95 })
		add("Wait, longest", lower, span, func(p profile) float64 { return p.Waiting.Max })
	}
	if i := slices.IndexFunc(c.Profiles, func(p profile) bool { return p.Gangs.Placed > 0 }); i >= 0 {
		add("Gangs placed", higher, whole, func(p profile) float64 { return float64(p.Gangs.Placed) })
		add("Candidates per gang", neither, mean, func(p profile) float64 { return p.Gangs.Candidates })
		for _, level := range slices.Sorted(maps.Keys(c.Profiles[i].Gangs.Domains)) {
			add("Domains per gang: "+level, neither, mean, func(p profile) float64 { return p.Gangs.Domains[level] })
		}
	}
	add("Time in plugins per request", neither, span, func(p profile) float64 {
		return pluginSum(p, func(plugin simulate.Plugin) float64 { return plugin.Seconds }) / float64(c.Requests)
	})
	return rows
}

// PluginRows has a header first.
func (c comparison) PluginRows() [][]string {
	rows := [][]string{{"Profile", "Plugin", "Calls", "Time", "Per call", "Clamps", "Faults", "SHA-256"}}
	for _, p := range c.Profiles {
		for _, plugin := range p.Plugins {
			name := plugin.Name
			if plugin.Profile != p.Profile {
				name = plugin.Profile + "/" + name
			}
			rows = append(rows, []string{
				p.Profile, name, fmt.Sprint(plugin.Calls), span(plugin.Seconds), span(plugin.Seconds / float64(max(plugin.Calls, 1))),
				fmt.Sprint(plugin.Clamps), fmt.Sprint(plugin.Faults), fmt.Sprintf("%.12s", cmp.Or(plugin.SHA256, "built in")),
			})
		}
	}
	return rows
}

// ReasonRows has a header first, or is empty.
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
	if rows == nil {
		return nil
	}
	return slices.Insert(rows, 0, []string{"Profile", "Refused", "The first", "Because of"})
}
