package mirror

import (
	"maps"
	"slices"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/engine"
)

// pending is what the scheduler has yet to be told of the change under way.
type pending struct {
	put     []berth.Candidate
	remove  string // a node
	release []string
	restore []*berth.Reservation
}

// change edits the mirror, and then tells the scheduler. Stateful plugins
// hear of the change during that second part, so that part is not under mu.
func (m *Mirror) change(edit func()) {
	m.changing.Lock()
	defer m.changing.Unlock()
	m.withWriteLock(edit)

	p := m.pending
	m.pending = pending{}
	if p.remove != "" {
		_, _ = m.scheduler.Remove(p.remove) // it may never have been a candidate
	}
	x := engine.Exchange{Put: p.put, Release: p.release}
	for _, r := range p.restore {
		x.Restore = append(x.Restore, *r)
	}
	if len(x.Put)+len(x.Release)+len(x.Restore) > 0 && m.scheduler.Exchange(x) != nil {
		m.exchangeInParts(x)
	}
}

func (m *Mirror) withWriteLock(edit func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	edit()
}

// exchangeInParts keeps one pod that the scheduler refuses from blocking the rest of a change.
func (m *Mirror) exchangeInParts(x engine.Exchange) {
	_ = m.scheduler.Put(x.Put...) // they have been validated
	for _, id := range x.Release {
		_ = m.scheduler.Release(id) // it may have been refused before
	}
	for _, r := range x.Restore {
		refused := m.scheduler.Restore(r)
		if refused == nil {
			continue
		}
		if node, _ := m.scheduler.Candidate(nodeOf(&r)); m.scheduler.Restore(RoomOnly(r, node.Capacity)) == nil {
			m.logger.Warn("plugins will not count a pod by its labels", "error", refused)
		} else {
			m.logger.Warn("a pod is not counted on its node", "error", refused)
		}
	}
}

// RoomOnly is for a pod that has more labels or resources than a request can. It keeps what the pod takes of its node's capacity.
func RoomOnly(r berth.Reservation, capacity berth.Resources) berth.Reservation {
	r.Request.Labels, r.Request.Demand = nil, maps.Clone(r.Request.Demand)
	maps.DeleteFunc(r.Request.Demand, func(resource string, _ berth.Amount) bool { return capacity[resource].Milli() == 0 })
	return r
}

// book counts a pod's reservation on its node. The scheduler gets it once the node is a candidate.
func (m *Mirror) book(p *pod, r *berth.Reservation) {
	n := m.node(nodeOf(r))
	n.bookings[r] = p
	if isHold(r) {
		n.holds, m.holds = n.holds+1, m.holds+1
	}
	if n.object != nil {
		m.pending.restore = append(m.pending.restore, r)
	}
}

func (m *Mirror) unbook(r *berth.Reservation) {
	n := m.nodes[nodeOf(r)]
	delete(n.bookings, r)
	if isHold(r) {
		n.holds, m.holds = n.holds-1, m.holds-1
	}
	if n.object == nil {
		m.forgetIfUnused(nodeOf(r))
	} else if i := slices.Index(m.pending.restore, r); i >= 0 {
		m.pending.restore = slices.Delete(m.pending.restore, i, i+1)
	} else {
		m.pending.release = append(m.pending.release, r.Request.ID)
	}
}

// reservationOn returns a reservation of one member on each of some nodes.
func reservationOn(r berth.Request, footprint berth.Resources, nodes ...string) berth.Reservation {
	r.Demand = footprint
	if len(nodes) > 1 {
		r.Count = len(nodes)
	}
	placements := make([]berth.Placement, len(nodes))
	for i, name := range nodes {
		placements[i] = berth.Placement{Candidate: name, Count: 1}
	}
	return berth.Reservation{Request: r, Placements: placements}
}

// expectedOn returns a reservation for an overlay. Plugins count it as a member, but in no group, because it has no labels.
// There is none if the scheduler would refuse it, so that one odd pod cannot fail the decisions of all others.
func expectedOn(id string, footprint berth.Resources, nodes ...string) []berth.Reservation {
	r := reservationOn(berth.Request{ID: id}, footprint, nodes...)
	if len(nodes) == 0 || r.Request.Validate() != nil {
		return nil
	}
	return []berth.Reservation{r}
}

func nodeOf(r *berth.Reservation) string { return r.Placements[0].Candidate }

func isHold(r *berth.Reservation) bool { return !r.Outside }
