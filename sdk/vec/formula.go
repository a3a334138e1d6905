// Package vec works on whole columns at once.
//
// A loop in a Go guest is several times as slow as native code. The host runs these operations for the
// guest, with the processor's vector instructions and under the call's deadline. A native build runs the
// same code, and so gets the same bits.
//
// Arithmetic is a [Formula], which is put together once and then takes a single call of the host:
//
//	var coolness = vec.Compile(vec.Const(1).Sub(vec.Column(0).Div(vec.Number(0))))
//
//	coolness.Eval(scores, &vec.Inputs{Columns: [][]float64{b.Metric("celsius")}, Numbers: []float64{limit}})
//
// Each step rounds as Go's float64 does, and no two steps are fused. A mistake in the
// arguments, such as a column that is too short, panics natively and ends a guest's instance.
package vec

import (
	"math"
	"slices"

	"github.com/berth-scheduler/berth/abi"
)

// An Expr is a value for each candidate. It never changes, and may be used in several places.
// It is then worked out in each of them.
type Expr struct{ code []abi.Instruction }

// Inputs are what a formula is worked out from. Each column must be at least as long as the result.
type Inputs struct {
	Columns [][]float64
	Counts  [][]uint32
	Numbers []float64
}

// Column stands for an element of [Inputs.Columns].
func Column(index int) Expr { return input(abi.OpColumn, index) }

// Counts stands for an element of [Inputs.Counts], such as a batch's room or a label's codes.
func Counts(index int) Expr { return input(abi.OpCounts, index) }

// Number stands for an element of [Inputs.Numbers], which is the same for every candidate.
func Number(index int) Expr { return input(abi.OpNumber, index) }

func input(op abi.Opcode, index int) Expr { return Expr{[]abi.Instruction{op.With(uint32(index))}} }

// Const is a number that is part of the formula.
func Const(x float64) Expr {
	return Expr{[]abi.Instruction{abi.OpConstant.With(0), abi.Instruction(math.Float64bits(x))}}
}

func (x Expr) then(op abi.Opcode, y Expr) Expr {
	return Expr{slices.Concat(x.code, y.code, []abi.Instruction{op.With(0)})}
}

// Add is x + y.
func (x Expr) Add(y Expr) Expr { return x.then(abi.OpAdd, y) }

// Sub is x − y.
func (x Expr) Sub(y Expr) Expr { return x.then(abi.OpSub, y) }

// Mul is x × y.
func (x Expr) Mul(y Expr) Expr { return x.then(abi.OpMul, y) }

// Div is x / y.
func (x Expr) Div(y Expr) Expr { return x.then(abi.OpDiv, y) }

// Min is y where y < x, and x elsewhere. So a missing metric in x stays NaN.
func (x Expr) Min(y Expr) Expr { return x.then(abi.OpMin, y) }

// Max is y where y > x, and x elsewhere.
func (x Expr) Max(y Expr) Expr { return x.then(abi.OpMax, y) }

// Abs is x without its sign.
func (x Expr) Abs() Expr { return x.then(abi.OpAbs, Expr{}) }

// Sqrt is the square root of x.
func (x Expr) Sqrt() Expr { return x.then(abi.OpSqrt, Expr{}) }

// Floor is x rounded down to a whole number.
func (x Expr) Floor() Expr { return x.then(abi.OpFloor, Expr{}) }

// A Condition compares two values, for [If]. It is false where either is NaN.
type Condition struct {
	op   abi.Opcode
	x, y Expr
}

// Less is x < y.
func (x Expr) Less(y Expr) Condition { return Condition{abi.OpIfLess, x, y} }

// Greater is x > y.
func (x Expr) Greater(y Expr) Condition { return y.Less(x) }

// AtMost is x ≤ y.
func (x Expr) AtMost(y Expr) Condition { return Condition{abi.OpIfAtMost, x, y} }

// AtLeast is x ≥ y.
func (x Expr) AtLeast(y Expr) Condition { return y.AtMost(x) }

// Equal is x = y.
func (x Expr) Equal(y Expr) Condition { return Condition{abi.OpIfEqual, x, y} }

// Known holds where x is not NaN, as a metric is if it is neither missing nor stale.
func (x Expr) Known() Condition { return Condition{abi.OpIfEqual, x, x} }

// If is one value where a condition holds, and another elsewhere.
func If(c Condition, then, otherwise Expr) Expr {
	return Expr{slices.Concat(c.x.code, c.y.code, then.code)}.then(c.op, otherwise)
}

// A Formula is ready to be worked out. It is safe for concurrent use.
type Formula struct{ compiled }

// Compile makes a formula. Keep it in a package's variable or a plugin's field, because making one allocates.
func Compile(e Expr) *Formula { return &Formula{compile(e.code)} }
