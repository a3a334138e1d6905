package topology

import (
	"cmp"
	"slices"
)

type algorithm string

const (
	bestFit           algorithm = "best-fit"
	leastFreeCapacity algorithm = "least-free-capacity"
	tightest          algorithm = "tightest"
)

// A share is what a domain, by its index in its level, is given: slices down to
// the slice level, and members below it.
type share struct {
	domain int32
	amount int64
}

// A level orders its domains.
type level []domain

func (l level) leastRoomFirst(a, b share) int {
	x, y := &l[a.domain], &l[b.domain]
	switch {
	case x.room != y.room:
		return cmp.Compare(x.room, y.room)
	case x.score != y.score:
		return cmp.Compare(y.score, x.score)
	}
	return l.byPath(a, b)
}

func (l level) byPath(a, b share) int { return cmp.Compare(l[a.domain].rank, l[b.domain].rank) }

func (l level) smallFirst(a, b share) int {
	if x, y := l[a.domain].slots, l[b.domain].slots; x != y {
		return cmp.Compare(x, y)
	}
	return l.leastRoomFirst(a, b)
}

func (l level) bigFirst(a, b share) int {
	if x, y := l[a.domain].slots, l[b.domain].slots; x != y {
		return cmp.Compare(y, x)
	}
	return l.leastRoomFirst(a, b)
}

// tightest returns the smallest of the domains that hold so many slices, or -1.
func (l level) tightest(among []share, need int64) int {
	best := -1
	for i, s := range among {
		if l[s.domain].slots >= need && (best < 0 || l.smallFirst(s, among[best]) < 0) {
			best = i
		}
	}
	return best
}

// A divider shares slices out among domains by one algorithm.
type divider struct {
	algorithm algorithm
	swapper   swapper
	sorter    sorter
}

// divide shares slices out among domains that together hold them, and returns
// those that get some.
func (d *divider) divide(l level, among []share, need int64) []share {
	among = slices.DeleteFunc(among, func(s share) bool { return l[s.domain].slots == 0 })
	if d.algorithm == leastFreeCapacity {
		d.sorter.smallFirst(l, among)
	} else {
		d.sorter.bigFirst(l, among)
	}
	if d.algorithm == tightest {
		if chosen := d.swapper.tighten(l, among, need); chosen != nil {
			among = chosen
		}
	}
	for i := 0; ; i++ {
		if slots := l[among[i].domain].slots; slots < need {
			among[i].amount, need = slots, need-slots
			continue
		}
		if d.algorithm != leastFreeCapacity {
			among[i] = among[i+l.tightest(among[i:], need)]
		}
		among[i].amount = need
		return among[:i+1]
	}
}

// handOut shares members out among the children of one domain below the slice level, where a
// slot is a member. Kueue's algorithms both fill the smallest first.
func (d *divider) handOut(l level, children []share, members int64) []share {
	if d.algorithm == tightest {
		return d.divide(l, children, members)
	}
	children = slices.DeleteFunc(children, func(s share) bool { return l[s.domain].room == 0 }) // only a leader fits there
	d.sorter.leastRoomFirst(l, children)
	used := 0
	for ; members > 0; used++ {
		children[used].amount = min(l[children[used].domain].room, members)
		members -= children[used].amount
	}
	return children[:used]
}
