package engine_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-scheduler/berth/engine"
	labelselector "github.com/berth-scheduler/berth/plugins-wasm/label-selector"
	"github.com/berth-scheduler/berth/sdk"
)

func zoned(id, zone string, gpu int64) engine.Candidate {
	return engine.Candidate{ID: id, Labels: map[string]string{"zone": zone}, Capacity: gpus(gpu)}
}

func inZoneA(t *testing.T) *engine.Plugin {
	return started(t, "label-selector", labelselector.Plugin(), `{"selector": {"zone": "a"}}`)
}

func TestARefusalCountsItsReasons(t *testing.T) {
	r := setUp(t, filters(inZoneA(t)), zoned("1", "b", 1), zoned("2", "a", 0), engine.Candidate{ID: "3"})
	refusal := &engine.Refusal{Seq: 3, Members: 1, Candidates: 3, Causes: []engine.Cause{
		{By: "capacity", Reason: "insufficient gpu", Resource: "gpu", Candidates: 2, LiftedBy: engine.LiftLoad},
		{By: "label-selector", Reason: "zone is not a", Candidates: 1, LiftedBy: engine.LiftDescription},
	}}
	assert.Equal(t, engine.Decision{Request: "r", Status: "unschedulable", Reason: "0 of 3 candidates fit: 2 insufficient gpu, 1 zone is not a", Refusal: refusal}, r.decide(job("r", 1, 1)))
	assert.Equal(t, "there are no candidates", setUp(t, engine.Profile{}).decide(job("r", 1, 1)).Reason)
}

func TestAnExplanationAccountsForEveryCandidateAndChangesNothing(t *testing.T) {
	profile := filters(inZoneA(t))
	profile.Scorers = []engine.Scorer{
		{Plugin: plugin(t, "x", scoring(map[string]float64{"low": 0.5, "high": 1, "also": 1}))},
		{Plugin: plugin(t, "y", scoring(map[string]float64{"high": 0.5, "also": 0.5})), Scoring: engine.Scoring{Weight: new(3.0)}},
	}
	drained := zoned("drained", "a", 1)
	drained.Cordoned = true
	r := newRig(t, engine.Options{Seed: new(uint64(7))}, profile, zoned("far", "b", 1), zoned("low", "a", 1), zoned("full", "a", 0),
		zoned("high", "a", 1), zoned("also", "a", 1), drained, zoned("shunned", "a", 1), zoned("unlisted", "a", 1), zoned("gone", "a", 1))
	_, err := r.Remove("gone")
	require.NoError(t, err)
	request := job("r", 1, 1)
	request.Only, request.Exclude = []string{"far", "low", "full", "high", "also", "drained", "shunned", "gone", "unknown"}, []string{"shunned"}

	text, err := json.Marshal(r.place(request, engine.Explain(), engine.DryRun()).Explain)
	require.NoError(t, err)
	assert.JSONEq(t, `{"candidates": [
		{"id": "high", "total": 0.625, "scores": {"x": {"raw": 1, "score": 1, "weight": 1}, "y": {"raw": 0.5, "score": 0.5, "weight": 3}}},
		{"id": "also", "total": 0.625, "scores": {"x": {"raw": 1, "score": 1, "weight": 1}, "y": {"raw": 0.5, "score": 0.5, "weight": 3}}},
		{"id": "low", "total": 0.125, "scores": {"x": {"raw": 0.5, "score": 0.5, "weight": 1}, "y": {"raw": 0, "score": 0, "weight": 3}}},
		{"id": "far", "rejected_by": "label-selector", "reason": "zone is not a"},
		{"id": "full", "rejected_by": "capacity", "reason": "insufficient gpu"},
		{"id": "drained", "rejected_by": "cordon", "reason": "cordoned"},
		{"id": "shunned", "rejected_by": "request", "reason": "excluded"},
		{"id": "unlisted", "rejected_by": "request", "reason": "not listed in only"}]}`, string(text))
	for i := range 50 {
		request.ID = fmt.Sprint(i)
		assert.Equal(t, r.place(request, engine.DryRun()).Placements, r.place(request, engine.DryRun(), engine.Explain()).Placements)
	}
}

func TestAnEmptyOnlyAllowsNothing(t *testing.T) {
	d := setUp(t, engine.Profile{}, bare("a")...).decide(engine.Request{ID: "r", Only: []string{}})
	assert.Equal(t, "0 of 1 candidates fit: 1 not listed in only", d.Reason)
}

