package queue

import (
	"time"

	"github.com/berth-scheduler/berth/engine"
)

// A State is where a request is in its life. A request that has ended has none.
type State string

// The states.
const (
	StateWaiting   State = "waiting"
	StatePlaced    State = "placed"
	StatePreempted State = "preempted" // it has been told to stop, and still has its room
	StateDegraded  State = "degraded"  // it is a gang that has lost some of its members
)

var states = []State{StateWaiting, StatePlaced, StatePreempted, StateDegraded}

// A Status tells of one request.
type Status struct {
	engine.Request
	State State `json:"state"`
	// Arrived is when the request first came. Started is when it was last placed, unless it waits.
	Arrived time.Time `json:"arrived"`
	Started time.Time `json:"started,omitzero"`

	// Reason says why the request waits, or why its members are not yet replaced.
	Reason string `json:"reason,omitempty"`
	// Position is a waiting request's place in its own queue, from 1.
	Position int `json:"position,omitempty"`
	// ExpectedStart is set if room is promised to the request, and the work that has the room has estimates.
	ExpectedStart time.Time `json:"expected_start,omitzero"`

	Placements []engine.Placement `json:"placements,omitempty"`
	// By is the request that this one is preempted for.
	By string `json:"by,omitempty"`
	// Missing counts the members that a degraded gang lacks.
	Missing int `json:"missing,omitempty"`
	// Deadline is when a preempted or a degraded request loses its room.
	Deadline time.Time `json:"deadline,omitzero"`
	// Preemptions counts how often the request has been preempted.
	Preemptions int `json:"preemptions,omitempty"`
	// Warnings are those of a decision about the request. Only the answer to a submission has them.
	Warnings []string `json:"warnings,omitempty"`
}

// A Filter chooses requests. A field that is empty matches all.
type Filter struct {
	State State
	// Queue also matches the queues below it.
	Queue string
	// Labels must all be on the request.
	Labels map[string]string
	// Match must be a part of the request's id. Case doesn't matter.
	Match string
}

// A Summary tells of one queue. Its amounts and counts include those of the queues below it.
type Summary struct {
	Name       string           `json:"name"`
	Parent     string           `json:"parent,omitempty"`
	Quota      engine.Resources `json:"quota,omitempty"`
	Limit      engine.Resources `json:"limit,omitempty"`
	Weight     float64          `json:"weight"`
	Preempt    []Preempt        `json:"preempt,omitempty"`
	MinRuntime engine.Duration  `json:"min_runtime,omitzero"`
	Namespaces []string         `json:"namespaces,omitempty"`

	Used engine.Resources `json:"used"`
	// Share is what the queue uses above its quota, as a fraction of the fleet, divided by its weight.
	Share   float64 `json:"share"`
	Waiting int     `json:"waiting"`
	Running int     `json:"running"`
}
