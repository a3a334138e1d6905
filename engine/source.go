package engine

import (
	"context"
	"encoding/binary"
	"math/rand/v2"
	"time"

	"github.com/berth-scheduler/berth/abi"
	"github.com/berth-scheduler/berth/engine/internal/pool"
	"github.com/berth-scheduler/berth/engine/internal/splitmix"
	"github.com/berth-scheduler/berth/engine/internal/table"
	"github.com/berth-scheduler/berth/sdk"
)

// A source is the engine's side of the ABI. It serves a request and a batch to one call
// of a plugin after another, and notes what each call reads. columns.go has the batch's half.
type source struct {
	*subject

	// The call under way.
	question
	ctx     context.Context
	sdk     sdk.Batch
	read    reads
	domains []abi.MemberQuery        // the counts by domain that it has read
	ordered [2 * abi.MaxOrders]reads // what was served ahead of it
}

var _ abi.OrderSource = (*source)(nil)

func (src *source) SetAside(order int) { src.ordered[order], src.read = src.read, reads{} }

func (src *source) CountAsRead(order int) { src.read.add(src.ordered[order]) }

// A subject is the members that calls are about, and the view that they see them in.
type subject struct {
	*role
	view  *table.View
	round int
	now   int64
	// sharedSeed, if set, gives a live cycle and its shadow's the same random numbers.
	sharedSeed *uint64
}

// A question is what one call asks of a plugin.
type question struct {
	step  *step
	hook  abi.Hook
	batch batch

	scores   []float64 // for the normalize hook
	affected []uint32  // for a notice: the members that came or left, for each row
	cause    abi.Cause // for the released hook
	lineup   *lineup   // for a pick with roles
	withFull bool      // for a filter: the batch has the full candidates too

	retold    bool
	spotCheck bool
}

// reads is what a call has read, besides the request's shape and the candidates' labels and sets.
type reads struct {
	table.Changes // the load or the metrics of the candidates in the batch
	// domains is counts of members by domain.
	domains bool
	// elsewhere is anything that can change while the batch's candidates stay as they are.
	elsewhere bool
	// uncacheable is anything that the result cache doesn't follow. It includes all of elsewhere.
	uncacheable bool
	// details is any part of the request but its spec.
	details bool
	// comparesAll is the full candidates too.
	comparesAll bool
	// count is the number of members that are still to be placed.
	count bool
}

func (r *reads) add(more reads) {
	r.Changes, r.domains = r.With(more.Changes), r.domains || more.domains
	r.elsewhere, r.uncacheable, r.details = r.elsewhere || more.elsewhere, r.uncacheable || more.uncacheable, r.details || more.details
	r.comparesAll, r.count = r.comparesAll || more.comparesAll, r.count || more.count
}

func (src *source) readElsewhere() { src.read.elsewhere, src.read.uncacheable = true, true }

// A hookCall runs a hook on an instance. It also checks the result, so that the instance can still be ended for a bad one.
type hookCall func(in *sdk.Instance, b *sdk.Batch) error

// call puts a question to a plugin. A failure of the plugin's own comes back as an *sdk.Fault, and has been reported.
func (src *source) call(ctx context.Context, slot pool.Slot, q *question, run hookCall) error {
	s := q.step
	if s.plugin.stateful { // stopping it halfway would cost all that it remembers
		ctx = context.WithoutCancel(ctx)
	}
	src.ctx = ctx
	src.serve(q)

	return slot.Call(ctx, pool.Call{Caller: s, Hook: q.hook, Skippable: s.skippable, Retold: q.retold}, func(in *sdk.Instance) error {
		if called := s.engine.options.Observer.Called; called != nil && !q.spotCheck {
			began := time.Now()
			defer func() { called(CallEvent{s.PluginRef, q.hook, len(q.batch.rows), time.Since(began)}) }()
		}
		err := run(in, &src.sdk)
		if err != nil && s.duty == dutyScorer && sdk.StatusOf(err) == abi.StatusRefuse {
			return malformed("refused, which a scorer cannot; abstain instead")
		}
		return err
	})
}

// serve begins a call, and returns its batch.
func (src *source) serve(q *question) *sdk.Batch {
	src.question, src.read, src.domains = *q, reads{}, src.domains[:0]
	src.view.BeginCall()
	src.sdk.Reset(src, len(q.batch.rows))
	return &src.sdk
}

