// Package trace holds what a simulation replays, and makes it from files of
// requests and from public data.
package trace

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/internal/input"
)

// A Trace is what happened to a cluster, in the order of time.
type Trace struct {
	Start  time.Time
	Events []Event
	// Log is nil unless a daemon recorded the trace.
	Log *Log
}

// Log is what a decision log says of itself.
type Log struct {
	// Gaps counts the places where records are missing, and Lost those records.
	Gaps int `json:"gaps"`
	Lost int `json:"lost"`
	// Placed and Refused count the daemon's own decisions.
	Placed  int `json:"placed"`
	Refused int `json:"refused"`
	// Endless counts the requests that it never placed, whose length is therefore unknown.
	Endless int `json:"endless"`
}

// An Event sets one field beside At.
type Event struct {
	At      time.Duration // since the start
	Job     *Job
	Put     []berth.Candidate
	Metrics *Metrics
	Remove  string
}

// Metrics are new values for a candidate, of which NaN deletes one.
type Metrics struct {
	Candidate string
	Values    map[string]float64
	// Whole deletes those that it doesn't name.
	Whole bool
}

// A Job is a request, and how long it stays.
type Job struct {
	berth.Request
	// Running is where it is, if it was placed before the trace could see it.
	Running []berth.Placement
	// If it Leaves, that is Stay after it is placed, and no earlier than Until.
	Leaves      bool
	Stay, Until time.Duration
}

// epoch is fixed, so that plugins that read the clock repeat too.
var epoch = time.Date(2000, time.January, 1, 0, 0, 0, 0, time.UTC)

// FromRequests starts at the earliest request. One without a time arrives with the one before it.
func FromRequests(requests []input.TimedRequest) Trace {
	// Whole microseconds, so that what stays from 0.1 for 0.2 has left at 0.3.
	exact := func(seconds float64) time.Duration { return time.Duration(math.Round(seconds*1e6)) * time.Microsecond }
	at := time.Duration(math.MaxInt64)
	for _, r := range requests {
		if r.At != nil {
			at = min(at, exact(*r.At))
		}
	}
	first := at
	events := make([]Event, len(requests))
	for i, r := range requests {
		job := &Job{Request: r.Request, Leaves: r.Duration != nil}
		if r.At != nil {
			at = exact(*r.At)
		}
		if job.Leaves {
			job.Stay = exact(*r.Duration)
		}
		events[i] = Event{At: at - first, Job: job}
	}
	slices.SortStableFunc(events, func(a, b Event) int { return cmp.Compare(a.At, b.At) })
	return Trace{Start: epoch, Events: events}
}

// WithCandidates returns the trace with candidates that are there from its start.
func (t Trace) WithCandidates(candidates []berth.Candidate) Trace {
	t.Events = slices.Insert(t.Events, 0, Event{Put: candidates})
	return t
}
