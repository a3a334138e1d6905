package topology

import (
	"slices"

	"github.com/berth-scheduler/berth/sdk"
	"github.com/berth-scheduler/berth/sdk/vec"
)

// A run is neighbours in the batch that agree on every level but the narrowest.
// Candidates tend to come rack by rack, so there are far fewer runs to sort.
type run struct {
	from, to int32
	// split is the widest level at which it differs from the run before it.
	split int32
	index int32 // among all runs, in the order of the batch
}

type runs struct {
	// offsets has where each run begins in the batch, and where the last one ends.
	offsets, ofLevel, merged []uint32
	// sorted has the runs that have a label at each level, in the order of their paths.
	sorted, spare []run
	starts        []int32
}

func (rs *runs) find(orders [][]uint32, n int) {
	rs.offsets = append(rs.offsets[:0], 0, uint32(n))
	for _, order := range orders {
		rs.ofLevel = vec.Runs(rs.ofLevel, order)
		rs.offsets, rs.merged = union(rs.merged[:0], rs.offsets, rs.ofLevel), rs.offsets
	}
	offsets := rs.offsets
	all := sdk.Zeroed(rs.sorted, len(offsets)-1)
	for i := range all {
		all[i].from, all[i].to, all[i].index = int32(offsets[i]), int32(offsets[i+1]), int32(i)
	}
	for _, order := range orders {
		all = labeled(all, order)
	}
	if rs.sorted = all; noteSplits(all, orders) {
		return
	}
	for _, order := range slices.Backward(orders) {
		rs.sortBy(order)
	}
	rs.sorted[0].split = 0
	noteSplits(rs.sorted, orders)
}

// union merges two ascending lists that end with the same number.
func union(dst, xs, ys []uint32) []uint32 {
	i := 0
	for _, y := range ys {
		for ; xs[i] < y; i++ {
			dst = append(dst, xs[i])
		}
		if dst = append(dst, y); xs[i] == y {
			i++
		}
	}
	return dst
}

func labeled(all []run, order []uint32) []run {
	for i := range all {
		if order[all[i].from] == sdk.Missing {
			return slices.DeleteFunc(all, func(r run) bool { return order[r.from] == sdk.Missing })
		}
	}
	return all
}

// noteSplits stops, and reports false, at a run that is not in the order of the paths.
func noteSplits(all []run, orders [][]uint32) (sorted bool) {
	for j := 1; j < len(all); j++ {
		before, from, split := all[j-1].from, all[j].from, 0
		for split < len(orders) && orders[split][before] == orders[split][from] {
			split++
		}
		if split < len(orders) && orders[split][before] > orders[split][from] {
			return false
		}
		all[j].split = int32(split)
	}
	return true
}

// sortBy is one stable pass of a radix sort, as comparing is dear in a guest.
func (rs *runs) sortBy(order []uint32) {
	highest := uint32(0)
	for i := range rs.sorted {
		highest = max(highest, order[rs.sorted[i].from])
	}
	starts, next := sdk.Zeroed(rs.starts, int(highest)+1), int32(0)
	for i := range rs.sorted {
		starts[order[rs.sorted[i].from]]++
	}
	for rank, count := range starts {
		starts[rank], next = next, next+count
	}
	out := sdk.Zeroed(rs.spare, len(rs.sorted))
	for _, r := range rs.sorted {
		at := &starts[order[r.from]]
		out[*at] = r
		*at++
	}
	rs.starts, rs.spare, rs.sorted = starts, rs.sorted, out
}
