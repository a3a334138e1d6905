// Package buffer helps to reuse slices, so that a decision's allocations don't grow with the number of candidates.
package buffer

import "slices"

// Resized returns n elements of undefined content, in the memory of s if that is enough.
func Resized[T any](s []T, n int) []T { return slices.Grow(s[:0], n)[:n] }

// Fill sets every element to a value.
func Fill[T any](s []T, value T) {
	for i := range s {
		s[i] = value
	}
}
