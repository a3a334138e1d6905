package topology

import (
	"slices"

	"github.com/berth-scheduler/berth/sdk"
)

// A run is neighbours in the batch that agree on every level but the narrowest.
// Candidates tend to come rack by rack, so there are far fewer runs to sort.
type run struct {
	from, to int32
	// split is the widest level at which it differs from the run before it.
	split int32
}

type runs struct {
	sorted, spare []run
	starts        []int32
}

// find returns the runs that have a label at each level, in the order of their paths.
func (rs *runs) find(orders [][]uint32, n int) []run {
	rs.sorted = rs.sorted[:0]
	for from, to := 0, n; from < n; from, to = to, n {
		labeled := true
		for level := len(orders) - 1; level >= 0; level-- {
			to, labeled = from+sameAsFirst(orders[level][from:to]), labeled && orders[level][from] != sdk.Missing
		}
		if labeled {
			rs.sorted = append(rs.sorted, run{from: int32(from), to: int32(to)})
		}
	}
	for _, order := range slices.Backward(orders) {
		rs.sortBy(order)
	}
	for j := 1; j < len(rs.sorted); j++ {
		before, r := rs.sorted[j-1].from, &rs.sorted[j]
		for int(r.split) < len(orders) && orders[r.split][before] == orders[r.split][r.from] {
			r.split++
		}
	}
	return rs.sorted
}

// sameAsFirst looks only so far, or a narrow label that never changes would be
// scanned to its end for each run.
func sameAsFirst(ranks []uint32) int {
	const longest = 64
	first := ranks[0]
	for i, rank := range ranks[:min(len(ranks), longest)] {
		if rank != first {
			return i
		}
	}
	return min(len(ranks), longest)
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
