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

// Metrics returns a copy of the values that were set, or that replaced all others.
// It must be called before the update ends.
func (c *Change) Metrics() map[string]float64 {
	if c.Kind == MetricsSet {
		return maps.Clone(c.setMetrics)
	}
	return c.newMetrics.Values()
}

// Undo takes back a change, once all later changes have been taken back.
//
// It leaves alone what no caller chose to do, which is the expiry and the extension
// of a lease. It also leaves metrics that were set one by one.
func (tx *Tx) Undo(c *Change, now int64) {
	present := tx.table.records[c.CandidateID]
	switch c.Kind {
	case CandidatePut:
		if c.factsBefore != nil {
			tx.Put(c.CandidateID, c.factsBefore)
		} else if present != nil {
			tx.Remove(c.CandidateID)
		}
	case CandidateRemoved:
		tx.Put(c.CandidateID, c.factsBefore)
		tx.ReplaceMetrics(c.CandidateID, slices.Clone(c.metricsBefore), now)
	case MetricsReplaced:
		if present != nil {
			tx.ReplaceMetrics(c.CandidateID, c.metricsBefore.withThoseAfter(c.at, present.metrics), now)
		}
	case MembersPlaced, MembersRestored:
		tx.abort(c.After.Request)
	case MembersLeft:
		if c.Cause != abi.CauseExpired {
			tx.bookAgain(c.Before)
		}
	case LeaseRenewed:
		if res := tx.table.reservations[c.Before.Request.ID()]; res != nil && res.Request == c.Before.Request {
			tx.Renew(res, c.Before.Lease)
		} else { // it expired under the renewal that is now taken back, so its earlier lease counts again
			tx.bookAgain(c.Before)
		}
	}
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
