package engine

import (
	"cmp"
	"errors"

	"github.com/berth-scheduler/berth/abi"
	"github.com/berth-scheduler/berth/sdk"
)

// refusalsBeforeScreening is how many picks may be refused, each at the cost of
// a round, before the allocators are asked about every survivor at once.
const refusalsBeforeScreening = 8

// allocate holds the picked members. If one is refused, the whole pick is taken
// back and made again with less room on that candidate, since a picker's
// placements may make sense only together.
func (c *cycle) allocate() error {
	round := batch{c.rows, c.caps}
	defer func() { c.rows, c.caps = round.rows, round.caps }()
	granted, remaining := len(c.holds.grants), c.remaining
	for _, pick := range c.picks.Placed {
		refused, err := c.holdPick(round, pick, remaining)
		if err != nil {
			return err
		}
		if refused {
			c.holds.undo(granted, c.demands)
			c.remaining = remaining
			if c.refusals++; c.refusals%refusalsBeforeScreening == 0 {
				return c.screen(round.rows)
			}
			return nil
		}
	}
	if granted == 0 {
		c.fallbacks = nil
		for _, index := range c.picks.Fallbacks {
			c.fallbacks = append(c.fallbacks, c.recordAt(round.rows[index]).id)
		}
	}
	return nil
}

func (c *cycle) recordAt(row uint32) *record {
	c.table.mu.RLock()
	defer c.table.mu.RUnlock()
	return c.grid.records[row]
}

// holdPick holds the members of one pick. The round began with so many remaining.
func (c *cycle) holdPick(round batch, pick sdk.Pick, remaining int) (refused bool, err error) {
	c.rows, c.caps = round.rows[pick.Index:][:1], nil
	r := c.recordAt(c.rows[0])
	for members := int(pick.Members); members > 0; {
		if c.remaining < remaining {
			fresh, wanted := members == int(pick.Members), 1
			if fresh {
				wanted = members
			}
			if refused, err := c.recheck(round, int(pick.Index), wanted, fresh); refused || err != nil {
				return refused, err
			}
		}
		g := grant{part{Placement: Placement{Candidate: r.id, Count: members, Score: c.totals[pick.Index]}, record: r}, c.rows[0]}
		if c.oneByOne() {
			g.Count = 1
			if refused, err := c.askAllocators(&g); refused || err != nil {
				return refused, err
			}
		}
		c.holds.add(g, c.demands)
		members, c.remaining = members-g.Count, c.remaining-g.Count
	}
	return false, nil
}

// refuse keeps further members off the one row of the batch.
func (c *cycle) refuse(by, reason string) bool {
	c.limit(c.rows[0], by, reason, 0)
	return true
}

// askAllocators fills in what one member takes beyond the request's demand.
// Each allocator sees the extra demands of those before it as taken.
func (c *cycle) askAllocators(g *grant) (refused bool, err error) {
	if resource, lacking := c.lacks(g, c.demands); lacking {
		return c.refuse(RejectedByCapacity, "insufficient "+resource), nil
	}
	for _, s := range c.profile.allocators {
		earlier := g.extra
		c.holds.adjust(g, earlier, +1)
		answered, err := c.consult(s, abi.HookAllocate, func(in *sdk.Instance, b *sdk.Batch) error {
			allocations, err := in.Allocator.Allocate(b)
			if err != nil {
				return err
			}
			return g.include(allocations)
		})
		c.holds.adjust(g, earlier, -1)
		if reason, ok := errors.AsType[refusal](err); ok {
			return c.refuse(s.Plugin, string(reason)), nil
		}
		if err != nil {
			return false, err
		}
		if !answered {
			continue
		}
		if resource, lacking := c.lacks(g, saturatingMerge(c.demands, g.extra)); lacking {
			return c.refuse(s.Plugin, "insufficient "+resource), nil
		}
	}
	return false, nil
}

func (c *cycle) lacks(g *grant, demands amounts) (resource string, lacking bool) {
	c.table.mu.RLock()
	defer c.table.mu.RUnlock()
	return c.holds.on(g.row).lacks(g.record, demands, 1)
}

// include checks an allocator's answer, and copies it into the grant.
func (g *grant) include(allocations []sdk.Allocation) error {
	if len(allocations) > abi.MaxClaims {
		return malformed("gave over %d claims", abi.MaxClaims)
	}
	for _, a := range allocations {
		if err := cmp.Or(checkName(a.Claim), checkText(a.Choice)); err != nil {
			return malformed("gave a claim or a choice that %v", err)
		}
		if _, taken := g.Allocations[a.Claim]; taken {
			return malformed("gave the claim %q, which the member already has", a.Claim)
		}
		var demand Resources
		for _, d := range a.Demand {
			if demand == nil {
				demand = Resources{}
			}
			if _, twice := demand[d.Resource]; twice {
				return malformed("demanded %.100q twice for the claim %q", d.Resource, a.Claim)
			}
			demand[d.Resource] = d.Amount
		}
		if err := checkMap("demand", demand, abi.MaxDemands, checkAmount); err != nil {
			return malformed("gave the claim %q, whose %v", a.Claim, err)
		}
		if g.Allocations == nil {
			g.Allocations = map[string]Allocation{}
		}
		g.Allocations[a.Claim] = Allocation{a.Choice, demand}
		g.extra = saturatingMerge(g.extra, demandsOf(nil, demand))
	}
	return nil
}

// screen finds every row on which the allocators would refuse a member, so that
// a request that fits nowhere takes time in proportion to the candidates.
func (c *cycle) screen(rows []uint32) error {
	if len(c.profile.allocators) == 0 {
		return nil
	}
	for i, row := range rows {
		c.rows = rows[i:][:1]
		g := grant{part{record: c.recordAt(row)}, row}
		if _, err := c.askAllocators(&g); err != nil {
			return err
		}
	}
	return nil
}
