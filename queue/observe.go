package queue

import (
	"time"

	"github.com/berth-scheduler/berth/engine"
)

// This file turns the engine's events into changes of state. It makes no difference
// whether the machine or someone else has caused an event.

var observedEvents = []engine.EventKind{
	engine.EventDescribed, engine.EventMetricsSet, engine.EventMetricsReplaced, engine.EventRemoved,
	engine.EventPlaced, engine.EventRestored, engine.EventRenewed,
	engine.EventReleased, engine.EventAborted, engine.EventExpired, engine.EventLost,
}

// receive runs while the engine is locked, on the goroutine that changed it.
func (m *Machine) receive(events []engine.Event) {
	m.inbox.Lock()
	if len(events) == 1 && events[0].Kind == engine.EventMetricsSet { // these are too frequent to keep
		m.inbox.metricsWere = true
	} else {
		m.inbox.steps = append(m.inbox.steps, events)
	}
	changed := m.options.Changed
	m.inbox.Unlock()
	if changed != nil {
		changed()
	}
}

func (m *Machine) takeInbox() (steps [][]engine.Event) {
	m.inbox.Lock()
	defer m.inbox.Unlock()
	if m.inbox.metricsWere {
		m.metricsChanged()
	}
	steps, m.inbox.steps, m.inbox.metricsWere = m.inbox.steps, nil, false
	m.step.Changes = append(m.step.Changes, steps...)
	return steps
}

func (m *Machine) hasNews() bool {
	m.inbox.Lock()
	defer m.inbox.Unlock()
	return len(m.inbox.steps) > 0
}

// catchUp sets the time, and takes in what has happened to the engine.
func (m *Machine) catchUp(now time.Time) {
	m.now = now.UTC()
	m.observeAllBut("")
}

// observeAllBut leaves out the events of one request, whose state the caller sets itself.
func (m *Machine) observeAllBut(request string) {
	for _, step := range m.takeInbox() {
		for i := range step {
			switch e := &step[i]; {
			case e.CandidateID != "":
				m.observeCandidate(e)
			case e.RequestID == request:
				m.fleet.markStale(e.Placements)
			case e.Kind != engine.EventRenewed:
				m.observeMembers(e)
			}
		}
	}
}

func (m *Machine) observeCandidate(e *engine.Event) {
	switch e.Kind {
	case engine.EventDescribed:
		n := m.fleet.describe(e.Candidate)
		m.wake.addNode(n)
		m.reviveFor(n.capacity)
	case engine.EventRemoved:
		m.fleet.drop(e.CandidateID)
		m.reviveFor(nil)
	default:
		m.metricsChanged()
		return
	}
	m.wake.add(wakeOnRelease | wakeForVictims)
	m.forecastsHold = false
}

// reviveFor is for a candidate that has changed, and now has a capacity.
func (m *Machine) reviveFor(capacity amounts) {
	for s := range m.hopeless {
		if s.heldBackByOthers || capacity.covers(s.demand) {
			m.revive(s)
		}
	}
}

func (m *Machine) metricsChanged() {
	for _, q := range m.queues.leaves {
		if q.line.wakesOn()&wakeOnMetrics != 0 {
			m.wake.add(wakeOnMetrics)
		}
	}
	for s := range m.hopelessByMetrics {
		m.revive(s)
	}
	if m.trialReadMetrics {
		m.trialReadMetrics = false
		m.wake.add(wakeForVictims)
	}
	if len(m.degraded) > 0 {
		m.wake.add(wakeOnMetrics)
	}
}

func (m *Machine) observeMembers(e *engine.Event) {
	m.fleet.markStale(e.Placements)
	j := m.jobs[e.RequestID]
	switch {
	case m.isOutside(e):
		m.observeOutsider(e)
	case e.Kind == engine.EventPlaced || e.Kind == engine.EventRestored:
		m.membersCame(j, e)
	case j != nil && j.State != StateWaiting:
		m.membersLeft(j, e)
	}
}

