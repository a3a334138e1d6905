// Package balancedallocation is a scorer that prefers the candidate whose
// resources would be most evenly used, so that none is stranded behind another.
//
//	config = { resources = { cpu = 1, memory = 1 } }   # default: each demanded resource; weights play no part
//
//	f     = min(1, (used + reserved + demand) / capacity)
//	score = 1 − the population standard deviation of the f
//
// A resource of capacity 0 is left out, and a candidate left with none scores
// 0. With no resource to score, the plugin abstains.
package balancedallocation

import (
	"math"

	"github.com/berth-scheduler/berth/plugins-wasm/internal/usage"
	"github.com/berth-scheduler/berth/sdk"
	"github.com/berth-scheduler/berth/sdk/vec"
)

// Plugin returns the plugin.
func Plugin() sdk.Plugin {
	return sdk.Define(sdk.Manifest{
		Name:        "balanced-allocation",
		Version:     "1.0.0",
		Description: "Prefers the candidate whose resources would be most evenly used",
		Class:       sdk.Pure,
		SpecKeys:    []string{},
	}, func() *scorer { return new(scorer) })
}

type scorer struct {
	usage.Meter
	shares  []float64
	moments []moments
}

// moments follows Welford's method, which gives exactly 0 for equal shares.
type moments struct{ count, mean, squares float64 }

func (s *scorer) Score(b *sdk.Batch, scores []float64) error {
	in := s.Inputs(b)
	switch len(in.Numbers) {
	case 0:
		return sdk.ErrAbstain
	case 2:
		pair.Eval(scores, in)
		return nil
	}
	s.moments, s.shares = sdk.Zeroed(s.moments, len(scores)), sdk.Zeroed(s.shares, len(scores))
	for r := range in.Numbers {
		shareIfAny.Eval(s.shares, &vec.Inputs{Columns: in.Columns[2*r:][:2], Numbers: in.Numbers[r:][:1]})
		accumulate(s.moments, s.shares)
	}
	for i, m := range s.moments {
		if m.count > 0 {
			scores[i] = 1 - math.Sqrt(m.squares/m.count)
		}
	}
	return nil
}

// shareIfAny is −1 for a candidate that has none of the resource.
var shareIfAny = vec.Compile(usage.IfAny(0, usage.Share(0), vec.Const(-1)))

func accumulate(all []moments, shares []float64) {
	for i, f := range shares[:len(all)] {
		if f >= 0 {
			m := &all[i]
			before := f - m.mean
			m.count++
			m.mean += before / m.count
			m.squares += float64(before * (f - m.mean))
		}
	}
}

// pair is the usual case. The deviation of two shares is half their distance.
var pair = usage.Compile(func(guard usage.Guard) vec.Expr {
	zero, one := vec.Const(0), vec.Const(1)
	both := one.Sub(usage.Share(0).Sub(usage.Share(1)).Abs().Mul(vec.Const(0.5)))
	return guard(0, guard(1, both, one), guard(1, one, zero))
})
