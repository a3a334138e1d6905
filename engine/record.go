package engine

import (
	"math"
	"slices"

	"github.com/berth-scheduler/berth/sdk"
)

// A stamp orders the table's changes. A cycle notes the stamp at its start, and
// so can tell at its end whether what it read still holds.
type stamp uint64

// A record is the truth about one candidate; columns are derived from it. Its
// id and serial never change, and the table's lock guards the rest.
type record struct {
	id     string
	serial int64
	row    uint32 // in the table's present grid

	labels                   list[string]
	sets                     list[[]string]
	metrics                  list[reading]
	capacity, used, reserved amounts
	cordoned, removed        bool

	members  int
	requests sortedIDs // of the reservations that have members here

	describedAt stamp // labels or sets last changed
	loadedAt    stamp // capacity, use or members last changed
}

// A reading is a metric's value, and when it came in nanoseconds since 1970.
type reading struct {
	value float64
	at    int64
}

func newRecord(c *Candidate, now int64) *record {
	return &record{
		id:       c.ID,
		labels:   listOf(c.Labels, itself),
		sets:     listOf(c.Sets, sortedSet),
		capacity: listOf(c.Capacity, sdk.Amount.Milli),
		used:     listOf(c.Used, sdk.Amount.Milli),
		metrics:  slices.DeleteFunc(listOf(c.Metrics, func(value float64) reading { return reading{value, now} }), isMissing),
		cordoned: c.Cordoned,
	}
}

func isMissing(m named[reading]) bool { return !isFinite(m.value.value) }

func isFinite(x float64) bool { return math.Abs(x) <= math.MaxFloat64 }

func (r *record) setMetric(name string, m reading) {
	switch i, ok := r.metrics.find(name); {
	case ok && isFinite(m.value):
		r.metrics[i].value = m
	case ok:
		r.metrics = slices.Delete(r.metrics, i, i+1)
	case isFinite(m.value):
		r.metrics = slices.Insert(r.metrics, i, named[reading]{name, m})
	}
}

func (r *record) sameDescription(other *record) bool {
	return slices.Equal(r.labels, other.labels) && slices.EqualFunc(r.sets, other.sets, func(a, b named[[]string]) bool {
		return a.name == b.name && slices.Equal(a.value, b.value)
	})
}

func (r *record) taken(resource string) int64 {
	return saturatingSum(r.used.get(resource), r.reserved.get(resource))
}

// free is negative on a candidate that has shrunk below what is on it.
func (r *record) free(resource string) int64 { return r.capacity.get(resource) - r.taken(resource) }

func (r *record) candidate() Candidate {
	return Candidate{
		ID:       r.id,
		Labels:   mapOf(r.labels, itself),
		Capacity: resourcesOf(r.capacity),
		Used:     resourcesOf(r.used),
		Metrics:  mapOf(r.metrics, func(m reading) float64 { return m.value }),
		Sets:     mapOf(r.sets, slices.Clone),
		Cordoned: r.cordoned,
	}
}

func (r *record) state() CandidateState {
	state := CandidateState{Candidate: r.candidate(), Reserved: resourcesOf(r.reserved), Members: r.members}
	if state.Reserved == nil {
		state.Reserved = Resources{}
	}
	return state
}
