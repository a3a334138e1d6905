package engine_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-scheduler/berth/abi"
	"github.com/berth-scheduler/berth/engine"
	"github.com/berth-scheduler/berth/internal/testkit/plugintest"
	kvcache "github.com/berth-scheduler/berth/plugins-wasm/kv-cache"
	labelselector "github.com/berth-scheduler/berth/plugins-wasm/label-selector"
	leastallocated "github.com/berth-scheduler/berth/plugins-wasm/least-allocated"
	maxscore "github.com/berth-scheduler/berth/plugins-wasm/max-score"
	mostallocated "github.com/berth-scheduler/berth/plugins-wasm/most-allocated"
	prioritizedlist "github.com/berth-scheduler/berth/plugins-wasm/prioritized-list"
	"github.com/berth-scheduler/berth/plugins-wasm/spread"
	"github.com/berth-scheduler/berth/plugins-wasm/taints"
	"github.com/berth-scheduler/berth/sdk"
)

func bestOf(t *testing.T, fallbacks int) engine.Picker {
	return engine.Picker{Plugin: started(t, "best", maxscore.Plugin(), fmt.Sprintf(`{"fallbacks": %d}`, fallbacks))}
}

// randomProfile has some of the plugins and settings that a leaderboard has to get right.
func randomProfile(t *testing.T, random *rand.Rand) (p engine.Profile) {
	claims, tainted, spreading := started(t, "claims", prioritizedlist.Plugin(), ""), started(t, "taints", taints.Plugin(), ""), started(t, "spread", spread.Plugin(), "")
	atMostThree := plugin(t, "three", abi.Pure, filterFunc(func(b *sdk.Batch, v *sdk.Verdicts) error {
		for i, members := range b.Members(sdk.MemberQuery{}) {
			v.LimitRoom(i, 3-int(members))
		}
		return nil
	}))
	byCount := plugin(t, "count", abi.Pure, scoreFunc(func(b *sdk.Batch, scores []float64) error {
		for i, serial := range b.Serials() {
			scores[i] = float64((int(serial)+b.Request().Count())%7) / 7
		}
		return nil
	}))
	for _, f := range []*engine.Plugin{started(t, "selector", labelselector.Plugin(), ""), tainted, claims, spreading, atMostThree} {
		if random.IntN(3) > 0 {
			p.Filters = append(p.Filters, engine.Filter{Plugin: f})
		}
	}
	for _, s := range []*engine.Plugin{claims, tainted, spreading, byCount, started(t, "least", leastallocated.Plugin(), ""), started(t, "most", mostallocated.Plugin(), ""), started(t, "kv", kvcache.Plugin(), "")} {
		if normalizers := []abi.Normalizer{"", "", "", abi.NormalizeMinMax, abi.NormalizeMax}; random.IntN(2) == 0 {
			scoring := engine.Scoring{Weight: new(float64(random.IntN(4))), Normalize: normalizers[random.IntN(5)], Reverse: random.IntN(4) == 0}
			p.Scorers = append(p.Scorers, engine.Scorer{Plugin: s, Scoring: scoring})
		}
	}
	if fallbacks := []int{-1, 0, 2, 100}[random.IntN(4)]; fallbacks >= 0 {
		p.Picker = bestOf(t, fallbacks)
	}
	return p
}

const fleet = 300

func changeSomething(t *testing.T, r rig, random *rand.Rand) {
	switch id := fmt.Sprint(random.IntN(fleet + 30)); random.IntN(9) {
	case 0, 1:
		assert.NoError(t, r.Put(randomCandidate(random, id)))
	case 2:
		_ = r.SetMetrics(id, map[string]float64{"kv_cache_usage": float64(random.IntN(12)) / 10})
	case 3:
		_ = r.SetMetrics(id, map[string]float64{"unread": random.Float64()})
	case 4:
		_, _ = r.Remove(id)
	case 5:
		_ = r.SetCordoned(id, random.IntN(2) == 0)
	default:
		_ = r.Release(fmt.Sprint(random.IntN(60)))
	}
}

// An outcome is a decision, with all that a caller or an observer could tell it by.
type outcome struct {
	engine.Decision
	clamped map[string]int
}

