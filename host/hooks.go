package host

import (
	"encoding/binary"
	"math"

	"github.com/tetratelabs/wazero/api"

	"github.com/berth-scheduler/berth/abi"
	"github.com/berth-scheduler/berth/sdk"
)

type hookFunctions struct {
	filter, score, normalize, pick, allocate, placed, released api.Function
}

// answers is where the guest's answers go during a call. The engine checks
// what they mean, as it does for a native plugin; here only their form is checked.
type answers struct {
	manifest    []byte
	message     string
	shortlist   *int
	verdicts    *sdk.Verdicts
	scores      []float64
	scored      bool
	picks       *sdk.Picks
	allocations []sdk.Allocation
}

func (in *instance) bindHooks() *sdk.Instance {
	bound := &sdk.Instance{Closer: in, Shortlist: in.shortlist}
	for _, hook := range in.owner.code.manifest.Hooks {
		function := in.module.ExportedFunction(hook.Export())
		switch hook {
		case abi.HookFilter:
			bound.Filter, in.hooks.filter = in, function
		case abi.HookScore:
			bound.Scorer, in.hooks.score = in, function
		case abi.HookNormalize:
			bound.Normalizer, in.hooks.normalize = in, function
		case abi.HookPick:
			bound.Picker, in.hooks.pick = in, function
		case abi.HookAllocate:
			bound.Allocator, in.hooks.allocate = in, function
		case abi.HookPlaced:
			bound.PlacementListener, in.hooks.placed = in, function
		case abi.HookReleased:
			bound.ReleaseListener, in.hooks.released = in, function
		}
	}
	return bound
}

func (in *instance) begin(hook abi.Hook, b *sdk.Batch) {
	in.call = call{ctx: b.Context(), hook: hook, source: b.Source(), n: b.Len(), timeout: in.owner.timeout}
}

func (in *instance) Filter(b *sdk.Batch, v *sdk.Verdicts) error {
	in.begin(abi.HookFilter, b)
	in.verdicts = v
	return in.invoke(in.hooks.filter)
}

func (in *instance) Score(b *sdk.Batch, scores []float64) error {
	in.begin(abi.HookScore, b)
	return in.invokeForScores(in.hooks.score, scores)
}

// WritesEveryScore spares the engine clearing the scores, because a guest's answer replaces all of them.
func (*instance) WritesEveryScore() {}

func (in *instance) Normalize(b *sdk.Batch, scores []float64) error {
	in.begin(abi.HookNormalize, b)
	return in.invokeForScores(in.hooks.normalize, scores)
}

func (in *instance) invokeForScores(function api.Function, scores []float64) error {
	in.scores = scores
	err := in.invoke(function)
	if err == nil && !in.scored {
		return malformed("returned without scores; answer with them, or abstain")
	}
	return err
}

func (in *instance) Pick(b *sdk.Batch, p *sdk.Picks) error {
	in.begin(abi.HookPick, b)
	in.picks = p
	return in.invoke(in.hooks.pick)
}

func (in *instance) Allocate(b *sdk.Batch) ([]sdk.Allocation, error) {
	in.begin(abi.HookAllocate, b)
	err := in.invoke(in.hooks.allocate)
	return in.allocations, err
}

func (in *instance) Placed(b *sdk.Batch) error {
	in.begin(abi.HookPlaced, b)
	return in.invoke(in.hooks.placed)
}

func (in *instance) Released(b *sdk.Batch, _ sdk.Cause) error {
	in.begin(abi.HookReleased, b) // the guest asks the source for the cause
	return in.invoke(in.hooks.released)
}

