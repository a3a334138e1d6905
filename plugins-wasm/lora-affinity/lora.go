// Package loraaffinity is a scorer that prefers the model server that has the
// request's LoRA adapter loaded, or can load it. The adapter is the request's
// label model. The first rule that holds gives the score:
//
//	0    the metric max_adapters is missing or stale
//	1    the adapter is in the set active_adapters
//	0.8  active_adapters and waiting_adapters together hold fewer than max_adapters
//	0.6  the adapter is in waiting_adapters
//	0    otherwise
package loraaffinity

import (
	"math"

	"github.com/berth-scheduler/berth/sdk"
)

// Plugin returns the plugin.
func Plugin() sdk.Plugin {
	return sdk.Define(sdk.Manifest{
		Name:        "lora-affinity",
		Version:     "1.0.0",
		Description: "Prefers the model server that has the request's adapter loaded",
		Class:       sdk.Pure,
		SpecKeys:    []string{},
	}, func() *scorer { return new(scorer) })
}

type scorer struct{ isActive, isWaiting []uint32 }

// rules is by 4 × active + 2 × a free slot + waiting: servers differ at random, and a table beats branches.
var rules = [8]float64{0, 0.6, 0.8, 0.8, 1, 1, 1, 1}

func (s *scorer) Score(b *sdk.Batch, scores []float64) error {
	model, _ := b.Request().Label("model")
	active, waiting := b.Set("active_adapters"), b.Set("waiting_adapters")
	s.isActive, s.isWaiting = active.Holding(model, s.isActive), waiting.Holding(model, s.isWaiting)
	isActive, isWaiting := s.isActive[:len(scores)], s.isWaiting[:len(scores)]
	for i, slots := range b.Metric("max_adapters")[:len(scores)] {
		rule := 4*isActive[i] + isWaiting[i]
		if float64(active.Len(i)+waiting.Len(i)) < slots {
			rule += 2
		}
		if !math.IsNaN(slots) {
			scores[i] = rules[rule%8]
		}
	}
	return nil
}
