package engine

import (
	"math"
	"slices"

	"github.com/berth-scheduler/berth/sdk"
)

// A filter judged each candidate before any member of the pick was on it. If the filter
// looked at the load, a pick of several members may include some that it would
// reject. So it is asked again while those members are being granted.

// A loadFilter is a filter that has read load or members in this round.
type loadFilter struct {
	*step
	gaveRoom bool // it has said how many members each candidate may take
	// comparesAll is set if it has asked for the full candidates too.
	comparesAll bool
}

// grantsOneByOne reports whether plugins have to be asked between two members on one candidate.
func (c *cycle) grantsOneByOne() bool {
	return len(c.profile.allocators) > 0 || slices.ContainsFunc(c.loadFilters, func(f loadFilter) bool { return !f.gaveRoom })
}

// recheck asks the load filters whether the survivor at an index still takes its members, now that others
// of the pick are granted. First is set if none of those others is on this candidate.
func (c *cycle) recheck(survivors batch, index, members int, first bool) (refused bool, err error) {
	if !first {
		members = 1
	}
	for _, f := range c.loadFilters {
		// A pure filter sees only the candidate itself. One that gave room has already answered for all members on it.
		pure := f.pure()
		if first && pure && !c.view.GrantedToOthers(&c.booked, survivors.rows[index]) || !first && f.gaveRoom {
			continue
		}
		asked, at := survivors, index
		if pure {
			asked, at = survivors.only(index), 0
		}
		verdicts, a, err := c.askFilter(&question{step: f.step, batch: asked})
		if err != nil {
			return false, err
		}
		if room, _ := roomIn(verdicts, at); room >= members {
			continue
		}
		// The other verdicts count too, or each candidate of a full domain would cost a round.
		for i, row := range asked.rows {
			if room, reason := roomIn(verdicts, i); room < math.MaxInt32 {
				c.lowerLimit(row, limit{c.granted(row) + room, cause{by: f.Plugin, text: reason, liftedBy: a.liftedBy(f.step)}, f.comparesAll})
			}
		}
		return true, nil
	}
	return false, nil
}

// roomAsFiltersSay returns how many more members fit on a batch's only candidate, at the most.
func (c *cycle) roomAsFiltersSay(one batch) (int, error) {
	room := c.membersThatFit(one.rows[0])
	for _, f := range c.loadFilters {
		if room == 0 || f.comparesAll { // the room that such a filter gives is no bound
			continue
		}
		verdicts, _, err := c.askFilter(&question{step: f.step, batch: one})
		if err != nil {
			return 0, err
		}
		allowed, _ := roomIn(verdicts, 0)
		room = min(room, allowed)
	}
	return room, nil
}

// roomIn returns how many members the verdicts let a candidate take, and the reason why it takes no more.
func roomIn(v *sdk.Verdicts, i int) (room int, reason string) {
	switch {
	case len(v.Rejected) > 0 && v.Rejected[i] != 0:
		return 0, v.Reasons[v.Rejected[i]-1]
	case len(v.Room) > 0:
		return int(min(v.Room[i], math.MaxInt32)), noRoom
	}
	return math.MaxInt32, ""
}
