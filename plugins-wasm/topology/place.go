package topology

import (
	"fmt"
	"slices"

	"github.com/berth-scheduler/berth/sdk"
)

// The indices of the roles, in a gang with a leader.
const leaderRole, workerRole = 0, 1

// A placer walks a gang down a tree. Its members are alike, but it may have a leader too.
type placer struct {
	*tree
	gang
	leader       *leader // or nil
	divider      divider
	at           int // the level of the chosen domains
	chosen, next []share
}

func (p *placer) place(picks *sdk.Picks) error {
	p.divider.algorithm, p.divider.swapper.steps = p.algorithm, stepsPerLevel
	if err := p.start(); err != nil {
		return err
	}
	// Down to the slice level, the children of all chosen domains compete for the whole gang.
	for p.at < p.sliceLevel {
		p.next = p.next[:0]
		for _, parent := range p.chosen {
			p.next = p.appendChildren(p.next, p.at, parent)
		}
		p.descend(p.divide(p.at+1, p.next))
	}
	// Below it, each domain hands its own members to its own children.
	for i := range p.chosen {
		p.chosen[i].amount *= int64(p.sliceSize)
	}
	for p.at < p.narrowest() {
		p.descend(p.handOut())
	}
	// In the order of their paths, members that are next to each other are neighbours, and slices are unbroken.
	leaves := level(p.levels[p.at])
	p.divider.sorter.byPath(leaves, p.chosen)
	if p.leader != nil {
		picks.PlaceRole(leaderRole, int(leaves[p.leader.home].first), 1)
	}
	for _, s := range p.chosen {
		if i := int(leaves[s.domain].first); p.leader == nil {
			picks.Place(i, int(s.amount))
		} else if s.amount > 0 {
			picks.PlaceRole(workerRole, i, int(s.amount))
		}
	}
	return nil
}

// divide shares the whole gang out among domains of a level.
func (p *placer) divide(at int, among []share) []share {
	if p.leader != nil {
		return p.leader.divide(at, among, int64(p.slices), rule{p.divider.divide, p.algorithm != leastFreeCapacity})
	}
	return p.divider.divide(p.levels[at], among, int64(p.slices))
}

// handOut returns the shares of the chosen domains' children.
func (p *placer) handOut() []share {
	home := int32(-1)
	if p.leader != nil {
		home = p.leader.home
	}
	p.next = p.next[:0]
	for _, parent := range p.chosen {
		before := len(p.next)
		p.next = p.appendChildren(p.next, p.at, parent)
		children := p.next[before:]
		if parent.domain == home {
			children = p.leader.divide(p.at+1, children, parent.amount, rule{p.divider.handOut, p.algorithm == tightest})
		} else {
			children = p.divider.handOut(p.levels[p.at+1], children, parent.amount)
		}
		p.next = p.next[:before+len(children)]
	}
	return p.next
}

func (p *placer) descend(chosen []share) {
	p.at, p.chosen, p.next = p.at+1, chosen, p.chosen
	p.divider.swapper.steps = stepsPerLevel
}

// start chooses the one domain that holds the gang or, where the mode allows, several.
func (p *placer) start() error {
	if p.at = p.level; p.mode == unconstrained && !p.sliced {
		p.at = p.narrowest()
	}
	for ; ; p.at-- {
		p.chosen = p.everyDomain(p.chosen, p.at)
		if one := p.tightest(); one >= 0 {
			p.chosen = append(p.chosen[:0], share{int32(one), int64(p.slices)})
			return nil
		}
		if p.mode == required {
			return p.refuseForWantOfOneDomain()
		}
		if slots := p.allSlots(); slots < int64(p.slices) {
			if slots <= 0 || p.leader != nil || !p.batch.RoomMayGrow() {
				return sdk.Refuse("there is no room for %s; all candidates together hold %s", p.wanted(), p.held(slots))
			}
			p.slices = int(slots) // the rest follows in another round
		}
		if p.mode == unconstrained || p.at == 0 {
			p.chosen = p.divide(p.at, p.chosen)
			p.divider.swapper.steps = stepsPerLevel
			return nil
		}
	}
}

func (p *placer) tightest() int {
	if p.leader != nil {
		return p.leader.tightest(p.at, p.chosen, int64(p.slices))
	}
	return level(p.levels[p.at]).tightest(p.chosen, int64(p.slices))
}

// allSlots returns the slots of a whole level, or -1 if the leader fits nowhere. If they are enough, the number may be too low.
func (p *placer) allSlots() int64 {
	_, slots := sum(p.levels[p.at])
	if p.leader == nil {
		return slots
	}
	if lost := p.leader.leastLoss(min(max(slots-int64(p.slices), 0), noSeat-1), p.at, p.chosen); lost != noSeat {
		return slots - lost
	}
	return -1
}

func (p *placer) refuseForWantOfOneDomain() error {
	domains := level(p.levels[p.at])
	if p.leader != nil {
		for i := range domains { // the tree is of no further use
			domains[i].slots = p.leader.slotsBeside(p.at, int32(i))
		}
	}
	largest := slices.MinFunc(p.chosen, domains.bigFirst).domain
	which := "the largest"
	if p.leader != nil && domains[largest].slots >= 0 {
		which += " with room for the leader"
	}
	return sdk.Refuse("no %s holds %s; %s, %s, holds %s%s", p.labels[p.at], p.wanted(), which, p.path(p.at, largest), p.held(domains[largest].slots), p.skewCaveat())
}

func (t *tree) skewCaveat() string {
	if t.batch.RoomMayGrow() {
		return " within the limits of a filter such as spread"
	}
	return ""
}

func (p *placer) wanted() string {
	wanted := fmt.Sprintf("%d members", p.slices*p.sliceSize)
	if p.sliceSize > 1 {
		wanted += fmt.Sprintf(" in slices of %d per %s", p.sliceSize, p.labels[p.sliceLevel])
	}
	if p.leader != nil {
		wanted += " beside the leader"
	}
	return wanted
}

func (p *placer) held(slots int64) string {
	if slots < 0 {
		return "not even the leader"
	}
	return fmt.Sprint(slots * int64(p.sliceSize))
}