// forget drops what the last call referred to, so that an idle source keeps nothing alive.
func (src *source) forget() { src.subject, src.question, src.ctx = nil, question{}, nil }

func (src *source) Context() context.Context { return src.ctx }

func (src *source) AppendField(dst []byte, f abi.Field, name string) ([]byte, bool) {
	le := binary.LittleEndian
	src.read.details = src.read.details || f != abi.FieldSpec && f != abi.FieldWithFull
	switch f {
	case abi.FieldID:
		src.read.uncacheable = true
		return append(dst, src.request.ID...), true
	case abi.FieldCount:
		src.read.count = true
		return le.AppendUint32(dst, uint32(src.remaining)), true
	case abi.FieldDemands:
		return appendAmounts(dst, src.demands), true
	case abi.FieldDemand:
		return le.AppendUint64(dst, uint64(src.demands.Get(name))), true
	case abi.FieldLabel:
		value, ok := src.request.Labels[name]
		return append(dst, value...), ok
	case abi.FieldSpec:
		value, ok := src.request.Spec[name]
		if src.step.duty != dutyListener || src.step.plugin.manifest.SpecKeys == nil { // to hear of a key is not to obey it
			src.step.specKeys.note(name)
		}
		return append(dst, value...), ok
	case abi.FieldTime:
		src.readElsewhere()
		return le.AppendUint64(dst, uint64(src.now)), true
	case abi.FieldSeed:
		src.readElsewhere()
		return le.AppendUint64(dst, src.seed(src.step.engine.options.Seed, src.step.Plugin, src.hook)), true
	case abi.FieldResources:
		if !src.step.plugin.manifest.PureFilter { // its promise covers the names that only other candidates have
			src.readElsewhere()
		}
		for _, resource := range src.view.Resources(name) {
			dst = appendName(dst, resource)
		}
		return dst, true
	case abi.FieldCause:
		if src.hook == abi.HookReleased {
			return le.AppendUint32(dst, uint32(src.cause)), true
		}
	case abi.FieldRoles:
		if src.lineup != nil {
			return src.lineup.appendRoles(dst), true
		}
	case abi.FieldNeeds:
		if src.lineup != nil {
			return appendAmounts(dst, src.lineup.needs(src.lineup.named(name))), true
		}
	case abi.FieldWithFull:
		if src.hook == abi.HookFilter {
			src.readElsewhere()
			src.read.comparesAll = true
			return appendFlag(dst, src.withFull), true
		}
	case abi.FieldRoomMayGrow:
		if src.hook == abi.HookPick {
			return appendFlag(dst, src.roomMayGrow() || src.lineup != nil && src.lineup.roomMayGrow()), true
		}
	}
	return dst, false
}

func appendFlag(dst []byte, set bool) []byte {
	if set {
		return binary.LittleEndian.AppendUint32(dst, 1)
	}
	return binary.LittleEndian.AppendUint32(dst, 0)
}

func appendAmounts(dst []byte, amounts table.Amounts) []byte {
	for _, a := range amounts {
		dst = appendName(binary.LittleEndian.AppendUint64(dst, uint64(a.Value)), a.Name)
	}
	return dst
}

func appendName(dst []byte, name string) []byte {
	return append(binary.LittleEndian.AppendUint32(dst, uint32(len(name))), name...)
}

// seed returns a random number for one call. In a seeded run, it depends on nothing that pooling or timing could change.
func (s *subject) seed(runSeed *uint64, plugin string, hook abi.Hook) uint64 {
	if runSeed == nil && s.sharedSeed != nil {
		runSeed = s.sharedSeed
		if hook == abi.HookPick { // a shadow's picker may well be the same under another name
			plugin = ""
		}
	}
	if runSeed == nil {
		return rand.Uint64()
	}
	h := splitmix.Mix(*runSeed)
	for _, text := range [...]string{s.request.ID + s.booked.Name, plugin, string(hook)} {
		h = splitmix.MixText(h, text)
	}
	return splitmix.Mix(splitmix.Mix(h^uint64(s.round)) ^ uint64(s.remaining))
}