// replay returns the decisions of a random history, and about how many candidates the plugins were asked.
func replay(t *testing.T, seed uint64, cacheBytes int64) (outcomes []outcome, asked int) {
	random, clamped := rand.New(rand.NewPCG(seed, 0)), map[string]int{}
	r := newRig(t, engine.Options{Seed: &seed, Observer: engine.Observer{
		Called:  func(e engine.CallEvent) { asked += e.Candidates },
		Clamped: func(e engine.ClampEvent) { clamped[e.Plugin] += e.Scores },
		Impure:  func(e engine.ImpureEvent) { t.Error(e.Evidence) },
	}}, randomProfile(t, random))
	r.SetResultCache(cacheBytes)
	for i := range fleet {
		require.NoError(t, r.Put(randomCandidate(random, fmt.Sprint(i))))
	}
	shapes := []engine.Request{randomRequest(random, ""), randomRequest(random, ""), randomRequest(random, ""), job("", 5, 2), job("", 1, 8)}
	shapes[2].Labels, shapes[2].Spec = map[string]string{"app": "a"}, map[string]json.RawMessage{[]string{"spread", "other"}[random.IntN(2)]: []byte(`{"by": "app"}`)}
	for range 500 {
		for range []int{0, 1, 1, 2, 3}[random.IntN(5)] + 2500*(random.IntN(300)/299) { // now and then more than the logs hold, with a new grid
			changeSomething(t, r, random)
		}
		request, options := shapes[random.IntN(len(shapes))], []engine.Option(nil)
		request.ID = fmt.Sprint(random.IntN(60))
		elsewhere := engine.Reservation{Request: job("promised", 1, 1), Placements: []engine.Placement{{Candidate: fmt.Sprint(random.IntN(fleet)), Count: 1}}}
		switch random.IntN(100) {
		case 0:
			require.NoError(t, r.SetProfiles(map[string]engine.Profile{"default": randomProfile(t, random)}))
		case 1, 2, 3, 4:
			options = append(options, engine.WhatIf(engine.Overlay{Without: []string{fmt.Sprint(random.IntN(60)), fmt.Sprint(random.IntN(60))}}))
		case 5, 6:
			promises, err := engine.Promises{}.With(engine.Promise{Reservation: elsewhere})
			require.NoError(t, err)
			r.SetPromises(promises)
		case 7:
			request.Exclude = []string{fmt.Sprint(random.IntN(fleet))}
		}
		clamped = map[string]int{}
		d := r.decide(request, options...)
		if d.Refusal != nil { // kept results may overstate what was read, which only wakes a request in vain
			d.Refusal.ReadDetails = false
		}
		outcomes = append(outcomes, outcome{d, clamped})
	}
	return outcomes, asked
}

func TestAnIncrementalDecisionIsTheOneMadeFromScratch(t *testing.T) {
	var askedFromScratch, askedWithCache, refusals int
	for seed := range plugintest.Seeds(t, 20) {
		want, fromScratch := replay(t, seed, 0)
		got, withCache := replay(t, seed, 1<<20)
		for i := range want {
			require.Equal(t, want[i], got[i], "seed %d, decision %d", seed, i)
			if want[i].Refusal != nil {
				refusals++
			}
		}
		askedFromScratch, askedWithCache = askedFromScratch+fromScratch, askedWithCache+withCache
	}
	assert.Less(t, 3*askedWithCache, 2*askedFromScratch)
	assert.Positive(t, refusals)
}

// countingRig has so many equal candidates. It counts the candidates that plugins are asked about, the picker included.
func countingRig(t *testing.T, candidates int, p engine.Profile) (rig, *atomic.Int64) {
	var asked atomic.Int64
	r := newRig(t, engine.Options{Seed: new(plugintest.Seed(t)), Observer: engine.Observer{Called: func(e engine.CallEvent) { asked.Add(int64(e.Candidates)) }}}, p)
	for i := range candidates {
		require.NoError(t, r.Put(node(fmt.Sprint(i), 8)))
	}
	return r, &asked
}

