//go:build !wasip1

package vec

import (
	"github.com/berth-scheduler/berth/abi"
	"github.com/berth-scheduler/berth/internal/kernel"
)

type compiled struct {
	formula kernel.Formula
	err     error // for Eval to report, which is when a guest's host finds it
}

func compile(code []abi.Instruction) (c compiled) {
	c.err = c.formula.Set(code)
	return c
}

// Eval writes the formula's value for each element of dst. Dst may be one of the input columns,
// but must not overlap one in any other way.
func (f *Formula) Eval(dst []float64, in *Inputs) {
	must(f.err)
	must(f.formula.Check((*kernel.Inputs)(in), len(dst)))
	f.formula.Evaluate(dst, (*kernel.Inputs)(in))
}

func must(err error) {
	if err != nil {
		panic(err)
	}
}

func lowest(column []float64) float64 { return kernel.BoundsOf(column).Low }

func highest(column []float64) float64 { return kernel.BoundsOf(column).High }

func sum(column []float64) float64 { return kernel.Sum(column) }

func sumRuns(dst, column []float64, offsets []uint32) { must(kernel.SumRuns(dst, column, offsets)) }

func runStarts(dst, codes []uint32) int { return kernel.RunStarts(dst, codes) }

func holding(dst, codes, offsets []uint32, wanted uint32) {
	must(kernel.Holding(dst, codes, offsets, wanted))
}

func lookUp(dst, codes, table []uint32) { kernel.LookUp(dst, codes, table) }

func order(dst []uint32, keys []int64, width int) { must(kernel.Order(dst, keys, width, func(int) {})) }
