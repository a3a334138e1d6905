package topology

import (
	"fmt"
	"slices"

	"github.com/berth-scheduler/berth/sdk"
)

// A placer walks a gang down a tree.
type placer struct {
	*tree
	gang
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
			p.next = p.appendChildren(p.next, parent)
		}
		p.descend(p.divider.divide(p.levels[p.at+1], p.next, int64(p.slices)))
	}
	// Below it, each domain hands its own members to its own children.
	for i := range p.chosen {
		p.chosen[i].amount *= int64(p.sliceSize)
	}
	for p.at < p.narrowest() {
		p.next = p.next[:0]
		for _, parent := range p.chosen {
			before := len(p.next)
			p.next = p.appendChildren(p.next, parent)
			p.next = p.next[:before+len(p.divider.handOut(p.levels[p.at+1], p.next[before:], parent.amount))]
		}
		p.descend(p.next)
	}
	// In the order of their paths, members that are next to each other are neighbours, and slices are unbroken.
	slices.SortFunc(p.chosen, level(p.levels[p.at]).byPath)
	for _, s := range p.chosen {
		picks.Place(int(p.levels[p.at][s.domain].first), int(s.amount))
	}
	return nil
}

func (p *placer) appendChildren(list []share, parent share) []share {
	d := p.levels[p.at][parent.domain]
	for child := d.first; child < d.end; child++ {
		list = append(list, share{domain: child})
	}
	return list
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
	need := int64(p.slices)
	for {
		domains := level(p.levels[p.at])
		p.chosen = sdk.Zeroed(p.chosen, len(domains))
		var slots int64
		for i := range domains {
			p.chosen[i].domain, slots = int32(i), slots+domains[i].slots
		}
		switch one := domains.tightest(p.chosen, need); {
		case one >= 0:
			p.chosen = append(p.chosen[:0], share{int32(one), need})
			return nil
		case p.mode == required:
			largest := slices.MinFunc(p.chosen, domains.bigFirst).domain
			return sdk.Refuse("no %s holds %s; the largest, %s, holds %d", p.labels[p.at], p.wanted(), p.path(p.at, largest), domains[largest].slots*int64(p.sliceSize))
		case slots < need:
			return sdk.Refuse("there is no room for %s; all candidates together hold %d", p.wanted(), slots*int64(p.sliceSize))
		case p.mode == unconstrained || p.at == 0:
			p.chosen = p.divider.divide(domains, p.chosen, need)
			p.divider.swapper.steps = stepsPerLevel
			return nil
		}
		p.at--
	}
}

func (p *placer) wanted() string {
	if p.sliceSize > 1 {
		return fmt.Sprintf("%d members in slices of %d per %s", p.slices*p.sliceSize, p.sliceSize, p.labels[p.sliceLevel])
	}
	return fmt.Sprintf("%d members", p.slices)
}
