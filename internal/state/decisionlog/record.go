// Package decisionlog records what a daemon is asked, and reads that back as a
// trace. docs/simulation.md gives the format.
package decisionlog

import (
	"time"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/engine"
)

const version = 1

type kind string

// The records between a start and a ready are the whole state. Each file begins
// with those, and they follow each restart and each gap.
const (
	kindStart     kind = "start"
	kindCandidate kind = "candidate"
	kindHeld      kind = "held"
	kindReady     kind = "ready"

	kindMetrics kind = "metrics"
	kindRemove  kind = "remove"
	kindPlaced  kind = "placed"
	kindRefused kind = "refused"
	kindRelease kind = "release"
	kindGap     kind = "gap"
)

// A record is one line.
type record struct {
	Event   kind      `json:"event"`
	Time    time.Time `json:"time"`
	Version int       `json:"version,omitempty"`

	ID         string              `json:"id,omitempty"`
	Candidate  *berth.Candidate    `json:"candidate,omitempty"`
	Metrics    map[string]*float64 `json:"metrics,omitempty"`
	Whole      bool                `json:"whole,omitempty"`
	Request    *berth.Request      `json:"request,omitempty"`
	Placements []berth.Placement   `json:"placements,omitempty"`
	Reason     string              `json:"reason,omitempty"`
	Lost       int                 `json:"lost,omitempty"`
}

// recordedEvents has the kinds of event that become records.
var recordedEvents = []engine.EventKind{
	engine.EventDescribed, engine.EventMetricsSet, engine.EventMetricsReplaced, engine.EventRemoved,
	engine.EventPlaced, engine.EventRestored, engine.EventRenewed, engine.EventRefused, engine.EventFailed,
	engine.EventReleased, engine.EventAborted, engine.EventExpired, engine.EventLost,
}

// recordOf returns an event's record, without its time.
func recordOf(e *engine.Event) record {
	switch {
	case e.Kind == engine.EventDescribed:
		return record{Event: kindCandidate, Candidate: e.Candidate}
	case e.Kind == engine.EventRemoved:
		return record{Event: kindRemove, ID: e.CandidateID}
	case e.CandidateID != "":
		values := make(map[string]*float64, len(e.Metrics))
		for name, value := range e.Metrics {
			values[name] = &value
		}
		for _, name := range e.DeletedMetrics {
			values[name] = nil
		}
		return record{Event: kindMetrics, ID: e.CandidateID, Metrics: values, Whole: e.Kind == engine.EventMetricsReplaced}
	case e.Request != nil:
		return record{Event: kindRefused, Request: e.Request, Reason: e.Reason}
	case e.Reservation != nil:
		return record{Event: kindPlaced, Request: &e.Reservation.Request, Placements: e.Reservation.Placements}
	}
	return record{Event: kindRelease, ID: e.RequestID}
}