// answer copies a result out of the guest's memory.
func (in *instance) answer(kind abi.Answer, data []byte) (known bool) {
	switch kind {
	case abi.AnswerManifest:
		in.expect(in.hook == "", kind)
		in.require(len(data) <= abi.MaxManifest, "gave a manifest of over %d bytes", abi.MaxManifest)
		in.manifest = append([]byte{}, data...)
	case abi.AnswerMessage:
		in.message = clip(data)
	case abi.AnswerShortlist:
		in.expect(in.hook == abi.HookConfigure, kind)
		in.require(len(data) == 4, "gave a shortlist of %d bytes; want one u32", len(data))
		in.shortlist = new(int(binary.LittleEndian.Uint32(data)))
	case abi.AnswerReason, abi.AnswerRejected, abi.AnswerRoom:
		in.expect(in.verdicts != nil, kind)
		in.answerFilter(kind, data)
	case abi.AnswerScores:
		in.expect(in.scores != nil, kind)
		in.requireColumn("scores", data, 8)
		copy(asBytes(in.scores), data)
		in.scored = true
	case abi.AnswerPicks, abi.AnswerFallbacks, abi.AnswerRolePicks:
		in.expect(in.picks != nil, kind)
		in.answerPicker(kind, data)
	case abi.AnswerClaim, abi.AnswerChoice, abi.AnswerDemand:
		in.expect(in.hook == abi.HookAllocate, kind)
		in.answerAllocator(kind, data)
	default:
		return false
	}
	return true
}

func (in *instance) answerFilter(kind abi.Answer, data []byte) {
	switch v := in.verdicts; kind {
	case abi.AnswerReason:
		in.require(len(v.Reasons) < abi.MaxReasons, "gave over %d reasons", abi.MaxReasons)
		v.Reasons = append(v.Reasons, in.intern(data))
	case abi.AnswerRejected:
		in.requireColumn("rejections", data, 4)
		v.Rejected = copyOut(v.Rejected, data)
	default:
		in.requireColumn("room", data, 4)
		v.Room = copyOut(v.Room, data)
	}
}

func (in *instance) answerPicker(kind abi.Answer, data []byte) {
	switch kind {
	case abi.AnswerPicks:
		in.require(len(data)%8 == 0 && len(data) <= 8*in.n, "gave picks that are not up to %d pairs of u32, one per candidate", in.n)
		in.picks.Placed = copyOut(in.picks.Placed, data)
	case abi.AnswerRolePicks:
		in.require(len(data)%12 == 0 && len(data) <= 12*abi.MaxRoles*in.n, "gave picks that are not up to %d triples of u32 for each role", in.n)
		in.picks.Roles = copyOut(in.picks.Roles, data)
	default:
		in.require(len(data)%4 == 0 && len(data) <= 4*in.n, "gave fallbacks that are not up to %d u32, one per candidate", in.n)
		in.picks.Fallbacks = copyOut(in.picks.Fallbacks, data)
	}
}

func (in *instance) answerAllocator(kind abi.Answer, data []byte) {
	if kind == abi.AnswerClaim {
		in.require(len(in.allocations) < abi.MaxClaims, "gave over %d claims", abi.MaxClaims)
		in.allocations = append(in.allocations, sdk.Allocation{Claim: in.intern(data)})
		return
	}
	in.require(len(in.allocations) > 0, "gave answer %d before any claim", int(kind))
	a := &in.allocations[len(in.allocations)-1]
	if kind == abi.AnswerChoice {
		a.Choice = in.intern(data)
		return
	}
	in.require(len(data) > 8, "gave a demand of %d bytes; want an i64 and a name", len(data))
	in.require(len(a.Demand) < abi.MaxDemands, "gave over %d demands for one claim", abi.MaxDemands)
	milli := min(binary.LittleEndian.Uint64(data), math.MaxInt64)
	a.Demand = append(a.Demand, sdk.Demand{Resource: in.intern(data[8:]), Amount: sdk.Milli(int64(milli))})
}

// require aborts the call unless ok. Its one number keeps the hot path free of
// the allocations of a variadic call.
func (in *instance) require(ok bool, format string, number int) {
	if !ok {
		in.abort(malformed(format, number))
	}
}

func (in *instance) expect(ok bool, kind abi.Answer) {
	in.require(ok, "gave answer %d, which belongs to another hook", int(kind))
}

func (in *instance) requireColumn(what string, data []byte, width int) {
	if len(data) != width*in.n {
		in.abort(malformed("gave %d bytes of %s for %d candidates; want %d", len(data), what, in.n, width*in.n))
	}
}
