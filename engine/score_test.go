package engine_test

import (
	"encoding/json"
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-scheduler/berth/abi"
	"github.com/berth-scheduler/berth/engine"
	"github.com/berth-scheduler/berth/plugins-wasm/metric"
	"github.com/berth-scheduler/berth/sdk"
)

var nan, inf = math.NaN(), math.Inf(1)

func TestScoresOutOfRangeAreClampedAndCounted(t *testing.T) {
	clamps := map[string]int{}
	r := newRig(t, engine.Options{Observer: engine.Observer{Clamped: func(e engine.ClampEvent) { clamps[e.Plugin] += e.Scores }}}, scorers(
		engine.Scorer{Plugin: plugin(t, "x", scoring(map[string]float64{"a": -0.08, "b": 8.02}))},
		engine.Scorer{Plugin: plugin(t, "y", scoring(map[string]float64{"a": 1, "b": 0})), Scoring: engine.Scoring{Weight: new(2.0)}},
	), bare("a", "b")...)
	assert.Equal(t, map[string]float64{"a": 2.0 / 3, "b": 1.0 / 3}, r.totals())
	assert.Equal(t, map[string]int{"x": 2}, clamps)
}

func TestScoresThatAreNotFiniteLoseInAnyOrder(t *testing.T) {
	for _, order := range [][]string{{"a", "b", "c"}, {"a", "c", "b"}, {"b", "a", "c"}, {"b", "c", "a"}, {"c", "a", "b"}, {"c", "b", "a"}} {
		r := setUp(t, scorers(engine.Scorer{Plugin: plugin(t, "x", scoring(map[string]float64{"a": nan, "b": 0.4, "c": -inf}))}), bare(order...)...)
		d := r.place(engine.Request{ID: "r"}, engine.Explain())
		assert.Equal(t, "b", d.Placements[0].Candidate)
		text, err := json.Marshal(d)
		require.NoError(t, err)
		assert.Contains(t, string(text), `{"id":"a","total":0,"scores":{"x":{"raw":null,"score":0,"weight":1}}}`)
	}
}

func TestScaling(t *testing.T) {
	const most = math.MaxFloat64
	minMax, byMax := engine.Scoring{Normalize: "min-max"}, engine.Scoring{Normalize: "max"}
	reversed := func(s engine.Scoring) engine.Scoring { s.Reverse = true; return s }
	for name, c := range map[string]struct {
		scoring   engine.Scoring
		raw, want [3]float64
		clamps    int
	}{
		"a range maps to 0 and 1":                 {engine.Scoring{Range: &abi.Range{100, 300}}, [3]float64{100, 150, 400}, [3]float64{0, 0.25, 1}, 1},
		"a range as wide as floats":               {engine.Scoring{Range: &abi.Range{-most, most}}, [3]float64{-most, 0, most}, [3]float64{0, 0.5, 1}, 0},
		"reverse comes after the clamp":           {engine.Scoring{Reverse: true}, [3]float64{-1, 0.25, 2}, [3]float64{1, 0.75, 0}, 2},
		"reverse leaves what is not finite at 0":  {engine.Scoring{Reverse: true}, [3]float64{nan, inf, -inf}, [3]float64{0, 0, 0}, 3},
		"min-max":                                 {minMax, [3]float64{-2, 0, 6}, [3]float64{0, 0.25, 1}, 0},
		"min-max of equals is 1":                  {minMax, [3]float64{7, 7, nan}, [3]float64{1, 1, 0}, 1},
		"min-max of equals is 1, reversed too":    {reversed(minMax), [3]float64{7, 7, 7}, [3]float64{1, 1, 1}, 0},
		"min-max doesn't overflow":                {minMax, [3]float64{-most, 0, most}, [3]float64{0, 0.5, 1}, 0},
		"min-max of the tiniest":                  {minMax, [3]float64{0, 5e-324, 1e-323}, [3]float64{0, 0.5, 1}, 0},
		"a missing price doesn't win":             {reversed(minMax), [3]float64{1, 3, nan}, [3]float64{1, 0, 0}, 1},
		"infinity takes no part in a maximum":     {byMax, [3]float64{inf, 4, 1}, [3]float64{0, 1, 0.25}, 1},
		"max clamps what is negative":             {byMax, [3]float64{-most, 1e-300, 0}, [3]float64{0, 1, 0}, 1},
		"max is 0 when nothing is above 0":        {byMax, [3]float64{0, -1, -2}, [3]float64{0, 0, 0}, 0},
		"max of zeros, reversed":                  {reversed(byMax), [3]float64{0, 0, nan}, [3]float64{1, 1, 0}, 1},
		"nothing finite":                          {minMax, [3]float64{nan, inf, nan}, [3]float64{0, 0, 0}, 3},
		"a host normalizer pays no heed to range": {engine.Scoring{Normalize: "max", Range: &abi.Range{0, 2}}, [3]float64{0, 5, 10}, [3]float64{0, 0.5, 1}, 0},
	} {
		t.Run(name, func(t *testing.T) {
			clamps := 0
			x := plugin(t, "x", scoring(map[string]float64{"a": c.raw[0], "b": c.raw[1], "c": c.raw[2]}))
			r := newRig(t, engine.Options{Observer: engine.Observer{Clamped: func(e engine.ClampEvent) { clamps += e.Scores }}},
				scorers(engine.Scorer{Plugin: x, Scoring: c.scoring}), bare("a", "b", "c")...)
			assert.Equal(t, map[string]float64{"a": c.want[0], "b": c.want[1], "c": c.want[2]}, r.totals())
			assert.Equal(t, c.clamps, clamps)
		})
	}
}

