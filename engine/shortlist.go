package engine

import (
	"math/rand/v2"
	"slices"

	"github.com/berth-scheduler/berth/abi"
	"github.com/berth-scheduler/berth/engine/internal/splitmix"
	"github.com/berth-scheduler/berth/engine/internal/tournament"
)

// A shortlist is the few best candidates, for a picker that has said that it needs no others.
// It is drawn in the same way from a whole batch as from a leaderboard, so a seeded run doesn't depend on the cache.
type shortlist struct {
	batch
	indices []int // ascending, into the values that it was drawn from
	tree    tournament.Tree
	pcg     rand.PCG
}

// shortlistLength is 0 if the picker needs all survivors. Without a picker, the best one is enough.
func (p *profile) shortlistLength() int {
	if p.picker == nil {
		return 1
	}
	return p.picker.plugin.shortlist
}

// treeOver makes a tree for a single use.
func (c *cycle) treeOver(totals []float64) *tournament.Tree {
	const width = 512
	c.shortlist.tree.Build(totals, width)
	return &c.shortlist.tree
}

// highestTotal is the pick without a picker. It breaks ties at random, so that equal candidates share the load.
func (c *cycle) highestTotal(totals *tournament.Tree) int {
	_, ties := totals.Best()
	if ties == 1 {
		return totals.Tie(0)
	}
	return totals.Tie(int(c.seed(c.engine.options.Seed, "", abi.HookPick) % uint64(ties)))
}

// drawShortlist returns the best of so many survivors. Each of those that tie for the last places has the same chance.
// The rows of the result are indices into the tree.
func (c *cycle) drawShortlist(totals *tournament.Tree, survivors int) batch {
	s := &c.shortlist
	s.indices, s.totals, s.rows, s.limits = s.indices[:0], s.totals[:0], s.rows[:0], s.limits[:0]
	if c.profile.picker == nil {
		s.indices = append(s.indices, c.highestTotal(totals))
	} else {
		c.drawForPicker(totals, min(c.profile.shortlistLength(), survivors))
	}
	for _, i := range s.indices {
		s.rows, s.totals = append(s.rows, uint32(i)), append(s.totals, totals.Values()[i])
	}
	return s.batch
}

func (c *cycle) drawForPicker(totals *tournament.Tree, length int) {
	s, seeded := &c.shortlist, false
	for len(s.indices) < length {
		best, ties := totals.Best()
		skip := 0
		if ties > 1 {
			if !seeded {
				c.seedDraw(length)
				seeded = true
			}
			skip = rand.New(&s.pcg).IntN(ties)
		}
		s.indices = append(s.indices, totals.Tie(skip))
		if len(s.indices) < length { // take it out of the draw for now
			s.totals = append(s.totals, best)
			totals.Set(s.indices[len(s.indices)-1], tournament.Out)
		}
	}
	for k, total := range s.totals {
		totals.Set(s.indices[k], total)
	}
	s.totals = s.totals[:0]
	slices.Sort(s.indices)
}

// seedDraw draws a single candidate with the picker's own numbers, so that it is the one that the picker would have drawn.
// Among several, the picker draws again. That would not be uniform with the same numbers.
func (c *cycle) seedDraw(length int) {
	seed := c.seed(c.engine.options.Seed, c.profile.picker.Plugin, abi.HookPick)
	if length > 1 {
		seed = splitmix.Mix(seed)
	}
	c.shortlist.pcg.Seed(seed, seed)
}

// shortened returns a batch's shortlist, or the batch itself if the picker needs all of it.
func (c *cycle) shortened(b batch) batch {
	length := c.profile.shortlistLength()
	if length == 0 || len(b.rows) <= length {
		return b
	}
	s := &c.shortlist
	c.drawShortlist(c.treeOver(b.totals), len(b.rows))
	for k, i := range s.indices {
		s.rows[k] = b.rows[i]
		if len(b.limits) > 0 {
			s.limits = append(s.limits, b.limits[i])
		}
	}
	return s.batch
}

// pointPicksAtBatch turns indices into the shortlist into those of the batch that it was drawn from.
func (c *cycle) pointPicksAtBatch() {
	for k, pick := range c.picks.Placed {
		c.picks.Placed[k].Index = uint32(c.shortlist.indices[pick.Index])
	}
	for k, index := range c.picks.Fallbacks {
		c.picks.Fallbacks[k] = uint32(c.shortlist.indices[index])
	}
}
