// Package mostallocated is a scorer that packs: it prefers the candidate that
// would be fullest with the request on it, and so keeps others free for large ones.
//
//	config = { resources = { gpu = 3, cpu = 1 } }   # default: each demanded resource, at weight 1
//
//	f     = min(1, (used + reserved + demand) / capacity)
//	score = Σ weight × f / Σ weight
//
// A resource of capacity 0 is left out with its weight, and a candidate left
// with none scores 0. With no resource to score, the plugin abstains.
package mostallocated

import (
	"github.com/berth-scheduler/berth/plugins-wasm/internal/usage"
	"github.com/berth-scheduler/berth/sdk"
	"github.com/berth-scheduler/berth/sdk/vec"
)

// Plugin returns the plugin.
func Plugin() sdk.Plugin {
	return sdk.Define(sdk.Manifest{
		Name:        "most-allocated",
		Version:     "1.0.0",
		Description: "Prefers the candidate with the largest share of its resources taken",
		Class:       sdk.Pure,
		SpecKeys:    []string{},
	}, func() *scorer { return new(scorer) })
}

type scorer struct{ usage.Meter }

func (s *scorer) Score(b *sdk.Batch, scores []float64) error {
	return s.ScoreByMean(b, scores, func(mean vec.Expr) vec.Expr { return mean })
}
