package simulate

import (
	"maps"
	"slices"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/engine"
	"github.com/berth-scheduler/berth/internal/network"
)

// A fleet has the scheduler's latest word on the room of each candidate, for the charts.
// It does no bookkeeping: events say which candidates to ask the scheduler about again.
type fleet struct {
	survey    *survey
	scheduler *berth.Scheduler
	nodes     []*node // in the order in which they first appeared
	byID      map[string]*node
	stale     map[string]bool // the candidates to ask about
	// capacity and taken are sums over the candidates, by resource.
	capacity, taken []float64
}

// A node is one candidate of a fleet. It stays when the candidate is removed.
type node struct {
	id      string
	latest  *berth.Candidate // nil while it is removed
	members int
	stocks  []stock // of the resources that it has capacity for, sorted
	// strandedKnown is false until the stocks' stranded has been brought up to date.
	strandedKnown bool
}

type stock struct {
	resource       int
	capacity, free int64
	stranded       int64
	devices        []int64 // for a kind of device, what each has free
}

func newFleet(s *survey, scheduler *berth.Scheduler) *fleet {
	f := &fleet{
		survey: s, scheduler: scheduler, byID: map[string]*node{}, stale: map[string]bool{},
		capacity: make([]float64, len(s.resources)), taken: make([]float64, len(s.resources)),
	}
	scheduler.Subscribe(f.note, engine.EventDescribed, engine.EventRemoved,
		engine.EventPlaced, engine.EventRestored, engine.EventReleased, engine.EventLost)
	return f
}

func (f *fleet) note(events []engine.Event) {
	for _, e := range events {
		for _, p := range e.Placements {
			f.stale[p.Candidate] = true
		}
		if e.CandidateID == "" {
			continue
		}
		n := f.byID[e.CandidateID]
		if n == nil {
			n = &node{id: e.CandidateID}
			f.byID[n.id], f.nodes = n, append(f.nodes, n)
		}
		n.latest, f.stale[n.id] = e.Candidate, true
	}
}

// refresh catches up with the scheduler.
func (f *fleet) refresh() {
	if len(f.stale) == 0 {
		return
	}
	ids := slices.Sorted(maps.Keys(f.stale))
	f.stale = map[string]bool{}
	rooms, _ := f.scheduler.Room(ids, engine.Overlay{}) // only an overlay can be invalid
	for _, id := range ids {
		n := f.byID[id]
		f.addToSums(n, -1)
		n.members, n.stocks, n.strandedKnown = rooms[id].Members, n.stocks[:0], false
		for _, s := range rooms[id].Resources {
			if resource, known := slices.BinarySearch(f.survey.resources, s.Resource); known && s.Capacity.Milli() > 0 {
				n.stocks = append(n.stocks, stock{resource: resource, capacity: s.Capacity.Milli(), free: s.Free.Milli()})
			}
		}
		f.addKinds(n)
		f.addToSums(n, +1)
	}
}

func (f *fleet) addToSums(n *node, sign float64) {
	for _, s := range n.stocks {
		f.capacity[s.resource] += sign * float64(s.capacity)
		f.taken[s.resource] += sign * float64(s.capacity-s.free)
	}
}

// fits reports whether a node is open, and has room for one member of a demand.
func (f *fleet) fits(n *node, d demand) bool {
	isOpen := n.latest != nil && !n.latest.Cordoned && !n.latest.Lost
	return isOpen && !slices.ContainsFunc(d, func(each need) bool { return f.freeOf(n, each.resource) < each.milli })
}

// alike reports whether two candidates have the same capacity, and the same of it free.
func (f *fleet) alike(a, b string) bool {
	return slices.EqualFunc(f.byID[a].stocks, f.byID[b].stocks, func(a, b stock) bool {
		return a.resource == b.resource && a.capacity == b.capacity && a.free == b.free
	})
}

// ownLevel stands for the candidates themselves among the levels. No label is empty, so it cannot clash.
const ownLevel = ""

// domains counts, for each level, the domains that some placements lie in.
func (f *fleet) domains(placements []berth.Placement) map[string]int {
	distinct := func(name func(*node) string) int {
		names := map[string]bool{}
		for _, p := range placements {
			names[name(f.byID[p.Candidate])] = true
		}
		return len(names)
	}
	counts := map[string]int{ownLevel: distinct(func(n *node) string { return n.id })}
	for level, path := range f.survey.levels {
		counts[level] = distinct(func(n *node) string { return network.Domain(n.latest.Labels, path) })
	}
	return counts
}
