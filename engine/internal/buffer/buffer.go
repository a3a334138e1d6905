// Package buffer helps to reuse slices, so that a decision's allocations don't grow with the number of candidates.
package buffer

import (
	"math/bits"
	"slices"
)

// Resized returns n elements of undefined content, in the memory of s if that is enough.
func Resized[T any](s []T, n int) []T { return slices.Grow(s[:0], n)[:n] }

// Fill sets every element to a value.
func Fill[T any](s []T, value T) {
	const few = 16
	for i := range s[:min(len(s), few)] {
		s[i] = value
	}
	for filled := few; filled < len(s); filled *= 2 { // copying is several times as quick as a loop
		copy(s[filled:], s[:filled])
	}
}

// Extended adds one element, which keeps what that place in the memory held before.
func Extended[T any](s []T) []T { return slices.Grow(s, 1)[:len(s)+1] }

// A Sorter sorts row numbers. It keeps its memory.
type Sorter struct{ present []uint64 }

// SortedSet sorts rows in place, and drops those that repeat. All are below a limit.
func (s *Sorter) SortedSet(rows []uint32, limit int) []uint32 {
	const wordsLikeARow = 32
	words := limit/64 + 1
	if words > wordsLikeARow*len(rows) {
		slices.Sort(rows)
		return slices.Compact(rows)
	}
	if len(s.present) < words {
		s.present = make([]uint64, 2*words)
	}
	for _, row := range rows {
		s.present[row/64] |= 1 << (row % 64)
	}
	rows = rows[:0]
	for i, word := range s.present[:words] {
		for ; word != 0; word &= word - 1 {
			rows, s.present[i] = append(rows, uint32(64*i+bits.TrailingZeros64(word))), 0
		}
	}
	return rows
}
