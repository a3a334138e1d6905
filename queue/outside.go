package queue

import (
	"context"
	"slices"

	"github.com/berth-scheduler/berth/engine"
)

// outsiders are the reservations that something else has placed: those marked [engine.Reservation.Outside].
// They are in no queue, have no record and no events, and are never preempted. The machine
// follows them only so that a promise can wait for their end.
type outsiders struct {
	jobs map[string]*job
	// lasting counts those that are not expected to end. Their jobs are in no index, so no promise waits for them.
	lasting int
	// queue stands in for a queue. It is in no tree, so it shares no limit and no quota with any other.
	queue queueNode
}

func (m *Machine) isOutside(e *engine.Event) bool {
	return m.outside.jobs[e.RequestID] != nil || e.Reservation != nil && e.Reservation.Outside
}

func (m *Machine) observeOutsider(e *engine.Event) {
	if e.Kind == engine.EventPlaced || e.Kind == engine.EventRestored {
		m.roomTaken()
	} else {
		m.roomFreed(&m.outside.queue, e.Placements)
	}
	if j := m.outside.jobs[e.RequestID]; j != nil {
		m.removeOutsider(j)
	}
	if e.Reservation != nil {
		m.addOutsider(e.Reservation)
	}
}

func (m *Machine) addOutsider(res *engine.Reservation) *job {
	m.lastTurn++
	j := &job{Record: &Record{ID: res.Request.ID, State: StatePlaced, Turn: m.lastTurn, Since: m.now}, queue: &m.outside.queue, placements: res.Placements, expectedEnd: never}
	m.outside.jobs[j.ID] = j
	if a := m.options.Authority; a != nil && a.Lasts(j.ID) {
		m.outside.lasting++
		return j
	}
	j.footprint = m.footprintOf(&res.Request)
	m.byEnd.Add(j)
	m.fleet.add(j)
	return j
}

func (m *Machine) removeOutsider(j *job) {
	delete(m.outside.jobs, j.ID)
	if j.footprint != nil {
		m.byEnd.Remove(j)
		m.fleet.remove(j)
		return
	}
	m.outside.lasting--
	for _, p := range j.placements {
		if n := m.fleet.byID[p.Candidate]; n != nil {
			m.reviveFor(n.capacity)
		}
	}
}

// checkHopeBesideServices marks a shape as hopeless if the work that lasts is enough to keep it out.
// That looks at all running work, so it is only for a shape whose forecast has failed.
func (m *Machine) checkHopeBesideServices(ctx context.Context, s *shape) error {
	if m.outside.lasting == 0 {
		return nil
	}
	ended := engine.Overlay{Without: idsOf(slices.Collect(m.byEnd.All()))}
	d, err := m.engine.Schedule(ctx, *s.head().Request, engine.WhatIf(ended), engine.Keeping(engine.Promises{}))
	if d.Refusal != nil {
		m.markHopeless(s, d.Refusal)
		s.heldBackByServices = true
	}
	return err
}