func TestEachFilterSeesTheSurvivorsOfTheOneBefore(t *testing.T) {
	var seen [][]string
	dropFirst := filterFunc(func(b *sdk.Batch, v *sdk.Verdicts) error {
		seen = append(seen, ids(b))
		v.Reject(0, "first\nin line")
		return nil
	})
	d := setUp(t, filters(plugin(t, "1", dropFirst), plugin(t, "2", dropFirst), plugin(t, "3", dropFirst)), bare("a", "b")...).decide(engine.Request{ID: "r"})
	assert.Equal(t, [][]string{{"a", "b"}, {"b"}}, seen)
	assert.Equal(t, "0 of 2 candidates fit: 2 first in line", d.Reason)
}

func TestFiltersLowerRoomAndNeverRaiseIt(t *testing.T) {
	limit := func(limits ...int) filterFunc {
		return func(_ *sdk.Batch, v *sdk.Verdicts) error {
			for i, members := range limits {
				v.LimitRoom(i, members)
			}
			return nil
		}
	}
	var room []uint32
	profile := filters(plugin(t, "1", limit(0, 2, 9, 5)), plugin(t, "2", limit(3, 9, 1)))
	profile.Picker.Plugin = plugin(t, "p", pickFunc(func(b *sdk.Batch, _ *sdk.Picks) error {
		room = slices.Clone(b.Room())
		return sdk.Refuse("seen enough")
	}))
	d := setUp(t, profile, node("a", 8), node("b", 8), node("c", 8), node("d", 8)).decide(job("r", 3, 2))
	assert.Equal(t, []uint32{2, 4, 1}, room)
	refusal := &engine.Refusal{Seq: 4, Members: 3, Candidates: 4, Causes: []engine.Cause{{By: "p", Reason: "seen enough", LiftedBy: anyChange}}}
	assert.Equal(t, engine.Decision{Request: "r", Status: "unschedulable", Reason: "seen enough", Refusal: refusal}, d)
}

func TestAWrongPickIsAFaultAndReservesNothing(t *testing.T) {
	for want, pick := range map[string]func(*sdk.Picks){
		"picked candidate 2 of a batch of 2":                func(p *sdk.Picks) { p.Place(2, 1) },
		"picked candidate -1":                               func(p *sdk.Picks) { p.Place(-1, 1) },
		"want at least 1 in each":                           func(p *sdk.Picks) { p.Place(0, 0) },
		"at most 3 in all":                                  func(p *sdk.Picks) { p.Place(0, 2); p.Place(1, 2) },
		"picked candidate 1 twice":                          func(p *sdk.Picks) { p.Place(1, 1); p.Place(1, 1) },
		`placed 3 members on "a", which has room for fewer`: func(p *sdk.Picks) { p.Place(0, 3) },
		"named candidate 7 of a batch of 2 as a fallback":   func(p *sdk.Picks) { p.Place(0, 1); p.FallBack(7) },
	} {
		profile := picker(plugin(t, "p", pickFunc(func(_ *sdk.Batch, p *sdk.Picks) error { pick(p); return nil })))
		r := setUp(t, profile, node("a", 2), node("b", 2))
		_, err := r.Schedule(t.Context(), job("r", 3, 1))
		var fault *sdk.Fault
		require.ErrorAs(t, err, &fault, want)
		assert.Equal(t, sdk.FaultMalformed, fault.Kind)
		assert.ErrorContains(t, err, want)
		assert.Empty(t, r.Reservations("", engine.Page{}))
	}
}

func TestOnErrorSaysWhatTheRequestGets(t *testing.T) {
	broken := plugin(t, "broken",
		filterFunc(func(_ *sdk.Batch, v *sdk.Verdicts) error { v.Reject(1, "half done"); panic("oops") }),
		scoreFunc(func(_ *sdk.Batch, s []float64) error { s[0] = 1; return errors.New("no data") }),
		pickFunc(func(_ *sdk.Batch, p *sdk.Picks) error { p.Place(0, 1); return errors.New("no idea") }))
	preferB := engine.Scorer{Plugin: plugin(t, "x", scoring(map[string]float64{"b": 0.1}))}
	decide := func(p engine.Profile) engine.Decision {
		p.Scorers = append(p.Scorers, preferB)
		return setUp(t, p, bare("a", "b")...).decide(engine.Request{ID: "r"})
	}
	assert.Equal(t, "filter broken: panic: oops", decide(filters(broken)).Reason)
	assert.Equal(t, "picker broken: no idea", decide(picker(broken)).Reason)
	assert.Equal(t, "scorer broken: no data", decide(scorers(engine.Scorer{Plugin: broken, OnError: "fail"})).Reason)

	assert.Equal(t, engine.Decision{
		Request: "r", Status: "placed", Placements: []engine.Placement{{Candidate: "b", Count: 1, Score: 0.1}},
		Warnings: []string{"filter broken was skipped: panic: oops", "scorer broken was skipped: no data", "picker broken was skipped: no idea"},
	}, decide(engine.Profile{
		Filters: []engine.Filter{{Plugin: broken, OnError: "skip"}}, Scorers: []engine.Scorer{{Plugin: broken}}, Picker: engine.Picker{Plugin: broken, OnError: "skip"},
	}))
}

