package topology

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/berth-scheduler/berth/sdk"
)

// A rolePlacer walks roles down a tree, if they are not just a leader with workers. No single number
// says whether a domain holds them, so it asks an arranger. A domain's size is its room for the largest role.
type rolePlacer struct {
	*tree
	gang     // its slices are the members of the largest role
	arranger sdk.Arranger
	// picks is the latest arrangement that was found. It lies within the chosen domains.
	picks        []sdk.RolePick
	chosen, next []share

	candidates []int32
	used       []bool  // by candidate
	ranks      []int64 // by candidate
}

func (p *rolePlacer) place(picks *sdk.Picks) error {
	p.arranger.Reset(p.batch)
	at, err := p.start()
	if err != nil {
		return err
	}
	for ; at < p.narrowest(); at++ {
		p.next = p.next[:0]
		for _, parent := range p.chosen {
			p.next = p.appendChildren(p.next, at, parent)
		}
		p.chosen, p.next = p.next, p.chosen
		if !p.chooseOne(at + 1) {
			p.chooseSeveral(at + 1) // if that finds nothing, the arrangement of the level above stands
			p.keepUsed(at + 1)
		}
	}
	p.ranks = sdk.Zeroed(p.ranks, p.batch.Len())
	for _, s := range p.chosen {
		leaf := &p.levels[at][s.domain]
		p.ranks[leaf.first] = leaf.rank
	}
	slices.SortStableFunc(p.picks, func(a, b sdk.RolePick) int { return cmp.Compare(p.ranks[a.Index], p.ranks[b.Index]) })
	picks.Roles = append(picks.Roles, p.picks...)
	return nil
}

// start chooses the one domain that holds the roles or, where the mode allows, several. It returns their level.
func (p *rolePlacer) start() (at int, err error) {
	if at = p.level; p.mode == unconstrained {
		at = p.narrowest()
	}
	for ; ; at-- {
		p.chosen = p.everyDomain(p.chosen, at)
		switch {
		case p.chooseOne(at):
			return at, nil
		case p.mode == required:
			return at, sdk.Refuse("no %s holds all roles together%s", p.labels[at], p.shortfall(at, false))
		case p.mode == preferred && at > 0:
			continue
		case p.chooseSeveral(at):
			p.keepUsed(at)
			return at, nil
		}
		return at, sdk.Refuse("there is no room for all roles together%s", p.shortfall(at, true))
	}
}

// shortfall names a role that has too little room by itself: in each domain of a level, or in all of them together.
func (p *rolePlacer) shortfall(at int, together bool) string {
	for _, role := range p.batch.Request().Roles() {
		var most, room int64
		rooms := p.batch.RoomFor(role.Name)
		for i := range p.levels[at] {
			if !together {
				room = 0
			}
			for _, leaf := range p.leavesIn(at, int32(i)) {
				room += int64(rooms[leaf.first])
			}
			most = max(most, room)
		}
		if most < int64(role.Count) {
			return fmt.Sprintf("; even alone, at most %d of the %d members of the role %.100s would fit%s", most, role.Count, role.Name, p.skewCaveat())
		}
	}
	if p.arranger.GaveUp() {
		return ", as far as a search of limited length can tell"
	}
	return "; each role would fit alone"
}

// chooseOne keeps only the smallest of the chosen domains that holds all roles, if there is one.
func (p *rolePlacer) chooseOne(at int) (found bool) {
	domains := level(p.levels[at])
	p.next = slices.DeleteFunc(append(p.next[:0], p.chosen...), func(s share) bool { return domains[s.domain].room < int64(p.slices) })
	slices.SortFunc(p.next, domains.smallFirst)
	p.arranger.Refill()
	for i, s := range p.next {
		if p.arrangeIn(at, p.next[i:i+1]) {
			p.chosen = append(p.chosen[:0], s)
			return true
		}
	}
	return false
}

// chooseSeveral fills the chosen domains in the order of the algorithm.
func (p *rolePlacer) chooseSeveral(at int) (found bool) {
	if domains := level(p.levels[at]); p.algorithm == leastFreeCapacity {
		slices.SortFunc(p.chosen, domains.smallFirst)
	} else {
		slices.SortFunc(p.chosen, domains.bigFirst)
	}
	p.arranger.Refill()
	return p.arrangeIn(at, p.chosen)
}

func (p *rolePlacer) arrangeIn(at int, domains []share) (found bool) {
	p.candidates = p.candidates[:0]
	for _, s := range domains {
		for _, leaf := range p.leavesIn(at, s.domain) {
			p.candidates = append(p.candidates, leaf.first)
		}
	}
	picks := p.arranger.Arrange(p.candidates)
	if picks != nil {
		p.picks = append(p.picks[:0], picks...)
	}
	return picks != nil
}

// keepUsed drops the chosen domains that the arrangement puts nothing in.
func (p *rolePlacer) keepUsed(at int) {
	p.used = sdk.Zeroed(p.used, p.batch.Len())
	for _, pick := range p.picks {
		p.used[pick.Index] = true
	}
	p.chosen = slices.DeleteFunc(p.chosen, func(s share) bool {
		return !slices.ContainsFunc(p.leavesIn(at, s.domain), func(leaf domain) bool { return p.used[leaf.first] })
	})
}
