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
	shares []moments
}

// moments follows Welford's method, which gives exactly 0 for equal shares.
type moments struct{ count, mean, squares float64 }

func (s *scorer) Score(b *sdk.Batch, scores []float64) error {
	resources := s.Resources(b)
	switch len(resources) {
	case 0:
		return sdk.ErrAbstain
	case 2:
		scorePair(scores, resources[0].In(b), resources[1].In(b))
		return nil
	}
	s.shares = sdk.Zeroed(s.shares, len(scores))
	for _, r := range resources {
		accumulate(s.shares, r.In(b))
	}
	for i, m := range s.shares {
		if m.count > 0 {
			scores[i] = 1 - math.Sqrt(m.squares/m.count)
		}
	}
	return nil
}

func accumulate(shares []moments, u usage.Columns) {
	for i, capacity := range u.Capacity {
		if capacity > 0 {
			m, f := &shares[i], usage.Share(u.Taken[i]+u.Demand, capacity)
			before := f - m.mean
			m.count++
			m.mean += before / m.count
			m.squares += float64(before * (f - m.mean))
		}
	}
}

// scorePair is the usual case, in one pass: the deviation of two is half their distance.
func scorePair(scores []float64, x, y usage.Columns) {
	n := len(scores)
	xCapacity, xTaken, yCapacity, yTaken := x.Capacity[:n], x.Taken[:n], y.Capacity[:n], y.Taken[:n]
	for i := range scores {
		if cx, cy := xCapacity[i], yCapacity[i]; cx > 0 && cy > 0 {
			scores[i] = 1 - float64(0.5*math.Abs(usage.Share(xTaken[i]+x.Demand, cx)-usage.Share(yTaken[i]+y.Demand, cy)))
		} else if cx > 0 || cy > 0 {
			scores[i] = 1
		}
	}
}
