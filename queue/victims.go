package queue

import (
	"cmp"
	"math"
	"slices"

	"github.com/berth-scheduler/berth/engine"
)

// A plan is victims, and where the preemptor goes without them.
type plan struct {
	victims    []*job
	placements []engine.Placement
}

// A cost orders sets of victims: by their highest priority, then by their members, and then by the rank of the last to go.
// Jobs that are leaving anyway cost nothing.
type cost struct {
	priority int
	members  float64
	rank     int
}

func (c cost) compare(other cost) int {
	return cmp.Or(cmp.Compare(c.priority, other.priority), cmp.Compare(c.members, other.members), cmp.Compare(c.rank, other.rank))
}

func (s *search) costOf(victims []*job) cost {
	c := cost{priority: math.MinInt}
	for _, j := range victims {
		if j.State != StatePreempted {
			c = cost{max(c.priority, j.priority), c.members + float64(membersOf(j.placements)), max(c.rank, s.rank[j])}
		}
	}
	return c
}

// bestPlan returns the cheaper of two plans, or nil. One takes victims in their own order, wherever they
// are. The other takes them node by node, from the nodes that are cheapest to make room on.
func (s *search) bestPlan() *plan {
	victims := s.possibleVictims()
	if len(victims) == 0 || s.placeWithout(victims) == nil {
		return nil
	}
	s.rank = make(map[*job]int, len(victims))
	for i, j := range victims {
		s.rank[j] = i
	}
	best := s.planFrom(victims)
	if byNode := s.cheapestNodesFirst(victims); !slices.Equal(byNode, victims) {
		if other := s.planFrom(byNode); other != nil && (best == nil || s.costOf(other.victims).compare(s.costOf(best.victims)) < 0) {
			best = other
		}
	}
	return best
}

// planFrom takes victims from the start of a list until the request is placed, and then spares all that it can.
// If that would take more from a queue than it borrows, it tries again without the victims that were too many.
func (s *search) planFrom(victims []*job) *plan {
	const attempts = 5
	for attempt := 1; attempt <= attempts; attempt++ {
		if attempt == attempts { // with only as many from each queue as it borrows, any choice among them is allowed
			victims = without(victims, s.beyondBorrowed(victims))
		}
		count, place := s.fewestToGo(victims)
		if place == nil {
			return nil
		}
		found := &plan{victims[:count], place}
		s.minimize(found)
		tooMany := s.beyondBorrowed(found.victims)
		if len(tooMany) == 0 && len(found.victims) > 0 {
			return found
		}
		victims = without(victims, tooMany)
	}
	return nil
}

func without(jobs, some []*job) []*job {
	left := make(map[*job]bool, len(some))
	for _, j := range some {
		left[j] = true
	}
	return slices.DeleteFunc(slices.Clone(jobs), func(j *job) bool { return left[j] })
}

func (s *search) minimize(p *plan) {
	freed, place := s.newRelief(), map[string]bool{}
	freed.add(p.victims...)
	for _, on := range p.placements {
		place[on.Candidate] = true
	}
	isInPlace := func(j *job) bool {
		return slices.ContainsFunc(j.placements, func(on engine.Placement) bool { return place[on.Candidate] })
	}
	s.spare(p, freed, slices.DeleteFunc(slices.Clone(p.victims), isInPlace)) // these can usually be spared all together
	for before := -1; before != len(p.victims); {                            // with some filters, sparing one victim lets another be spared
		before = len(p.victims)
		s.spare(p, freed, p.victims)
	}
}

// spare takes out of a plan, and out of its relief, as many of some victims as it can, the last ones first. It tries them all together before it splits them.
func (s *search) spare(p *plan, freed *relief, some []*job) {
	if len(some) == 0 {
		return
	}
	if freed.takeBack(some...); freed.isEnough() {
		rest := without(p.victims, some)
		if place := s.placeWithout(rest); place != nil {
			*p = plan{rest, place}
			return
		}
	}
	if freed.add(some...); len(some) > 1 {
		s.spare(p, freed, some[len(some)/2:])
		s.spare(p, freed, some[:len(some)/2])
	}
}

// beyondBorrowed returns the victims that would be taken from a queue that is no longer above its quota.
func (s *search) beyondBorrowed(victims []*job) (beyond []*job) {
	gone := map[*queueNode]amounts{}
	for _, j := range victims {
		if !s.take(j, gone) {
			beyond = append(beyond, j)
		}
	}
	return beyond
}

// take reports whether a victim may go after others, whose use is in gone. If so, it adds the victim's use to that.
func (s *search) take(victim *job, gone map[*queueNode]amounts) bool {
	if victim.queue == s.queue || victim.State == StatePreempted {
		return true
	}
	if !s.isBorrowing(victim, gone) {
		return false
	}
	for q := victim.queue; q != nil; q = q.parent {
		gone[q] = gone[q].plus(victim.takes)
	}
	return true
}

// A clearing is victims that make room for more members on one node.
type clearing struct {
	victims []*job
	cost    cost // for each member that it makes room for
}

// cheapestNodesFirst reorders victims, so that those of the cheapest clearings come first.
func (s *search) cheapestNodesFirst(victims []*job) []*job {
	// The filters say which nodes are worth clearing at all.
	var ranking engine.Ranking
	if s.engine.Rank(s.ctx, *s.request, &ranking, engine.WhatIf(engine.Overlay{Without: idsOf(victims), With: s.expected}), engine.Keeping(s.keeping)) != nil {
		return victims
	}
	onNode := map[string][]*job{}
	for _, j := range victims {
		for _, p := range j.placements {
			if on := onNode[p.Candidate]; len(on) == 0 || on[len(on)-1] != j {
				onNode[p.Candidate] = append(on, j)
			}
		}
	}
	var clearings []clearing
	for _, n := range s.fleet.nodes {
		if _, survived := ranking.Total(n.id); !survived || onNode[n.id] == nil {
			continue
		}
		if c, found := s.clear(n, onNode[n.id]); found {
			clearings = append(clearings, c)
		}
	}
	slices.SortStableFunc(clearings, func(a, b clearing) int { return a.cost.compare(b.cost) })
	reordered, listed := make([]*job, 0, len(victims)), make(map[*job]bool, len(victims))
	for _, c := range append(clearings, clearing{victims: victims}) {
		for _, j := range c.victims {
			if !listed[j] {
				listed[j], reordered = true, append(reordered, j)
			}
		}
	}
	return reordered
}

// clear finds the first victims that make room on a node, by plain arithmetic. It is given those on the node, in order.
func (s *search) clear(n *node, victims []*job) (c clearing, found bool) {
	frees := make(map[*job]amounts, len(victims))
	for _, j := range victims {
		for i := range j.placements {
			if j.placements[i].Candidate == n.id {
				frees[j] = frees[j].plus(j.footprint.takenOnNode(&j.placements[i]))
			}
		}
	}
	spare := s.spareRoom(n)
	before, room, gone := s.membersIn(spare), spare, map[*queueNode]amounts{}
	for _, j := range victims {
		if s.take(j, gone) {
			c.victims, room = append(c.victims, j), room.plus(frees[j])
		}
		if s.membersIn(room) > before {
			break
		}
	}
	after := s.membersIn(room)
	if after == before {
		return c, false
	}
	for i := len(c.victims) - 2; i >= 0; i-- {
		if less := room.minus(frees[c.victims[i]]); s.membersIn(less) == after {
			c.victims, room = slices.Delete(c.victims, i, i+1), less
		}
	}
	c.cost = s.costOf(c.victims)
	c.cost.members /= float64(after - before)
	return c, true
}
