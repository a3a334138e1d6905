package sdk

import "slices"

// searchSteps bounds the time and the memory of an [Arranger]'s searches. With S tallies, a candidate takes at most S × (S + 1).
const searchSteps = 1 << 21

// A search is the exact part of an [Arranger]. It goes through the candidates once. For each tally of
// the smaller roles' members that are placed so far, it keeps the most members of the last role that fit beside them.
//
// A tally is a number with one digit for each smaller role. The digit's base is the role's count + 1.
type search struct {
	steps  int
	gaveUp bool

	digits     []int32 // by tally, and then by role
	most, next []int32 // by tally; -1 if the tally cannot be reached
	loads      []load
	// trail has, for each candidate and tally, the tally of the load that the candidate took on the best way there.
	trail []int32
}

// A load is members of the smaller roles that fit on one candidate, with the room that they leave to the last role.
type load struct{ tally, room int32 }

func (a *Arranger) searchAll(candidates []int32) []RolePick {
	s, tallies := &a.search, a.listTallies()
	if tallies == 0 {
		s.gaveUp = true
		return nil
	}
	wanted := int32(a.roles[len(a.roles)-1].Count)
	s.most, s.trail = unreached(s.most, tallies), s.trail[:0]
	s.most[0] = 0
	for at, i := range candidates {
		s.loads = s.loads[:0]
		for tally := range int32(tallies) {
			if room := a.roomBeside(tally, i); room >= 0 {
				s.loads = append(s.loads, load{tally, room})
			}
		}
		if s.steps -= tallies * (len(s.loads) + 1); s.steps < 0 {
			s.gaveUp = true
			return nil
		}
		a.addCandidate(wanted)
		if s.most[tallies-1] == wanted {
			return a.followTrail(candidates[:at+1])
		}
	}
	return nil
}

// listTallies fills in the digits, and returns the number of tallies. That is 0 if the steps are too few to begin.
func (a *Arranger) listTallies() int {
	const maxTallies = 1 << 14
	s, smaller, tallies := &a.search, a.roles[:len(a.roles)-1], 1
	for _, role := range smaller {
		if tallies *= role.Count + 1; tallies > min(maxTallies, s.steps) {
			return 0
		}
	}
	s.digits = s.digits[:0]
	for tally := range tallies {
		for _, role := range smaller {
			s.digits, tally = append(s.digits, int32(tally%(role.Count+1))), tally/(role.Count+1)
		}
	}
	return tallies
}

func (a *Arranger) digitsOf(tally int32) []int32 {
	smaller := len(a.roles) - 1
	return a.search.digits[int(tally)*smaller:][:smaller]
}

func unreached(most []int32, tallies int) []int32 {
	most = resized(most, tallies)
	for tally := range most {
		most[tally] = -1
	}
	return most
}

// roomBeside returns the room that a tally's members leave to the last role on candidate i, or -1 if they don't fit there.
func (a *Arranger) roomBeside(tally, i int32) int32 {
	a.free = a.appendFree(a.free[:0], i)
	for role, members := range a.digitsOf(tally) {
		if members > 0 && a.roomIn(a.free, role, i) < uint32(members) {
			return -1
		}
		a.take(a.free, role, uint32(members))
	}
	last := len(a.roles) - 1
	return int32(min(a.roomIn(a.free, last, i), uint32(a.roles[last].Count)))
}

// addCandidate extends every tally that has been reached by each of the loads.
func (a *Arranger) addCandidate(wanted int32) {
	s, tallies := &a.search, len(a.search.most)
	s.next, s.trail = unreached(s.next, tallies), slices.Grow(s.trail, tallies)[:len(s.trail)+tallies]
	taken := s.trail[len(s.trail)-tallies:]
	for tally, most := range s.most {
		if most < 0 {
			continue
		}
		for _, l := range s.loads {
			sum, members := tally+int(l.tally), min(most+l.room, wanted)
			if sum < tallies && members > s.next[sum] && a.withinCounts(int32(tally), l.tally) {
				s.next[sum], taken[sum] = members, l.tally
			}
		}
	}
	s.most, s.next = s.next, s.most
}

// withinCounts reports whether two tallies add up without a carry.
func (a *Arranger) withinCounts(tally, other int32) bool {
	more := a.digitsOf(other)
	for role, members := range a.digitsOf(tally) {
		if int(members+more[role]) > a.roles[role].Count {
			return false
		}
	}
	return true
}

func (a *Arranger) followTrail(candidates []int32) []RolePick {
	s, tallies, last := &a.search, len(a.search.most), len(a.roles)-1
	s.loads = resized(s.loads, len(candidates))
	for at, tally := len(candidates)-1, int32(tallies-1); at >= 0; at-- {
		s.loads[at].tally = s.trail[at*tallies+int(tally)]
		tally -= s.loads[at].tally
	}
	left := uint32(a.roles[last].Count)
	for at, i := range candidates {
		for role, members := range a.digitsOf(s.loads[at].tally) {
			a.place(role, i, uint32(members))
		}
		left -= a.place(last, i, min(uint32(a.roomBeside(s.loads[at].tally, i)), left))
	}
	return a.picks
}
