package table

import (
	"math"
	"slices"
	"sync/atomic"

	"github.com/berth-scheduler/berth/engine/internal/splitmix"
	"github.com/berth-scheduler/berth/sdk"
)

// A Description is what a caller says of a candidate, apart from its metrics.
type Description struct {
	Labels         map[string]string
	Sets           map[string][]string
	Capacity, Used map[string]sdk.Amount
	Cordoned, Lost bool
	TTL            int64
}

// Facts are a [Description] in compact form. They never change, so they may be read without the lock.
type Facts struct {
	labels         list[string]
	sets           list[[]string]
	capacity, used Amounts
	cordoned, lost bool
	ttl            int64
}

// NewFacts copies a description.
func NewFacts(d Description) *Facts {
	sortedSet := func(elements []string) []string { return slices.Compact(slices.Sorted(slices.Values(elements))) }
	return &Facts{
		labels:   listOf(d.Labels, unchanged),
		sets:     listOf(d.Sets, sortedSet),
		capacity: sharedCapacity(d.Capacity),
		used:     Amounts(listOf(d.Used, sdk.Amount.Milli)),
		cordoned: d.Cordoned, lost: d.Lost && d.TTL > 0, ttl: d.TTL,
	}
}

// recentCapacities lets candidates share their lists. A fleet has few kinds of machine, and a list never changes.
var recentCapacities [256]atomic.Pointer[Amounts]

func sharedCapacity(capacity map[string]sdk.Amount) Amounts {
	var hash uint64 // the same in any order of the entries
	for name, amount := range capacity {
		hash += splitmix.Mix(uint64(amount.Milli()) + uint64(len(name)))
	}
	recent := &recentCapacities[hash%uint64(len(recentCapacities))]
	differs := func(entry named[int64]) bool {
		amount, listed := capacity[entry.Name]
		return !listed || amount.Milli() != entry.Value
	}
	if known := recent.Load(); known != nil && len(*known) == len(capacity) && !slices.ContainsFunc(*known, differs) {
		return *known
	}
	amounts := Amounts(listOf(capacity, sdk.Amount.Milli))
	recent.Store(&amounts)
	return amounts
}

// Description returns a copy of the facts.
func (f *Facts) Description() Description {
	return Description{
		Labels:   mapOf(f.labels, unchanged),
		Sets:     mapOf(f.sets, slices.Clone),
		Capacity: mapOf(f.capacity, sdk.Milli),
		Used:     mapOf(f.used, sdk.Milli),
		Cordoned: f.cordoned, Lost: f.lost, TTL: f.ttl,
	}
}

// WithCordon returns the same facts with the cordon set or lifted.
func (f *Facts) WithCordon(cordoned bool) *Facts {
	changed := *f
	changed.cordoned = cordoned
	return &changed
}

func (f *Facts) withLost(lost bool) *Facts {
	changed := *f
	changed.lost = lost
	return &changed
}

// closed reports whether the candidate takes no new work.
func (f *Facts) closed() bool { return f.cordoned || f.lost }

func (f *Facts) sameLabelsAndSets(other *Facts) bool {
	return slices.Equal(f.labels, other.labels) && slices.EqualFunc(f.sets, other.sets, func(a, b named[[]string]) bool {
		return a.Name == b.Name && slices.Equal(a.Value, b.Value)
	})
}

func (f *Facts) sameAmounts(other *Facts) bool {
	return slices.Equal(f.capacity, other.capacity) && slices.Equal(f.used, other.used)
}

// Metrics are the metrics of one candidate.
type Metrics list[reading]

// A reading is a metric's value, and the time at which it came, in nanoseconds since 1970.
type reading struct {
	value float64
	at    int64
}

// NewMetrics copies values that came at one time. It leaves out those that are not finite.
func NewMetrics(values map[string]float64, now int64) Metrics {
	all := listOf(values, func(value float64) reading { return reading{value, now} })
	return Metrics(slices.DeleteFunc(all, func(m named[reading]) bool { return !IsFinite(m.Value.value) }))
}

// Values returns a copy of the values, or nil if there are none.
func (m Metrics) Values() map[string]float64 {
	return mapOf(m, func(r reading) float64 { return r.value })
}

func (m Metrics) has(name string, value float64) bool {
	i, exists := list[reading](m).find(name)
	return exists && math.Float64bits(m[i].Value.value) == math.Float64bits(value)
}

// set deletes the metric if the value is not finite. It reports false if the metric had that very value.
func (m *Metrics) set(name string, r reading) (changed bool) {
	i, exists := list[reading](*m).find(name)
	changed = !exists || math.Float64bits((*m)[i].Value.value) != math.Float64bits(r.value)
	switch {
	case exists && IsFinite(r.value):
		(*m)[i].Value = r
	case exists:
		*m = slices.Delete(*m, i, i+1)
	case IsFinite(r.value):
		*m = slices.Insert(*m, i, named[reading]{name, r})
	}
	return changed
}

// IsFinite reports whether a number is neither infinite nor NaN.
func IsFinite(x float64) bool { return math.Abs(x) <= math.MaxFloat64 }
