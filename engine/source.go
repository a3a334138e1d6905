package engine

import (
	"context"
	"encoding/binary"
	"math"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/berth-scheduler/berth/abi"
	"github.com/berth-scheduler/berth/sdk"
)

// A source is the engine's side of the ABI: it serves one request, and a batch
// of rows, to one hook after another.
type source struct {
	engine *Engine
	table  *table
	grid   *grid
	ctx    context.Context
	now    int64

	request   *Request
	demands   amounts
	remaining int // members still to be placed
	round     int
	holds     holds

	rows []uint32 // ascending
	// Each of these is empty, or has an element for each of the rows.
	caps     []uint32 // upper bounds on room
	totals   []float64
	scores   []float64
	affected []uint32
	cause    abi.Cause

	// The call under way.
	step         *step
	hook         abi.Hook
	callCtx      context.Context
	batch        sdk.Batch
	pinned       []pin
	reads        reads
	sawLoad      bool
	observed     observed
	spotChecking bool
	retelling    bool
	tally        []uint32 // scratch for counting by domain
}

// A pin keeps a coded column, and so the meaning of its codes, for one call.
type pin struct {
	key    columnKey
	column column
}

// reads is what the filters and allocators of a cycle have relied on, besides
// the labels and sets, which always count.
type reads struct {
	load     bool
	domains  []abi.MemberQuery
	memories []memory
}

// A memory is how many notices a stateful plugin had heard when it was first asked.
type memory struct {
	plugin *Plugin
	heard  uint64
}

var _ abi.Source = (*source)(nil)

func (src *source) begin(s *step, hook abi.Hook) {
	src.step, src.hook, src.callCtx, src.pinned = s, hook, src.ctx, src.pinned[:0]
	if s.plugin.stateful {
		// Stopping it halfway would cost all that it remembers.
		src.callCtx = context.WithoutCancel(src.ctx)
		if src.binding() && !slices.ContainsFunc(src.reads.memories, func(m memory) bool { return m.plugin == s.plugin }) {
			src.reads.memories = append(src.reads.memories, memory{s.plugin, s.plugin.inbox.heard})
		}
	}
	src.observed = observed{}
	src.batch.Reset(src, len(src.rows))
}

// binding reports whether what the hook reads must still hold when the cycle reserves.
func (src *source) binding() bool { return src.hook == abi.HookFilter || src.hook == abi.HookAllocate }

func (src *source) readLoad() {
	src.observed.load, src.sawLoad, src.reads.load = true, true, src.reads.load || src.binding()
}

func (src *source) Context() context.Context { return src.callCtx }

// lockPinned returns a coded column with the table locked for reading.
func (src *source) lockPinned(c abi.Column, name string) column {
	key := columnKey{kindLabel, name}
	switch c {
	case abi.ColumnID, abi.ColumnIDOrder:
		key = columnKey{kind: kindID}
	case abi.ColumnSet:
		key.kind = kindSet
	}
	for _, p := range src.pinned {
		if p.key == key {
			src.table.mu.RLock()
			return p.column
		}
	}
	found := lockColumn[column](src.table, src.grid, key)
	if len(src.pinned) < maxPinned {
		src.pinned = append(src.pinned, pin{key, found})
	}
	return found
}

// maxPinned keeps a plugin that asks for endless names from holding a column for each.
const maxPinned = 256

func (src *source) lockDictionary(c abi.Column, name string) *dictionary {
	found := src.lockPinned(c, name)
	if sets, ok := found.(*setColumn); ok {
		return &sets.dictionary
	}
	labels, _ := found.(*labelColumn)
	return &labels.dictionary
}

func (src *source) Code(c abi.Column, name, text string) (uint32, bool) {
	d := src.lockDictionary(c, name)
	defer src.table.mu.RUnlock()
	code, ok := d.codeOf[text]
	return code, ok
}

func (src *source) Text(c abi.Column, name string, code uint32) (string, bool) {
	d := src.lockDictionary(c, name)
	defer src.table.mu.RUnlock()
	if code == 0 || int64(code) > int64(len(d.texts)) {
		return "", false
	}
	return d.texts[code-1], true
}

func (src *source) AppendField(dst []byte, f abi.Field, name string) ([]byte, bool) {
	le := binary.LittleEndian
	if f == abi.FieldID || f == abi.FieldTime || f == abi.FieldSeed || f == abi.FieldResources {
		src.observed.more = true
	}
	switch f {
	case abi.FieldID:
		return append(dst, src.request.ID...), true
	case abi.FieldCount:
		return le.AppendUint32(dst, uint32(src.remaining)), true
	case abi.FieldDemands:
		for _, d := range src.demands {
			dst = appendName(le.AppendUint64(dst, uint64(d.value)), d.name)
		}
		return dst, true
	case abi.FieldDemand:
		return le.AppendUint64(dst, uint64(src.demands.get(name))), true
	case abi.FieldLabel:
		value, ok := src.request.Labels[name]
		return append(dst, value...), ok
	case abi.FieldSpec:
		value, ok := src.request.Spec[name]
		src.step.specKeys.note(name)
		return append(dst, value...), ok
	case abi.FieldTime:
		return le.AppendUint64(dst, uint64(src.now)), true
	case abi.FieldSeed:
		return le.AppendUint64(dst, src.seed(src.step.Plugin, src.hook)), true
	case abi.FieldResources:
		return src.appendResources(dst, name), true
	case abi.FieldCause:
		if src.hook == abi.HookReleased {
			return le.AppendUint32(dst, uint32(src.cause)), true
		}
	}
	return dst, false
}

func appendName(dst []byte, name string) []byte {
	return append(binary.LittleEndian.AppendUint32(dst, uint32(len(name))), name...)
}

func (src *source) appendResources(dst []byte, prefix string) []byte {
	var names []string
	src.table.mu.RLock()
	for name := range src.table.listed {
		if strings.HasPrefix(name, prefix) {
			names = append(names, name)
		}
	}
	src.table.mu.RUnlock()
	slices.Sort(names)
	for _, name := range names {
		dst = appendName(dst, name)
	}
	return dst
}

// seed depends, in a seeded run, on nothing that pooling or timing could change.
func (src *source) seed(plugin string, hook abi.Hook) uint64 {
	if src.engine.options.Seed == nil {
		return rand.Uint64()
	}
	h := mix(*src.engine.options.Seed)
	for _, text := range [...]string{src.request.ID, plugin, string(hook)} {
		for i := range len(text) {
			h = mix(h ^ uint64(text[i]))
		}
		h = mix(h ^ math.MaxUint64)
	}
	return mix(mix(h^uint64(src.round)) ^ uint64(src.remaining))
}

// mix is a step of SplitMix64.
func mix(x uint64) uint64 {
	x += 0x9e3779b97f4a7c15
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}