func TestARepeatedShapeAsksOnlyAboutWhatChanged(t *testing.T) {
	least := engine.Scorer{Plugin: started(t, "least", leastallocated.Plugin(), "")}
	for name, c := range map[string]struct {
		request engine.Request
		second  engine.Scorer
		want    int64
	}{
		"one member":             {job("", 1, 1), engine.Scorer{Plugin: started(t, "kv", kvcache.Plugin(), "")}, 2 + 1},
		"a gang":                 {job("", 3, 1), engine.Scorer{Plugin: started(t, "kv", kvcache.Plugin(), "")}, 2*(3+2) + 3},
		"a normalize hook":       {job("", 1, 1), engine.Scorer{Plugin: started(t, "taints", taints.Plugin(), "")}, 3*2 + 1},
		"a plugin that is idle":  {job("", 1, 1), engine.Scorer{Plugin: started(t, "spread", spread.Plugin(), "")}, 1 + 1},
		"a request that is huge": {job("", 1, 9), engine.Scorer{Plugin: started(t, "kv", kvcache.Plugin(), "")}, 0},
	} {
		r, asked := countingRig(t, 5000, engine.Profile{Scorers: []engine.Scorer{least, c.second}, Picker: bestOf(t, 0)})
		for i := range 22 { // the last is no spot check
			asked.Store(0)
			c.request.ID = fmt.Sprint(i)
			r.decide(c.request)
			require.NoError(t, r.SetMetrics("7", map[string]float64{"unread": float64(i)}))
		}
		assert.Equal(t, c.want, asked.Load(), name)
	}
}

func TestTiesStayUniform(t *testing.T) {
	const candidates, draws, bins = 100_000, 10_000, 50
	r, _ := countingRig(t, candidates, engine.Profile{})
	for name, picker := range map[string]engine.Picker{"no picker": {}, "the best": bestOf(t, 0), "with fallbacks": bestOf(t, 2)} {
		require.NoError(t, r.SetProfiles(map[string]engine.Profile{"default": {Picker: picker}}))
		counts := map[[3]int]float64{}
		for i := range draws {
			d := r.place(job(fmt.Sprint(i), 1, 1), engine.DryRun())
			for place, id := range append([]string{d.Placements[0].Candidate}, d.Fallbacks...) {
				var row int
				_, _ = fmt.Sscan(id, &row)
				counts[[3]int{place, 0, row * bins / candidates}]++
				counts[[3]int{place, 1, row % bins}]++
			}
		}
		chiSquares := map[[2]int]float64{}
		for bin, count := range counts {
			chiSquares[[2]int(bin[:2])] += (count - draws/bins) * (count - draws/bins) / (draws / bins)
		}
		assert.Len(t, counts, bins*len(chiSquares), name)
		for which, chiSquare := range chiSquares {
			assert.Less(t, chiSquare, 115.0, "%s, %v: with 49 degrees of freedom, chance gives this once in millions", name, which)
		}
	}
}

func TestAPickerGetsJustItsShortlist(t *testing.T) {
	var seen []string
	last := plugin(t, "last", abi.Manifest{Shortlist: 3}, pickFunc(func(b *sdk.Batch, p *sdk.Picks) error {
		seen = ids(b)
		p.Place(b.Len()-1, 1)
		p.FallBack(0)
		return nil
	}))
	profile := scorers(engine.Scorer{Plugin: plugin(t, "fixed", scoring(map[string]float64{"a": 0.1, "b": 0.9, "c": 0.2, "d": 0.5, "e": 0.7}))})
	profile.Picker.Plugin = last
	d := setUp(t, profile, bare("a", "b", "c", "d", "e")...).place(engine.Request{ID: "r"})
	assert.Equal(t, []string{"b", "d", "e"}, seen)
	assert.Equal(t, []engine.Placement{{Candidate: "e", Count: 1, Score: 0.7}}, d.Placements)
	assert.Equal(t, []string{"b"}, d.Fallbacks)
}

