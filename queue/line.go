package queue

import (
	"cmp"
	"math"
	"slices"
	"sort"
	"time"

	"github.com/berth-scheduler/berth/queue/internal/ordered"
)

// A line has the shapes of a queue in order. Each range of it has a summary of what its shapes need at the least.
// If a change cannot satisfy even that, a pass skips the whole range.
//
// Each bit of a class has a lane of its own, so that a summary doesn't mix shapes that wait for different candidates.
// So has each tenant, which can then change its turn without any shape being sorted again. The lanes are in the order of their tenants.
type line struct{ lanes []*lane }

type lane struct {
	ordered.Set[*shape, needs]
	bit    uint8
	tenant *tenant
}

// A spot is where a shape stands in its line at one moment.
type spot struct {
	priority   int
	tenantTurn uint64
	orderTotal float64
	turn       uint64
}

func (s *shape) spot() spot {
	j := s.head()
	at := spot{priority: j.priority, orderTotal: j.orderTotal, turn: j.Turn}
	if s.tenant != nil {
		at.tenantTurn = s.tenant.turn
	}
	return at
}

func (a spot) compareTenants(b spot) int {
	return cmp.Or(cmp.Compare(b.priority, a.priority), cmp.Compare(a.tenantTurn, b.tenantTurn))
}

func (a spot) compare(b spot) int {
	return cmp.Or(a.compareTenants(b), cmp.Compare(b.orderTotal, a.orderTotal), cmp.Compare(a.turn, b.turn))
}

// firstHeadFirst is the order inside a lane.
func firstHeadFirst(a, b *shape) int { return nextFirst(a.head(), b.head()) }

// lanesFrom returns the index of the first lane whose tenant doesn't come before a spot's.
func (l *line) lanesFrom(at spot) int {
	return sort.Search(len(l.lanes), func(i int) bool { return l.lanes[i].tenant == nil || l.lanes[i].tenant.spot().compareTenants(at) >= 0 })
}

// lanesOf returns where a tenant's lanes begin and end. Without tenants, that is all lanes.
func (l *line) lanesOf(t *tenant) (begin, end int) {
	if t == nil {
		return 0, len(l.lanes)
	}
	begin = l.lanesFrom(t.spot())
	for end = begin; end < len(l.lanes) && l.lanes[end].tenant == t; {
		end++
	}
	return begin, end
}

// laneOf returns an index.
func (l *line) laneOf(s *shape) int {
	begin, end := l.lanesOf(s.tenant)
	for i := begin; i < end; i++ {
		if l.lanes[i].bit == s.class.bit {
			return i
		}
	}
	l.lanes = slices.Insert(l.lanes, end, &lane{ordered.New(firstHeadFirst, needsOf, mergeNeeds), s.class.bit, s.tenant})
	return end
}

func (l *line) add(s *shape) {
	i := l.laneOf(s)
	l.lanes[i].Add(s)
}

func (l *line) remove(s *shape) {
	i := l.laneOf(s)
	if l.lanes[i].Remove(s); l.lanes[i].Len() == 0 {
		l.lanes = slices.Delete(l.lanes, i, i+1)
	}
}

// setTurn moves a tenant's lanes.
func (l *line) setTurn(t *tenant, turn uint64) {
	begin, end := l.lanesOf(t)
	own := slices.Clone(l.lanes[begin:end])
	l.lanes, t.turn = slices.Delete(l.lanes, begin, end), turn
	l.lanes = slices.Insert(l.lanes, l.lanesFrom(t.spot()), own...)
}

// reset is given the line's own shapes, in their new order.
func (l *line) reset(sorted []*shape) {
	byLane := map[*lane][]*shape{}
	for _, s := range sorted {
		i := l.laneOf(s)
		own := l.lanes[i]
		byLane[own] = append(byLane[own], s)
	}
	for lane, shapes := range byLane {
		lane.Reset(shapes)
	}
}

// wakesOn returns the kinds of change that any of the shapes wakes on.
func (l *line) wakesOn() (reasons wakeReasons) {
	for _, lane := range l.lanes {
		all, _ := lane.Summary()
		reasons |= all.wakesOn
	}
	return reasons
}

func (l *line) smallest() (smallest least) {
	for _, lane := range l.lanes {
		all, _ := lane.Summary()
		smallest = mergeLeast(smallest, mergeLeast(all.singles, all.gangs))
	}
	return smallest
}

// first returns the first shape behind a spot that is wanted, or nil. It skips the ranges that are not promising. With a nil spot, it begins at the front.
func (l *line) first(behind *spot, promising func(*needs) bool, wanted func(*shape) bool) (first *shape) {
	reached := func(s *shape) bool { return behind == nil || s.spot().compare(*behind) > 0 }
	lanes := l.lanes
	if behind != nil {
		lanes = lanes[l.lanesFrom(*behind):]
	}
	for _, lane := range lanes {
		if first != nil && lane.tenant != first.tenant {
			break
		}
		for s := range lane.From(reached, promising) {
			if first != nil && first.spot().compare(s.spot()) < 0 {
				break
			}
			if wanted(s) {
				first = s
				break
			}
		}
	}
	return first
}

// needs is the summary of some shapes.
type needs struct {
	// Gangs are apart from single members, because the least of the two together would say little.
	singles, gangs least
	// These two leave out hopeless shapes.
	classes       uint64
	largestDemand amounts

	class           *class // nil unless all are of one class
	highestPriority int32
	wakesOn         wakeReasons
}

// least has the lowest value of each field among some shapes. Its members is 0 if there are none.
type least struct {
	demand, total amounts
	members       int
	estimate      time.Duration // the longest there is, for a shape without one
}

func needsOf(s *shape) needs {
	j := s.head()
	n, own := needs{class: s.class, highestPriority: int32(j.priority), wakesOn: s.wakesOn}, least{s.demand, s.total, s.members, cmp.Or(j.estimate, math.MaxInt64)}
	if s.members == 1 {
		n.singles = own
	} else {
		n.gangs = own
	}
	if !s.hopeless {
		n.classes, n.largestDemand = 1<<s.class.bit, s.largestRole().need
	}
	return n
}

func mergeNeeds(a, b needs) needs {
	if a.class != b.class {
		a.class = nil
	}
	return needs{
		class: a.class, singles: mergeLeast(a.singles, b.singles), gangs: mergeLeast(a.gangs, b.gangs),
		classes: a.classes | b.classes, largestDemand: a.largestDemand.most(b.largestDemand),
		highestPriority: max(a.highestPriority, b.highestPriority), wakesOn: a.wakesOn | b.wakesOn,
	}
}

func mergeLeast(a, b least) least {
	switch {
	case a.members == 0:
		return b
	case b.members == 0:
		return a
	}
	merged := least{demand: a.demand.least(b.demand), members: min(a.members, b.members), estimate: min(a.estimate, b.estimate)}
	merged.total = merged.demand.byKind()
	if merged.members > 1 {
		merged.total = a.total.least(b.total)
	}
	return merged
}

// either reports whether a test holds for the singles or for the gangs.
func (n *needs) either(test func(*least) bool) bool {
	return n.singles.members > 0 && test(&n.singles) || n.gangs.members > 0 && test(&n.gangs)
}