func TestConfigurationOverridesTheNormalizeHook(t *testing.T) {
	x := plugin(t, "x", abi.Range{0, 100}, scoring(map[string]float64{"a": 50, "b": 200}), normalizeFunc(func(_ *sdk.Batch, s []float64) error {
		s[0], s[1] = s[0]/5, s[1]/5
		return nil
	}))
	for normalizer, want := range map[abi.Normalizer]map[string]float64{"": {"a": 0.1, "b": 0.4}, "none": {"a": 0.5, "b": 1}, "max": {"a": 0.25, "b": 1}} {
		r := setUp(t, scorers(engine.Scorer{Plugin: x, Scoring: engine.Scoring{Normalize: normalizer}}), bare("a", "b")...)
		assert.Equal(t, want, r.totals(), normalizer)
	}
}

func TestOnlyScorersThatAnswerAreWeighed(t *testing.T) {
	abstains := plugin(t, "abstains", scoreFunc(func(*sdk.Batch, []float64) error { return sdk.ErrAbstain }))
	shown := engine.Scorer{Plugin: plugin(t, "shown", scoring(map[string]float64{"a": 1})), Scoring: engine.Scoring{Weight: new(0.0)}}
	r := setUp(t, scorers(engine.Scorer{Plugin: abstains}, shown, engine.Scorer{Plugin: plugin(t, "x", scoring(map[string]float64{"a": 0.5}))}), bare("a")...)
	d := r.place(engine.Request{ID: "r"}, engine.Explain())
	assert.Equal(t, []engine.Verdict{{ID: "a", Total: new(0.5), Scores: map[string]engine.Score{
		"shown": {Raw: new(1.0), Score: 1}, "x": {Raw: new(0.5), Score: 0.5, Weight: 1},
	}}}, d.Explain.Candidates)

	assert.Equal(t, map[string]float64{"a": 0}, setUp(t, scorers(shown), bare("a")...).totals())
}

func TestOutOfRangeCanBeAFailure(t *testing.T) {
	s := engine.Scorer{Plugin: plugin(t, "x", scoring(map[string]float64{"a": 1.5, "b": 1})), Scoring: engine.Scoring{OutOfRange: "error"}}
	d := setUp(t, scorers(s), bare("a", "b")...).place(engine.Request{ID: "r"})
	assert.Equal(t, []string{"scorer x was skipped: 1 of 2 scores are out of range, such as 1.5"}, d.Warnings)
	assert.Zero(t, d.Placements[0].Score)

	s.OnError = engine.OnErrorFail
	d = setUp(t, scorers(s), bare("a", "b")...).decide(engine.Request{ID: "r"})
	assert.Equal(t, engine.Decision{Request: "r", Status: "error", Reason: "scorer x: 1 of 2 scores are out of range, such as 1.5"}, d)
}

func TestACandidateThatStoppedReportingLoses(t *testing.T) {
	var c clock
	idlest := engine.Scorer{Plugin: started(t, "load", metric.Plugin(), `{"metric": "load"}`), Scoring: engine.Scoring{Reverse: true}}
	r := newRig(t, engine.Options{Now: c.now}, scorers(idlest), bare("a", "b", "c")...)
	r.SetMetricsTTL(10 * time.Second)
	require.NoError(t, r.SetMetrics("a", map[string]float64{"load": 0}))
	c.advance(time.Minute)
	require.NoError(t, r.SetMetrics("b", map[string]float64{"load": 0.5}))
	require.NoError(t, r.Put(engine.Candidate{ID: "c", Metrics: map[string]float64{"load": 0.5}}, engine.Candidate{ID: "a"}))
	assert.Equal(t, map[string]float64{"a": 0, "b": 0.5, "c": 0.5}, r.totals())

	c.advance(time.Minute)
	assert.Zero(t, r.place(engine.Request{ID: "r"}).Placements[0].Score)
}
