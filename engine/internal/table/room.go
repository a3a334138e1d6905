package table

import (
	"math"
	"slices"
	"strings"

	"github.com/berth-scheduler/berth/engine/internal/buffer"
)

// This file works out free room, and has every check of it that guards a reservation.

// taken is what is not free of a resource. It may be more than the capacity.
func (r *record) taken(resource string) int64 {
	return SaturatingSum(r.used.Get(resource), SaturatingSum(r.reserved.get(resource), r.outside.get(resource)))
}

// free is negative if more is on the candidate than it has capacity for.
func (r *record) free(resource string) int64 { return r.capacity.Get(resource) - r.taken(resource) }

func (r *record) hasRoomFor(more totals, kept Amounts) bool {
	return !slices.ContainsFunc(more, func(t named[total]) bool { return r.free(t.Name) < SaturatingSum(t.Value.value(), kept.Get(t.Name)) })
}

// CheckRoom tells whether a reservation that has been added to the draft is on open candidates, and fits there.
func (d Draft) CheckRoom(res *Reservation) Obstacle {
	return d.check(res, func(r *record, p *Part) Obstacle {
		if r.closed() {
			return Obstacle{Kind: Cordoned}
		}
		return p.firstResource(Overbooked, func(resource string) bool { return r.free(resource) < 0 })
	})
}

// A Stock is one resource of one candidate, in thousandths. Free is negative if the candidate is overbooked.
type Stock struct {
	Resource       string
	Capacity, Free int64
}

// appendStocks appends to an empty list each resource that the record has capacity for, or that is taken on it.
func (r *record) appendStocks(stocks []Stock) []Stock {
	stocks = appendMissing(appendMissing(stocks, r.capacity), r.used)
	stocks = appendMissing(appendMissing(stocks, r.reserved), r.outside)
	for i, s := range stocks {
		stocks[i].Capacity, stocks[i].Free = r.capacity.Get(s.Resource), r.free(s.Resource)
	}
	return stocks
}

// appendMissing adds a stock for each name in a list that has none yet, and keeps the stocks sorted.
func appendMissing[L ~[]named[V], V any](stocks []Stock, resources L) []Stock {
	for _, resource := range resources {
		if i, found := slices.BinarySearchFunc(stocks, resource.Name, func(s Stock, name string) int { return strings.Compare(s.Resource, name) }); !found {
			stocks = slices.Insert(stocks, i, Stock{Resource: resource.Name})
		}
	}
	return stocks
}

// Lacks returns a resource of which a row has too little for so many more
// members of a demand, on top of what the view has granted there.
func (v *View) Lacks(row uint32, demands Amounts, members int) (resource string, lacking bool) {
	v.table.mu.RLock()
	defer v.table.mu.RUnlock()
	r, granted := v.record(row), v.grants.on(row).takes
	for _, d := range demands {
		if (max(r.free(d.Name), 0)-granted.get(d.Name))/int64(members) < d.Value {
			return d.Name, true
		}
	}
	return "", false
}

// KeepWithRoom keeps, in place, the rows that have an amount of a resource free.
// If dropped is not nil, the other rows are written to it.
func (v *View) KeepWithRoom(rows []uint32, resource string, amount int64, dropped *[]uint32) (kept []uint32) {
	if dropped != nil {
		*dropped = (*dropped)[:0]
	}
	v.readResource(resource, func(column *resourceColumn) {
		if kept = rows; amount <= column.leastFree {
			return
		}
		if dropped != nil {
			*dropped = column.without(amount, rows, buffer.Resized(*dropped, len(rows)))
		}
		kept = column.with(amount, rows)
	})
	return kept
}

// The next two loops write each row and then decide whether to count it, so that they compile without a branch.

func (c *resourceColumn) with(amount int64, rows []uint32) []uint32 {
	capacity, taken, kept := c.capacity, c.taken[:len(c.capacity)], 0
	for _, row := range rows {
		rows[kept] = row
		if capacity[row]-taken[row] >= amount {
			kept++
		}
	}
	return rows[:kept]
}

func (c *resourceColumn) without(amount int64, rows, dst []uint32) []uint32 {
	capacity, taken, kept := c.capacity, c.taken[:len(c.capacity)], 0
	for _, row := range rows {
		dst[kept] = row
		if capacity[row]-taken[row] < amount {
			kept++
		}
	}
	return dst[:kept]
}

// MembersThatFit writes, for each row, how many members of a demand fit on it.
// It gives at least 1: a row that has filled up since the cycle kept it makes the cycle lose its race later.
func (v *View) MembersThatFit(rows []uint32, demands Amounts, dst []uint32) {
	buffer.Fill(dst, math.MaxUint32)
	for _, d := range demands {
		v.readResource(d.Name, func(column *resourceColumn) { column.lowerTo(dst, rows, d.Value) })
	}
}

func (c *resourceColumn) lowerTo(members, rows []uint32, amount int64) {
	capacity, taken, members, each := c.capacity, c.taken[:len(c.capacity)], members[:len(rows)], NewDivisor(amount)
	for i, row := range rows {
		members[i] = each.Into(max(capacity[row]-taken[row], amount), members[i])
	}
}

// A Divisor is an amount above 0. It divides by way of floats, which is quicker, and then corrects the result.
type Divisor struct {
	amount int64
	// inverse is a little too low, so that a quotient that fits a uint32 comes out right or 1 too low.
	inverse float64
}

// NewDivisor returns the divisor of an amount.
func NewDivisor(amount int64) Divisor { return Divisor{amount, (1 - 0x1p-40) / float64(amount)} }

// Into returns how often the amount goes into free room that is 0 or more, up to a limit.
func (d Divisor) Into(free int64, limit uint32) uint32 {
	quotient := int64(float64(free) * d.inverse)
	if quotient >= int64(limit) {
		return limit
	}
	rest := free - quotient*d.amount
	return uint32(quotient - (d.amount-1-rest)>>63) // this adds 1 if the rest holds another amount, without a branch
}
