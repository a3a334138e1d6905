package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/berth-scheduler/berth/internal/simulate"
)

// Setting says what was replayed.
func (c comparison) Setting() string {
	text := fmt.Sprintf("%s on %s, seed %d", Plural(c.Requests, "request"), Plural(c.Candidates, "candidate"), c.Seed)
	if !c.Departures {
		text += "; nothing leaves"
	}
	if c.Queue {
		text += "; requests wait for room" + c.backfills()
	}
	return text
}

// Verdict compares the first profile, which is the baseline, with the best of the others. The
// best is the one that places the most requests. A tie goes to the shorter mean wait.
func (c comparison) Verdict() string {
	baseline := c.Profiles[0]
	if len(c.Profiles) == 1 {
		return fmt.Sprintf("%s places %d of %s.", baseline.Profile, baseline.Placed, Plural(c.Requests, "request"))
	}
	challenger := slices.MaxFunc(c.Profiles[1:], func(a, b simulate.Profile) int {
		return cmp.Or(a.Placed-b.Placed, cmp.Compare(b.Waiting.Mean, a.Waiting.Mean))
	})
	if len(c.Profiles) > 2 && challenger.Placed < baseline.Placed {
		return fmt.Sprintf("%s places the most: %d of %s. The next best, %s, places %d.", baseline.Profile, baseline.Placed, Plural(c.Requests, "request"), challenger.Profile, challenger.Placed)
	}
	against := fmt.Sprintf("than %s: %d against %d", baseline.Profile, challenger.Placed, baseline.Placed)
	switch gain := challenger.Placed - baseline.Placed; {
	case gain > 0:
		return fmt.Sprintf("%s places %s %s.", challenger.Profile, Plural(gain, "more request"), against)
	case gain < 0:
		return fmt.Sprintf("%s places %s %s.", challenger.Profile, Plural(-gain, "fewer request"), against)
	}
	text := fmt.Sprintf("%s and %s both place %d of %s", baseline.Profile, challenger.Profile, baseline.Placed, Plural(c.Requests, "request"))
	if formatDuration(challenger.Waiting.Mean) != formatDuration(baseline.Waiting.Mean) {
		text += fmt.Sprintf("; the mean wait goes from %s to %s", formatDuration(baseline.Waiting.Mean), formatDuration(challenger.Waiting.Mean))
	}
	return text + "."
}

// Changes says how many decisions the second profile would change, and the most common cause.
// It returns "" if there is only one profile.
func (c comparison) Changes() string {
	change := c.Change
	if change == nil {
		return ""
	}
	text := fmt.Sprintf("In %s's place, %s would change %d of %s", change.From, change.To, change.Differ, Plural(change.Decisions, "decision"))
	if retries := change.Decisions - c.Requests + c.Profiles[0].Repeats; retries > 0 {
		text += fmt.Sprintf(" (%d on arrival and %d after a wait)", change.Decisions-retries, retries)
	}
	if change.Differ > 0 {
		text += fmt.Sprintf(", or %s, most often because of %s", formatPercent(change.Share), culprit(change.Causes[0].Culprit))
	}
	return text + "."
}

func culprit(c simulate.Culprit) string {
	switch {
	case c.Plugin != "":
		return fmt.Sprintf("%s's %s %s", c.Profile, c.Role, c.Plugin)
	case c.Role == "error":
		return "an error under " + c.Profile
	}
	return c.Profile + "'s " + c.Role
}

// Warnings lists what should make a reader doubt the verdict.
func (c comparison) Warnings() (warnings []string) {
	warn := func(count int, text string) {
		if count > 0 {
			warnings = append(warnings, text)
		}
	}
	for _, p := range c.Profiles {
		under := "Under " + p.Profile + ", "
		warn(p.Errors, under+Plural(p.Errors, "decision")+" ended in an error.")
		warn(len(p.UnreadSpec), under+"no plugin reads spec."+strings.Join(p.UnreadSpec, ", spec.")+".")
		for _, plugin := range p.Plugins {
			warn(plugin.Faults, under+plugin.Name+" had "+Plural(plugin.Faults, "fault")+"; the last: "+plugin.LastFault)
			warn(plugin.Clamps, under+plugin.Name+" gave "+Plural(plugin.Clamps, "score")+" missing or out of range.")
		}
	}
	resources := len(c.kinds())
	warn(resources-maxResources, fmt.Sprintf("Only the %d busiest of %d resources are shown; --json has them all.", maxResources, resources))
	warn(c.OwnProfile, fmt.Sprintf("Requests that name another profile keep it in every replay: %d of %d.", c.OwnProfile, c.Requests))
	if log := c.Log; log != nil {
		warn(log.Gaps, "The log has "+Plural(log.Gaps, "gap")+", with "+Plural(log.Lost, "record")+" lost.")
		warn(log.Endless, "The daemon never placed "+Plural(log.Endless, "request")+". One that the simulation places runs to the simulation's end, which raises the use.")
	}
	return warnings
}

// Recorded says how many requests the daemon itself placed and refused. It returns "" unless
// the trace is a decision log.
func (c comparison) Recorded() string {
	if c.Log == nil {
		return ""
	}
	return fmt.Sprintf("The daemon itself placed %d and refused %d.", c.Log.Placed, c.Log.Refused)
}
