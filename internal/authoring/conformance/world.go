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

// interests is what a plugin has been seen to ask for. Candidates are generated
// with those very names, so that any plugin gets something to work on.
type interests struct {
	resources, metrics, requestLabels map[string]bool
	labels, sets                      map[string][]string // the texts that it looked up
	// impure is something that a filter or a scorer read, and a pure one may not.
	impure string
	// answered means that some hook has done other than abstain.
	answered bool
}

func newInterests() *interests {
	return &interests{
		resources: map[string]bool{"cpu": true, "memory": true}, metrics: map[string]bool{}, requestLabels: map[string]bool{},
		labels: map[string][]string{}, sets: map[string][]string{},
	}
}

const maxNames = 64 // of each kind

func note[V any](names map[string]V, name string, value V) {
	if _, known := names[name]; known || name != "" && len(name) <= abi.MaxName && len(names) < maxNames {
		names[name] = value
	}
}

// A spy passes on what a plugin asks of its source, and takes notes.
type spy struct {
	abi.Source
	*interests
	judging bool // the hook is filter or score
}

func (s spy) column(c abi.Column, name string, texts ...string) {
	switch c {
	case abi.ColumnCapacity, abi.ColumnTaken, abi.ColumnExactCapacity, abi.ColumnExactTaken:
		note(s.resources, name, true)
	case abi.ColumnMetric:
		note(s.metrics, name, true)
	case abi.ColumnLabel, abi.ColumnLabelOrder:
		note(s.labels, name, withTexts(s.labels[name], texts))
	case abi.ColumnSet:
		note(s.sets, name, withTexts(s.sets[name], texts))
	}
}

func withTexts(known, more []string) []string {
	for _, text := range more {
		if !slices.Contains(known, text) && len(known) < maxNames && len(text) <= abi.MaxName {
			known = append(known, text)
		}
	}
	return known
}

func (s spy) Float64s(c abi.Column, name string, dst []float64) bool {
	s.column(c, name)
	return s.Source.Float64s(c, name, dst)
}

func (s spy) Int64s(c abi.Column, name string, dst []int64) bool {
	s.column(c, name)
	return s.Source.Int64s(c, name, dst)
}

func (s spy) Uint32s(c abi.Column, name string, dst []uint32) int {
	s.column(c, name)
	return s.Source.Uint32s(c, name, dst)
}

func (s spy) Code(c abi.Column, name, text string) (uint32, bool) {
	s.column(c, name, text)
	return s.Source.Code(c, name, text)
}

func (s spy) Members(q abi.MemberQuery, dst []uint32) {
	if s.column(abi.ColumnLabel, q.Over); q.Over != "" && s.judging {
		s.impure = "the members of a domain"
	}
	s.Source.Members(q, dst)
}

func (s spy) AppendField(dst []byte, f abi.Field, name string) ([]byte, bool) {
	if what, ok := map[abi.Field]string{abi.FieldID: "the request's id", abi.FieldTime: "the time", abi.FieldSeed: "random numbers"}[f]; ok && s.judging {
		s.impure = what
	}
	switch f {
	case abi.FieldLabel:
		note(s.requestLabels, name, true)
	case abi.FieldResources:
		note(s.resources, name+"0", true)
	}
	return s.Source.AppendField(dst, f, name)
}

// A watched instance has a spy in each batch of the hooks that shape a decision.
type watched struct {
	sdk.Instance
	*interests
	batch sdk.Batch
}

func (i *interests) watch(p sdk.Plugin) sdk.Plugin {
	return sdk.Plugin{Manifest: p.Manifest, Start: func(ctx context.Context, c sdk.Config) (*sdk.Instance, error) {
		in, err := p.Start(ctx, c)
		if err != nil {
			return nil, err
		}
		w := &watched{Instance: *in, interests: i}
		in.Filter, in.Scorer, in.Picker, in.Allocator = w, w, w, w
		return in, nil
	}}
}

func (w *watched) spyOn(b *sdk.Batch, judging bool) *sdk.Batch {
	w.batch.Reset(spy{b.Source(), w.interests, judging}, b.Len())
	return &w.batch
}

func (w *watched) Filter(b *sdk.Batch, v *sdk.Verdicts) error {
	return w.note(w.Instance.Filter.Filter(w.spyOn(b, true), v))
}
func (w *watched) Score(b *sdk.Batch, s []float64) error {
	return w.note(w.Scorer.Score(w.spyOn(b, true), s))
}

func (w *watched) Pick(b *sdk.Batch, p *sdk.Picks) error {
	return w.note(w.Picker.Pick(w.spyOn(b, false), p))
}

func (w *watched) Allocate(b *sdk.Batch) ([]sdk.Allocation, error) {
	allocations, err := w.Allocator.Allocate(w.spyOn(b, false))
	return allocations, w.note(err)
}

func (w *watched) note(outcome error) error {
	w.answered = w.answered || !errors.Is(outcome, sdk.ErrAbstain)
	return outcome
}

func sorted[V any](names map[string]V) []string { return slices.Sorted(maps.Keys(names)) }

// candidates generates the same candidates each time. Metrics lie from 0 to 1,
// with many near 0; a label is a small number or a text that the plugin looked up.
func (i *interests) candidates(n int) []engine.Candidate {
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
		for _, name := range sorted(i.resources) {
			capacity := int64(16) << r.IntN(4)
			c.Capacity[name], c.Used[name] = sdk.Units(capacity), sdk.Milli(r.Int64N(capacity*500))
		}
		for _, name := range sorted(i.metrics) {
			c.Metrics[name] = r.Float64() * r.Float64() * r.Float64()
		}
		for _, name := range sorted(i.labels) {
			c.Labels[name] = text(i.labels[name])
		}
		for _, name := range sorted(i.sets) {
			for range r.IntN(3) {
				c.Sets[name] = append(c.Sets[name], text(i.sets[name]))
			}
		}
		all[k] = c
	}
	return all
}

// request fills in a sample with what it lacks.
func (i *interests) request(sample engine.Request) engine.Request {
	r := engine.Request{ID: "request", Count: sample.Count, Demand: sample.Demand, Spec: sample.Spec, Labels: map[string]string{}}
	if r.Demand == nil {
		r.Demand = engine.Resources{"cpu": sdk.Milli(1500), "memory": sdk.Units(2)}
	}
	for name := range r.Demand {
		note(i.resources, name, true)
	}
	for name := range i.requestLabels {
		r.Labels[name] = "1"
	}
	maps.Copy(r.Labels, sample.Labels)
	return r
}
