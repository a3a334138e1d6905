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
	"github.com/berth-scheduler/berth/sdk"
	"github.com/berth-scheduler/berth/sdk/vec"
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

var rules = func() *vec.Formula {
	slots, isActive, isWaiting := vec.Column(0), vec.Counts(0), vec.Counts(1)
	loaded := vec.Counts(3).Sub(vec.Counts(2)).Add(vec.Counts(5)).Sub(vec.Counts(4))
	unlessActive := vec.If(loaded.Less(slots), vec.Const(0.8), isWaiting.Mul(vec.Const(0.6)))
	return vec.Compile(vec.If(slots.Known(), isActive.Max(unlessActive), vec.Const(0)))
}()

func (s *scorer) Score(b *sdk.Batch, scores []float64) error {
	model, _ := b.Request().Label("model")
	active, waiting := b.Set("active_adapters"), b.Set("waiting_adapters")
	s.isActive, s.isWaiting = active.Holding(model, s.isActive), waiting.Holding(model, s.isWaiting)
	activeStart, activeEnd := active.Offsets()
	waitingStart, waitingEnd := waiting.Offsets()
	rules.Eval(scores, &vec.Inputs{
		Columns: [][]float64{b.Metric("max_adapters")},
		Counts:  [][]uint32{s.isActive, s.isWaiting, activeStart, activeEnd, waitingStart, waitingEnd},
	})
	return nil
}
