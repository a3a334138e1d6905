package engine

import (
	"math"
	"slices"

	"github.com/berth-scheduler/berth/abi"
)

// gather copies a column's elements at the ascending rows.
func gather[T any](dst, column []T, rows []uint32) {
	if first := rows[0]; int(rows[len(rows)-1]-first) == len(rows)-1 {
		copy(dst, column[first:int(first)+len(rows)])
		return
	}
	dst = dst[:len(rows)]
	for i, row := range rows {
		dst[i] = column[row]
	}
}

// resized returns n elements of undefined content, in s's memory if it is enough.
func resized[T any](s []T, n int) []T { return slices.Grow(s[:0], n)[:n] }

func fill[T any](s []T, value T) {
	for i := range s {
		s[i] = value
	}
}

// lockResource returns a column in which the cycle's own holds count as taken.
func (src *source) lockResource(name string) *resourceColumn {
	src.readLoad()
	return src.holds.over(lockColumn[*resourceColumn](src.table, src.grid, columnKey{kindResource, name}), src.grid)
}

func (src *source) Float64s(c abi.Column, name string, dst []float64) bool {
	switch {
	case c == abi.ColumnCapacity:
		gather(dst, src.lockResource(name).floatCapacity, src.rows)
		src.table.mu.RUnlock()
	case c == abi.ColumnTaken:
		gather(dst, src.lockResource(name).floatTaken, src.rows)
		src.table.mu.RUnlock()
	case c == abi.ColumnMetric:
		src.metric(name, dst)
	case c == abi.ColumnTotal && src.hook == abi.HookPick:
		copy(dst, src.totals)
	case c == abi.ColumnScore && src.hook == abi.HookNormalize:
		copy(dst, src.scores)
	default:
		clear(dst)
	}
	return c.Form() == abi.FormFloat64
}

func (src *source) metric(name string, dst []float64) {
	column := lockColumn[*metricColumn](src.table, src.grid, columnKey{kindMetric, name})
	defer src.table.mu.RUnlock()
	gather(dst, column.values, src.rows)
	src.observed.metrics = true
	if ttl := src.engine.metricsTTL.Load(); ttl > 0 {
		src.observed.more = true // the time has a part in it
		for i, row := range src.rows {
			if src.now-column.at[row] > ttl {
				dst[i] = math.NaN()
			}
		}
	}
}

func (src *source) Int64s(c abi.Column, name string, dst []int64) bool {
	switch c {
	case abi.ColumnExactCapacity:
		gather(dst, src.lockResource(name).capacity, src.rows)
	case abi.ColumnExactTaken:
		gather(dst, src.lockResource(name).taken, src.rows)
	case abi.ColumnSerial:
		src.table.mu.RLock()
		for i, row := range src.rows {
			dst[i] = src.grid.records[row].serial
		}
	default:
		return false
	}
	src.table.mu.RUnlock()
	return true
}

func (src *source) Uint32s(c abi.Column, name string, dst []uint32) int {
	n := len(src.rows)
	switch c {
	case abi.ColumnLabel, abi.ColumnID, abi.ColumnLabelOrder, abi.ColumnIDOrder:
		column, _ := src.lockPinned(c, name).(*labelColumn)
		defer src.table.mu.RUnlock()
		gather(dst, column.codes, src.rows)
		if c == abi.ColumnLabelOrder || c == abi.ColumnIDOrder {
			ranks := column.ranks()
			for i, code := range dst[:n] {
				dst[i] = ranks[code]
			}
		}
	case abi.ColumnSet:
		return src.sets(name, dst)
	case abi.ColumnRoom:
		src.observed.more = true // earlier filters have a part in it
		src.room(dst[:n])
	case abi.ColumnAffected:
		clear(dst[copy(dst[:n], src.affected):n])
	default:
		return abi.Unsupported
	}
	return n
}

func (src *source) sets(name string, dst []uint32) int {
	column, _ := src.lockPinned(abi.ColumnSet, name).(*setColumn)
	defer src.table.mu.RUnlock()
	n := len(src.rows)
	length, all := n+1, column.sets
	for i, row := range src.rows {
		dst[i] = uint32(length - n - 1)
		if set := all[row]; length+len(set) <= len(dst) {
			for k, code := range set { // most sets are too small for copy to pay
				dst[length+k] = code
			}
		}
		length += len(all[row])
	}
	if length <= len(dst) {
		dst[n] = uint32(length - n - 1)
	}
	return length
}

// room is worked out only when a plugin asks: Fit itself needs no division.
func (src *source) room(dst []uint32) {
	if len(src.demands) == 0 {
		fill(dst, uint32(src.remaining))
	} else {
		fill(dst, math.MaxUint32)
	}
	for _, d := range src.demands {
		lowerRoom(dst, src.lockResource(d.name), src.rows, d.value)
		src.table.mu.RUnlock()
	}
	for i, limit := range src.caps {
		dst[i] = min(dst[i], limit)
	}
}

func lowerRoom(room []uint32, column *resourceColumn, rows []uint32, demand int64) {
	capacity, taken, room := column.capacity, column.taken[:len(column.capacity)], room[:len(rows)]
	for i, row := range rows {
		room[i] = roomFor(capacity[row]-taken[row], demand, room[i])
	}
}

// roomFor gives 1 for a row that has filled up since Fit; choosing it loses the race.
func roomFor(free, demand int64, atMost uint32) uint32 {
	return uint32(min(uint64(max(free, demand))/uint64(demand), uint64(atMost)))
}
