// Package vectors is a scorer that uses every operation of package vec, for comparing its two builds.
package vectors

import (
	"math"

	"github.com/berth-scheduler/berth/sdk"
	"github.com/berth-scheduler/berth/sdk/vec"
)

// Plugin scores by the operation that the request's label "op" names, on the metrics x and y and the label "zone".
func Plugin() sdk.Plugin {
	return sdk.Define(sdk.Manifest{Name: "vectors"}, func() *scorer { return new(scorer) })
}

type scorer struct{}

var x, y, zero = vec.Column(0), vec.Column(1), vec.Const(0)

// Formulas are by their names.
var Formulas = map[string]vec.Expr{
	"arithmetic": x.Add(y).Mul(vec.Number(0)).Sub(vec.Counts(0)).Div(y),
	"bounds":     x.Min(y).Max(vec.Const(-1)),
	"unary":      x.Abs().Sqrt().Add(y.Floor()),
	"less":       vec.If(x.Less(y), x, vec.If(x.Greater(y), y, zero)),
	"at most":    vec.If(x.AtMost(y), x, vec.If(x.AtLeast(y), y, zero)),
	"known":      vec.If(x.Known(), vec.If(x.Equal(y), zero, x), y),
}

func (*scorer) Score(b *sdk.Batch, scores []float64) error {
	op, _ := b.Request().Label("op")
	if formula, ok := Formulas[op]; ok {
		vec.Compile(formula).Eval(scores, &vec.Inputs{
			Columns: [][]float64{b.Metric("x"), b.Metric("y")}, Counts: [][]uint32{b.Label("zone").Order()}, Numbers: []float64{0.1},
		})
		return nil
	}
	zones := b.Label("zone").Order()
	var whole []uint32
	switch op {
	case "reduce":
		copy(scores, []float64{vec.Min(b.Metric("x")), vec.Max(b.Metric("x")), vec.Sum(b.Metric("y"))})
	case "sum runs":
		copy(scores, vec.SumRuns(nil, b.Metric("y"), vec.Runs(nil, zones)))
	case "runs":
		whole = vec.Runs(nil, zones)
	case "count":
		whole = vec.CountInRuns(nil, zones, vec.Runs(nil, zones), 2)
	case "look up":
		whole = make([]uint32, len(zones))
		whole[0] = 9
		vec.LookUp(whole, zones, []uint32{5, 6, 7})
	case "order":
		var keys []int64
		for i, value := range b.Metric("y") {
			keys = append(keys, int64(zones[i]), int64(math.Floor(value)))
		}
		whole = vec.Order(nil, keys, 2)
	case "uncacheable":
		scores[0] = float64(len(b.Request().ID())) / float64(b.Room()[0])
	case "short":
		vec.Compile(x).Eval(scores, &vec.Inputs{Columns: [][]float64{nil}})
	}
	for i := range min(len(whole), len(scores)) {
		scores[i] = float64(whole[i])
	}
	return nil
}
