package table

import (
	"maps"
	"slices"

	"github.com/berth-scheduler/berth/abi"
)

// A ChangeKind says what a [Change] did.
type ChangeKind uint8

// The kinds of change.
const (
	CandidatePut ChangeKind = iota + 1
	CandidateRemoved
	MetricsReplaced
	MetricsSet
	MembersPlaced
	MembersRestored
	MembersLeft
	LeaseRenewed
	LeaseExtended // by the end of a pause
)

// A Change is one thing that a transaction did. It is the table's only account of
// its changes: events, notices to plugins and undoing are all made from it.
type Change struct {
	Kind ChangeKind

	// For a change to a candidate.
	CandidateID string
	Facts       *Facts // the new ones, for CandidatePut

	// For a change to a reservation. Before is nil if it is new, and After is nil if it has ended.
	Before, After *Reservation
	Moved         []Part    // the members that came or left
	Cause         abi.Cause // why they left

	factsBefore               *Facts // nil if the candidate is new
	metricsBefore, newMetrics Metrics
	setMetrics                map[string]float64
	at                        int64 // when the metrics were replaced
}

func (tx *Tx) note(c Change) { tx.changes = append(tx.changes, c) }

// Metrics returns a copy of the values that were set or that replaced all others,
// and the sorted names of the metrics that were deleted one by one. It must be called before the update ends.
func (c *Change) Metrics() (values map[string]float64, deleted []string) {
	if c.Kind != MetricsSet {
		return c.newMetrics.Values(), nil
	}
	values = maps.Clone(c.setMetrics)
	for name, value := range values {
		if !IsFinite(value) {
			delete(values, name)
			deleted = append(deleted, name)
		}
	}
	slices.Sort(deleted)
	return values, deleted
}

// Undo takes back a change, once all later changes have been taken back.
//
// It skips the expiry of a lease, the extension of a lease, and [Tx.SetMetrics].
func (tx *Tx) Undo(c *Change, now int64) {
	present := tx.table.records[c.CandidateID]
	switch c.Kind {
	case CandidatePut:
		if c.factsBefore != nil {
			tx.Put(c.CandidateID, c.factsBefore, now)
		} else if present != nil {
			tx.Remove(c.CandidateID)
		}
	case CandidateRemoved:
		tx.Put(c.CandidateID, c.factsBefore, now)
		tx.ReplaceMetrics(c.CandidateID, slices.Clone(c.metricsBefore), now)
	case MetricsReplaced:
		if present != nil {
			tx.ReplaceMetrics(c.CandidateID, c.metricsBefore.withThoseAfter(c.at, present.metrics), now)
		}
	case MembersPlaced, MembersRestored:
		if c.Before == nil {
			tx.abort(c.After.Request)
		} else if tx.reservationOf(c.Before.Request) != nil { // its lease may have run out since
			tx.bookAgain(c.Before)
		}
	case MembersLeft:
		if c.Cause == abi.CauseExpired {
			return
		}
		earlier := *c.Before
		if rest := tx.reservationOf(earlier.Request); rest != nil { // a pause may have extended its lease since
			earlier.Lease = rest.Lease
		}
		tx.bookAgain(&earlier)
	case LeaseRenewed:
		if res := tx.reservationOf(c.Before.Request); res != nil {
			tx.Renew(res, c.Before.Lease)
		} else { // it expired under the renewal that is now taken back, so its earlier lease counts again
			tx.bookAgain(c.Before)
		}
	}
}

// reservationOf returns nil if the request has no reservation, or if another request now has its id.
func (tx *Tx) reservationOf(request Request) *Reservation {
	if res := tx.table.reservations[request.ID()]; res != nil && res.Request == request {
		return res
	}
	return nil
}

// withThoseAfter returns a copy of the metrics, plus those of others that came after a time.
func (m Metrics) withThoseAfter(time int64, others Metrics) Metrics {
	merged := slices.Clone(m)
	for _, other := range others {
		if other.Value.at > time {
			merged.set(other.Name, other.Value)
		}
	}
	return merged
}

func (tx *Tx) abort(request Request) {
	if res := tx.table.reservations[request.ID()]; res != nil {
		tx.Release(res, abi.CauseAborted)
	}
}

// bookAgain gives a request an earlier reservation of its own, in place of any that it has now.
func (tx *Tx) bookAgain(earlier *Reservation) {
	tx.abort(earlier.Request)
	res := *earlier
	res.Parts = slices.DeleteFunc(slices.Clone(res.Parts), func(p Part) bool { return tx.table.records[p.Candidate] == nil })
	if len(res.Parts) > 0 {
		tx.Restore(&res)
	}
}
