package queue

import (
	"cmp"
	"math"
	"time"

	"github.com/berth-scheduler/berth/queue/internal/ordered"
)

// A queue's line has its shapes in order. Each range of the line has a summary of what its shapes need at the least.
// If a change cannot satisfy even that, a pass skips the whole range.
func newLine() ordered.Set[*shape, needs] {
	return ordered.New(func(a, b *shape) int { return nextFirst(a.head(), b.head()) }, needsOf, mergeNeeds)
}

// needs is the summary of some shapes.
type needs struct {
	// Gangs are apart from single members, because the least of the two together would say little.
	singles, gangs least
	// These two leave out hopeless shapes.
	classes       uint64
	largestDemand amounts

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
	n, own := needs{highestPriority: int32(j.priority), wakesOn: s.wakesOn}, least{s.demand, s.total, s.members, cmp.Or(j.estimate, math.MaxInt64)}
	if s.members == 1 {
		n.singles = own
	} else {
		n.gangs = own
	}
	if !s.hopeless {
		n.classes, n.largestDemand = 1<<s.class.bit, s.demand
	}
	return n
}

func mergeNeeds(a, b needs) needs {
	return needs{
		singles: mergeLeast(a.singles, b.singles), gangs: mergeLeast(a.gangs, b.gangs),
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
