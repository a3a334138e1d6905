package engine

import (
	"slices"

	"github.com/berth-scheduler/berth/abi"
)

// An Operation is what one call did to the engine, and the way to take it back.
type Operation struct {
	// Changes is empty if [Engine.Put] replaced only metrics.
	Changes []Change
	// Expiry means that these are leases that ran out, and no call's doing. They cannot be taken back.
	Expiry bool

	undo []undoStep
}

// An undoStep reverses one change, once all later changes have been reversed.
type undoStep func(t *table, now int64)

// Revert takes back operations in one step, for a caller that has failed to store
// them. They must be the engine's latest, in their order, with none left out.
// Metrics keep their age, and those that were set since then stay.
func (e *Engine) Revert(operations ...Operation) {
	_ = e.change(func(t *table, now int64) error { // it has no context, so it cannot fail
		for _, operation := range slices.Backward(operations) {
			for _, undo := range slices.Backward(operation.undo) {
				undo(t, now)
			}
		}
		return nil
	})
}

// beforePut notes how to undo a change to the facts of a candidate, or its removal.
func (t *table) beforePut(r *record, keepMetrics bool, changedAt int64) {
	if t.operations == nil {
		return
	}
	was := &record{id: r.id, labels: r.labels, sets: r.sets, capacity: r.capacity, used: r.used, cordoned: r.cordoned}
	if !keepMetrics {
		was.metrics = r.metrics
	}
	t.undo = append(t.undo, func(t *table, now int64) {
		if present := t.records[was.id]; present != nil && !keepMetrics {
			for _, m := range present.metrics {
				if m.value.at > changedAt {
					was.setMetric(m.name, m.value)
				}
			}
		}
		t.put(was, keepMetrics, now)
	})
}

func (t *table) beforeNewCandidate(id string) {
	if t.operations == nil {
		return
	}
	t.undo = append(t.undo, func(t *table, now int64) {
		if r := t.records[id]; r != nil {
			t.remove(r, now)
		}
	})
}

// beforeBooking notes how to undo a change to the members of a reservation.
// The parts that it had are none if it is new.
func (t *table) beforeBooking(res *reservation, had []part) {
	if t.operations == nil {
		return
	}
	had = slices.Clone(had)
	t.undo = append(t.undo, func(t *table, now int64) { t.rebook(res, had, now) })
}

// rebook makes a reservation hold just the given parts.
func (t *table) rebook(res *reservation, parts []part, now int64) {
	if present := t.reservations[res.request.ID]; present != nil {
		t.release(present, abi.CauseAborted, now, whole)
	}
	for _, p := range parts {
		// A candidate that was removed and put back has a new record.
		if p.record = t.records[p.Candidate]; p.record != nil {
			res.parts = append(res.parts, p)
		}
	}
	if len(res.parts) > 0 {
		t.add(res, now)
	}
}

func (t *table) beforeRenewal(res *reservation) {
	if t.operations == nil {
		return
	}
	was, parts := res.lease, slices.Clone(res.parts)
	t.undo = append(t.undo, func(t *table, now int64) {
		if t.reservations[res.request.ID] == res {
			t.setLease(res, was)
			return
		}
		// It has expired by a renewal that is now taken back, so its earlier lease counts again.
		res.lease = was
		t.rebook(res, parts, now)
	})
}
