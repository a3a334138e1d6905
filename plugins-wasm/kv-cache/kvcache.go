// Package kvcache is a scorer that prefers the model server with the most KV
// cache free, by the metric kv_cache_usage, a fraction.
//
//	score = 1 − usage
//
// A server whose metric is missing or stale scores 0.
package kvcache

import (
	"github.com/berth-scheduler/berth/sdk"
	"github.com/berth-scheduler/berth/sdk/vec"
)

// Plugin returns the plugin.
func Plugin() sdk.Plugin {
	return sdk.Define(sdk.Manifest{
		Name:        "kv-cache",
		Version:     "1.0.0",
		Description: "Prefers the model server with the most KV cache free",
		Class:       sdk.Pure,
		SpecKeys:    []string{},
	}, func() *scorer { return new(scorer) })
}

type scorer struct{}

var free = vec.Compile(vec.Const(1).Sub(vec.Column(0)))

func (*scorer) Score(b *sdk.Batch, scores []float64) error {
	free.Eval(scores, &vec.Inputs{Columns: [][]float64{b.Metric("kv_cache_usage")}})
	return nil
}
