package kernel

import (
	"math"
	"unsafe"

	"github.com/berth-scheduler/berth/abi"
)

// These loops define the results. The assembly must agree with them, apart from the bits of a NaN.

func runPlain(steps []step, table []operand, n int) {
	for _, s := range steps {
		dst := unsafe.Slice((*float64)(table[s.dst].first), n)
		switch operandsOf(s.op) {
		case 0:
			for i, count := range unsafe.Slice((*uint32)(table[s.x].first), n) {
				dst[i] = float64(count)
			}
		case 1:
			applyToOne(s.op, dst, table[s.x])
		case 2:
			applyToTwo(s.op, dst, table[s.x], table[s.y])
		default:
			choose(s.op, dst, table[s.x], table[s.y], table[s.z], table[s.w])
		}
	}
}

func applyToOne(op abi.Opcode, dst []float64, x operand) {
	switch op {
	case abi.OpAbs:
		for i := range dst {
			dst[i] = math.Abs(x.at(i))
		}
	case abi.OpSqrt:
		for i := range dst {
			dst[i] = math.Sqrt(x.at(i))
		}
	default:
		for i := range dst {
			dst[i] = math.Floor(x.at(i))
		}
	}
}

func applyToTwo(op abi.Opcode, dst []float64, x, y operand) {
	switch op {
	case abi.OpAdd:
		for i := range dst {
			dst[i] = x.at(i) + y.at(i)
		}
	case abi.OpSub:
		for i := range dst {
			dst[i] = x.at(i) - y.at(i)
		}
	case abi.OpMul:
		for i := range dst {
			dst[i] = x.at(i) * y.at(i)
		}
	case abi.OpDiv:
		for i := range dst {
			dst[i] = x.at(i) / y.at(i)
		}
	case abi.OpMin:
		for i := range dst {
			dst[i] = either(y.at(i) < x.at(i), y.at(i), x.at(i))
		}
	default:
		for i := range dst {
			dst[i] = either(y.at(i) > x.at(i), y.at(i), x.at(i))
		}
	}
}

func choose(op abi.Opcode, dst []float64, x, y, z, w operand) {
	switch op {
	case abi.OpIfLess:
		for i := range dst {
			dst[i] = either(x.at(i) < y.at(i), z.at(i), w.at(i))
		}
	case abi.OpIfAtMost:
		for i := range dst {
			dst[i] = either(x.at(i) <= y.at(i), z.at(i), w.at(i))
		}
	default:
		for i := range dst {
			dst[i] = either(x.at(i) == y.at(i), z.at(i), w.at(i))
		}
	}
}

// either chooses between integers, because that compiles without a branch.
func either(first bool, x, y float64) float64 {
	chosen, bits := math.Float64bits(y), math.Float64bits(x)
	if first {
		chosen = bits
	}
	return math.Float64frombits(chosen)
}

func (b Bounds) with(values []float64) Bounds {
	for _, x := range values {
		if x < b.Low {
			b.Low = x
		}
		if x > b.High {
			b.High = x
		}
		if math.IsNaN(x) {
			b.NaN = true
		}
	}
	return b
}

func countPlain(values []float64, wanted float64) (count int) {
	for _, x := range values {
		if x == wanted {
			count++
		}
	}
	return count
}
