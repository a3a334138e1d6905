// Package inflight is a scorer that prefers the candidate with the fewest
// members on it. They count from the moment of the pick, so a burst spreads out
// before any metric moves.
//
//	score = (highest − members) / (highest − lowest);  1 if all are equal
package inflight

import (
	"github.com/berth-scheduler/berth/sdk"
	"github.com/berth-scheduler/berth/sdk/vec"
)

// Plugin returns the plugin.
func Plugin() sdk.Plugin {
	return sdk.Define(sdk.Manifest{
		Name:        "in-flight",
		Version:     "1.0.0",
		Description: "Prefers the candidate with the fewest requests under way",
		Class:       sdk.Pure,
		Normalize:   sdk.NormalizeMinMax,
		SpecKeys:    []string{},
	}, func() *scorer { return new(scorer) })
}

type scorer struct{}

var negated = vec.Compile(vec.Const(0).Sub(vec.Counts(0)))

func (*scorer) Score(b *sdk.Batch, scores []float64) error {
	negated.Eval(scores, &vec.Inputs{Counts: [][]uint32{b.Members(sdk.MemberQuery{})}})
	return nil
}
