package engine_test

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/berth-scheduler/berth/abi"
	"github.com/berth-scheduler/berth/engine"
	"github.com/berth-scheduler/berth/sdk"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type (
	filterFunc    func(*sdk.Batch, *sdk.Verdicts) error
	scoreFunc     func(*sdk.Batch, []float64) error
	normalizeFunc func(*sdk.Batch, []float64) error
	pickFunc      func(*sdk.Batch, *sdk.Picks) error
	allocateFunc  func(*sdk.Batch) ([]sdk.Allocation, error)
	// listenFunc hears of a placement with the cause 0.
	listenFunc func(*sdk.Batch, sdk.Cause) error
)

func (f filterFunc) Filter(b *sdk.Batch, v *sdk.Verdicts) error        { return f(b, v) }
func (f scoreFunc) Score(b *sdk.Batch, s []float64) error              { return f(b, s) }
func (f normalizeFunc) Normalize(b *sdk.Batch, s []float64) error      { return f(b, s) }
func (f pickFunc) Pick(b *sdk.Batch, p *sdk.Picks) error               { return f(b, p) }
func (f allocateFunc) Allocate(b *sdk.Batch) ([]sdk.Allocation, error) { return f(b) }
func (f listenFunc) Placed(b *sdk.Batch) error                         { return f(b, 0) }
func (f listenFunc) Released(b *sdk.Batch, cause sdk.Cause) error      { return f(b, cause) }

// plugin makes a native plugin of functions of the types above.
func plugin(t require.TestingT, name string, hooks ...any) *engine.Plugin {
	m, in := abi.Manifest{ABI: abi.Version, Name: name}, sdk.Instance{}
	for _, hook := range hooks {
		switch f := hook.(type) {
		case filterFunc:
			in.Filter, m.Hooks = f, append(m.Hooks, abi.HookFilter)
		case scoreFunc:
			in.Scorer, m.Hooks = f, append(m.Hooks, abi.HookScore)
		case normalizeFunc:
			in.Normalizer, m.Hooks = f, append(m.Hooks, abi.HookNormalize)
		case pickFunc:
			in.Picker, m.Hooks = f, append(m.Hooks, abi.HookPick)
		case allocateFunc:
			in.Allocator, m.Hooks = f, append(m.Hooks, abi.HookAllocate)
		case listenFunc:
			in.PlacementListener, in.ReleaseListener, m.Class = f, f, abi.Stateful
			m.Hooks = append(m.Hooks, abi.HookPlaced, abi.HookReleased)
		case abi.Class:
			m.Class = f
		case abi.Manifest:
			m.Shortlist = f.Shortlist
		case abi.Range:
			m.Range = &f
		default:
			panic(fmt.Sprintf("%T is no hook", hook))
		}
	}
	start := func(context.Context, sdk.Config) (*sdk.Instance, error) { return new(in), nil }
	return started(t, name, sdk.Plugin{Manifest: m, Start: start}, "")
}

func started(t require.TestingT, name string, definition sdk.Plugin, config string) *engine.Plugin {
	p, err := engine.NewPlugin(context.Background(), name, definition, sdk.Config(config))
	require.NoError(t, err)
	return p
}

var passAll = filterFunc(func(*sdk.Batch, *sdk.Verdicts) error { return nil })

func ids(b *sdk.Batch) (ids []string) {
	for _, code := range b.IDs().Codes() {
		ids = append(ids, b.IDs().Text(code))
	}
	return ids
}

// scoring gives each candidate the score listed under its id.
func scoring(byID map[string]float64) scoreFunc {
	return func(b *sdk.Batch, scores []float64) error {
		for i, id := range ids(b) {
			scores[i] = byID[id]
		}
		return nil
	}
}

func filters(plugins ...*engine.Plugin) (p engine.Profile) {
	for _, each := range plugins {
		p.Filters = append(p.Filters, engine.Filter{Plugin: each})
	}
	return p
}

func scorers(s ...engine.Scorer) engine.Profile { return engine.Profile{Scorers: s} }

func picker(p *engine.Plugin) engine.Profile { return engine.Profile{Picker: engine.Picker{Plugin: p}} }

type rig struct {
	*engine.Engine
	t require.TestingT
	// sequential is set if no other goroutine uses the engine.
	sequential bool
}

func newRig(t require.TestingT, o engine.Options, p engine.Profile, candidates ...engine.Candidate) rig {
	e := engine.New(o)
	require.NoError(t, e.SetProfiles(map[string]engine.Profile{"default": p}))
	require.NoError(t, e.Put(candidates...))
	return rig{Engine: e, t: t}
}

func setUp(t require.TestingT, p engine.Profile, candidates ...engine.Candidate) rig {
	return newRig(t, engine.Options{}, p, candidates...)
}

// decide is safe in any goroutine.
func (r rig) decide(request engine.Request, options ...engine.Option) engine.Decision {
	d, err := r.Schedule(context.Background(), request, options...)
	assert.Equal(r.t, d.Status == engine.StatusError, err != nil)
	return d
}

func (r rig) place(request engine.Request, options ...engine.Option) engine.Decision {
	d := r.decide(request, options...)
	require.Equal(r.t, engine.StatusPlaced, d.Status, d.Reason)
	return d
}

func (r rig) state(id string) engine.CandidateState {
	state, err := r.Candidate(id)
	require.NoError(r.t, err)
	return state
}

func (r rig) totals() map[string]float64 {
	evaluation, err := r.Evaluate(context.Background(), engine.Request{ID: "r"})
	require.NoError(r.t, err)
	totals := map[string]float64{}
	for _, v := range evaluation.Candidates {
		totals[v.ID] = *v.Total
	}
	return totals
}

func bare(ids ...string) (candidates []engine.Candidate) {
	for _, id := range ids {
		candidates = append(candidates, engine.Candidate{ID: id})
	}
	return candidates
}

func gpus(n int64) engine.Resources { return engine.Resources{"gpu": sdk.Units(n)} }

func node(id string, gpu int64) engine.Candidate {
	return engine.Candidate{ID: id, Capacity: gpus(gpu)}
}

func job(id string, count int, gpu int64) engine.Request {
	return engine.Request{ID: id, Count: count, Demand: gpus(gpu)}
}

func counts(placements []engine.Placement) map[string]int {
	on := map[string]int{}
	for _, p := range placements {
		on[p.Candidate] += p.Count
	}
	return on
}

// atOnce runs n functions from a common start, and waits for them.
func atOnce(n int, f func(i int)) {
	var running sync.WaitGroup
	start := make(chan struct{})
	for i := range n {
		running.Go(func() {
			<-start
			f(i)
		})
	}
	close(start)
	running.Wait()
}

type clock struct{ elapsed atomic.Int64 }

func (c *clock) now() time.Time          { return time.Unix(1_800_000_000, c.elapsed.Load()) }
func (c *clock) advance(d time.Duration) { c.elapsed.Add(int64(d)) }

const anyChange = engine.LiftLoad | engine.LiftDescription | engine.LiftMetrics | engine.LiftElsewhere
