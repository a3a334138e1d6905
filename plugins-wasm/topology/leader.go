package topology

import (
	"cmp"
	"math"
	"slices"
)

// noSeat is the loss of a domain that has no room for the leader.
const noSeat = math.MaxInt32

// A leader goes down the tree with its workers. At each level one of the chosen domains is its home.
// It costs that domain some slots, or none if it fits into what the workers cannot use.
type leader struct {
	*tree
	*gang
	room, workersBeside []uint32 // by candidate
	home                int32

	sums   []int64
	spare  []share
	sorter sorter
}

// loss returns the fewest slots that a domain loses if the leader is in it.
func (l *leader) loss(at int, i int32) int64 { return l.lossDownTo(0, at, i) }

// lossDownTo stops looking once it has found a loss that is small enough.
func (l *leader) lossDownTo(enough int64, at int, i int32) int64 {
	lost := int64(noSeat)
	if d := &l.levels[at][i]; at < l.sliceLevel && l.sliceSize > 1 {
		for child := d.first; child < d.end && lost > enough; child++ {
			lost = min(lost, l.lossDownTo(enough, at+1, child))
		}
		return lost
	}
	leaves := l.leavesIn(at, i)
	for k := 0; k < len(leaves) && lost > enough; k++ {
		if leaf := &leaves[k]; l.room[leaf.first] > 0 {
			lost = min(lost, leaf.room-int64(l.workersBeside[leaf.first]), noSeat-1)
		}
	}
	if d := &l.levels[at][i]; at == l.sliceLevel && lost != noSeat { // so far it was in members
		return d.slots - (d.room-lost)/int64(l.sliceSize)
	}
	return lost
}

// slotsBeside returns the slots that a domain has with the leader in it, or -1 if it has no room for the leader.
func (l *leader) slotsBeside(at int, i int32) int64 {
	if lost := l.loss(at, i); lost != noSeat {
		return l.levels[at][i].slots - lost
	}
	return -1
}

// tightest is like that of a level, for the leader and so many slots. It makes the domain the leader's home.
func (l *leader) tightest(at int, among []share, need int64) int {
	domains, best := level(l.levels[at]), -1
	for i, s := range among {
		slack := min(domains[s.domain].slots-need, noSeat-1)
		if slack >= 0 && (best < 0 || domains.smallFirst(s, among[best]) < 0) && l.lossDownTo(slack, at, s.domain) <= slack {
			best, l.home = i, s.domain
		}
	}
	return best
}

// leastLoss returns the fewest slots that the leader costs in any of some domains, or else a loss that is small enough.
func (l *leader) leastLoss(enough int64, at int, among []share) int64 {
	lost := int64(noSeat)
	for i := 0; i < len(among) && lost > enough; i++ {
		lost = min(lost, l.lossDownTo(enough, at, among[i].domain))
	}
	return lost
}

// A rule shares slots out among domains, for a gang without a leader.
type rule struct {
	divide func(level, []share, int64) []share
	// fewest is set if the rule takes as few domains as it can.
	fewest bool
}

// divide shares slots out by a rule, among domains that hold them and the leader. The home's share may be 0.
func (l *leader) divide(at int, among []share, need int64, by rule) []share {
	domains := level(l.levels[at])
	if by.fewest {
		l.sorter.bigFirst(domains, among)
	}
	seat := l.bestSeat(at, among, need, by.fewest)
	if need > 0 { // the rule's own choice is the best there is, if the leader fits into it
		l.spare = append(l.spare[:0], among...)
		chosen := by.divide(domains, l.spare, need+seat.loss)
		if (!by.fewest || len(chosen) <= seat.domains) && l.squeezeInto(at, chosen, need) {
			return append(among[:0], slices.DeleteFunc(chosen, func(s share) bool { return s.amount == 0 && s.domain != l.home })...)
		}
	}
	l.home = seat.domain
	atHome := min(need, domains[l.home].slots-seat.loss)
	others := slices.DeleteFunc(among, func(s share) bool { return s.domain == l.home || need == atHome })
	if need > atHome {
		others = by.divide(domains, others, need-atHome)
	}
	return append(others, share{l.home, atHome})
}

// A seat is a home for the leader, and the number of domains that the gang then needs.
type seat struct {
	domain  int32
	loss    int64
	domains int
}

// bestSeat chooses by the fewest domains, then by the least loss, and then the smallest home.
// It counts the domains only if asked to. They must then be sorted, the largest first.
func (l *leader) bestSeat(at int, among []share, need int64, count bool) seat {
	domains, best := level(l.levels[at]), seat{loss: noSeat, domains: math.MaxInt32}
	l.sums = append(l.sums[:0], 0) // of the slots before each domain
	for i, s := range among {
		l.sums = append(l.sums, l.sums[i]+domains[s.domain].slots)
	}
	for i, s := range among {
		next := seat{domain: s.domain, loss: l.loss(at, s.domain)}
		if next.loss == noSeat || l.sums[len(among)]-next.loss < need {
			continue
		}
		if count {
			next.domains = l.domainsWith(i, need+next.loss)
		}
		if order := cmp.Or(cmp.Compare(next.domains, best.domains), cmp.Compare(next.loss, best.loss)); order < 0 || order == 0 && domains.smallFirst(s, share{domain: best.domain}) < 0 {
			best = next
		}
	}
	return best
}

// domainsWith returns the size of the smallest set that has so many slots, and that includes the domain at an index.
func (l *leader) domainsWith(index int, slots int64) int {
	if others, _ := slices.BinarySearch(l.sums, slots-(l.sums[index+1]-l.sums[index])); others <= index {
		return others + 1
	}
	all, _ := slices.BinarySearch(l.sums, slots)
	return all
}

// squeezeInto looks for a home among domains that then still hold so many slots, and gives each its share.
func (l *leader) squeezeInto(at int, chosen []share, need int64) (fits bool) {
	slack, least := -need, int64(noSeat)
	for _, s := range chosen {
		slack += l.levels[at][s.domain].slots
		if lost := l.loss(at, s.domain); lost <= least { // of equal ones the last, which the rule left room in
			least, l.home = lost, s.domain
		}
	}
	if least == noSeat || least > slack {
		return false
	}
	for i, s := range chosen {
		slots := l.levels[at][s.domain].slots
		if s.domain == l.home {
			slots -= least
		}
		chosen[i].amount = min(slots, need)
		need -= chosen[i].amount
	}
	return true
}
