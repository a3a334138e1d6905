package sdk

import (
	"context"
	"encoding/binary"
	"math"

	"github.com/berth-scheduler/berth/abi"
)

// guest is the one plugin of this module, and the buffers of its calls.
var guest struct {
	plugin   Plugin
	instance *Instance
	batch    Batch
	verdicts Verdicts
	picks    Picks
	scores   []float64
	demand   []byte
}

// Register makes p the plugin of this WebAssembly module. Call it from an init
// function, as main never runs in a guest. In a native build it does nothing.
func Register(p Plugin) {
	if guest.plugin.Start != nil {
		panic("sdk.Register was called twice; a module holds one plugin")
	}
	guest.plugin = p
}

func finish(err error) uint32 {
	status := StatusOf(err)
	if status != abi.StatusOK && status != abi.StatusAbstain {
		answerText(abi.AnswerMessage, err.Error())
	}
	return uint32(status)
}

//go:wasmexport berth_manifest
func exportManifest() uint32 {
	if guest.plugin.Start == nil {
		return finish(&statusError{abi.StatusBadRequest, "no plugin is registered; call sdk.Register in an init function, as main never runs"})
	}
	answer(abi.AnswerManifest, spellManifest(&guest.plugin.Manifest))
	return uint32(abi.StatusOK)
}

//go:wasmexport berth_configure
func exportConfigure() uint32 {
	setUpTray()
	config, _ := hostSource{}.AppendField(nil, abi.FieldConfig, "")
	var err error
	guest.instance, err = guest.plugin.Start(context.Background(), config)
	if err == nil && guest.instance.Shortlist != nil {
		answer(abi.AnswerShortlist, []uint32{uint32(min(uint(*guest.instance.Shortlist), math.MaxUint32))})
	}
	return finish(err)
}

//go:wasmexport berth_filter
func exportFilter(n uint32) uint32 {
	v := &guest.verdicts
	v.Reset(int(n))
	err := guest.instance.Filter.Filter(begin(n), v)
	if err == nil {
		for _, reason := range v.Reasons {
			answerText(abi.AnswerReason, reason)
		}
		leave(abi.AnswerRejected, v.Rejected)
		answer(abi.AnswerRoom, v.Room)
	}
	return end(err)
}

//go:wasmexport berth_score
func exportScore(n uint32) uint32 {
	guest.scores = resized(guest.scores, int(n))
	clear(guest.scores)
	leave(abi.AnswerScores, guest.scores) // the host heeds it only if the hook succeeds
	return end(guest.instance.Scorer.Score(begin(n), guest.scores))
}

//go:wasmexport berth_normalize
func exportNormalize(n uint32) uint32 {
	guest.scores = resized(guest.scores, int(n))
	hostSource{}.Float64s(abi.ColumnScore, "", guest.scores)
	leave(abi.AnswerScores, guest.scores)
	return end(guest.instance.Normalizer.Normalize(begin(n), guest.scores))
}

//go:wasmexport berth_pick
func exportPick(n uint32) uint32 {
	p := &guest.picks
	p.Reset()
	err := guest.instance.Picker.Pick(begin(n), p)
	if err == nil {
		leave(abi.AnswerPicks, p.Placed)
		if len(p.Fallbacks)+len(p.Roles) > 0 {
			answer(abi.AnswerFallbacks, p.Fallbacks)
			answer(abi.AnswerRolePicks, p.Roles)
		}
	}
	return end(err)
}

//go:wasmexport berth_allocate
func exportAllocate(n uint32) uint32 {
	allocations, err := guest.instance.Allocator.Allocate(begin(n))
	for _, a := range allocations {
		answerText(abi.AnswerClaim, a.Claim)
		answerText(abi.AnswerChoice, a.Choice)
		for _, d := range a.Demand {
			guest.demand = binary.LittleEndian.AppendUint64(guest.demand[:0], uint64(d.Amount.milli))
			guest.demand = append(guest.demand, d.Resource...)
			answer(abi.AnswerDemand, guest.demand)
		}
	}
	return end(err)
}

//go:wasmexport berth_placed
func exportPlaced(n uint32) uint32 { return end(guest.instance.PlacementListener.Placed(begin(n))) }

//go:wasmexport berth_released
func exportReleased(n uint32) uint32 {
	b := begin(n)
	return end(guest.instance.ReleaseListener.Released(b, Cause(b.request.number(abi.FieldCause, ""))))
}