func (m *Machine) membersCame(j *job, e *engine.Event) {
	res := e.Reservation
	m.wake.addQuietly(wakeOnArrival)
	if j != nil && j.State != StateWaiting {
		m.grown(j, e)
		return
	}
	if j == nil || !j.placing { // it has heeded only the promises that were published
		m.roomTaken()
	}
	if j != nil && !j.placing && !j.Request.SameAs(&res.Request) {
		m.emit(j, Event{Kind: EventWithdrawn, Reason: "another request got a reservation under its id"})
		m.end(j)
		j = nil
	}
	if j == nil {
		j = m.adopt(res)
		m.emit(j, Event{Kind: EventPlaced, Placements: res.Placements})
		return
	}
	m.start(j, res.Placements)
}

// adopt makes a job of a reservation that was never submitted.
func (m *Machine) adopt(res *engine.Reservation) *job {
	if res.Outside {
		return m.addOutsider(res)
	}
	m.lastTurn++
	j := m.newJob(&res.Request)
	m.enter(j, Record{ID: res.Request.ID, State: StatePlaced, Turn: m.lastTurn, Arrived: m.now, Since: m.now}, res.Placements...)
	return j
}

func (m *Machine) grown(j *job, e *engine.Event) {
	r := *j.Record
	r.countMissing(e.Placements, -1)
	if r.Missing == 0 && r.State == StateDegraded {
		r.State, r.Deadline = StatePlaced, time.Time{}
	}
	m.enter(j, r, e.Reservation.Placements...)
	m.emit(j, Event{Kind: EventRepaired, Placements: e.Placements, Missing: r.Missing})
	m.forecastsHold = false
}

func (m *Machine) membersLeft(j *job, e *engine.Event) {
	m.roomFreed(j.queue, e.Placements)
	lost := e.Kind == engine.EventLost
	if lost {
		m.emit(j, Event{Kind: EventLost, Placements: e.Placements})
	}
	if e.Reservation == nil {
		m.reservationEnded(j, e.Kind)
		return
	}
	r := *j.Record
	if lost && j.Request != nil && r.State != StatePreempted {
		if r.State == StatePlaced {
			r.State, r.Deadline = StateDegraded, m.now.Add(m.config.RepairTimeout)
		}
		r.countMissing(e.Placements, +1)
		m.emit(j, Event{Kind: EventDegraded, Missing: r.Missing, Deadline: r.Deadline})
	}
	m.enter(j, r, e.Reservation.Placements...)
}

func (m *Machine) reservationEnded(j *job, how engine.EventKind) {
	mayWait := j.Request != nil && j.fate != fateCancelled
	switch {
	case how == engine.EventExpired: // its owner is gone
		m.emit(j, Event{Kind: EventExpired})
	case mayWait && j.State == StatePreempted && j.fate == fateWaitsAgain && m.config.Grace > 0:
		m.waitAgain(j, "it was preempted, and its owner did not free the room within the grace")
		return
	case mayWait && j.State == StatePreempted:
		m.waitAgain(j, "it was preempted")
		return
	case mayWait && how == engine.EventLost:
		m.waitAgain(j, "it lost all of its members")
		return
	case mayWait && j.fate == fateWaitsAgain:
		m.waitAgain(j, "its lost members could not be replaced in time")
		return
	default:
		m.emit(j, Event{Kind: EventReleased})
	}
	m.end(j)
}

// roomTaken is for members that no pass has placed.
func (m *Machine) roomTaken() {
	m.wake.addQuietly(wakeOnArrival)
	m.wake.add(wakeForVictims)
	m.forecastsHold = false
}

func (m *Machine) roomFreed(q *queueNode, placements []engine.Placement) {
	for _, p := range placements {
		if n := m.fleet.byID[p.Candidate]; n != nil {
			m.wake.addNode(n)
		}
	}
	m.wake.addLimitsOf(q)
	m.wake.add(wakeOnRelease | wakeForVictims)
	m.forecastsHold = false
}
