package queue

import (
	"slices"
	"time"

	"github.com/berth-scheduler/berth/engine"
)

// An Authority is a system with its own record of what waits and what runs, such as Kubernetes.
//
// Its program tells the machine that record with [Machine.Assume] and [Machine.Cancel], and carries out what
// [Machine.Advance] decides. The machine passes no deadline: work keeps its room until the authority says that it is gone.
type Authority interface {
	// Gaps returns what a degraded gang can be given now.
	Gaps(id string) []Gap
	// Lasts reports whether an [engine.Reservation.Outside] reservation is a service, which is not expected to end.
	Lasts(id string) bool
	// Decides is false while the program only follows the record, and doesn't call [Machine.Advance].
	// The machine then knows of no promise and no search for victims, and its reasons say so.
	Decides() bool
}

// A Gap is members of a degraded gang that are replaced in one decision.
type Gap struct {
	// Choices are tried in order, each as an [engine.Growing] request. There must be at least one.
	Choices []engine.Request
	// Filled, if set, is given the placements of the choice that fitted.
	Filled func([]engine.Placement)
}

// Assume gives a request a record and, unless that says it waits, a reservation with some placements.
// It asks no plugin and heeds no limit, and it makes the events that lead to the new state.
//
// The record must have a Request, and a Turn of at least [LeastAssumedTurn] that no other record has. On an error nothing changes.
func (m *Machine) Assume(now time.Time, r Record, placements []engine.Placement) error {
	m.catchUp(now)
	old := m.jobs[r.ID]
	if err := m.checkAssumed(&r, old == nil); err != nil {
		return err
	}
	r.Request = new(r.Request.Clone())
	var x engine.Exchange
	var before *Record
	if old != nil {
		before = old.Record
	}
	if before != nil && before.State != StateWaiting {
		x.Release = []string{r.ID}
	}
	if r.State != StateWaiting {
		x.Restore = []engine.Reservation{{Request: *r.Request, Placements: placements}}
	}
	if err := m.engine.Exchange(x); err != nil {
		return err
	}
	m.observeAllBut(r.ID)
	m.noteRecord(r.ID, before, &r)
	if old != nil {
		m.roomFreed(old.queue, old.placements)
		m.forget(old)
	}
	j := m.newJob(r.Request)
	m.setRecord(j, &r, slices.Clone(placements))
	m.roomTaken()
	m.tellOfAssumed(j, before)
	return nil
}

// LeastAssumedTurn keeps the turns that [Machine.Assume] is given apart from those that the machine gives out.
const LeastAssumedTurn = 1 << 48

func (m *Machine) checkAssumed(r *Record, isNew bool) error {
	if r.Request == nil || r.Turn < LeastAssumedTurn {
		return failure(engine.ErrInvalid, "the record of %.100q needs a request, and a turn of at least %d", r.ID, LeastAssumedTurn)
	}
	if r.State == StateWaiting {
		if err := m.engine.Check(*r.Request); err != nil {
			return err
		}
		if err := m.checkRoomToWait(0); isNew && err != nil {
			return err
		}
	}
	return m.checkRecord(r, false)
}

func (m *Machine) tellOfAssumed(j *job, before *Record) {
	var was State
	if before != nil {
		was = before.State
	}
	switch {
	case was == j.State:
		return
	case j.State == StateWaiting && was == "":
		j.unannounced, m.unannounced = true, append(m.unannounced, j)
	case j.State == StateWaiting && was == StatePreempted:
		m.emit(j, Event{Kind: EventWaiting, Reason: "it was preempted"})
	case j.State == StateWaiting:
		m.emit(j, Event{Kind: EventWaiting, Reason: "it lost its room"})
	case was == StateWaiting:
		m.emit(j, Event{Kind: EventPlaced, Placements: j.placements, Waited: engine.Duration(m.now.Sub(before.Since))})
	case was == "", was == StatePreempted:
		m.emit(j, Event{Kind: EventPlaced, Placements: j.placements})
	case j.State == StatePlaced:
		m.emit(j, Event{Kind: EventRepaired})
	}
	if j.State == StateDegraded {
		m.emit(j, Event{Kind: EventDegraded, Missing: j.Missing, Deadline: j.Deadline})
	} else if j.State == StatePreempted && j.By != "" { // without one, the work is just stopping
		m.emit(j, Event{Kind: EventPreempted, By: j.By, Deadline: j.Deadline})
	}
}

// Record returns a request's record, or nil, and its placements. Neither may be changed.
func (m *Machine) Record(now time.Time, id string) (*Record, []engine.Placement) {
	m.catchUp(now)
	if j := m.jobs[id]; j != nil {
		return j.Record, j.placements
	}
	return nil, nil
}

// Promised returns, by id, the places that are promised to waiting requests or kept for preemptors. They must not be changed.
// It leaves out a request that waits under a limit, because that may take long, and the room need not idle for it.
func (m *Machine) Promised() map[string][]engine.Placement {
	promised := map[string][]engine.Placement{}
	for _, p := range m.openPromises() {
		if j := p.owner; j.State == StateWaiting && j.queue.limitInTheWay(j.footprint.total, nil) == nil {
			promised[p.owner.ID] = p.placements
		}
	}
	for j := range m.preemptors {
		promised[j.ID] = j.Kept
	}
	return promised
}
