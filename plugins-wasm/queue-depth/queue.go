// Package queuedepth is a scorer that prefers the model server with the fewest
// waiting requests, by the metric queue_depth.
//
//	score = (highest − depth) / (highest − lowest);  1 if all are equal
//
// A server whose metric is missing or stale scores 0, so that it doesn't look idle.
package queuedepth

import "github.com/berth-scheduler/berth/sdk"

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

func (*scorer) Score(b *sdk.Batch, scores []float64) error {
	for i, depth := range b.Metric("queue_depth")[:len(scores)] {
		scores[i] = 0 - depth // not −0, for the explanation's sake
	}
	return nil
}
