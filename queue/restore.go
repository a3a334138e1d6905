package queue

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/berth-scheduler/berth/engine"
)

// restore fills a new machine from its engine's state and from stored records.
func (m *Machine) restore(state *engine.Snapshot, saved Saved) error {
	records := slices.SortedFunc(maps.Values(saved.Records), func(a, b *Record) int { return cmp.Or(cmp.Compare(a.Turn, b.Turn), cmp.Compare(a.ID, b.ID)) })
	for _, r := range records {
		if err := m.checkRecord(r, r.Turn == m.lastTurn); err != nil {
			return err
		}
		m.lastTurn = r.Turn
		if res, found := state.Reservations[r.ID]; found {
			m.load(r, &res)
		} else {
			m.load(r, nil)
		}
	}
	for _, id := range slices.Sorted(maps.Keys(state.Reservations)) {
		if m.jobs[id] == nil {
			m.adopt(new(state.Reservations[id]))
		}
	}
	m.rankingCredit = len(records)
	m.publishPromises()
	return nil
}

func (m *Machine) checkRecord(r *Record, turnIsTaken bool) (err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("the stored request %.100q: %w", r.ID, err)
		}
	}()
	switch {
	case !slices.Contains(states, r.State):
		return failure(engine.ErrInvalid, "its state is %.40q, which is unknown", r.State)
	case turnIsTaken || r.Turn == 0:
		return failure(engine.ErrInvalid, "its turn is that of another request")
	case r.Request == nil && (r.State == StateWaiting || r.State == StateDegraded):
		return failure(engine.ErrInvalid, "it is %s, but what it asks for is missing", r.State)
	case r.Request == nil:
		return nil
	case r.Request.ID != r.ID:
		return failure(engine.ErrInvalid, "it asks under another id")
	case r.Request.Queue != "" && m.queues.of(r.Request).name != r.Request.Queue:
		return failure(engine.ErrConflict, "its queue %.100q is gone or has children; put the queue back until its work has ended", r.Request.Queue)
	case len(r.Kept) > 0:
		_, err := engine.Promises{}.With(engine.Promise{Reservation: engine.Reservation{Request: *r.Request, Placements: r.Kept}})
		return err
	}
	return r.Request.Validate()
}

// load makes a job of a record and of its reservation, which may be nil. Where the two disagree, the reservation is right.
func (m *Machine) load(r *Record, res *engine.Reservation) {
	switch {
	case r.State == StateWaiting:
		j := m.newJob(r.Request)
		m.setRecord(j, r, nil)
		if res != nil {
			m.start(j, res.Placements)
		}
	case res != nil:
		m.setRecord(m.newJob(&res.Request), r, res.Placements)
	default:
		m.noteRecord(r.ID, r, nil)
	}
}

// Revert takes back steps that could not be stored, in the machine and in the engine. They must be the
// latest steps, in their order, and nothing else may change the engine meanwhile.
// No queue that they touch may have been removed since. Their events' numbers are used again.
//
// What [engine.Engine.Revert] leaves as it is stays here too, and so does a new configuration. The next
// step repeats the events of those. It also has the present records of all that the steps touched.
func (m *Machine) Revert(now time.Time, steps ...Step) error {
	m.now = now.UTC()
	if len(steps) == 0 {
		return nil
	}
	var changes []engine.Event
	before := map[string]*Record{}
	for _, step := range slices.Backward(steps) {
		maps.Copy(before, step.before)
	}
	for _, step := range steps {
		changes = append(changes, slices.Concat(step.Changes...)...)
	}
	if err := m.engine.Revert(changes...); err != nil {
		return err
	}
	for _, e := range slices.Concat(m.takeInbox()...) {
		if e.CandidateID != "" {
			m.observeCandidate(&e)
		} else if m.isOutside(&e) {
			m.observeOutsider(&e)
		} else if _, noted := before[e.RequestID]; !noted && m.jobs[e.RequestID] != nil {
			before[e.RequestID] = m.jobs[e.RequestID].Record
		}
		m.fleet.markStale(e.Placements)
	}
	for _, id := range slices.Sorted(maps.Keys(before)) {
		m.reload(id, before[id])
	}
	m.step.Seq, m.step.Events = steps[0].Seq-uint64(len(steps[0].Events)), nil
	for _, step := range steps {
		for _, e := range step.Events {
			earlier, touched := before[e.Request]
			if e.Kind == EventReloaded || e.Kind == EventExpired && (earlier != nil || !touched) && m.jobs[e.Request] == nil {
				m.emit(nil, e)
			}
		}
	}
	return m.configure(m.config) // what was learned of the waiting requests rested on those steps
}

// reload gives a request an earlier record, which may be nil, and the reservation that it has now.
func (m *Machine) reload(id string, r *Record) {
	if j := m.jobs[id]; j != nil {
		m.forget(j)
	}
	m.noteRecord(id, r, r)
	res, err := m.engine.Reservation(id)
	switch {
	case r != nil && err == nil:
		m.load(r, &res)
	case r != nil:
		m.load(r, nil)
	case err == nil:
		m.adopt(&res)
	}
}
