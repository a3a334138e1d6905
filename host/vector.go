package host

import (
	"math"
	"unsafe"

	"github.com/berth-scheduler/berth/abi"
	"github.com/berth-scheduler/berth/internal/kernel"
)

// The imports in this file work for the guest on its own memory. They charge for their size, as the guest's own loops would.

// workPerTick is in elements, times the instructions that each takes. It is about 0.1 ms.
const workPerTick = 1 << 18

func (in *instance) charge(work int) {
	if in.work += work; in.work >= workPerTick {
		in.work = 0
		in.tick()
	}
}

// An evaluator keeps the memory of an instance's formulas from call to call.
type evaluator struct {
	code    string // of the formula, which is checked again only if it differs
	formula kernel.Formula
	inputs  kernel.Inputs
	machine kernel.Machine
}

// A list is the address and the length of an array in the guest's memory. It has the layout of a Go slice there.
type list struct{ address, length, _ uint64 }

func elementsOf[T element](c *hostCall, l list) []T {
	var zero T
	c.require(l.address|l.length <= math.MaxUint32, "gave a list whose address or length is over %d", math.MaxUint32)
	return view[T](c.span(uint32(l.address), l.length*uint64(unsafe.Sizeof(zero))))
}

// evaluate(code, instructions, inputs, buffer, n)
func (c *hostCall) evaluate() int32 {
	if c.evaluator == nil {
		c.evaluator = new(evaluator)
	}
	e, code, dst := c.evaluator, c.span(c.u32(0), 8*uint64(c.u32(1))), view[float64](c.span(c.u32(3), 8*uint64(c.u32(4))))
	if e.code == "" || e.code != string(code) {
		c.check(e.formula.Set(view[abi.Instruction](code)))
		e.code = string(code)
	}
	inputs := elementsOf[list](c, list{address: uint64(c.u32(2)), length: 3})
	e.inputs.Columns = appendColumns(c, e.inputs.Columns[:0], inputs[0])
	e.inputs.Counts = appendColumns(c, e.inputs.Counts[:0], inputs[1])
	e.inputs.Numbers = elementsOf[float64](c, inputs[2])
	c.check(e.formula.Check(&e.inputs, len(dst)))

	const leastRows, rowsLikeAStep = 64, 32
	instructions := len(code) / 8
	rows := max(workPerTick/instructions, leastRows)
	c.charge(rowsLikeAStep * (instructions + len(e.inputs.Columns) + len(e.inputs.Counts)))
	for from := 0; from < len(dst); from += rows {
		to := min(from+rows, len(dst))
		e.machine.Evaluate(&e.formula, dst[:to], &e.inputs, from)
		c.charge((to - from) * instructions)
	}
	return 0
}

// appendColumns resolves their addresses before anything is written, so that a result cannot change them.
func appendColumns[T element](c *hostCall, columns [][]T, all list) [][]T {
	c.require(all.length <= abi.MaxInstructions, "gave a formula over %d inputs of one kind", abi.MaxInstructions)
	for _, column := range elementsOf[list](c, all) {
		columns = append(columns, elementsOf[T](c, column))
	}
	return columns
}

func (in *instance) check(err error) {
	if err != nil {
		in.abort(malformed("%v", err))
	}
}

// vector(op, buffer, size, x, x_size, y, y_size, number)
func (c *hostCall) vector() int32 {
	op, dst, x, y := abi.VectorOp(c.u32(0)), c.bytes(1), c.bytes(3), c.bytes(5)
	c.charge((len(x) + len(y)) / 2)
	switch op {
	case abi.VectorLowest, abi.VectorHighest, abi.VectorSum:
		c.requireBuffer(dst, 8)
		view[float64](dst)[0] = reduce(op, view[float64](x))
	case abi.VectorSumRuns:
		c.check(kernel.SumRuns(view[float64](dst), view[float64](x), view[uint32](y)))
	case abi.VectorRunStarts:
		c.requireBuffer(dst, len(x))
		return int32(kernel.RunStarts(view[uint32](dst), view[uint32](x)))
	case abi.VectorHolding:
		c.check(kernel.Holding(view[uint32](dst), view[uint32](x), view[uint32](y), c.u32(7)))
	case abi.VectorLookUp:
		c.requireBuffer(dst, len(x))
		c.require(len(y) >= 4, "gave a table of %d bytes; want at least one u32", len(y))
		kernel.LookUp(view[uint32](dst), view[uint32](x), view[uint32](y))
	case abi.VectorOrder:
		const workPerKey = 8
		c.check(kernel.Order(view[uint32](dst), view[int64](x), int(c.u32(7)), func(keys int) { c.charge(workPerKey * keys) }))
	default:
		return abi.Unsupported
	}
	return 0
}

func (in *instance) requireBuffer(buffer []byte, size int) {
	in.require(len(buffer) >= size, "gave a vector operation a buffer of under %d bytes, which its results need", size)
}

func reduce(op abi.VectorOp, values []float64) float64 {
	switch op {
	case abi.VectorLowest:
		return kernel.BoundsOf(values).Low
	case abi.VectorHighest:
		return kernel.BoundsOf(values).High
	}
	return kernel.Sum(values)
}

// parse(json, json_size, buffer, size)
func (c *hostCall) parse() int32 {
	const workPerToken, workPerByte = 1024, 16
	text := c.bytes(0)
	c.charge(workPerToken + workPerByte*len(text))
	return int32(abi.ParseValue(c.bytes(2), text, func() { c.charge(workPerToken) }))
}
