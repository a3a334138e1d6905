package report

import (
	"bufio"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/engine"
)

// Decisions writes a report of decisions, either as table rows or as explained paragraphs,
// followed by a summary.
type Decisions struct {
	out      *bufio.Writer
	table    table
	decided  int
	byStatus map[engine.Status]int
	warnings map[string]int
	clamps   map[engine.PluginRef]int
}

// NewDecisions starts a report. Its output is buffered, so the caller must call Close.
func NewDecisions(w io.Writer) *Decisions {
	out := bufio.NewWriter(w)
	return &Decisions{out: out, table: newTable(out, ""), byStatus: map[engine.Status]int{}, warnings: map[string]int{}, clamps: map[engine.PluginRef]int{}}
}

// Clamped counts scores that were out of range, for the summary.
func (r *Decisions) Clamped(e engine.ClampEvent) { r.clamps[e.PluginRef] += e.Scores }

// Add reports a decision as a row of the table.
func (r *Decisions) Add(d berth.Decision) error {
	r.count(d)
	if r.decided == 1 {
		r.table.row("REQUEST", "STATUS", "SCORE", "PLACEMENT OR REASON")
	}
	score := "-"
	if len(d.Placements) > 0 {
		score = fmt.Sprintf("%.3f", d.Placements[0].Score)
	}
	r.table.row(d.Request, string(d.Status), score, outcome(d))
	return nil
}

// AddExplained reports a decision as a paragraph.
func (r *Decisions) AddExplained(d berth.Decision) error {
	r.count(d)
	if r.decided > 1 {
		fmt.Fprintln(r.out)
	}
	fmt.Fprintf(r.out, "%s: %s: %s\n", Safe(d.Request), d.Status, Safe(outcome(d)))
	for _, warning := range d.Warnings {
		fmt.Fprintf(r.out, "  warning: %s\n", Safe(warning))
	}
	if d.Explain == nil {
		return nil
	}
	if d.Explain.Role != "" {
		fmt.Fprintf(r.out, "  for the role %s:\n", Safe(d.Explain.Role))
	}
	return explain(r.out, d)
}

func (r *Decisions) count(d berth.Decision) {
	r.decided++
	r.byStatus[d.Status]++
	for _, warning := range d.Warnings {
		r.warnings[warning]++
	}
}

// Close writes the summary.
func (r *Decisions) Close(took time.Duration, dryRun bool) error {
	if err := r.table.Flush(); err != nil {
		return err
	}
	if r.decided > 0 {
		fmt.Fprintln(r.out)
	}
	fmt.Fprintf(r.out, "%s in %v: %d placed, %d unschedulable, %s", Plural(r.decided, "request"), took.Round(100*time.Microsecond),
		r.byStatus[berth.StatusPlaced], r.byStatus[berth.StatusUnschedulable], Plural(r.byStatus[berth.StatusError], "error"))
	if dryRun {
		fmt.Fprint(r.out, "; a dry run, so nothing was reserved")
	}
	fmt.Fprintln(r.out)
	var notes []string
	for warning, count := range r.warnings {
		notes = append(notes, fmt.Sprintf("%s (%s)", warning, Plural(count, "request")))
	}
	for ref, count := range r.clamps {
		notes = append(notes, fmt.Sprintf("scorer %s of profile %s: %s missing or out of range, and clamped", ref.Plugin, ref.Profile, Plural(count, "score")))
	}
	for _, note := range slices.Sorted(slices.Values(notes)) {
		fmt.Fprintln(r.out, "warning:", Safe(note))
	}
	return r.out.Flush()
}

// allocationText names the alternative that a claim got, or the devices that it got.
func allocationText(claim string, a engine.Allocation) string {
	var devices []string
	for _, resource := range slices.Sorted(maps.Keys(a.Demand)) {
		if resource != claim && engine.ResourceKind(resource) == claim {
			devices = append(devices, strings.TrimPrefix(fmt.Sprint(a.Demand[resource], " of ", resource), "1 of "))
		}
	}
	if a.Choice == "" && len(devices) > 0 {
		return strings.Join(devices, " ")
	}
	return strings.TrimSuffix(claim+": "+a.Choice, ": ")
}

func outcome(d berth.Decision) string {
	const shown = 8
	if d.Status != berth.StatusPlaced {
		return d.Reason
	}
	var placements []string
	for _, p := range d.Placements[:min(len(d.Placements), shown)] {
		words := []string{p.Candidate}
		if p.Count > 1 {
			words = append(words, fmt.Sprint("×", p.Count))
		}
		if p.Role != "" {
			words = append(words, "as", p.Role)
		}
		for _, claim := range slices.Sorted(maps.Keys(p.Allocations)) {
			words = append(words, "["+allocationText(claim, p.Allocations[claim])+"]")
		}
		placements = append(placements, strings.Join(words, " "))
	}
	text := strings.Join(placements, ", ")
	if more := len(d.Placements) - shown; more > 0 {
		text += fmt.Sprintf(" and %d more", more)
	}
	if len(d.Fallbacks) > 0 {
		text += "; else " + strings.Join(d.Fallbacks[:min(len(d.Fallbacks), shown)], ", ")
	}
	return text
}
