package queue

import (
	"maps"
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
	// MissingByRole divides Missing among the roles of a request that has some.
	MissingByRole map[string]int `json:"missing_by_role,omitempty"`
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

// countMissing counts members as lost, or with a sign of -1 as replaced.
func (r *Record) countMissing(placements []engine.Placement, sign int) {
	r.Missing = max(r.Missing+sign*membersOf(placements), 0)
	if r.Request == nil || len(r.Request.Roles) == 0 {
		return
	}
	byRole := map[string]int{} // a new map, since the record that was stored may share the old one
	maps.Copy(byRole, r.MissingByRole)
	for _, p := range placements {
		byRole[p.Role] += sign * p.Count
	}
	maps.DeleteFunc(byRole, func(_ string, members int) bool { return members <= 0 })
	r.Missing, r.MissingByRole = 0, nil
	for _, members := range byRole {
		r.Missing, r.MissingByRole = r.Missing+members, byRole
	}
}
