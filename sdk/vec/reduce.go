package vec

import "slices"

// Min returns the lowest value that is not NaN, or +Inf if there is none.
func Min(column []float64) float64 { return lowest(column) }

// Max returns the highest value that is not NaN, or −Inf if there is none.
func Max(column []float64) float64 { return highest(column) }

// Sum adds the values up. The order of the additions is the same on every processor, but it is not that of a plain loop.
func Sum(column []float64) float64 { return sum(column) }

// SumRuns returns the [Sum] of each run of a column, in the memory of buffer if that is enough.
// Run i is from offsets[i] up to offsets[i+1].
func SumRuns(buffer, column []float64, offsets []uint32) []float64 {
	sums := resized(buffer, len(offsets)-1)
	sumRuns(sums, column, offsets)
	return sums
}

// Runs returns the offsets of the runs of equal codes, in the memory of buffer if that is enough.
// For the codes 7, 7, 2, 7 they are 0, 2, 3, 4.
func Runs(buffer, codes []uint32) []uint32 {
	offsets := resized(buffer, len(codes)+1)
	return append(offsets[:runStarts(offsets, codes)], uint32(len(codes)))
}

// CountInRuns returns how often each run of codes has one code, in the memory of buffer if that is enough.
// The runs are as for [SumRuns], and the first begins at 0.
func CountInRuns(buffer, codes, offsets []uint32, wanted uint32) []uint32 {
	counts := resized(buffer, len(offsets)+len(codes))
	holding(counts, codes, offsets, wanted)
	return counts[:len(offsets)-1]
}

// LookUp gives each element of dst that is 0 the table's entry for the code at the same index.
// The table's last entry also stands for all higher codes.
func LookUp(dst, codes, table []uint32) {
	_ = table[0]
	lookUp(dst[:len(codes):len(dst)], codes, table)
}

// Order returns the indices of rows in ascending order, in the memory of buffer if that is enough.
// Each row is width keys, of which the first counts most. Equal rows keep their order.
func Order(buffer []uint32, keys []int64, width int) []uint32 {
	indices := resized(buffer, len(keys)/width)
	order(indices, keys, width)
	return indices
}

func resized[T any](s []T, n int) []T {
	if n > cap(s) {
		s = slices.Grow(s[:0], n)
	}
	return s[:n]
}
