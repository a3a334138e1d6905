// Package kernel has the whole-column operations that plugins and the engine share.
//
// A guest reaches them through the host, and a native plugin calls them itself, so both builds get the
// same bits. On amd64 they use AVX2. Elsewhere they are plain loops with the same results.
package kernel

import (
	"errors"
	"fmt"
	"math"

	"github.com/berth-scheduler/berth/abi"
)

// Inputs are what a formula's instructions name by index.
type Inputs struct {
	Columns [][]float64
	Counts  [][]uint32
	Numbers []float64
}

// A Formula is instructions that have been checked, and turned into steps. The zero value must be set before it is used.
type Formula struct {
	steps []step
	// sources has the formula's inputs and constants. Their operands come after those of the stack's blocks.
	sources                  []source
	blocks                   int // how many places of the stack hold the result of a step
	columns, counts, numbers int // how many inputs of each kind it needs
}

// A step names its result and its operands by their places in a machine's table. The assembly knows this layout.
type step struct {
	op              abi.Opcode
	dst, x, y, z, w uint32
}

// A source is an instruction that pushes a value.
type source struct {
	op       abi.Opcode
	index    uint32
	constant [lanes]float64
}

// lanes is how many elements the assembly takes in one turn. A number is repeated so often.
const lanes = 8

// A machine's table has an operand for each place of the stack, then one for the formula's result, and then one for each source.
const (
	resultOperand = abi.MaxOperands
	firstSource   = resultOperand + 1
)

func operandsOf(op abi.Opcode) int {
	switch {
	case op <= abi.OpConstant:
		return 0
	case op <= abi.OpMax:
		return 2
	case op <= abi.OpFloor:
		return 1
	}
	return 4
}

// Set checks instructions, and makes them the formula's. It keeps no reference to them.
func (f *Formula) Set(code []abi.Instruction) error {
	if len(code) > abi.MaxInstructions {
		return fmt.Errorf("the formula has %d instructions; the limit is %d", len(code), abi.MaxInstructions)
	}
	*f = Formula{steps: f.steps[:0], sources: f.sources[:0]}
	var stack [abi.MaxOperands + 3]uint32 // a step is handed four operands, however few it uses
	depth := 0
	for i := 0; i < len(code); i++ {
		s := source{op: abi.Opcode(code[i]), index: uint32(code[i] >> 32)}
		at := depth - operandsOf(s.op)
		switch {
		case s.op < abi.OpColumn || s.op > abi.OpIfEqual:
			return fmt.Errorf("instruction %d of the formula has the unknown opcode %d", i, s.op)
		case at < 0 || s.op == abi.OpConstant && i+1 == len(code):
			return fmt.Errorf("instruction %d of the formula lacks an operand", i)
		case at == abi.MaxOperands:
			return fmt.Errorf("the formula is nested so deep that it holds over %d operands at once, which is the limit", abi.MaxOperands)
		case s.op == abi.OpConstant:
			i++
			s.constant = repeated(math.Float64frombits(uint64(code[i])))
		}
		if operandsOf(s.op) == 0 {
			stack[at] = f.addSource(s)
		}
		if operandsOf(s.op) > 0 || s.op == abi.OpCounts { // counts have to be converted
			f.steps = append(f.steps, step{s.op, uint32(at), stack[at], stack[at+1], stack[at+2], stack[at+3]})
			stack[at], f.blocks = uint32(at), max(f.blocks, at+1)
		}
		depth = at + 1
	}
	if depth != 1 {
		return fmt.Errorf("the formula leaves %d results; want 1", depth)
	}
	if len(f.steps) == 0 { // the formula is a bare input, which this copies
		f.steps = append(f.steps, step{op: abi.OpMin, x: stack[0], y: stack[0]})
	}
	f.steps[len(f.steps)-1].dst = resultOperand
	return nil
}

func repeated(x float64) [lanes]float64 { return [lanes]float64{x, x, x, x, x, x, x, x} }

// addSource returns the source's place in a machine's table.
func (f *Formula) addSource(s source) uint32 {
	const recent = 16 // equal sources share a place to save time, so a short search is enough
	for i := max(len(f.sources)-recent, 0); i < len(f.sources); i++ {
		if other := &f.sources[i]; other.op == s.op && other.index == s.index && math.Float64bits(other.constant[0]) == math.Float64bits(s.constant[0]) {
			return uint32(firstSource + i)
		}
	}
	switch s.op {
	case abi.OpColumn:
		f.columns = max(f.columns, int(s.index)+1)
	case abi.OpCounts:
		f.counts = max(f.counts, int(s.index)+1)
	case abi.OpNumber:
		f.numbers = max(f.numbers, int(s.index)+1)
	}
	f.sources = append(f.sources, s)
	return uint32(firstSource + len(f.sources) - 1)
}

// Check returns an error unless the inputs are enough for n results.
func (f *Formula) Check(in *Inputs, n int) error {
	if len(in.Columns) < f.columns || len(in.Counts) < f.counts || len(in.Numbers) < f.numbers {
		return fmt.Errorf("the formula needs %d columns, %d counts and %d numbers, but was given %d, %d and %d",
			f.columns, f.counts, f.numbers, len(in.Columns), len(in.Counts), len(in.Numbers))
	}
	for _, column := range in.Columns {
		if len(column) < n {
			return errShort
		}
	}
	for _, counts := range in.Counts {
		if len(counts) < n {
			return errShort
		}
	}
	return nil
}

var errShort = errors.New("an input of the formula is shorter than the result")
