package conformance

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"

	"github.com/berth-scheduler/berth/abi"
	"github.com/berth-scheduler/berth/engine"
	"github.com/berth-scheduler/berth/sdk"
)

// usage records which columns and request fields a plugin has read. Candidates and requests
// are generated with the same names, so that any plugin finds the data that it looks for.
type usage struct {
	resources, metrics, requestLabels map[string]bool
	labels, sets                      map[string][]string // by name, the values that the plugin looked up
	// impureRead names something that the filter or score hook read and that a pure plugin may
	// not read, such as the time. It is empty if there was no such read.
	impureRead string
	// onlyFilterIsPure leaves the score hook out of that.
	onlyFilterIsPure bool
	// answered is true once any hook has returned something other than [sdk.ErrAbstain].
	answered bool
}

func newUsage() *usage {
	return &usage{
		resources: map[string]bool{"cpu": true, "memory": true}, metrics: map[string]bool{}, requestLabels: map[string]bool{},
		labels: map[string][]string{}, sets: map[string][]string{},
	}
}

// maxNames limits how many names of each kind, and how many values of each name, are recorded.
const maxNames = 64

func recordName[V any](names map[string]V, name string, value V) {
	if _, known := names[name]; known || name != "" && len(name) <= abi.MaxName && len(names) < maxNames {
		names[name] = value
	}
}

// A recordingSource forwards a plugin's reads to the real source, and records them.
type recordingSource struct {
	abi.Source
	*usage
	mustBePure bool // whether purity restricts the hook that is reading
}

func (s recordingSource) recordColumn(c abi.Column, name string, texts ...string) {
	switch c {
	case abi.ColumnCapacity, abi.ColumnTaken, abi.ColumnExactCapacity, abi.ColumnExactTaken, abi.ColumnFree:
		recordName(s.resources, name, true)
	case abi.ColumnMetric:
		recordName(s.metrics, name, true)
	case abi.ColumnLabel, abi.ColumnLabelOrder:
		recordName(s.labels, name, appendNewTexts(s.labels[name], texts))
	case abi.ColumnSet:
		recordName(s.sets, name, appendNewTexts(s.sets[name], texts))
	}
}

func appendNewTexts(known, more []string) []string {
	for _, text := range more {
		if !slices.Contains(known, text) && len(known) < maxNames && len(text) <= abi.MaxName {
			known = append(known, text)
		}
	}
	return known
}

func (s recordingSource) Float64s(c abi.Column, name string, dst []float64) bool {
	s.recordColumn(c, name)
	return s.Source.Float64s(c, name, dst)
}

func (s recordingSource) Int64s(c abi.Column, name string, dst []int64) bool {
	s.recordColumn(c, name)
	return s.Source.Int64s(c, name, dst)
}

func (s recordingSource) Uint32s(c abi.Column, name string, dst []uint32) int {
	s.recordColumn(c, name)
	return s.Source.Uint32s(c, name, dst)
}

func (s recordingSource) Code(c abi.Column, name, text string) (uint32, bool) {
	s.recordColumn(c, name, text)
	return s.Source.Code(c, name, text)
}

func (s recordingSource) Members(q abi.MemberQuery, dst []uint32) {
	s.recordColumn(abi.ColumnLabel, q.Over)
	if q.Over != "" && s.mustBePure {
		s.impureRead = "the members of a domain"
	}
	s.Source.Members(q, dst)
}

func (s recordingSource) AppendField(dst []byte, f abi.Field, name string) ([]byte, bool) {
	if what, ok := map[abi.Field]string{abi.FieldID: "the request's id", abi.FieldTime: "the time", abi.FieldSeed: "random numbers", abi.FieldWithFull: "the full candidates"}[f]; ok && s.mustBePure {
		s.impureRead = what
	}
	switch f {
	case abi.FieldLabel:
		recordName(s.requestLabels, name, true)
	case abi.FieldResources:
		recordName(s.resources, name+"0", true)
	}
	return s.Source.AppendField(dst, f, name)
}

// A recordingInstance wraps a plugin's instance, so that its filter, score, pick and allocate
// hooks read through a recordingSource.
type recordingInstance struct {
	sdk.Instance
	*usage
	batch sdk.Batch
}

