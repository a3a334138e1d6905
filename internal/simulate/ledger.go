package simulate

import (
	"slices"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/internal/input/topology"
)

// A ledger follows what is taken of each candidate. The engine knows that too, but
// to copy it out for each point of a chart would cost more than the decisions do.
type ledger struct {
	survey   *survey
	accounts []*account // in the order of first appearance
	byID     map[string]*account
	// described rises with each change to a candidate but for what is on it.
	described int
	// capacity and taken are sums over the candidates, by resource.
	capacity, taken []float64
}

type account struct {
	id                string
	index             int
	labels            map[string]string
	present, cordoned bool
	// generation rises with each removal, which ends what was on the candidate.
	generation int
	members    int
	stocks     []stock // sorted by resource
	// judged is false until the stocks' stranded have been brought up to date.
	judged bool
}

type stock struct {
	resource                 int
	capacity, used, reserved int64
	stranded                 bool
}

func (s stock) free() int64 { return max(max(s.capacity-s.used, 0)-s.reserved, 0) }

// A charge is what one placement takes.
type charge struct {
	account             *account
	generation, members int
	each                demand
}

func newLedger(s *survey) *ledger {
	return &ledger{survey: s, byID: map[string]*account{}, capacity: make([]float64, len(s.resources)), taken: make([]float64, len(s.resources))}
}

func (l *ledger) change(a *account, edit func()) {
	count := func(sign float64) {
		for _, s := range a.stocks {
			l.capacity[s.resource] += sign * float64(s.capacity)
			l.taken[s.resource] += sign * float64(s.capacity-s.free())
		}
	}
	count(-1)
	edit()
	count(1)
	a.judged = false
}

func (a *account) stock(resource int) *stock {
	i, found := slices.BinarySearchFunc(a.stocks, resource, func(s stock, resource int) int { return s.resource - resource })
	if !found {
		a.stocks = slices.Insert(a.stocks, i, stock{resource: resource})
	}
	return &a.stocks[i]
}

func (l *ledger) put(c berth.Candidate) *account {
	a := l.byID[c.ID]
	if a == nil {
		a = &account{id: c.ID, index: len(l.accounts)}
		l.byID[c.ID], l.accounts = a, append(l.accounts, a)
	}
	l.change(a, func() {
		a.labels, a.present, a.cordoned = c.Labels, true, c.Cordoned
		for i := range a.stocks {
			a.stocks[i].capacity, a.stocks[i].used = 0, 0
		}
		for _, n := range l.survey.demandOf(c.Capacity) {
			a.stock(n.resource).capacity = n.milli
		}
		for _, n := range l.survey.demandOf(c.Used) {
			a.stock(n.resource).used = n.milli
		}
	})
	return a
}

func (l *ledger) remove(id string) {
	a := l.byID[id]
	l.change(a, func() { *a = account{id: id, index: a.index, generation: a.generation + 1} })
}

func (l *ledger) book(r *berth.Request, placements []berth.Placement) []charge {
	charges, own := make([]charge, len(placements)), l.survey.demandOf(r.Demand)
	for i, p := range placements {
		a, each := l.byID[p.Candidate], slices.Clip(own)
		for _, allocation := range p.Allocations {
			each = append(each, l.survey.demandOf(allocation.Demand)...)
		}
		charges[i] = charge{a, a.generation, p.Count, each}
		l.apply(charges[i], 1)
	}
	return charges
}

// apply books a charge, or with the sign -1 gives it back.
func (l *ledger) apply(c charge, sign int) {
	if c.generation != c.account.generation {
		return
	}
	l.change(c.account, func() {
		c.account.members += sign * c.members
		for _, n := range c.each {
			c.account.stock(n.resource).reserved += int64(sign*c.members) * n.milli
		}
	})
}

func (a *account) fits(d demand) bool {
	stocks := a.stocks
	for _, n := range d {
		for len(stocks) > 0 && stocks[0].resource < n.resource {
			stocks = stocks[1:]
		}
		if len(stocks) == 0 || stocks[0].resource != n.resource || stocks[0].free() < n.milli {
			return false
		}
	}
	return a.present && !a.cordoned
}

func anyFits(accounts []*account, d demand) bool {
	return slices.ContainsFunc(accounts, func(a *account) bool { return a.fits(d) })
}

// hasRoom reports whether so many members of a demand would fit, by capacity alone.
func (l *ledger) hasRoom(d demand, members int) bool {
	for _, a := range l.accounts {
		if !a.fits(d) {
			continue
		}
		room := int64(members)
		for _, n := range d {
			room = min(room, a.stock(n.resource).free()/n.milli)
		}
		if members -= int(room); members == 0 {
			return true
		}
	}
	return false
}

// alike reports whether two candidates have the same of each resource, and the same taken.
func (l *ledger) alike(a, b string) bool {
	return slices.EqualFunc(l.byID[a].stocks, l.byID[b].stocks, func(a, b stock) bool {
		return a.resource == b.resource && a.capacity == b.capacity && a.free() == b.free()
	})
}

// share is an amount as a part of a resource's whole capacity.
func (l *ledger) share(resource int, amount float64) float64 {
	if l.capacity[resource] < 1 {
		return 0
	}
	return min(max(amount/l.capacity[resource], 0), 1)
}

// stranded gives, by resource, the share that is free on candidates where no request that demands it would fit.
func (l *ledger) stranded() []float64 {
	shares := make([]float64, len(l.capacity))
	for _, a := range l.accounts {
		for i := range a.stocks {
			s := &a.stocks[i]
			if demands := l.survey.demands[s.resource]; !a.judged && demands != nil {
				s.stranded = s.free() > 0 && demands.first(0, a.fits) < 0
			}
			if s.stranded {
				shares[s.resource] += float64(s.free())
			}
		}
		a.judged = true
	}
	for resource, amount := range shares {
		shares[resource] = l.share(resource, amount)
	}
	return shares
}

// load is the share taken of the candidate's fullest resource. One without
// any capacity is measured by its members, against the most that any has.
func (a *account) load(mostMembers int) float64 {
	load, limited := 0.0, false
	for _, s := range a.stocks {
		if s.capacity > 0 {
			load, limited = max(load, 1-float64(s.free())/float64(s.capacity)), true
		}
	}
	if !limited {
		return float64(a.members) / float64(max(mostMembers, 1))
	}
	return load
}

// ownLevel stands for the candidates themselves, as no label is empty.
const ownLevel = ""

// domains counts those that some placements lie in, by level.
func (l *ledger) domains(placements []berth.Placement) map[string]int {
	distinct := func(name func(*account) string) int {
		names := map[string]bool{}
		for _, p := range placements {
			names[name(l.byID[p.Candidate])] = true
		}
		return len(names)
	}
	counts := map[string]int{ownLevel: distinct(func(a *account) string { return a.id })}
	for level, path := range l.survey.levels {
		counts[level] = distinct(func(a *account) string { return topology.Domain(a.labels, path) })
	}
	return counts
}
