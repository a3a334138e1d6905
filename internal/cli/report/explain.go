package report

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/engine"
)

// explain writes the scores of the best few candidates, why the chosen one won, and how many
// candidates were rejected for each reason.
func explain(w io.Writer, d berth.Decision) error {
	const shown = 5
	all := d.Explain.Candidates
	survivors := all
	if i := slices.IndexFunc(all, func(v engine.Verdict) bool { return v.Total == nil }); i >= 0 {
		survivors = all[:i]
	}
	first := slices.IndexFunc(d.Placements, func(p berth.Placement) bool { return p.Role == d.Explain.Role })
	winner := slices.IndexFunc(survivors, func(v engine.Verdict) bool { return first >= 0 && v.ID == d.Placements[first].Candidate })
	if len(survivors) > 0 {
		best := slices.Clone(survivors[:min(len(survivors), shown)])
		if winner >= shown {
			best[shown-1] = survivors[winner]
		}
		if err := writeRows(w, "  ", scoreRows(best)); err != nil {
			return err
		}
		if more := len(survivors) - shown; more > 0 {
			fmt.Fprintf(w, "  and %d more\n", more)
		}
	}
	switch {
	case winner >= 0 && len(survivors) > 1 && len(survivors[0].Scores) == 0:
		fmt.Fprintln(w, "  no scorer had an opinion, so the picker chose by its own rule")
	case winner >= 0:
		fmt.Fprintf(w, "  %s\n", Safe(explainWinner(survivors, winner)))
	}
	for _, key := range d.Explain.UnreadSpec {
		fmt.Fprintf(w, "  spec.%s had no effect: no plugin of the profile reads it\n", Safe(key))
	}
	countRejections(w, all[len(survivors):])
	return nil
}

// scoreRows returns a table of scores: a header, and then a row for each verdict. All the
// verdicts must be of candidates that passed the filters.
func scoreRows(verdicts []engine.Verdict) [][]string {
	scorers, header := slices.Sorted(maps.Keys(verdicts[0].Scores)), []string{"CANDIDATE", "TOTAL"}
	for _, name := range scorers {
		header = append(header, fmt.Sprintf("%s ×%g", name, verdicts[0].Scores[name].Weight))
	}
	rows := [][]string{header}
	for _, v := range verdicts {
		cells := []string{v.ID, fmt.Sprintf("%.3f", *v.Total)}
		for _, name := range scorers {
			s := v.Scores[name]
			cell := fmt.Sprintf("%.3f", s.Score)
			if s.Raw == nil {
				cell += " (missing)"
			} else if *s.Raw != s.Score {
				cell += fmt.Sprintf(" (raw %.4g)", *s.Raw)
			}
			cells = append(cells, cell)
		}
		rows = append(rows, cells)
	}
	return rows
}

func explainWinner(survivors []engine.Verdict, winner int) string {
	won, best := survivors[winner], survivors[0]
	switch {
	case len(survivors) == 1:
		return won.ID + " is the only candidate that fits"
	case *won.Total < *best.Total:
		return fmt.Sprintf("the picker chose %s, %.3g below %s: %s", won.ID, *best.Total-*won.Total, best.ID, gapByScorer(won, best))
	case *survivors[1].Total == *best.Total:
		ties := 0
		for ties < len(survivors) && *survivors[ties].Total == *best.Total {
			ties++
		}
		return fmt.Sprintf("the picker chose %s among %d with the same total", won.ID, ties)
	}
	return fmt.Sprintf("%s beats %s by %.3g: %s", won.ID, survivors[1].ID, *won.Total-*survivors[1].Total, gapByScorer(won, survivors[1]))
}

// gapByScorer says how much each scorer contributes to the gap between two candidates' totals.
func gapByScorer(a, b engine.Verdict) string {
	weights := 0.0
	for _, s := range a.Scores {
		weights += s.Weight
	}
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(a.Scores)) {
		if gap := a.Scores[name].Weight * (a.Scores[name].Score - b.Scores[name].Score) / weights; gap != 0 {
			parts = append(parts, fmt.Sprintf("%s %+.3g", name, gap))
		}
	}
	return strings.Join(parts, ", ")
}

func countRejections(w io.Writer, rejected []engine.Verdict) {
	const shown = 10
	counts := map[string]int{}
	for _, v := range rejected {
		counts[v.RejectedBy+": "+v.Reason]++
	}
	reasons := slices.SortedFunc(maps.Keys(counts), func(a, b string) int { return cmp.Or(counts[b]-counts[a], cmp.Compare(a, b)) })
	rest := len(rejected)
	for _, reason := range reasons[:min(len(reasons), shown)] {
		fmt.Fprintf(w, "  %d rejected by %s\n", counts[reason], Safe(reason))
		rest -= counts[reason]
	}
	if rest > 0 {
		fmt.Fprintf(w, "  %d rejected for other reasons\n", rest)
	}
}
