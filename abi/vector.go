package abi

// An Opcode is one instruction of a formula, which the import evaluate runs over whole columns.
// A formula is in postfix order: each instruction takes its operands off a stack, and pushes its result.
type Opcode uint32

// The opcodes. The operands are x, y, z and w, in the order in which they were pushed.
const (
	OpColumn   Opcode = 1  // the f64 column that the instruction's index names
	OpCounts   Opcode = 2  // the u32 column that it names
	OpNumber   Opcode = 3  // the number that it names
	OpConstant Opcode = 4  // the f64 whose bits take the place of the next instruction
	OpAdd      Opcode = 5  // x + y
	OpSub      Opcode = 6  // x − y
	OpMul      Opcode = 7  // x × y
	OpDiv      Opcode = 8  // x / y
	OpMin      Opcode = 9  // y if y < x, or else x
	OpMax      Opcode = 10 // y if y > x, or else x
	OpAbs      Opcode = 11 // |x|
	OpSqrt     Opcode = 12 // √x
	OpFloor    Opcode = 13 // ⌊x⌋
	OpIfLess   Opcode = 14 // z if x < y, or else w
	OpIfAtMost Opcode = 15 // z if x ≤ y, or else w
	OpIfEqual  Opcode = 16 // z if x = y, or else w
)

// An Instruction has an [Opcode] in its lower half, and an index in its upper half.
type Instruction uint64

// With returns the instruction of the opcode and an index.
func (op Opcode) With(index uint32) Instruction { return Instruction(op) | Instruction(index)<<32 }

// Limits on a formula.
const (
	MaxInstructions = 1 << 16 // and the most inputs of each kind
	MaxOperands     = 32      // on the stack at one time
)

// A VectorOp is an operation of the import vector, whose results are not element by element.
// docs/abi.md gives the operands of each.
type VectorOp uint32

// The vector operations.
const (
	VectorLowest    VectorOp = 1
	VectorHighest   VectorOp = 2
	VectorSum       VectorOp = 3
	VectorSumRuns   VectorOp = 4
	VectorRunStarts VectorOp = 5
	VectorHolding   VectorOp = 6
	VectorLookUp    VectorOp = 7
	VectorOrder     VectorOp = 8
)
