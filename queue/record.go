package queue

import (
	"slices"
	"time"

	"github.com/berth-scheduler/berth/engine"
)

// A Record is what must be stored of a request, besides its reservation, for a new [Machine] to go on where this one is.
// A record that the machine has given out never changes.
type Record struct {
	ID    string `json:"id"`
	State State  `json:"state"`
	// Request is set for a request that was submitted. It is nil for one that got its reservation
	// from the engine directly. Such a request never waits, and is not repaired.
	Request *engine.Request `json:"request,omitempty"`
	// Turn orders the requests by their first arrival.
	Turn    uint64    `json:"turn"`
	Arrived time.Time `json:"arrived"`
	// Since is when the request last began to wait or to run.
	Since time.Time `json:"since"`

	// By, Deadline, Missing and Preemptions are as in a [Status].
	By          string    `json:"by,omitempty"`
	Deadline    time.Time `json:"deadline,omitzero"`
	Missing     int       `json:"missing,omitempty"`
	Preemptions int       `json:"preemptions,omitempty"`
	// YieldedTo lists the requests that this one may never preempt.
	YieldedTo []string `json:"yielded_to,omitempty"`

	// A request that waits for its victims to leave has their ids, and the place that is kept for it.
	Victims []string           `json:"victims,omitempty"`
	Kept    []engine.Placement `json:"kept,omitempty"`
}

// Saved is the stored state of a [Machine].
type Saved struct {
	// Records is by id.
	Records map[string]*Record
	// Seq is the number of the last event.
	Seq uint64
}

// A Step is all that has happened since the step before. A caller that keeps the state must store a step whole or not at all.
type Step struct {
	// Changes has the engine's events that change what is stored, or that [Machine.Revert] needs.
	// Each element is one step of the engine's.
	Changes [][]engine.Event
	// Records has the new record of each request that changed, or nil if it has ended.
	Records map[string]*Record
	Events  []Event
	// Seq is the number of the last event so far.
	Seq uint64

	before map[string]*Record
}

// IsEmpty reports whether nothing has happened.
func (s *Step) IsEmpty() bool { return len(s.Changes)+len(s.Records)+len(s.Events) == 0 }

// NeedsStoring is false for a step in which only metrics have changed.
func (s *Step) NeedsStoring() bool {
	isStored := func(e engine.Event) bool { return e.Kind != engine.EventMetricsReplaced }
	return len(s.Records)+len(s.Events) > 0 || slices.ContainsFunc(s.Changes, func(events []engine.Event) bool { return slices.ContainsFunc(events, isStored) })
}