func TestLeaderboardsAreTrueAfterConcurrentUse(t *testing.T) {
	for seed := range plugintest.Seeds(t, 10) {
		random := rand.New(rand.NewPCG(seed, 0))
		profile := randomProfile(t, random)
		profile.Picker = bestOf(t, 100)
		profile.Scorers = append(profile.Scorers, engine.Scorer{Plugin: plugin(t, "slow", abi.Pure, abi.Range{0, 8}, scoreFunc(func(b *sdk.Batch, scores []float64) error {
			copy(scores, b.Taken("gpu"))
			runtime.Gosched()
			return nil
		}))})
		r := newRig(t, engine.Options{Seed: &seed}, profile)
		for i := range fleet {
			require.NoError(t, r.Put(randomCandidate(random, fmt.Sprint(i))))
		}
		atOnce(4, func(worker int) {
			random := rand.New(rand.NewPCG(seed, uint64(worker)))
			for range 100 {
				changeSomething(t, r, random)
				d := r.decide(job(fmt.Sprint(random.IntN(60)), 1, 1))
				assert.NotEqual(t, engine.StatusError, d.Status, d.Reason)
			}
		})
		kept := r.decide(job("r", 1, 1), engine.DryRun())
		r.SetResultCache(0)
		require.Equal(t, r.decide(job("r", 1, 1), engine.DryRun()), kept)
	}
}

func TestALeaderboardDoesNotHideAWronglyPurePlugin(t *testing.T) {
	p := plugin(t, "relative", abi.Pure, scoreFunc(func(b *sdk.Batch, scores []float64) error {
		for i, speed := range b.Metric("speed") {
			scores[i] = speed / slices.Max(b.Metric("speed"))
		}
		return nil
	}))
	r := setUp(t, scorers(engine.Scorer{Plugin: p}))
	for i := range fleet {
		require.NoError(t, r.Put(engine.Candidate{ID: fmt.Sprint(i), Metrics: map[string]float64{"speed": float64(100 + i)}}))
	}
	for i := range 10 {
		require.NoError(t, r.SetMetrics(fmt.Sprint(i), map[string]float64{"speed": 1}))
		assert.Equal(t, fmt.Sprint(fleet-1), r.place(engine.Request{ID: "r"}, engine.DryRun()).Placements[0].Candidate)
	}
	assert.NotEmpty(t, p.Health().NotPure)
}

func TestALeaderboardNoticesThatAMetricHasAged(t *testing.T) {
	var c clock
	r := newRig(t, engine.Options{Now: c.now}, scorers(engine.Scorer{Plugin: started(t, "kv", kvcache.Plugin(), "")}))
	for i := range fleet {
		require.NoError(t, r.Put(engine.Candidate{ID: fmt.Sprint(i), Metrics: map[string]float64{"kv_cache_usage": float64(i) / fleet}}))
	}
	winner := func() string { return r.place(engine.Request{ID: "r"}, engine.DryRun()).Placements[0].Candidate }
	for range 7 {
		require.Equal(t, "0", winner())
	}
	r.SetMetricsTTL(time.Minute)
	c.advance(time.Hour)
	require.NoError(t, r.SetMetrics("9", map[string]float64{"kv_cache_usage": 9.0 / fleet}))
	assert.Equal(t, "9", winner())
}

func TestAMovingBoundDoesNotAskAFilterOnLabelsAgain(t *testing.T) {
	var filtered int
	profile := filters(started(t, "selector", labelselector.Plugin(), `{"selector": {"zone": "a"}}`))
	profile.Scorers = []engine.Scorer{{Plugin: started(t, "kv", kvcache.Plugin(), ""), Scoring: engine.Scoring{Normalize: abi.NormalizeMinMax}}}
	r := newRig(t, engine.Options{Observer: engine.Observer{Called: func(e engine.CallEvent) {
		if e.Hook == abi.HookFilter {
			filtered += e.Candidates
		}
	}}}, profile)
	for i := range fleet {
		require.NoError(t, r.Put(zoned(fmt.Sprint(i), "a", 1)))
	}
	require.NoError(t, r.SetMetrics("1", map[string]float64{"kv_cache_usage": 1}))
	for i := range 100 {
		require.NoError(t, r.SetMetrics("0", map[string]float64{"kv_cache_usage": float64(i/2) / 100}))
		r.place(engine.Request{ID: "r"}, engine.DryRun())
	}
	assert.Less(t, filtered, 4*fleet)
}
