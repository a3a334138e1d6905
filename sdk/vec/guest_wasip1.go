package vec

import (
	"unsafe"

	"github.com/berth-scheduler/berth/abi"
)

//go:wasmimport berth evaluate
//go:noescape
func importEvaluate(code unsafe.Pointer, instructions uint32, inputs, dst unsafe.Pointer, n uint32) int32

//go:wasmimport berth vector
//go:noescape
func importVector(op abi.VectorOp, dst unsafe.Pointer, dstSize uint32, x unsafe.Pointer, xSize uint32, y unsafe.Pointer, ySize, number uint32) int32

func address[T any](s []T) unsafe.Pointer { return unsafe.Pointer(unsafe.SliceData(s)) }

func size[T any](s []T) uint32 { return uint32(len(s)) * uint32(unsafe.Sizeof(s[0])) }

type compiled struct{ code []abi.Instruction }

func compile(code []abi.Instruction) compiled { return compiled{code} }

// Eval writes the formula's value for each element of dst. See the native build for more.
func (f *Formula) Eval(dst []float64, in *Inputs) {
	// The ABI lays inputs out as Go does, so nothing has to be converted.
	importEvaluate(unsafe.Pointer(unsafe.SliceData(f.code)), uint32(len(f.code)), unsafe.Pointer(in), unsafe.Pointer(unsafe.SliceData(dst)), uint32(len(dst)))
}

func reduce(op abi.VectorOp, column []float64) (result float64) {
	importVector(op, unsafe.Pointer(&result), 8, address(column), size(column), nil, 0, 0)
	return result
}

func lowest(column []float64) float64 { return reduce(abi.VectorLowest, column) }

func highest(column []float64) float64 { return reduce(abi.VectorHighest, column) }

func sum(column []float64) float64 { return reduce(abi.VectorSum, column) }

func sumRuns(dst, column []float64, offsets []uint32) {
	importVector(abi.VectorSumRuns, address(dst), size(dst), address(column), size(column), address(offsets), size(offsets), 0)
}

func runStarts(dst, codes []uint32) int {
	return int(importVector(abi.VectorRunStarts, address(dst), size(dst), address(codes), size(codes), nil, 0, 0))
}

func holding(dst, codes, offsets []uint32, wanted uint32) {
	importVector(abi.VectorHolding, address(dst), size(dst), address(codes), size(codes), address(offsets), size(offsets), wanted)
}

func lookUp(dst, codes, table []uint32) {
	importVector(abi.VectorLookUp, address(dst), size(dst), address(codes), size(codes), address(table), size(table), 0)
}

func order(dst []uint32, keys []int64, width int) {
	importVector(abi.VectorOrder, address(dst), size(dst), address(keys), size(keys), nil, 0, uint32(width))
}
