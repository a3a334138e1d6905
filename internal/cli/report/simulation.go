package report

import (
	"bufio"
	"fmt"
	"io"
	"strings"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/engine"
	"github.com/berth-scheduler/berth/internal/simulate"
)

// Simulation writes a result for a terminal.
func Simulation(w io.Writer, result simulate.Result) error {
	const examples = 2
	c, out := comparison{result}, bufio.NewWriter(w)
	for _, line := range []string{c.Verdict(), c.Changes(), c.Recorded(), c.Setting()} {
		if line != "" {
			fmt.Fprintln(out, Safe(line))
		}
	}
	for _, warning := range c.Warnings() {
		fmt.Fprintln(out, "warning:", Safe(warning))
	}
	measures := [][]string{{""}}
	for _, p := range c.Profiles {
		measures[0] = append(measures[0], p.Profile)
	}
	for _, m := range c.Measures() {
		row := []string{m.Name}
		for _, cell := range m.Cells {
			row = append(row, cell.Text)
		}
		measures = append(measures, row)
	}
	for i, rows := range [][][]string{measures, c.QueueRows(), c.SizeRows(), c.ReasonRows(), c.PluginRows()} {
		if len(rows) < 2 {
			continue
		}
		if i > 0 {
			for j, heading := range rows[0] {
				rows[0][j] = strings.ToUpper(heading)
			}
		}
		fmt.Fprintln(out)
		_ = writeRows(out, "", rows) // out.Flush reports any write error
	}
	differences := c.Differences()
	for _, d := range differences[:min(len(differences), examples)] {
		fmt.Fprintf(out, "\n%s would differ, by %s\n", Safe(d.Request), Safe(d.Cause))
		for _, s := range d.Sides {
			fmt.Fprintf(out, "  %s: %s\n", Safe(s.Profile), Safe(s.Outcome))
			_ = writeRows(out, "    ", s.Scores)
			for _, rejection := range s.Rejections {
				fmt.Fprintf(out, "    %s\n", Safe(rejection))
			}
		}
	}
	return out.Flush()
}

type difference struct {
	Request, Cause string
	Sides          [2]side
}

type side struct {
	Profile, Outcome string
	Scores           [][]string
	Rejections       []string
}

// Differences returns the first few decisions that the second profile would make differently.
func (c comparison) Differences() (all []difference) {
	if c.Change == nil {
		return nil
	}
	for _, d := range c.Change.Examples {
		all = append(all, difference{d.From.Request, culprit(d.Cause), [2]side{sideOf(c.Change.From, d.From), sideOf(c.Change.To, d.To)}})
	}
	return all
}

func sideOf(profile string, d berth.Decision) side {
	d.Fallbacks = nil
	s := side{Profile: profile, Outcome: outcome(d)}
	if d.Status != berth.StatusPlaced {
		s.Outcome = string(d.Status) + ": " + s.Outcome
	}
	var survivors []engine.Verdict
	for _, v := range d.Explain.Candidates {
		if v.Total == nil {
			s.Rejections = append(s.Rejections, fmt.Sprintf("%s is rejected by %s: %s", v.ID, v.RejectedBy, v.Reason))
		} else if len(v.Scores) > 0 {
			survivors = append(survivors, v)
		}
	}
	if survivors != nil {
		s.Scores = scoreRows(survivors)
	}
	return s
}
