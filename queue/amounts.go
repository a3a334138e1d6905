package queue

import (
	"math"
	"slices"
	"strings"
	"unique"

	"github.com/berth-scheduler/berth/engine"
	"github.com/berth-scheduler/berth/sdk"
)

// amounts holds thousandths of each resource, sorted by name. A value never changes, so many holders can share it.
type amounts []amount

type amount struct {
	resource string
	milli    int64
}

// amountsOf leaves out amounts of 0.
func amountsOf(resources engine.Resources) amounts {
	a := make(amounts, 0, len(resources))
	for resource, value := range resources {
		if value.Milli() > 0 {
			a = append(a, amount{unique.Make(resource).Value(), value.Milli()})
		}
	}
	slices.SortFunc(a, func(x, y amount) int { return strings.Compare(x.resource, y.resource) })
	return a
}

func (a amounts) resources() engine.Resources {
	resources := make(engine.Resources, len(a))
	for _, each := range a {
		resources[each.resource] = sdk.Milli(min(each.milli, sdk.MaxMilli))
	}
	return resources
}

func (a amounts) get(resource string) int64 {
	for _, each := range a {
		if each.resource == resource {
			return each.milli
		}
	}
	return 0
}

// combined applies a function to the two amounts of each resource, and keeps the results above 0.
// It returns one of the two lists if the result equals it, which saves most of the memory of a tree's summaries.
func combined(a, b amounts, combine func(x, y int64) int64) amounts {
	result := make(amounts, 0, 8)
	for x, y := a, b; len(x)+len(y) > 0; {
		var next amount
		switch {
		case len(x) > 0 && len(y) > 0 && x[0].resource == y[0].resource:
			next, x, y = amount{x[0].resource, combine(x[0].milli, y[0].milli)}, x[1:], y[1:]
		case len(y) == 0 || len(x) > 0 && x[0].resource < y[0].resource:
			next, x = amount{x[0].resource, combine(x[0].milli, 0)}, x[1:]
		default:
			next, y = amount{y[0].resource, combine(0, y[0].milli)}, y[1:]
		}
		if next.milli > 0 {
			result = append(result, next)
		}
	}
	switch {
	case slices.Equal(result, a):
		return a
	case slices.Equal(result, b):
		return b
	}
	return append(make(amounts, 0, len(result)), result...)
}

func (a amounts) plus(b amounts) amounts { return combined(a, b, sum) }
func (a amounts) minus(b amounts) amounts {
	return combined(a, b, func(x, y int64) int64 { return x - y })
}
func (a amounts) least(b amounts) amounts {
	return combined(a, b, func(x, y int64) int64 { return min(x, y) })
}
func (a amounts) most(b amounts) amounts {
	return combined(a, b, func(x, y int64) int64 { return max(x, y) })
}

func (a amounts) times(n int) amounts {
	return combined(a, nil, func(x, _ int64) int64 {
		if n > 0 && x > math.MaxInt64/int64(n) {
			return math.MaxInt64
		}
		return x * int64(n)
	})
}

// A pool is all the devices of one kind on a node. A node's room lists it beside the devices themselves,
// and spec.devices is a need of it. Its name is the kind after this prefix, which no resource can have.
const poolPrefix = "\xff"

// withPools adds the pools of the devices among the amounts.
func (a amounts) withPools() amounts {
	pooled := a
	for _, each := range a {
		if kind := engine.ResourceKind(each.resource); kind != each.resource {
			pooled = pooled.plus(amounts{{kind, each.milli}}.asPools())
		}
	}
	return pooled
}

// asPools takes the amounts to be those of kinds.
func (a amounts) asPools() amounts {
	return a.renamed(func(kind string) string { return unique.Make(poolPrefix + kind).Value() })
}

func withoutPoolPrefix(resource string) string { return strings.TrimPrefix(resource, poolPrefix) }

// kindOf returns the name under which a queue is charged for a resource or a pool.
func kindOf(resource string) string { return engine.ResourceKind(withoutPoolPrefix(resource)) }

// byKind is for what a request needs or takes. A node's room would count its devices twice.
func (a amounts) byKind() amounts { return a.renamed(kindOf) }

// renamed adds up the amounts that get the same name.
func (a amounts) renamed(rename func(string) string) amounts {
	if !slices.ContainsFunc(a, func(each amount) bool { return rename(each.resource) != each.resource }) {
		return a
	}
	var sums amounts
	for _, each := range a {
		sums = sums.plus(amounts{{rename(each.resource), each.milli}})
	}
	return sums
}

// holds returns how many members of a demand fit into the amounts, up to a number.
func (a amounts) holds(demand amounts, atMost int) int {
	for _, need := range demand {
		free := a.get(need.resource)
		if free < need.milli {
			return 0
		}
		if atMost > 1 {
			atMost = int(min(int64(atMost), free/need.milli))
		}
	}
	return atMost
}

func (a amounts) covers(demand amounts) bool { return a.holds(demand, 1) > 0 }

// sum adds two amounts or times, and stops at the largest int64.
func sum(a, b int64) int64 { return a + min(b, math.MaxInt64-max(a, 0)) }

func membersOf(placements []engine.Placement) (members int) {
	for _, p := range placements {
		members += p.Count
	}
	return members
}
