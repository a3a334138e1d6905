package engine

import (
	"maps"
	"slices"

	"github.com/berth-scheduler/berth/engine/internal/table"
)

// A ResourceUse sums one kind of resource over all candidates. The sums are floats, because a fleet may have more than an amount can express.
// The four parts add up to the capacity, unless a candidate is overbooked.
type ResourceUse struct {
	// Name is a [ResourceKind].
	Name     string  `json:"name"`
	Capacity float64 `json:"capacity"`
	// Used is taken outside Berth.
	Used     float64 `json:"used"`
	Reserved float64 `json:"reserved"`
	// Unavailable is the idle room on candidates that are cordoned or lost.
	Unavailable float64 `json:"unavailable"`
	Free        float64 `json:"free"`
}

// Resources returns the use of each kind of resource, sorted by name. It reads a few candidates at a time,
// so that it holds up no decision. The sums of a busy engine are therefore not all of one moment.
func (e *Engine) Resources() []ResourceUse {
	const candidatesAtOnce = 64
	inMilli := map[string]*ResourceUse{}
	add := func(u table.Use) {
		kind := ResourceKind(u.Resource)
		sum := inMilli[kind]
		if sum == nil {
			sum = new(ResourceUse)
			inMilli[kind] = sum
		}
		sum.Capacity += float64(u.Capacity)
		sum.Used += float64(u.Used)
		sum.Reserved += float64(u.Reserved)
		if u.Closed {
			sum.Unavailable += float64(max(u.Free, 0))
		} else {
			sum.Free += float64(max(u.Free, 0))
		}
	}
	for last := ""; ; {
		e.read(func(r table.Reader) { last = r.EachUse(last, candidatesAtOnce, add) })
		if last == "" {
			break
		}
	}
	uses := make([]ResourceUse, 0, len(inMilli))
	for _, kind := range slices.Sorted(maps.Keys(inMilli)) {
		sum := inMilli[kind]
		uses = append(uses, ResourceUse{kind, sum.Capacity / 1000, sum.Used / 1000, sum.Reserved / 1000, sum.Unavailable / 1000, sum.Free / 1000})
	}
	return uses
}