func TestABadRequestIsAnErrorThatLeavesThePluginHealthy(t *testing.T) {
	x := plugin(t, "x", scoreFunc(func(*sdk.Batch, []float64) error { return sdk.BadRequest("spec.x: nonsense") }))
	_, err := setUp(t, scorers(engine.Scorer{Plugin: x, OnError: "skip"}), bare("a")...).Schedule(t.Context(), engine.Request{ID: "r"})
	require.ErrorIs(t, err, engine.ErrInvalid)
	require.EqualError(t, err, "scorer x: spec.x: nonsense")
	assert.Zero(t, x.Health())
}

func TestAScorerThatKeepsFailingIsRested(t *testing.T) {
	var c clock
	calls, broken := 0, true
	x := plugin(t, "x", scoreFunc(func(*sdk.Batch, []float64) error {
		if calls++; broken {
			panic("oops")
		}
		return nil
	}))
	r := newRig(t, engine.Options{Now: c.now}, scorers(engine.Scorer{Plugin: x}), bare("a")...)
	warnings := func() (last []string) {
		for range 20 {
			last = r.place(engine.Request{ID: "r"}, engine.DryRun()).Warnings
		}
		return last
	}
	assert.Equal(t, []string{"scorer x was skipped: it is resting after repeated failures, the last being: panic: oops"}, warnings())
	assert.Equal(t, 5, calls)
	assert.Equal(t, c.now().Add(time.Second).UTC(), x.Health().RestingUntil)

	c.advance(time.Second)
	warnings()
	assert.Equal(t, 6, calls, "one request tries it")

	broken = false
	c.advance(2 * time.Second)
	assert.Empty(t, warnings())
	assert.Equal(t, engine.Health{Faults: 6, LastFault: "panic: oops"}, x.Health())
}

func TestACancelledDecisionReservesNothing(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	p := plugin(t, "p", pickFunc(func(_ *sdk.Batch, p *sdk.Picks) error { cancel(); p.Place(0, 1); return nil }))
	r := setUp(t, picker(p), node("a", 1))
	_, err := r.Schedule(ctx, job("r", 1, 1))
	require.ErrorIs(t, err, context.Canceled)
	assert.Zero(t, r.state("a").Members)
	assert.Zero(t, p.Health())
}

func TestInvalidRequestsAreRefusedByName(t *testing.T) {
	r := setUp(t, engine.Profile{}, bare("a")...)
	spec := func(text string) map[string]json.RawMessage {
		return map[string]json.RawMessage{"k": json.RawMessage(text)}
	}
	for want, request := range map[string]engine.Request{
		"id is missing":                    {},
		"id has 1025 bytes":                {ID: strings.Repeat("x", 1025)},
		"id is not valid UTF-8":            {ID: "\xff"},
		"count is -1":                      {ID: "r", Count: -1},
		"count is 100001":                  {ID: "r", Count: 100_001},
		"ttl is -1ns":                      {ID: "r", TTL: -1},
		`demand["gpu"] is out of range`:    {ID: "r", Demand: gpus(-1)},
		`spec["k"] is not valid JSON`:      {ID: "r", Spec: spec("{")},
		`spec["k"] is nested over 64 deep`: {ID: "r", Spec: spec(strings.Repeat("[", 65) + strings.Repeat("]", 65))},
		"spec has 1048577 bytes":           {ID: "r", Spec: spec(strings.Repeat("1", 1<<20+1))},
		"labels has a key that is empty":   {ID: "r", Labels: map[string]string{"": "x"}},
		`there is no profile "gold"; the profiles are: default`: {ID: "r", Profile: "gold"},
	} {
		_, err := r.Schedule(t.Context(), request)
		require.ErrorIs(t, err, engine.ErrInvalid, want)
		assert.ErrorContains(t, err, want)
	}
	r.place(engine.Request{ID: "r", Spec: spec(`"\"` + strings.Repeat("[", 100) + `"`)})
}

