package kernel

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-scheduler/berth/abi"
)

var awkward = []float64{0, math.Copysign(0, -1), 1, -1, 0.5, math.NaN(), math.Inf(1), math.Inf(-1), math.MaxFloat64, math.SmallestNonzeroFloat64, 1 << 53, -2.5}

func randomValues(r *rand.Rand, n int) []float64 {
	values := make([]float64, n)
	for i := range values {
		if values[i] = r.NormFloat64() * 10; r.IntN(3) == 0 {
			values[i] = awkward[r.IntN(len(awkward))]
		}
	}
	return values
}

// randomFormula returns code, and the same formula as Go's own arithmetic on one element.
func randomFormula(r *rand.Rand, depth int, in *Inputs) ([]abi.Instruction, func(int) float64) {
	op, index := abi.Opcode(1+r.IntN(16)), r.IntN(2)
	if depth == 0 {
		op = 1 + op%4
	}
	var code []abi.Instruction
	var operands []func(int) float64
	for range operandsOf(op) {
		more, operand := randomFormula(r, r.IntN(depth), in)
		code, operands = append(code, more...), append(operands, operand)
	}
	code = append(code, op.With(uint32(index)))
	constant := randomValues(r, 1)[0]
	if op == abi.OpConstant {
		code = append(code, abi.Instruction(math.Float64bits(constant)))
	}
	return code, func(i int) float64 {
		var v [4]float64
		for k, operand := range operands {
			v[k] = operand(i)
		}
		choose := func(holds bool, then, otherwise float64) float64 {
			if holds {
				return then
			}
			return otherwise
		}
		return [...]float64{
			abi.OpColumn: in.Columns[index][i], abi.OpCounts: float64(in.Counts[index][i]), abi.OpNumber: in.Numbers[index], abi.OpConstant: constant,
			abi.OpAdd: v[0] + v[1], abi.OpSub: v[0] - v[1], abi.OpMul: v[0] * v[1], abi.OpDiv: v[0] / v[1],
			abi.OpMin: choose(v[1] < v[0], v[1], v[0]), abi.OpMax: choose(v[1] > v[0], v[1], v[0]),
			abi.OpAbs: math.Abs(v[0]), abi.OpSqrt: math.Sqrt(v[0]), abi.OpFloor: math.Floor(v[0]),
			abi.OpIfLess: choose(v[0] < v[1], v[2], v[3]), abi.OpIfAtMost: choose(v[0] <= v[1], v[2], v[3]), abi.OpIfEqual: choose(v[0] == v[1], v[2], v[3]),
		}[op]
	}
}

// spelled makes all NaNs alike, and keeps the sign of a zero.
func spelled(values ...float64) (bits []uint64) {
	for _, x := range values {
		if math.IsNaN(x) {
			x = math.NaN()
		}
		bits = append(bits, math.Float64bits(x))
	}
	return bits
}

func eachWay(t *testing.T, test func(t *testing.T, r *rand.Rand)) {
	defer func(detected bool) { useAVX = detected }(useAVX)
	for name, avx := range map[string]bool{"as detected": useAVX, "plain": false} {
		useAVX = avx
		t.Run(name, func(t *testing.T) { test(t, rand.New(rand.NewPCG(1, 2))) })
	}
}

func TestAFormulaGivesTheBitsOfGosOwnArithmetic(t *testing.T) {
	eachWay(t, func(t *testing.T, r *rand.Rand) {
		var f Formula
		for range 2000 {
			n := []int{r.IntN(20), r.IntN(20), blockSize - 9 + r.IntN(2*blockSize)}[r.IntN(3)]
			in := &Inputs{Columns: [][]float64{randomValues(r, n+1), randomValues(r, n)}, Counts: [][]uint32{make([]uint32, n), make([]uint32, n)}, Numbers: randomValues(r, 2)}
			for i := range n {
				in.Counts[0][i], in.Counts[1][i] = r.Uint32(), r.Uint32N(3)
			}
			code, element := randomFormula(r, r.IntN(6), in)
			want := slices.Clone(in.Columns[0])
			for i := range n {
				want[i] = element(i)
			}
			require.NoError(t, f.Set(code))
			require.NoError(t, f.Check(in, n))
			f.Evaluate(in.Columns[0][:n], in) // in place, and the element after the end must stay
			require.Equal(t, spelled(want...), spelled(in.Columns[0]...), "%x", code)
		}
	})
}

func TestBoundsAndCountsAgreeWithALoop(t *testing.T) {
	eachWay(t, func(t *testing.T, r *rand.Rand) {
		for range 2000 {
			values := randomValues(r, r.IntN(40))
			numbers := slices.DeleteFunc(slices.Clone(values), math.IsNaN)
			low, high := slices.Min(append(numbers, math.Inf(1))), slices.Max(append(numbers, math.Inf(-1)))
			got := BoundsOf(values)
			require.Equal(t, Bounds{low, high, len(numbers) < len(values)}, got, values)
			require.False(t, got.Low == 0 && math.Signbit(got.Low) || got.High == 0 && math.Signbit(got.High), "−0 in the bounds of %v", values)
			require.Equal(t, len(slices.DeleteFunc(numbers, func(x float64) bool { return x != high })), Count(values, high))
		}
	})
}

func TestAMalformedFormulaIsRefused(t *testing.T) {
	column, add := abi.OpColumn.With(0), abi.OpAdd.With(0)
	for want, code := range map[string][]abi.Instruction{
		"leaves 0 results":              nil,
		"leaves 2 results":              {column, column},
		"1 of the formula lacks":        {column, add},
		"0 of the formula lacks":        {abi.OpConstant.With(0)},
		"unknown opcode 17":             {column, column, column, column, 17},
		"unknown opcode 0":              {0},
		"over 32 operands":              slices.Repeat([]abi.Instruction{column}, 33),
		"65537 instructions; the limit": make([]abi.Instruction, abi.MaxInstructions+1),
	} {
		assert.ErrorContains(t, new(Formula).Set(code), want)
	}
	var f Formula
	require.NoError(t, f.Set([]abi.Instruction{abi.OpColumn.With(1), abi.OpCounts.With(0), add}))
	assert.ErrorContains(t, f.Check(&Inputs{Columns: [][]float64{{1}}}, 1), "needs 2 columns, 1 counts and 0 numbers, but was given 1, 0 and 0")
	assert.ErrorIs(t, f.Check(&Inputs{Columns: [][]float64{{1}, {1}}, Counts: [][]uint32{{}}}, 1), errShort)
}

// BenchmarkPlain tells what a processor without AVX2 loses.
func BenchmarkPlain(b *testing.B) {
	var f Formula
	code := []abi.Instruction{abi.OpColumn.With(0), abi.OpNumber.With(0), abi.OpAdd.With(0), abi.OpColumn.With(1), abi.OpDiv.With(0), abi.OpNumber.With(0), abi.OpMin.With(0)}
	require.NoError(b, f.Set(code))
	dst := make([]float64, 5000)
	in := &Inputs{Columns: [][]float64{slices.Repeat([]float64{3}, len(dst)), slices.Repeat([]float64{7}, len(dst))}, Numbers: []float64{1}}
	defer func(detected bool) { useAVX = detected }(useAVX)
	detected := useAVX
	var spent [2]time.Duration
	for b.Loop() {
		for i, avx := range [...]bool{detected, false} {
			useAVX = avx
			began := time.Now()
			f.Evaluate(dst, in)
			spent[i] += time.Since(began)
		}
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(spent[1].Seconds()/spent[0].Seconds(), "plain/detected")
}
