package engine

import (
	"fmt"
	"math"
	"math/bits"

	"github.com/berth-scheduler/berth/abi"
)

// The cache takes a plugin's word that a candidate's result doesn't depend on the
// rest of the batch. Spot checks test that word, often at first and then seldom.

const spotCheckEvery = 256

// dueForCheck counts a use of cached results.
func (s *step) dueForCheck() bool {
	uses := s.reuses.Add(1)
	return uses%spotCheckEvery == 0 || uses < spotCheckEvery && bits.OnesCount64(uses) == 1
}

// spotCheck asks the plugin about the whole batch, and about one row alone, and
// reports whether c.values may be used. Those were recalled at a position.
func (c *cycle) spotCheck(s *step, hook abi.Hook, at position, run hookRun) (sound bool, err error) {
	rows, caps := c.rows, c.caps
	c.caps, c.spotChecking = nil, true
	defer func() { c.rows, c.caps, c.spotChecking = rows, caps, false }()
	alone := int(mix(s.reuses.Load()) % uint64(len(rows)))
	for _, part := range [][2]int{{0, len(rows)}, {alone, alone + 1}} {
		c.rows, c.fresh = rows[part[0]:part[1]], resized(c.fresh, part[1]-part[0])
		if answered, err := run(c.fresh); !answered || c.observed.more {
			return false, err
		}
		if evidence := c.contradiction(hook, at, c.values[part[0]:part[1]]); evidence != "" {
			c.distrust(s, evidence)
			return false, nil
		}
	}
	return true, nil
}

// contradiction describes a row that has not changed, and whose fresh result is not the cached one.
func (c *cycle) contradiction(hook abi.Hook, at position, cached []float64) (evidence string) {
	c.table.mu.RLock()
	defer c.table.mu.RUnlock()
	if c.grid != c.table.grid { // its logs are no longer kept
		return ""
	}
	changed := map[uint32]bool{}
	for a := range at {
		if complete := c.grid.changes[a].since(at[a], func(row uint32) { changed[row] = true }); !complete {
			return ""
		}
	}
	for i, row := range c.rows {
		before, now := math.Float64bits(cached[i]), c.fresh[i]
		if before == now || changed[row] {
			continue
		}
		if before, now := describeResult(hook, before), describeResult(hook, now); before != now {
			return fmt.Sprintf("the candidate %.100q got %s, and then, unchanged, %s in a batch of %d", c.grid.records[row].id, before, now, len(c.rows))
		}
	}
	return ""
}

// describeResult leaves out what has no effect: the room of a candidate that is rejected, or a NaN's bits.
func describeResult(hook abi.Hook, value uint64) string {
	switch reason, room := uint32(value), value>>32; {
	case hook == abi.HookScore:
		return fmt.Sprint("the score ", math.Float64frombits(value)+0)
	case reason != 0:
		return fmt.Sprint("a rejection for reason ", reason)
	case room != noLimit:
		return fmt.Sprint("room for ", room)
	}
	return "no rejection"
}

func (c *cycle) distrust(s *step, evidence string) {
	first := s.plugin.impurity.CompareAndSwap(nil, &evidence)
	if impure := c.engine.options.Observer.Impure; first && impure != nil {
		impure(ImpureEvent{s.PluginRef, evidence})
	}
}

// pure reports whether the plugin calls itself pure, and has not been found out.
func (s *step) pure() bool { return s.callsItselfPure && s.plugin.impurity.Load() == nil }