func TestTheObserverHearsOfCallsFaultsAndDecisions(t *testing.T) {
	var heard []string
	say := func(format string, args ...any) { heard = append(heard, fmt.Sprintf(format, args...)) }
	r := newRig(t, engine.Options{Observer: engine.Observer{
		Decided:   func(e engine.DecisionEvent) { say("%s %s %v", e.Profile, e.Status, e.Duration > 0) },
		Called:    func(e engine.CallEvent) { say("%s %s %d", e.Plugin, e.Hook, e.Candidates) },
		Faulted:   func(e engine.FaultEvent) { say("%s %s", e.Plugin, e.Fault.Kind) },
		Restarted: func(e engine.PluginRef) { say("%s restarted", e.Plugin) },
	}}, filters(plugin(t, "f", filterFunc(func(b *sdk.Batch, _ *sdk.Verdicts) error {
		if b.Request().ID() == "bad" {
			panic("oops")
		}
		return nil
	}))), bare("a", "b")...)
	r.decide(engine.Request{ID: "bad"})
	r.decide(engine.Request{ID: "good"})
	assert.Equal(t, []string{"f filter 2", "f trap", "default error true", "f restarted", "f filter 2", "default placed true"}, heard)
}

func TestNewProfilesWaitForCyclesOnTheOld(t *testing.T) {
	entered, proceed := make(chan struct{}), make(chan struct{})
	r := setUp(t, filters(plugin(t, "slow", filterFunc(func(_ *sdk.Batch, v *sdk.Verdicts) error {
		close(entered)
		<-proceed
		v.Reject(0, "old")
		return nil
	}))), bare("a")...)
	var old engine.Decision
	replaced := make(chan struct{})
	atOnce(3, func(i int) {
		if i == 0 {
			old = r.decide(engine.Request{ID: "old"})
			return
		}
		if <-entered; i == 1 {
			assert.NoError(t, r.SetProfiles(map[string]engine.Profile{"new": {}}))
			close(replaced)
			return
		}
		for r.decide(engine.Request{ID: "r", Profile: "new"}).Status != engine.StatusPlaced {
			time.Sleep(time.Millisecond)
		}
		select {
		case <-replaced:
			t.Error("SetProfiles returned before the old cycle ended")
		default:
		}
		close(proceed)
	})
	assert.Contains(t, old.Reason, "old")

	r.Close()
	_, err := r.Schedule(t.Context(), engine.Request{ID: "late", Profile: "new"})
	require.ErrorIs(t, err, engine.ErrClosed)
}

func TestAScorerIsRestedHoweverItHangs(t *testing.T) {
	for name, c := range map[string]struct {
		patience time.Duration
		hooks    func(hang func(*sdk.Batch, []float64) error) []any
	}{
		"past the caller's deadline": {20 * time.Millisecond, func(hang func(*sdk.Batch, []float64) error) []any { return []any{scoreFunc(hang)} }},
		"in its second hook":         {time.Hour, func(hang func(*sdk.Batch, []float64) error) []any { return []any{scoring(nil), normalizeFunc(hang)} }},
	} {
		var hangs atomic.Int64
		x := plugin(t, "x", c.hooks(func(b *sdk.Batch, _ []float64) error {
			hangs.Add(1)
			select {
			case <-b.Context().Done():
				return b.Context().Err()
			case <-time.After(50 * time.Millisecond):
				return &sdk.Fault{Kind: sdk.FaultDeadline, Message: "too slow"}
			}
		})...)
		r := newRig(t, engine.Options{Now: new(clock).now}, scorers(engine.Scorer{Plugin: x}), bare("a")...)
		atOnce(50, func(int) {
			for range 8 {
				ctx, cancel := context.WithTimeout(t.Context(), c.patience)
				_, _ = r.Schedule(ctx, engine.Request{ID: "r"}, engine.DryRun())
				cancel()
			}
		})
		assert.LessOrEqual(t, hangs.Load(), int64(5+max(4, runtime.GOMAXPROCS(0))), name)
		assert.Contains(t, r.place(engine.Request{ID: "r"}).Warnings[0], "resting", name)
	}
}
