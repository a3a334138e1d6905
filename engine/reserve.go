package engine

import (
	"encoding/json"
	"slices"

	"github.com/berth-scheduler/berth/abi"
)

// reserve books all that the cycle holds, or nothing if it has lost a race.
func (c *cycle) reserve() error {
	if err := c.ctx.Err(); err != nil {
		return err
	}
	if err := c.checkSpec(true); err != nil {
		return err
	}
	res := &reservation{parts: c.mergeGrants()}
	c.placements = res.placements()
	if c.dryRun {
		return nil
	}
	res.request, res.demands, res.listeners = c.request.clone(), slices.Clone(c.demands), c.profile.listeners

	if !c.alone {
		if err := c.engine.turn.share(c.ctx); err != nil {
			return err
		}
		defer c.engine.turn.endShared()
	}
	t := c.table
	t.mu.Lock()
	defer t.mu.Unlock()
	if repeated, err := c.answerRepeat(); repeated {
		return err
	}
	if c.overtaken() {
		return errLostRace
	}
	if c.request.TTL > 0 { // a lease runs from now, however long the cycle took
		res.expires = saturatingSum(c.engine.now(), int64(c.request.TTL))
	}
	t.add(res, c.now)
	c.informed = t.conclude()
	return nil
}

// overtaken reports whether a chosen candidate no longer passes Fit, or whether
// anything but a metric has changed that a filter or an allocator read of it.
func (c *cycle) overtaken() bool {
	for _, h := range c.holds.all {
		r := h.record
		if r.removed || r.cordoned || r.describedAt > c.start || c.reads.load && r.loadedAt > c.start {
			return true
		}
		if _, lacking := (hold{}).lacks(r, h.takes, 1); lacking {
			return true
		}
	}
	return slices.ContainsFunc(c.reads.domains, func(q abi.MemberQuery) bool { return c.table.domainChangedAt(q) > c.start }) ||
		slices.ContainsFunc(c.reads.memories, func(m memory) bool { return m.plugin.inbox.posted.Load() != m.heard })
}

// mergeGrants gives one part for each candidate and distinct allocation, in the
// order in which they were first picked.
func (c *cycle) mergeGrants() []part {
	parts := make([]part, 0, len(c.holds.all))
	if len(c.holds.grants) == len(c.holds.all) {
		for _, g := range c.holds.grants {
			parts = append(parts, g.part)
		}
		return parts
	}
	type kind struct {
		row         uint32
		allocations string
	}
	index := map[kind]int{}
	for _, g := range c.holds.grants {
		k := kind{row: g.row}
		if len(g.Allocations) > 0 {
			spelled, _ := json.Marshal(g.Allocations) // sorted by key; texts and amounts cannot fail
			k.allocations = string(spelled)
		}
		if i, ok := index[k]; ok {
			parts[i].Count += g.Count
		} else {
			index[k], parts = len(parts), append(parts, g.part)
		}
	}
	return parts
}
