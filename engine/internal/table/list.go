package table

import (
	"math"
	"slices"
	"strings"
	"unique"

	"github.com/berth-scheduler/berth/sdk"
)

type named[V any] struct {
	Name  string
	Value V
}

// A list is a small map, sorted by name. It takes a fifth of a map's memory.
type list[V any] []named[V]

// listOf converts a map. Names repeat across candidates, so they share memory.
func listOf[V, W any](entries map[string]V, convert func(V) W) list[W] {
	if len(entries) == 0 {
		return nil
	}
	l := make(list[W], 0, len(entries))
	for name, value := range entries {
		l = append(l, named[W]{unique.Make(name).Value(), convert(value)})
	}
	l.sort()
	return l
}

// mapOf converts a list. An empty list gives nil.
func mapOf[L ~[]named[V], V, W any](l L, convert func(V) W) map[string]W {
	if len(l) == 0 {
		return nil
	}
	entries := make(map[string]W, len(l))
	for _, entry := range l {
		entries[entry.Name] = convert(entry.Value)
	}
	return entries
}

func unchanged[V any](value V) V { return value }

func (l list[V]) sort() {
	slices.SortFunc(l, func(a, b named[V]) int { return strings.Compare(a.Name, b.Name) })
}

func (l list[V]) find(name string) (int, bool) {
	const short = 8 // most lists are, and a test for equality is much quicker than one for order
	if len(l) <= short {
		for i := range l {
			if l[i].Name == name {
				return i, true
			}
		}
	}
	return slices.BinarySearchFunc(l, name, func(entry named[V], name string) int { return strings.Compare(entry.Name, name) })
}

// get returns the zero value for a name that is missing.
func (l list[V]) get(name string) (value V) {
	if i, ok := l.find(name); ok {
		value = l[i].Value
	}
	return value
}

// Amounts holds thousandths of each resource, sorted by the resource's name.
type Amounts list[int64]

// AppendDemands appends the amounts that are above 0 to an empty list.
func AppendDemands(dst Amounts, demand map[string]sdk.Amount) Amounts {
	for resource, amount := range demand {
		if amount.Milli() > 0 {
			dst = append(dst, named[int64]{resource, amount.Milli()})
		}
	}
	list[int64](dst).sort()
	return dst
}

// Get returns the amount of a resource, which is 0 if it isn't listed.
func (a Amounts) Get(resource string) int64 { return list[int64](a).get(resource) }

// Map returns the amounts by name, or nil if there are none.
func (a Amounts) Map() map[string]sdk.Amount { return mapOf(a, boundedAmount) }

// SaturatingPlus returns the sums of two lists in a new list. A sum stops at the largest int64.
func (a Amounts) SaturatingPlus(b Amounts) Amounts {
	sum := slices.Clone(a)
	for _, entry := range b {
		if i, ok := list[int64](sum).find(entry.Name); ok {
			sum[i].Value = SaturatingSum(sum[i].Value, entry.Value)
		} else {
			sum = slices.Insert(sum, i, entry)
		}
	}
	return sum
}

// SaturatingSum adds two amounts or times, and stops at the largest int64.
func SaturatingSum(a, b int64) int64 { return a + min(b, math.MaxInt64-max(a, 0)) }

// totals holds a running total for each resource.
type totals list[total]

// A total adds the upper and lower halves of amounts apart. It therefore stays
// exact when it passes the largest int64 and later comes back under it.
type total struct{ upper, lower int64 }

// value stops at the largest int64.
func (t total) value() int64 {
	upper := t.upper + t.lower>>32
	if upper > math.MaxInt32 {
		return math.MaxInt64
	}
	return upper<<32 | t.lower&math.MaxUint32
}

// add adds each amount so many times, or takes it away if times is negative.
func (ts *totals) add(each Amounts, times int) {
	for _, entry := range each {
		ts.addOne(entry.Name, entry.Value, times)
	}
}

func (ts *totals) addOne(resource string, amount int64, times int) {
	i, ok := list[total](*ts).find(resource)
	if !ok {
		*ts = slices.Insert(*ts, i, named[total]{Name: resource})
	}
	t := &(*ts)[i].Value
	t.upper += amount >> 32 * int64(times)
	t.lower += amount & math.MaxUint32 * int64(times)
	if *t == (total{}) {
		*ts = slices.Delete(*ts, i, i+1)
	}
}

func (ts totals) get(resource string) int64 {
	if len(ts) == 0 {
		return 0
	}
	return list[total](ts).get(resource).value()
}

func (ts totals) amounts() Amounts {
	amounts := make(Amounts, len(ts))
	for i, entry := range ts {
		amounts[i] = named[int64]{entry.Name, entry.Value.value()}
	}
	return amounts
}