// record returns a copy of the plugin whose reads are recorded in u.
func (u *usage) record(p sdk.Plugin) sdk.Plugin {
	u.onlyFilterIsPure = p.Manifest.PureFilter && p.Manifest.Class != abi.Pure
	return sdk.Plugin{Manifest: p.Manifest, Start: func(ctx context.Context, c sdk.Config) (*sdk.Instance, error) {
		in, err := p.Start(ctx, c)
		if err != nil {
			return nil, err
		}
		w := &recordingInstance{Instance: *in, usage: u}
		in.Filter, in.Scorer, in.Picker, in.Allocator = w, w, w, w
		return in, nil
	}}
}

func (w *recordingInstance) recordingBatch(b *sdk.Batch, mustBePure bool) *sdk.Batch {
	w.batch.Reset(recordingSource{b.Source(), w.usage, mustBePure}, b.Len())
	return &w.batch
}

func (w *recordingInstance) Filter(b *sdk.Batch, v *sdk.Verdicts) error {
	return w.recordOutcome(w.Instance.Filter.Filter(w.recordingBatch(b, true), v))
}
func (w *recordingInstance) Score(b *sdk.Batch, s []float64) error {
	return w.recordOutcome(w.Scorer.Score(w.recordingBatch(b, !w.onlyFilterIsPure), s))
}

func (w *recordingInstance) Pick(b *sdk.Batch, p *sdk.Picks) error {
	return w.recordOutcome(w.Picker.Pick(w.recordingBatch(b, false), p))
}

func (w *recordingInstance) Allocate(b *sdk.Batch) ([]sdk.Allocation, error) {
	allocations, err := w.Allocator.Allocate(w.recordingBatch(b, false))
	return allocations, w.recordOutcome(err)
}

func (w *recordingInstance) recordOutcome(outcome error) error {
	w.answered = w.answered || !errors.Is(outcome, sdk.ErrAbstain)
	return outcome
}

func sortedKeys[V any](names map[string]V) []string { return slices.Sorted(maps.Keys(names)) }

// candidates generates n candidates, the same ones on every call. Metrics are between 0 and 1,
// and mostly near 0. A label's value is a small number, or a value that the plugin has looked
// up.
func (u *usage) candidates(n int) []engine.Candidate {
	r := rand.New(rand.NewPCG(1, 2))
	text := func(asked []string) string {
		if k := r.IntN(4 + 4*len(asked)); k >= 4 {
			return asked[k%len(asked)]
		}
		return strconv.Itoa(r.IntN(8))
	}
	all := make([]engine.Candidate, n)
	for k := range all {
		c := engine.Candidate{
			ID: fmt.Sprint("candidate-", k), Capacity: engine.Resources{}, Used: engine.Resources{},
			Metrics: map[string]float64{}, Labels: map[string]string{}, Sets: map[string][]string{},
		}
		for _, name := range sortedKeys(u.resources) {
			capacity := int64(16) << r.IntN(4)
			c.Capacity[name], c.Used[name] = sdk.Units(capacity), sdk.Milli(r.Int64N(capacity*500))
		}
		for _, name := range sortedKeys(u.metrics) {
			c.Metrics[name] = r.Float64() * r.Float64() * r.Float64()
		}
		for _, name := range sortedKeys(u.labels) {
			c.Labels[name] = text(u.labels[name])
		}
		for _, name := range sortedKeys(u.sets) {
			for range r.IntN(3) {
				c.Sets[name] = append(c.Sets[name], text(u.sets[name]))
			}
		}
		all[k] = c
	}
	return all
}

// request completes the user's sample request. It adds an id, a default demand if there is
// none, and each missing label that the plugin has read.
func (u *usage) request(sample engine.Request) engine.Request {
	r := engine.Request{ID: "request", Count: sample.Count, Demand: sample.Demand, Roles: slices.Clone(sample.Roles), Spec: sample.Spec, Labels: map[string]string{}}
	if r.Demand == nil && r.Roles == nil {
		r.Demand = engine.Resources{"cpu": sdk.Milli(1500), "memory": sdk.Units(2)}
	}
	for _, role := range r.AllRoles() {
		for name := range role.Demand {
			recordName(u.resources, name, true)
		}
	}
	for name := range u.requestLabels {
		r.Labels[name] = "1"
	}
	maps.Copy(r.Labels, sample.Labels)
	return r
}
