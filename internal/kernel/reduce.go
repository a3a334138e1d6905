package kernel

import (
	"cmp"
	"errors"
	"math"
	"slices"
)

// Bounds are the lowest and the highest of some numbers, apart from NaN. Of no numbers, they are +Inf and −Inf.
type Bounds struct {
	Low, High float64
	NaN       bool // whether there is one
}

var noBounds = Bounds{Low: math.Inf(1), High: math.Inf(-1)}

// BoundsOf gives 0 in place of −0, so that the order of the values plays no part.
func BoundsOf(values []float64) Bounds {
	b := bounds(values)
	return Bounds{b.Low + 0, b.High + 0, b.NaN}
}

// Count returns how many values equal one.
func Count(values []float64, wanted float64) int { return count(values, wanted) }

// Sum keeps four running sums, which take the values in turn, and returns (first + second) + (third + fourth).
func Sum(values []float64) float64 {
	var first, second, third, fourth float64
	for ; len(values) >= 4; values = values[4:] {
		first, second, third, fourth = first+values[0], second+values[1], third+values[2], fourth+values[3]
	}
	var rest [3]float64
	copy(rest[:], values)
	return (first + rest[0] + (second + rest[1])) + (third + rest[2] + fourth)
}

var errOffsets = errors.New("the offsets must be one more than the results, in ascending order, and within the values")

// SumRuns gives dst[i] the [Sum] of the values from offsets[i] up to offsets[i+1].
func SumRuns(dst, values []float64, offsets []uint32) error {
	if len(offsets) != len(dst)+1 {
		return errOffsets
	}
	from := offsets[0]
	for i, to := range offsets[1:] {
		if to < from || int64(to) > int64(len(values)) {
			return errOffsets
		}
		dst[i], from = Sum(values[from:to]), to
	}
	return nil
}

// RunStarts lists the index of the first code, and of each that differs from the one before it.
// It returns how many there are. Dst must be as long as the codes.
func RunStarts(dst, codes []uint32) (runs int) {
	for i := 0; i < len(codes); runs++ {
		code := codes[i]
		dst[runs] = uint32(i)
		for i++; i < len(codes) && codes[i] == code; {
			i++
		}
	}
	return runs
}

// Holding counts, in each run of codes, those that equal one. It has no branch on the data.
// The counts go to the start of a buffer, which must be as long as the offsets and the codes together.
func Holding(buffer, codes, offsets []uint32, wanted uint32) error {
	if len(offsets) == 0 || len(buffer) < len(offsets)+len(codes) {
		return errOffsets
	}
	n := len(offsets) - 1
	before := buffer[n:][:len(codes)+1] // how many of the codes before each one match
	matches, after := uint64(0), before[1:][:len(codes)]
	before[0] = 0
	for k, code := range codes {
		matches += (uint64(code^wanted) - 1) >> 63
		after[k] = uint32(matches)
	}
	start := uint32(0)
	for i, offset := range offsets[1:] {
		if int64(offset) >= int64(len(before)) {
			return errOffsets
		}
		end := before[offset]
		buffer[i], start = end-start, end
	}
	return nil
}

// LookUp gives each element of dst that is 0 the table's entry for its code. The last entry
// also stands for all higher codes. The table must not be empty, and dst must be as long as the codes.
func LookUp(dst, codes, table []uint32) {
	last := uint32(len(table) - 1)
	dst = dst[:len(codes)]
	for i, code := range codes {
		isZero := uint32((int64(dst[i]) - 1) >> 63)
		beyond := uint32((int64(last) - int64(code)) >> 63) // Go would compile min to a branch here
		dst[i] |= table[code&^beyond|last&beyond] & isZero
	}
}

// Order fills dst with the indices of rows of keys, in ascending order. Equal rows keep their order.
// It calls progress now and then, so that the caller can keep to a deadline.
func Order(dst []uint32, keys []int64, width int, progress func(work int)) error {
	const batch = 1024
	if width < 1 || uint64(len(keys)) != uint64(len(dst))*uint64(width) {
		return errors.New("the keys must be one whole row for each result, and a row must have at least one")
	}
	for i := range dst {
		dst[i] = uint32(i)
	}
	compared := 0
	slices.SortFunc(dst, func(a, b uint32) int {
		if compared += width; compared >= batch {
			progress(compared)
			compared = 0
		}
		x, y := keys[int(a)*width:][:width], keys[int(b)*width:][:width]
		for k := range x {
			if x[k] != y[k] {
				return cmp.Compare(x[k], y[k])
			}
		}
		return cmp.Compare(a, b)
	})
	return nil
}
