// Package trace defines the sequence of events that a simulation replays. It builds traces
// from files of requests, and converts public data sets to such files.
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
	Start time.Time
	// Origin is the "at" of the first request, from which the events' times are counted.
	Origin time.Duration
	Events []Event
	// Log is nil unless a daemon recorded the trace.
	Log *Log
}

// Log summarizes the decision log that a trace was read from.
type Log struct {
	// Gaps counts the places where records are missing. Lost counts the missing records.
	Gaps int `json:"gaps"`
	Lost int `json:"lost"`
	// Placed and Refused count the daemon's own decisions.
	Placed  int `json:"placed"`
	Refused int `json:"refused"`
	// Endless counts the requests that the daemon never placed. Their durations are unknown.
	Endless int `json:"endless"`
}

// An Event is one change to the cluster. Exactly one field besides At is set.
type Event struct {
	At      time.Duration // since the start
	Job     *Job
	Put     []berth.Candidate
	Metrics *Metrics
	Remove  string
}

// Metrics holds new metric values for one candidate. A value of NaN deletes that metric.
type Metrics struct {
	Candidate string
	Values    map[string]float64
	// Whole means that Values replaces all the candidate's metrics, so any others are deleted.
	Whole bool
}

// A Job is a request, and how long it stays.
type Job struct {
	berth.Request
	// Running holds the job's placements if it was already running when the trace first saw
	// it.
	Running []berth.Placement
	// Leaves is true if the job ever ends. It then ends once it has run for Stay, but no
	// earlier than Until, which is measured from the start of the trace.
	Leaves      bool
	Stay, Until time.Duration
}

// epoch is the start time of a trace made from requests. It is fixed, so that plugins that
// read the clock give the same results on every run.
var epoch = time.Date(2000, time.January, 1, 0, 0, 0, 0, time.UTC)

// FromRequests makes a trace that starts when the earliest request arrives. A request without
// a time arrives together with the one before it in the list.
func FromRequests(requests []input.TimedRequest) Trace {
	// Round to whole microseconds to avoid floating-point error. A job that arrives at 0.1 and
	// stays for 0.2 must be gone at 0.3.
	toDuration := func(seconds float64) time.Duration { return time.Duration(math.Round(seconds*1e6)) * time.Microsecond }
	at := time.Duration(math.MaxInt64)
	for _, r := range requests {
		if r.At != nil {
			at = min(at, toDuration(*r.At))
		}
	}
	if at == math.MaxInt64 { // no request has a time
		at = 0
	}
	first := at
	events := make([]Event, len(requests))
	for i, r := range requests {
		job := &Job{Request: r.Request, Leaves: r.Duration != nil}
		if r.At != nil {
			at = toDuration(*r.At)
		}
		if job.Leaves {
			job.Stay = toDuration(*r.Duration)
		}
		events[i] = Event{At: at - first, Job: job}
	}
	slices.SortStableFunc(events, func(a, b Event) int { return cmp.Compare(a.At, b.At) })
	return Trace{Start: epoch, Origin: first, Events: events}
}

// WithCandidates returns the trace with candidates that are there from its start.
func (t Trace) WithCandidates(candidates []berth.Candidate) Trace {
	t.Events = slices.Insert(t.Events, 0, Event{Put: candidates})
	return t
}
