package engine

import (
	"math"
	"slices"
	"strings"
	"unique"

	"github.com/berth-scheduler/berth/sdk"
)

type named[V any] struct {
	name  string
	value V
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

func mapOf[V, W any](l list[V], convert func(V) W) map[string]W {
	if len(l) == 0 {
		return nil
	}
	entries := make(map[string]W, len(l))
	for _, entry := range l {
		entries[entry.name] = convert(entry.value)
	}
	return entries
}

func itself[V any](value V) V { return value }

func (l list[V]) sort() {
	slices.SortFunc(l, func(a, b named[V]) int { return strings.Compare(a.name, b.name) })
}

func (l list[V]) find(name string) (int, bool) {
	return slices.BinarySearchFunc(l, name, func(entry named[V], name string) int { return strings.Compare(entry.name, name) })
}

// get returns the zero value for a name that is missing.
func (l list[V]) get(name string) (value V) {
	if i, ok := l.find(name); ok {
		value = l[i].value
	}
	return value
}

// amounts holds thousandths by resource.
type amounts = list[int64]

// demandsOf appends the amounts above 0 to an empty list.
func demandsOf(dst amounts, demand Resources) amounts {
	for resource, amount := range demand {
		if amount.Milli() > 0 {
			dst = append(dst, named[int64]{resource, amount.Milli()})
		}
	}
	dst.sort()
	return dst
}

// addAmounts adds times × more to sum, and drops what comes to 0. The caller
// knows that the result is in range.
func addAmounts(sum, more amounts, times int) amounts {
	for _, entry := range more {
		i, ok := sum.find(entry.name)
		if !ok {
			sum = slices.Insert(sum, i, named[int64]{name: entry.name})
		}
		if sum[i].value += entry.value * int64(times); sum[i].value == 0 {
			sum = slices.Delete(sum, i, i+1)
		}
	}
	return sum
}

// saturatingSum adds amounts, whose sum can pass the end of an int64.
func saturatingSum(a, b int64) int64 { return a + min(b, math.MaxInt64-max(a, 0)) }

// saturatingMerge returns the sums of two lists in a new one.
func saturatingMerge(a, b amounts) amounts {
	sum := slices.Clone(a)
	for _, entry := range b {
		if i, ok := sum.find(entry.name); ok {
			sum[i].value = saturatingSum(sum[i].value, entry.value)
		} else {
			sum = slices.Insert(sum, i, entry)
		}
	}
	return sum
}

func resourcesOf(l amounts) Resources { return mapOf(l, sdk.Milli) }
