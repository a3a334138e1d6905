package engine

import (
	"slices"

	"github.com/berth-scheduler/berth/abi"
	"github.com/berth-scheduler/berth/sdk"
)

// pick leaves at least one pick, each within its candidate's room.
func (c *cycle) pick() error {
	c.picks.Reset()
	if s := c.profile.picker; s != nil {
		answered, err := c.consult(s, abi.HookPick, func(in *sdk.Instance, b *sdk.Batch) error {
			if err := in.Picker.Pick(b, &c.picks); err != nil {
				return err
			}
			return c.checkPicks()
		})
		if answered && len(c.picks.Placed) == 0 {
			return refusal("picker " + s.Plugin + " placed nothing")
		}
		if answered || err != nil {
			return err
		}
		c.picks.Reset()
	}
	c.picks.Place(c.highestTotal(), 1)
	return c.checkPicks()
}

// highestTotal breaks ties at random, so that equal candidates share the load.
func (c *cycle) highestTotal() int {
	best, ties := slices.Max(c.totals), 0
	for _, total := range c.totals {
		if total == best {
			ties++
		}
	}
	skip := c.seed("", abi.HookPick) % uint64(ties)
	return slices.IndexFunc(c.totals, func(total float64) bool {
		if total != best {
			return false
		}
		skip--
		return skip+1 == 0
	})
}

// checkPicks trusts nothing of a picker. It drops fallbacks that were named before.
func (c *cycle) checkPicks() error {
	n, p := len(c.rows), &c.picks
	c.seen = resized(c.seen, n)
	if len(p.Placed)+len(p.Fallbacks) > 1 {
		clear(c.seen)
	}
	members := int64(0)
	for i, pick := range p.Placed {
		switch members += int64(pick.Members); {
		case int64(pick.Index) >= int64(n):
			return malformed("picked candidate %d of a batch of %d", int32(pick.Index), n)
		case pick.Members == 0 || members > int64(c.remaining):
			return malformed("placed %d members, %d of them in one pick; want at least 1 in each, and at most %d in all", members, pick.Members, c.remaining)
		case i > 0 && c.seen[pick.Index]:
			return malformed("picked candidate %d twice", pick.Index)
		}
		c.seen[pick.Index] = true
	}
	fallbacks := p.Fallbacks[:0]
	for _, index := range p.Fallbacks {
		if int64(index) >= int64(n) {
			return malformed("named candidate %d of a batch of %d as a fallback", int32(index), n)
		}
		if !c.seen[index] {
			fallbacks, c.seen[index] = append(fallbacks, index), true
		}
	}
	p.Fallbacks = fallbacks
	return c.checkRoom()
}

func (c *cycle) checkRoom() error {
	c.table.mu.RLock()
	defer c.table.mu.RUnlock()
	for _, pick := range c.picks.Placed {
		row := c.rows[pick.Index]
		r := c.grid.records[row]
		_, lacking := c.holds.on(row).lacks(r, c.demands, int(pick.Members))
		if lacking && r.loadedAt > c.start {
			return errLostRace
		}
		if lacking || len(c.caps) > 0 && pick.Members > c.caps[pick.Index] {
			return malformed("placed %d members on %.100q, which has room for fewer", pick.Members, r.id)
		}
	}
	return nil
}
