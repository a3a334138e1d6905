package sdk

import (
	"context"
	"encoding/binary"
	"encoding/json"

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

func begin(n uint32) *Batch {
	guest.batch.Reset(hostSource{}, int(n))
	return &guest.batch
}

//go:wasmexport berth_manifest
func exportManifest() uint32 {
	if guest.plugin.Start == nil {
		return finish(BadRequest("no plugin is registered; call sdk.Register in an init function, as main never runs"))
	}
	data, err := json.Marshal(guest.plugin.Manifest)
	answer(abi.AnswerManifest, data)
	return finish(err)
}

//go:wasmexport berth_configure
func exportConfigure() uint32 {
	config, _ := hostSource{}.AppendField(nil, abi.FieldConfig, "")
	var err error
	guest.instance, err = guest.plugin.Start(context.Background(), config)
	return finish(err)
}

//go:wasmexport berth_filter
func exportFilter(n uint32) uint32 {
	v := &guest.verdicts
	v.Reset(int(n))
	if err := guest.instance.Filter.Filter(begin(n), v); err != nil {
		return finish(err)
	}
	for _, reason := range v.Reasons {
		answerText(abi.AnswerReason, reason)
	}
	answer(abi.AnswerRejected, v.Rejected)
	answer(abi.AnswerRoom, v.Room)
	return uint32(abi.StatusOK)
}

//go:wasmexport berth_score
func exportScore(n uint32) uint32 {
	guest.scores = resized(guest.scores, int(n))
	clear(guest.scores)
	return finishScores(guest.instance.Scorer.Score(begin(n), guest.scores))
}

//go:wasmexport berth_normalize
func exportNormalize(n uint32) uint32 {
	guest.scores = resized(guest.scores, int(n))
	hostSource{}.Float64s(abi.ColumnScore, "", guest.scores)
	return finishScores(guest.instance.Normalizer.Normalize(begin(n), guest.scores))
}

func finishScores(err error) uint32 {
	if err != nil {
		return finish(err)
	}
	answer(abi.AnswerScores, guest.scores)
	return uint32(abi.StatusOK)
}

//go:wasmexport berth_pick
func exportPick(n uint32) uint32 {
	p := &guest.picks
	p.Reset()
	if err := guest.instance.Picker.Pick(begin(n), p); err != nil {
		return finish(err)
	}
	answer(abi.AnswerPicks, p.Placed)
	answer(abi.AnswerFallbacks, p.Fallbacks)
	answer(abi.AnswerRolePicks, p.Roles)
	return uint32(abi.StatusOK)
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
	return finish(err)
}

//go:wasmexport berth_placed
func exportPlaced(n uint32) uint32 { return finish(guest.instance.PlacementListener.Placed(begin(n))) }

//go:wasmexport berth_released
func exportReleased(n uint32) uint32 {
	b := begin(n)
	return finish(guest.instance.ReleaseListener.Released(b, Cause(b.request.number(abi.FieldCause, ""))))
}
