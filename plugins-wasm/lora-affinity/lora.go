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
	}, func() *scorer { return new(scorer) })
}

type scorer struct{}

func (*scorer) Score(b *sdk.Batch, scores []float64) error {
	model, _ := b.Request().Label("model")
	active, waiting := b.Set("active_adapters"), b.Set("waiting_adapters")
	isActive, isWaiting := active.Code(model), waiting.Code(model)
	for i, slots := range b.Metric("max_adapters")[:len(scores)] {
		switch loaded, queued := active.Of(i), waiting.Of(i); {
		case math.IsNaN(slots):
		case contains(loaded, isActive):
			scores[i] = 1
		case float64(len(loaded)+len(queued)) < slots:
			scores[i] = 0.8
		case contains(queued, isWaiting):
			scores[i] = 0.6
		}
	}
	return nil
}

func contains(codes []uint32, wanted uint32) bool {
	for _, code := range codes {
		if code == wanted {
			return true
		}
	}
	return false
}
