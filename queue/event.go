package queue

import (
	"time"

	"github.com/berth-scheduler/berth/engine"
)

// An EventKind says what happened to a request. More kinds may be added, so skip those that you don't know.
type EventKind string

// The kinds of event.
const (
	EventWaiting   EventKind = "waiting"   // it began to wait, or waits again; it has no room now
	EventPlaced    EventKind = "placed"    // it got room
	EventPreempted EventKind = "preempted" // its work must stop
	EventLost      EventKind = "lost"      // members went with a candidate
	EventDegraded  EventKind = "degraded"  // it waits for replacements for the members that it lost
	EventRepaired  EventKind = "repaired"  // it got replacements; it is whole again unless Missing is set
	EventReleased  EventKind = "released"  // it has ended, and its room is free
	EventExpired   EventKind = "expired"   // it has ended, because its lease ran out
	EventWithdrawn EventKind = "withdrawn" // it was cancelled while it waited
	EventReloaded  EventKind = "reloaded"  // the configuration changed; the event is about no request
)

// An Event is what the owner of a request needs to hear.
type Event struct {
	// Seq numbers the events from 1, without gaps. The numbers go on after a restart from stored state.
	Seq     uint64    `json:"seq"`
	Time    time.Time `json:"time"`
	Kind    EventKind `json:"event"`
	Request string    `json:"request,omitempty"`
	Queue   string    `json:"queue,omitempty"`
	// Placements has the members that were placed, lost or replaced.
	Placements []engine.Placement `json:"placements,omitempty"`
	// Waited, for [EventPlaced], is the time since the request last began to wait.
	Waited engine.Duration `json:"waited,omitzero"`
	// Missing, By and Deadline are as in a [Status].
	Missing  int       `json:"missing,omitempty"`
	By       string    `json:"by,omitempty"`
	Deadline time.Time `json:"deadline,omitzero"`
	// Reason, for [EventWaiting], says why a request that had room waits again.
	Reason string `json:"reason,omitempty"`
}
