// Package queuedepth is a scorer that prefers the model server with the fewest
// waiting requests, by the metric queue_depth.
//
//	score = (highest − depth) / (highest − lowest);  1 if all are equal
//
// A server whose metric is missing or stale scores 0, so that it doesn't look idle.
package queuedepth

import (
	"github.com/berth-scheduler/berth/sdk"
	"github.com/berth-scheduler/berth/sdk/vec"
)

// Plugin returns the plugin.
func Plugin() sdk.Plugin {
	return sdk.Define(sdk.Manifest{
		Name:        "queue-depth",
		Version:     "1.0.0",
		Description: "Prefers the model server with the shortest queue",
		Class:       sdk.Pure,
		Normalize:   sdk.NormalizeMinMax,
		SpecKeys:    []string{},
	}, func() *scorer { return new(scorer) })
}

type scorer struct{}

// negated gives 0 for 0, and not −0, for the explanation's sake.
var negated = vec.Compile(vec.Const(0).Sub(vec.Column(0)))

func (*scorer) Score(b *sdk.Batch, scores []float64) error {
	negated.Eval(scores, &vec.Inputs{Columns: [][]float64{b.Metric("queue_depth")}})
	return nil
}
