package prioritizedlist

import (
	"encoding/binary"
	"slices"

	"github.com/berth-scheduler/berth/sdk"
)

// The search backtracks, so it is bounded. A step tries one alternative.
const (
	// stepsPerSearch is for one rivalry on one candidate, which is otherwise
	// rejected. It covers every combination of five claims of eight.
	stepsPerSearch = 40_000
	// stepsPerCall is for the dear searches of a whole batch. Past it the request
	// is bad, which is better than the plugin's deadline.
	stepsPerCall = 2_000_000
	// dearSteps is where a search becomes worth remembering, for candidates that are alike.
	dearSteps = 64

	tooManyCombinations = "the claims have too many combinations to search"
)

type search struct {
	*layout
	capacity, taken [][]int64 // by resource
	demand          []int64   // the request's own

	free, before []int64
	choices      []int // by claim
	steps, spent int
	remembered   map[string]fit
	key          []byte
}

// A fit is how a candidate can serve the claims.
type fit struct {
	members int
	points  int    // of the first member
	reason  string // if there is no room for one
}

func (s *search) begin(l *layout, b *sdk.Batch) {
	s.layout, s.capacity, s.taken, s.demand = l, s.capacity[:0], s.taken[:0], s.demand[:0]
	for _, resource := range l.resources {
		s.capacity, s.taken = append(s.capacity, b.ExactCapacity(resource)), append(s.taken, b.ExactTaken(resource))
		s.demand = append(s.demand, b.Request().Demand(resource).Milli())
	}
	s.free, s.choices = sdk.Zeroed(s.free, len(l.resources)), sdk.Zeroed(s.choices, len(l.claims))
	s.spent, s.remembered = 0, nil
}

func (s *search) err() error {
	if s.spent > stepsPerCall {
		return sdk.BadRequest("spec.claims: %s; give fewer alternatives that compete for one resource", tooManyCombinations)
	}
	return nil
}

// fit finds how many members, up to count, candidate i has room for.
func (s *search) fit(i, count int) fit {
	if s.spent > stepsPerCall {
		return fit{}
	}
	if s.remembered != nil {
		if f, ok := s.remembered[string(s.keyOf(i))]; ok {
			return f
		}
	}
	for r := range s.free {
		s.free[r] = max(s.capacity[r][i]-s.taken[r][i], 0)
	}
	f, steps := s.fill(count)
	if steps > dearSteps+len(s.claims)*maxAlternatives {
		if s.spent += steps; s.remembered == nil {
			s.remembered = map[string]fit{}
		}
		s.remembered[string(s.keyOf(i))] = f
	}
	return f
}

func (s *search) keyOf(i int) []byte {
	s.key = s.key[:0]
	for r := range s.resources {
		s.key = binary.AppendVarint(s.key, s.capacity[r][i]-s.taken[r][i])
	}
	return s.key
}

// fill gives one member after another its first combination, as allocation will.
func (s *search) fill(count int) (f fit, steps int) {
	for f.members < count && steps <= stepsPerCall {
		s.before = append(s.before[:0], s.free...)
		for r, demand := range s.demand {
			if s.free[r] -= demand; s.free[r] < 0 {
				f.reason = "insufficient " + s.resources[r]
				return f, steps
			}
		}
		for _, r := range s.rivalries {
			s.steps = 0
			f.reason = s.settle(r)
			if steps += s.steps; f.reason != "" {
				return f, steps
			}
		}
		if f.members == 0 {
			for _, choice := range s.choices {
				f.points += maxAlternatives - choice
			}
		}
		f.members += 1 + s.repeat(count-f.members-1)
	}
	return f, steps
}

// repeat takes the last combination up to so many times more. It stays the first
// for as long as it fits, since room only shrinks.
func (s *search) repeat(times int) int {
	if times == 0 {
		return 0
	}
	for r, free := range s.free {
		if each := s.before[r] - free; each > 0 {
			times = int(min(int64(times), free/each))
		}
	}
	for r, free := range s.free {
		s.free[r] -= int64(times) * (s.before[r] - free)
	}
	return times
}

// settle takes the first combination of a rivalry out of what is free, or says why it cannot.
func (s *search) settle(r rivalry) (reason string) {
	if len(r.claims) > 1 {
		for _, c := range r.claims {
			if !slices.ContainsFunc(s.claims[c].FirstAvailable, func(a alternative) bool { return s.fits(a.needs) }) {
				return s.claims[c].reason
			}
		}
	}
	switch {
	case s.choose(r.claims):
		return ""
	case s.steps > stepsPerSearch:
		return tooManyCombinations
	}
	return r.reason
}

func (s *search) choose(claims []int) bool {
	if len(claims) == 0 {
		return true
	}
	alternatives := s.claims[claims[0]].FirstAvailable
	for i := range alternatives {
		if s.steps++; s.steps > stepsPerSearch {
			return false
		}
		if needs := alternatives[i].needs; s.fits(needs) {
			s.add(needs, -1)
			if s.choose(claims[1:]) {
				s.choices[claims[0]] = i
				return true
			}
			s.add(needs, +1)
		}
	}
	return false
}

func (s *search) fits(needs []need) bool {
	for _, n := range needs {
		if s.free[n.resource] < n.milli {
			return false
		}
	}
	return true
}

func (s *search) add(needs []need, sign int64) {
	for _, n := range needs {
		s.free[n.resource] += sign * n.milli
	}
}
