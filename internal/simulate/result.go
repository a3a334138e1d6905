package simulate

import (
	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/internal/input/trace"
	"github.com/berth-scheduler/berth/queue"
)

// A Result is what berth simulate --json prints; docs/simulation.md explains each field.
type Result struct {
	Seed       uint64 `json:"seed"`
	Requests   int    `json:"requests"`
	Candidates int    `json:"candidates"`
	Queue      bool   `json:"queue"`
	// SizeResource is what a request's size is measured in. If it is empty, a size is a number of members.
	SizeResource string `json:"size_resource,omitempty"`
	// Timed is false if the trace has no times, so that its progress is counted in requests.
	Timed bool `json:"timed"`
	// Departures is false if nothing leaves.
	Departures bool `json:"departures"`
	// OwnProfile counts the requests that name a profile, and so are decided alike in each replay.
	OwnProfile int        `json:"own_profile,omitempty"`
	Log        *trace.Log `json:"log,omitempty"`
	Profiles   []Profile  `json:"profiles"`
	Change     *Change    `json:"what_would_change,omitempty"`
}

// A Profile is the outcome of one replay.
type Profile struct {
	Profile       string `json:"profile"`
	Placed        int    `json:"placed"`
	Unschedulable int    `json:"unschedulable"`
	Errors        int    `json:"errors"`
	// Repeats counts a log's requests that came again while placed or waiting here.
	Repeats int      `json:"repeats,omitempty"`
	Reasons []Reason `json:"reasons"`
	// UnreadSpec lists keys of the requests' spec that no plugin reads.
	UnreadSpec []string `json:"unread_spec,omitempty"`

	// At is where each series has its points: seconds, or requests, since the start.
	At        []float64           `json:"at"`
	Resources map[string]Resource `json:"resources"`
	Imbalance TimeSeries          `json:"imbalance"`
	Waiting   Waiting             `json:"waiting"`
	Gangs     Gangs               `json:"gangs"`
	Plugins   []Plugin            `json:"plugins"`

	// These are set if requests wait. LacksQueueing means that the backfill is "any" because the configuration has no [queueing].
	Backfill      queue.Backfill   `json:"backfill,omitempty"`
	LacksQueueing bool             `json:"lacks_queueing,omitempty"`
	Slowdown      Spread           `json:"slowdown,omitzero"`
	Queues        map[string]Queue `json:"queues,omitempty"`
	Sizes         []Size           `json:"sizes,omitempty"`
	Preemption    Preemption       `json:"preemption,omitzero"`
	// Events has JSON Lines, if [Options] asks for them.
	Events []byte `json:"-"`

	// Loads has a row for each of At, and in it each of Candidates' load from 0 to [FullLoad].
	// A row is shorter if some had not yet appeared.
	Loads      [][]uint8 `json:"-"`
	Candidates []string  `json:"-"`
}

// The values of [Profile.Loads] that are special.
const (
	FullLoad = 250
	Absent   = 255
)

// A Reason stands for the refusals and errors that differ only in their numbers.
type Reason struct {
	Reason string `json:"reason"`
	Count  int    `json:"count"`
	// Request is the first of them, and Example its reason in full.
	Request string `json:"request"`
	Example string `json:"example"`
}

// A Resource has shares of the whole capacity.
type Resource struct {
	Use TimeSeries `json:"use"`
	// Stranded is nil if no request demands the resource.
	Stranded *TimeSeries `json:"stranded,omitempty"`
}

// A TimeSeries is a value over a replay.
type TimeSeries struct {
	Mean float64 `json:"mean"`
	Peak float64 `json:"peak"`
	// Last is the value once the last request has arrived.
	Last   float64   `json:"last"`
	Series []float64 `json:"series"`
}

// Waiting gives the seconds spent waiting, over all placed requests.
type Waiting struct {
	// Waited counts those that were not placed on arrival.
	Waited int        `json:"waited"`
	Mean   float64    `json:"mean"`
	P50    float64    `json:"p50"`
	P95    float64    `json:"p95"`
	Max    float64    `json:"max"`
	Queued TimeSeries `json:"queued"`
}

// A Spread sums up some numbers.
type Spread struct {
	Mean float64 `json:"mean"`
	P50  float64 `json:"p50"`
	P95  float64 `json:"p95"`
	Max  float64 `json:"max"`
}

// Delays tells how long some placed requests were held up.
type Delays struct {
	Placed int    `json:"placed"`
	Wait   Spread `json:"wait"`
	// Slowdown leaves out requests that never leave.
	Slowdown Spread `json:"slowdown,omitzero"`
}

// A Queue includes the queues below it.
type Queue struct {
	Parent string `json:"parent,omitempty"`
	Delays
	Preemptions int             `json:"preemptions"`
	Quota       berth.Resources `json:"quota,omitempty"`
	Limit       berth.Resources `json:"limit,omitempty"`
	// Use has amounts, by resource.
	Use map[string]TimeSeries `json:"use"`
}

// A Size is the requests that are larger than half of UpTo, and at most that large.
type Size struct {
	UpTo float64 `json:"up_to"`
	Delays
}

// Preemption tells of the work that victims had done, and had to do again.
type Preemption struct {
	Count       int     `json:"count"`
	LostSeconds float64 `json:"lost_seconds"`
	// Lost has, by resource, each victim's demand times the seconds that it had run.
	Lost map[string]float64 `json:"lost,omitempty"`
}

// Gangs gives means over the placed requests of more than one member.
type Gangs struct {
	Placed     int                `json:"placed"`
	Candidates float64            `json:"candidates"`
	Domains    map[string]float64 `json:"domains"`
}

// A Plugin is what one cost in a replay.
type Plugin struct {
	Profile string `json:"profile"`
	Name    string `json:"name"`
	SHA256  string `json:"sha256,omitempty"`
	Calls   int    `json:"calls"`
	// Seconds is the one figure of a result that a seed doesn't repeat.
	Seconds   float64 `json:"seconds"`
	Clamps    int     `json:"clamps"`
	Faults    int     `json:"faults"`
	LastFault string  `json:"last_fault,omitempty"`
}

// A Change is how one profile would have decided at the states that another made.
type Change struct {
	From      string  `json:"from"`
	To        string  `json:"to"`
	Decisions int     `json:"decisions"`
	Differ    int     `json:"differ"`
	Share     float64 `json:"share"`
	// Ties counts the picks that differ, but score the same under both profiles.
	Ties int `json:"ties"`
	// Causes has the commonest first.
	Causes   []Cause      `json:"causes"`
	Examples []Difference `json:"examples"`
}

// A Cause is what made some decisions differ.
type Cause struct {
	Culprit
	Count int `json:"count"`
}

// A Culprit is a part of a profile.
type Culprit struct {
	Profile string `json:"profile"`
	// Role is "scorer", "filter", "picker", "allocation" or "error"; only the first two name a plugin.
	Role   string `json:"role"`
	Plugin string `json:"plugin,omitempty"`
}

// A Difference is two decisions, each explained for the candidates over which they part.
type Difference struct {
	Cause Culprit        `json:"cause"`
	From  berth.Decision `json:"from"`
	To    berth.Decision `json:"to"`
}
