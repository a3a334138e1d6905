package queue

import (
	"slices"

	"github.com/berth-scheduler/berth/engine"
)

// A fleet has the engine's latest word on the room of each candidate. It does no bookkeeping: events say
// which candidates to ask about again. It only serves to skip cycles that are sure to refuse.
type fleet struct {
	engine *engine.Engine
	byID   map[string]*node
	nodes  []*node
	stale  map[string]bool
	// version rises with each change to a description.
	version int
	// These are sums over the candidates that take work, by kind.
	capacity, free map[string]float64
}

// A node is one candidate.
type node struct {
	id     string
	index  int // in the fleet's nodes
	labels map[string]string
	closed bool // it is cordoned, lost or removed
	// Both have its pools too, and are empty while it is closed.
	capacity, free amounts
	jobs           map[*job]bool
}

func newFleet(e *engine.Engine) fleet {
	return fleet{engine: e, byID: map[string]*node{}, stale: map[string]bool{}, capacity: map[string]float64{}, free: map[string]float64{}}
}

func (f *fleet) describe(c *engine.Candidate) *node {
	n := f.byID[c.ID]
	if n == nil {
		n = &node{id: c.ID, index: len(f.nodes), jobs: map[*job]bool{}}
		f.byID[c.ID], f.nodes = n, append(f.nodes, n)
	}
	n.labels, n.closed = c.Labels, c.Cordoned || c.Lost
	f.setRoom(n, amountsOf(c.Capacity).withPools(), nil)
	f.stale[c.ID] = true
	f.version++
	return n
}

func (f *fleet) drop(id string) {
	n := f.byID[id]
	if n == nil {
		return
	}
	n.closed = true
	f.setRoom(n, nil, nil)
	last := f.nodes[len(f.nodes)-1]
	f.nodes[n.index], last.index = last, n.index
	f.nodes = f.nodes[:len(f.nodes)-1]
	delete(f.byID, id)
	delete(f.stale, id)
	f.version++
}

func (f *fleet) markStale(placements []engine.Placement) {
	for _, p := range placements {
		f.stale[p.Candidate] = true
	}
}

func (f *fleet) refresh() {
	if len(f.stale) == 0 {
		return
	}
	ids := make([]string, 0, len(f.stale))
	for id := range f.stale {
		ids = append(ids, id)
	}
	slices.Sort(ids) // so that the sums are rounded alike in every run
	f.stale = map[string]bool{}
	rooms, _ := f.engine.Room(ids, engine.Overlay{}) // only an overlay can be invalid
	for _, id := range ids {
		if n := f.byID[id]; n != nil {
			free := make(amounts, 0, len(rooms[id].Resources))
			for _, stock := range rooms[id].Resources {
				if stock.Free.Milli() > 0 {
					free = append(free, amount{stock.Resource, stock.Free.Milli()})
				}
			}
			f.setRoom(n, n.capacity, free.withPools())
		}
	}
}

func (f *fleet) setRoom(n *node, capacity, free amounts) {
	if n.closed {
		capacity, free = nil, nil
	}
	replace := func(sums map[string]float64, before, after amounts) {
		if slices.Equal(before, after) {
			return
		}
		addByKind(sums, before, -1)
		addByKind(sums, after, +1)
	}
	replace(f.capacity, n.capacity, capacity)
	replace(f.free, n.free, free)
	n.capacity, n.free = capacity, free
}

// addByKind leaves out the devices of a node's room, since its pools stand for them.
func addByKind(sums map[string]float64, room amounts, sign float64) {
	for _, each := range room {
		if engine.ResourceKind(each.resource) == each.resource {
			sums[kindOf(each.resource)] += sign * float64(each.milli)
		}
	}
}

// mayHave reports whether all the free room and some more could add up to a total. It errs towards yes, because the sums are rounded.
func (f *fleet) mayHave(total, more amounts) bool {
	const rounding = 1e-6
	return !slices.ContainsFunc(total, func(need amount) bool {
		return f.free[need.resource]+float64(more.get(need.resource))+rounding*f.capacity[need.resource] < float64(need.milli)
	})
}

func (f *fleet) add(j *job) {
	for _, p := range j.placements {
		if n := f.byID[p.Candidate]; n != nil {
			n.jobs[j] = true
		}
	}
}

func (f *fleet) remove(j *job) {
	for _, p := range j.placements {
		if n := f.byID[p.Candidate]; n != nil {
			delete(n.jobs, j)
		}
	}
}

// membersOn counts the members of a demand that some room on each of some nodes holds, up to a number.
func membersOn(nodes []*node, room func(*node) amounts, demand amounts, atMost int) (members int) {
	for _, n := range nodes {
		if members == atMost {
			break
		}
		if !n.closed {
			members += room(n).holds(demand, atMost-members)
		}
	}
	return members
}

func freeRoom(n *node) amounts  { return n.free }
func wholeRoom(n *node) amounts { return n.capacity }
