package engine

import (
	"math"
	"slices"
)

// A filter judged each candidate before any member of the pick was on it. If it
// looked at the load, a pick of several members may hold some that it would
// reject, so it is asked again as they are placed.

// A watchful filter has read load or members in this round.
type watchful struct {
	*step
	gaveRoom bool // it has said how many members each candidate may take
}

// A limit is the most members that an attempt may put on a row, as a plugin
// refused one more.
type limit struct {
	members    int
	by, reason string
}

// A batch is the survivors of a round.
type batch struct{ rows, caps []uint32 }

// oneByOne reports whether members must be held one at a time.
func (c *cycle) oneByOne() bool {
	return len(c.profile.allocators) > 0 || slices.ContainsFunc(c.watchful, func(w watchful) bool { return !w.gaveRoom })
}

// recheck asks the watchful filters whether the survivor at an index takes
// members, now that others of the pick are held; some on it, unless it is fresh.
func (c *cycle) recheck(round batch, index, members int, fresh bool) (refused bool, err error) {
	defer func() { c.rows, c.caps = round.rows[index:][:1], nil }()
	for _, w := range c.watchful {
		if fresh && w.pure() || !fresh && w.gaveRoom {
			continue
		}
		at := 0
		if c.rows, c.caps = round.rows[index:][:1], nil; !w.pure() {
			c.rows, c.caps, at = round.rows, round.caps, index
		}
		if err := c.askFilter(w.step); err != nil {
			return false, err
		}
		if room, _ := c.verdict(at); room < members {
			// Its other verdicts count too, or each row of a full domain would cost a round.
			for i, row := range c.rows {
				if room, reason := c.verdict(i); room < math.MaxInt32 {
					c.limit(row, w.Plugin, reason, room)
				}
			}
			return true, nil
		}
	}
	return false, nil
}

func (c *cycle) verdict(i int) (room int, reason string) {
	switch v := &c.verdicts; {
	case len(v.Rejected) > 0 && v.Rejected[i] != 0:
		return 0, v.Reasons[v.Rejected[i]-1]
	case len(v.Room) > 0:
		return int(min(v.Room[i], math.MaxInt32)), noRoom
	}
	return math.MaxInt32, ""
}

// limit lets a row take only so many more than it holds. Limits never rise, so
// refusals come to an end.
func (c *cycle) limit(row uint32, by, reason string, more int) {
	if c.limits == nil {
		c.limits = map[uint32]limit{}
	}
	members := c.holds.on(row).members + more
	if before, ok := c.limits[row]; !ok || members < before.members {
		c.limits[row] = limit{members, by, reason}
	}
}
