package engine

import (
	"cmp"

	"github.com/berth-scheduler/berth/abi"
	"github.com/berth-scheduler/berth/engine/internal/table"
	"github.com/berth-scheduler/berth/sdk"
)

// A grant is members that the cycle has placed together on one row, and has not yet reserved. They are all alike.
type grant struct {
	table.Part
	row uint32
	of  *role
}

// grantPick grants the members of one pick. The filters judged the batch when there were so many grants.
func (c *cycle) grantPick(b batch, pick sdk.Pick, grantsSeen int) (refused bool, err error) {
	index := int(pick.Index)
	row := b.rows[index]
	id := c.view.ID(row)
	if c.view.GrantedToOthers(&c.booked, row) {
		if resource, lacking := c.view.Lacks(row, c.demands, int(pick.Members)); lacking {
			c.setLimit(row, c.membersThatFit(row), insufficient(resource))
			return true, nil
		}
	}
	for members := int(pick.Members); members > 0; {
		if len(c.grants) > grantsSeen {
			if refused, err := c.recheck(b, index, members, members == int(pick.Members)); refused || err != nil {
				return refused, err
			}
		}
		g := grant{table.Part{Role: &c.booked, Candidate: id, Count: members, Score: b.totals[index]}, row, c.role}
		if c.grantsOneByOne() {
			g.Count = 1
			if refused, err := c.askAllocators(b.only(index), &g.Part); refused || err != nil {
				return refused, err
			}
		}
		c.grants = append(c.grants, g)
		c.view.Grant(row, g.Count, g.Role, g.Extra)
		members -= g.Count
		c.remaining -= g.Count
	}
	return false, nil
}

// membersThatFit returns how many more members a row has the capacity for.
func (c *cycle) membersThatFit(row uint32) int {
	if _, lacking := c.view.Lacks(row, c.demands, 1); lacking {
		return 0
	}
	var members [1]uint32
	c.view.MembersThatFit([]uint32{row}, c.demands, members[:])
	return int(min(members[0], MaxCount))
}

// takeBack undoes every grant but the first so many.
func (c *cycle) takeBack(keep int) {
	for i := len(c.grants) - 1; i >= keep; i-- {
		g := &c.grants[i]
		c.view.Grant(g.row, -g.Count, g.Role, g.Extra)
		g.of.remaining += g.Count
	}
	c.grants = c.grants[:keep]
}

// afterRefusedPick now and then asks the allocators about every survivor. Each refused pick
// costs a round, so a request that fits nowhere would otherwise take a round for each candidate.
func (c *cycle) afterRefusedPick(b batch) error {
	const picksBetweenScreenings = 8
	c.refusedPicks++
	if c.refusedPicks%picksBetweenScreenings != 0 || len(c.profile.allocators) == 0 {
		return nil
	}
	for i := range b.rows {
		if _, err := c.askAllocators(b.only(i), new(table.Part)); err != nil {
			return err
		}
	}
	return nil
}

// askAllocators fills in what one member on a batch's only candidate takes beyond the request's demand.
// Each allocator sees what those before it have added as taken. A refusal limits the candidate to what it has already been granted.
func (c *cycle) askAllocators(one batch, member *table.Part) (refused bool, err error) {
	row := one.rows[0]
	if resource, lacking := c.view.Lacks(row, c.demands, 1); lacking {
		c.setLimit(row, 0, insufficient(resource))
		return true, nil
	}
	var lift Lift // an allocator's answer also depends on those before it
	for _, s := range c.profile.allocators {
		var a answer
		c.view.WhileTaken(row, member.Extra, func() {
			a, err = c.consult(&question{step: s, hook: abi.HookAllocate, batch: one}, func(in *sdk.Instance, b *sdk.Batch) error {
				allocations, err := in.Allocator.Allocate(b)
				if err != nil {
					return err
				}
				return addAllocations(member, allocations)
			})
		})
		if err != nil {
			return false, err
		}
		lift |= a.liftedBy(s)
		if a.refused {
			c.setLimit(row, 0, cause{by: s.Plugin, text: a.reason, liftedBy: lift})
			return true, nil
		}
		if !a.given {
			continue
		}
		if resource, lacking := c.view.Lacks(row, c.demands.SaturatingPlus(member.Extra), 1); lacking {
			c.setLimit(row, 0, cause{by: s.Plugin, resource: resource, liftedBy: lift | LiftLoad})
			return true, nil
		}
	}
	return false, nil
}

// addAllocations checks an allocator's answer, and copies it into a member's part.
func addAllocations(member *table.Part, allocations []sdk.Allocation) error {
	if len(allocations) > abi.MaxClaims {
		return malformed("gave over %d claims", abi.MaxClaims)
	}
	for _, a := range allocations {
		if err := cmp.Or(checkName(a.Claim), checkText(a.Choice)); err != nil {
			return malformed("gave a claim or a choice that %v", err)
		}
		if _, taken := member.Allocations[a.Claim]; taken {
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
		addAllocation(member, a.Claim, a.Choice, demand)
	}
	return nil
}
