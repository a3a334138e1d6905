package engine

import (
	"time"

	"github.com/berth-scheduler/berth/abi"
	"github.com/berth-scheduler/berth/engine/internal/table"
)

// An EventKind says what happened, and why. More kinds may be added, so skip those that you don't know.
type EventKind string

// The kinds of event about a candidate.
const (
	EventDescribed       EventKind = "described"        // it was added, or something other than its metrics changed
	EventMetricsSet      EventKind = "metrics_set"      // some of its metrics were set or deleted
	EventMetricsReplaced EventKind = "metrics_replaced" // all of its metrics were replaced
	EventRemoved         EventKind = "removed"          // an [EventLost] for each request on it comes first
)

// The kinds of event about a request.
const (
	EventPlaced   EventKind = "placed"   // it got a reservation, or more members in the one that it has
	EventRestored EventKind = "restored" // its running work was booked
	EventRenewed  EventKind = "renewed"  // its lease was renewed
	EventExtended EventKind = "extended" // [Engine.ResumeLeases] gave its lease more time
	EventReleased EventKind = "released" // a caller released all or some of its members
	EventAborted  EventKind = "aborted"  // its reservation ended before its work started
	EventExpired  EventKind = "expired"  // its lease ran out
	EventLost     EventKind = "lost"     // members went with a candidate that was removed, or whose ttl ran out
	EventRefused  EventKind = "refused"  // it was unschedulable
	EventFailed   EventKind = "failed"   // it was valid, but a plugin failed or the context ended
)

// An Event tells of one change to the engine's state, or of one request that was not placed.
// A dry run makes no event. Each subscriber gets copies of its own.
type Event struct {
	// Seq numbers the engine's events from 1, without gaps.
	Seq uint64 `json:"seq"`
	// Time is when the call or the decision began. It is not always in the order of the numbers.
	Time time.Time `json:"time"`
	Kind EventKind `json:"event"`
	// One of these two is set.
	CandidateID string `json:"candidate,omitempty"`
	RequestID   string `json:"request,omitempty"`

	// Candidate is the new description, without metrics, for [EventDescribed].
	Candidate *Candidate `json:"description,omitempty"`
	// Metrics has the new values. DeletedMetrics names those that an [EventMetricsSet] deleted.
	Metrics        map[string]float64 `json:"metrics,omitempty"`
	DeletedMetrics []string           `json:"deleted_metrics,omitempty"`

	// Placements has the members that came or left.
	Placements []Placement `json:"placements,omitempty"`
	// Reservation is the request's reservation after the change, or nil if it has none.
	Reservation *Reservation `json:"reservation,omitempty"`

	// Request and Reason are set for [EventRefused] and [EventFailed], and Refusal for the first of them.
	Request *Request `json:"asked,omitempty"`
	Reason  string   `json:"reason,omitempty"`
	Refusal *Refusal `json:"refusal,omitempty"`

	origin origin
}

// An origin is what [Engine.Revert] needs. It keeps the earlier state in memory.
type origin struct {
	stream *stream
	change *table.Change // nil if nothing changed
}

func eventKindOf(c *table.Change) EventKind {
	if c.Kind == table.MembersLeft {
		return [...]EventKind{abi.CauseReleased: EventReleased, abi.CauseExpired: EventExpired, abi.CauseRemoved: EventLost, abi.CauseAborted: EventAborted}[c.Cause]
	}
	return [...]EventKind{
		table.CandidatePut: EventDescribed, table.CandidateRemoved: EventRemoved,
		table.MetricsSet: EventMetricsSet, table.MetricsReplaced: EventMetricsReplaced,
		table.MembersPlaced: EventPlaced, table.MembersRestored: EventRestored,
		table.LeaseRenewed: EventRenewed, table.LeaseExtended: EventExtended,
	}[c.Kind]
}

// eventOf describes a change of the update under way. It leaves the number and the time to the stream.
func eventOf(c table.Change) Event {
	event := Event{Kind: eventKindOf(&c), CandidateID: c.CandidateID, origin: origin{change: &c}}
	switch c.Kind {
	case table.CandidatePut:
		event.Candidate = new(publicCandidate(table.Candidate{ID: c.CandidateID, Facts: c.Facts}))
	case table.MetricsSet, table.MetricsReplaced:
		event.Metrics, event.DeletedMetrics = c.Metrics()
	}
	if c.Before != nil {
		event.RequestID = c.Before.Request.ID()
	}
	if c.After != nil {
		event.RequestID, event.Reservation = c.After.Request.ID(), new(publicReservation(c.After))
	}
	if len(c.Moved) > 0 {
		event.Placements = publicPlacements(c.Moved)
	}
	return event
}
