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
		text += "; requests wait for room"
	}
	return text
}

// Verdict sets today's profile against the best of the others: by what is placed, and then by the wait.
func (c comparison) Verdict() string {
	today := c.Profiles[0]
	if len(c.Profiles) == 1 {
		return fmt.Sprintf("%s places %d of %s.", today.Profile, today.Placed, Plural(c.Requests, "request"))
	}
	rival := slices.MaxFunc(c.Profiles[1:], func(a, b simulate.Profile) int {
		return cmp.Or(a.Placed-b.Placed, cmp.Compare(b.Waiting.Mean, a.Waiting.Mean))
	})
	if len(c.Profiles) > 2 && rival.Placed < today.Placed {
		return fmt.Sprintf("%s places the most: %d of %s. The next best, %s, places %d.", today.Profile, today.Placed, Plural(c.Requests, "request"), rival.Profile, rival.Placed)
	}
	against := fmt.Sprintf("than %s: %d against %d", today.Profile, rival.Placed, today.Placed)
	switch gain := rival.Placed - today.Placed; {
	case gain > 0:
		return fmt.Sprintf("%s places %s %s.", rival.Profile, Plural(gain, "more request"), against)
	case gain < 0:
		return fmt.Sprintf("%s places %s %s.", rival.Profile, Plural(-gain, "fewer request"), against)
	}
	text := fmt.Sprintf("%s and %s both place %d of %s", today.Profile, rival.Profile, today.Placed, Plural(c.Requests, "request"))
	if span(rival.Waiting.Mean) != span(today.Waiting.Mean) {
		text += fmt.Sprintf("; the mean wait goes from %s to %s", span(today.Waiting.Mean), span(rival.Waiting.Mean))
	}
	return text + "."
}

// Changes is empty with one profile.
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
		text += fmt.Sprintf(", or %s, most often because of %s", percent(change.Share), culprit(change.Causes[0].Culprit))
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
	resources := len(c.Profiles[0].Resources)
	warn(resources-maxResources, fmt.Sprintf("Only the %d busiest of %d resources are shown; --json has them all.", maxResources, resources))
	warn(c.OwnProfile, fmt.Sprintf("Requests that name another profile keep it in every replay: %d of %d.", c.OwnProfile, c.Requests))
	if log := c.Log; log != nil {
		warn(log.Gaps, "The log has "+Plural(log.Gaps, "gap")+", with "+Plural(log.Lost, "record")+" lost.")
		warn(log.Endless, "The daemon never placed "+Plural(log.Endless, "request")+", so no end is known: if placed here, it stays.")
	}
	return warnings
}

// Recorded is empty unless the trace is a decision log.
func (c comparison) Recorded() string {
	if c.Log == nil {
		return ""
	}
	return fmt.Sprintf("The daemon itself placed %d and refused %d.", c.Log.Placed, c.Log.Refused)
}
