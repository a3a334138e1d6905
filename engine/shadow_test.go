package engine_test

import (
	"encoding/json"
	"fmt"
	"hash/fnv"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-scheduler/berth/abi"
	"github.com/berth-scheduler/berth/engine"
	"github.com/berth-scheduler/berth/internal/testkit/plugintest"
	"github.com/berth-scheduler/berth/sdk"
)

func withShadow(live, shadow engine.Profile) engine.Profile {
	live.Shadow = &engine.Shadow{Name: "next", Label: "shadow", Profile: shadow}
	return live
}

// runShadows returns a function that closes the engine.
func (r rig) runShadows() (stop func()) {
	var running sync.WaitGroup
	running.Go(r.RunShadows)
	return func() {
		r.Close()
		running.Wait()
	}
}

// reportAfter waits until the first shadow has dealt with so many decisions.
func (r rig) reportAfter(decisions int) (report engine.ShadowReport) {
	require.Eventually(r.t, func() bool {
		report = r.Shadows()[0]
		return report.Compared+report.Skipped >= int64(decisions)
	}, plugintest.Patience, time.Millisecond)
	require.EqualValues(r.t, decisions, report.Compared+report.Skipped)
	return report
}

// sensitive scores by a hash of all that it can see, and of all that it has heard.
// So two instances pick alike only if they are in the same state.
func sensitive(t require.TestingT) engine.Profile {
	members := map[string]int{}
	score := scoreFunc(func(b *sdk.Batch, scores []float64) error {
		zones, digest := b.Label("zone"), fnv.New32a()
		for i, id := range ids(b) {
			_, _ = fmt.Fprint(digest, id, b.Free("gpu")[i], b.Metric("m0")[i], b.Metric("m1")[i], zones.Text(zones.Codes()[i]), members[id], b.Now())
		}
		random := rand.New(rand.NewPCG(uint64(digest.Sum32()), 0))
		for i := range scores {
			scores[i] = float64(random.IntN(3)) / 2 // with ties
		}
		return nil
	})
	listen := listenFunc(func(b *sdk.Batch, cause sdk.Cause) error {
		for i, id := range ids(b) {
			members[id] += int(b.Affected()[i]) * map[bool]int{true: 1, false: -1}[cause == 0]
		}
		return nil
	})
	return scorers(engine.Scorer{Plugin: plugin(t, "sensitive", score, listen), OnError: engine.OnErrorFail})
}

// stepWithRules adds limits, promises and growing to anyStep.
func stepWithRules(r rig, c *clock, intN func(int) int) {
	switch intN(20) {
	case 0:
		assert.NoError(r.t, r.SetQueues(map[string]engine.Queue{"default": {Limit: gpus(int64(4 + intN(12)))}}))
	case 1:
		promises, err := engine.Promises{}.With(engine.Promise{Reservation: reserved(job("promised", 1, int64(intN(3))), fmt.Sprint("c", intN(6)))})
		assert.NoError(r.t, err)
		r.SetPromises(promises)
	case 2:
		if res, err := r.Reservation(fmt.Sprint("r", intN(12))); err == nil {
			res.Request.Count = 1
			r.decide(res.Request, engine.Growing())
		}
	default:
		anyStep(r, c, intN)
	}
}

func TestATwinShadowNeverDiffers(t *testing.T) {
	for _, workers := range []int{1, 4} {
		for seed := range plugintest.Seeds(t, 20) {
			var c clock
			r := newRig(t, engine.Options{Now: c.now}, engine.Profile{})
			r.SetMetricsTTL(3 * time.Second)
			stop := r.runShadows()
			live := map[string]engine.Profile{"default": sensitive(t), "reckless": reckless(t)}
			run := func(stream uint64, steps int) {
				atOnce(workers, func(worker int) {
					random := rand.New(rand.NewPCG(seed, stream+uint64(worker)))
					for range steps / workers {
						stepWithRules(r, &c, random.IntN)
					}
				})
			}
			require.NoError(t, r.SetProfiles(live))
			run(0, 100) // so that the shadows begin with a state
			require.NoError(t, r.SetProfiles(map[string]engine.Profile{
				"default": withShadow(live["default"], sensitive(t)), "reckless": withShadow(live["reckless"], reckless(t)), "last": withShadow(engine.Profile{}, engine.Profile{}),
			}))
			run(100, 400)

			// The shadows go through the decisions in order, so they are done once they have compared a later one.
			require.Eventually(t, func() bool {
				r.decide(engine.Request{ID: "last", Profile: "last", Demand: gpus(100)})
				return r.Shadows()[1].Compared > 0
			}, plugintest.Patience, time.Millisecond)
			for _, report := range r.Shadows() {
				require.Empty(t, report.Examples, "seed %d", seed)
				require.Zero(t, report.Different)
				if workers == 1 {
					require.Positive(t, report.Compared)
				}
			}
			stop()
		}
	}
}

func TestATwinShadowBreaksTiesAlikeInALargeFleet(t *testing.T) {
	leastTaken := func() engine.Profile {
		return scorers(engine.Scorer{Plugin: plugin(t, "idle", abi.Pure, scoreFunc(func(b *sdk.Batch, scores []float64) error {
			for i, taken := range b.Taken("gpu") {
				scores[i] = 1 / (1 + taken)
			}
			return nil
		}))})
	}
	live, shadow := leastTaken(), leastTaken()
	anyone := pickFunc(func(b *sdk.Batch, p *sdk.Picks) error { p.Place(b.Rand().IntN(b.Len()), 1); return nil })
	live.Picker.Plugin, shadow.Picker.Plugin = plugin(t, "picker", anyone, abi.Manifest{Shortlist: 3}), plugin(t, "picker-v2", anyone, abi.Manifest{Shortlist: 3})
	r := setUp(t, withShadow(live, shadow))
	defer r.runShadows()()
	for i := range 500 {
		require.NoError(t, r.Put(node(fmt.Sprint("n", i), 8)))
	}
	for i := range 200 {
		r.place(job(fmt.Sprint("r", i), 1, 1))
	}
	report := r.reportAfter(200)
	assert.Positive(t, report.Compared)
	assert.Zero(t, report.Different)
}

func TestAShadowReportsItsDifferencesAndIsNeverObeyed(t *testing.T) {
	prefers := func(id string) engine.Profile {
		return scorers(engine.Scorer{Plugin: plugin(t, "prefers", scoring(map[string]float64{id: 1}))})
	}
	live, shadow := prefers("a"), prefers("b")
	r := setUp(t, withShadow(live, shadow), node("a", 2), node("b", 1))
	defer r.runShadows()()

	assert.Equal(t, map[string]int{"a": 1}, counts(r.place(job("differs", 1, 1)).Placements))
	r.place(job("differs", 1, 1))                  // a repeat
	r.place(job("asks", 1, 1), engine.DryRun())    // no live request
	r.decide(job("differs", 2, 1))                 // a conflict
	r.decide(engine.Request{ID: "bad", Count: -1}) // invalid
	r.place(job("same-in-another-order", 2, 1))    // it takes all that is left
	r.decide(job("refused-by-both", 1, 1))
	report := r.reportAfter(3)
	assert.Equal(t, []int64{3, 1, 0}, []int64{report.Compared, report.Different, report.Failed})
	require.Len(t, report.Examples, 1)
	example := report.Examples[0]
	assert.Equal(t, "differs", example.Request)
	assert.Equal(t, []map[string]int{{"a": 1}, {"b": 1}}, []map[string]int{counts(example.Live.Placements), counts(example.Shadow.Placements)})

	require.NoError(t, r.SetProfiles(map[string]engine.Profile{"default": withShadow(live, shadow), "other": {}}))
	assert.Equal(t, report, r.Shadows()[0], "a reload that changes neither keeps the counts")
	require.NoError(t, r.SetProfiles(map[string]engine.Profile{"default": withShadow(live, prefers("a"))}))
	assert.Zero(t, r.Shadows()[0].Compared)
	require.NoError(t, r.SetProfiles(map[string]engine.Profile{"default": live}))
	assert.Empty(t, r.Shadows())
}

func TestAShadowKeepsOnlyItsLatestFailures(t *testing.T) {
	traps := scorers(engine.Scorer{Plugin: plugin(t, "traps", scoreFunc(func(*sdk.Batch, []float64) error { panic("trap") }))})
	r := setUp(t, withShadow(engine.Profile{}, traps), bare("a")...)
	defer r.runShadows()()
	for i := range 30 {
		assert.Empty(t, r.place(engine.Request{ID: fmt.Sprint(i)}).Warnings)
	}
	report := r.reportAfter(30)
	assert.Equal(t, []int64{30, 30}, []int64{report.Different, report.Failed}, "a skipped scorer is a failure, even where the pick is the same")
	require.Len(t, report.Examples, engine.MaxShadowExamples)
	assert.Equal(t, "29", report.Examples[0].Request)
	assert.Contains(t, report.Examples[0].Shadow.Warnings[0], "panic: trap")
}

func TestAStuckShadowHoldsUpNothingAndCatchesUpAfterwards(t *testing.T) {
	for _, hook := range []string{"filter", "placed"} {
		t.Run(hook, func(t *testing.T) {
			stuck, release := make(chan struct{}), make(chan struct{})
			block := sync.OnceFunc(func() { close(stuck); <-release })
			blocks := plugin(t, "blocks",
				filterFunc(func(*sdk.Batch, *sdk.Verdicts) error {
					if hook == "filter" {
						block()
					}
					return nil
				}),
				listenFunc(func(*sdk.Batch, sdk.Cause) error { block(); return nil }))
			twin := sensitive(t)
			twin.Filters = []engine.Filter{{Plugin: blocks}}
			r := setUp(t, withShadow(sensitive(t), twin), node("a", 1000), node("b", 1000), node("c", 1000))
			defer r.runShadows()()
			r.place(job("first", 1, 1))
			<-stuck

			// These are more decisions than may wait, and then more bytes than the feed keeps.
			const small, large = 1500, 100
			for i := range small {
				r.place(job(fmt.Sprint("small", i), 1, 1))
			}
			assert.GreaterOrEqual(t, r.Shadows()[0].Skipped, int64(small-1024))
			spec := map[string]json.RawMessage{"prompt": json.RawMessage(`"` + strings.Repeat("x", 500_000) + `"`)}
			for range large {
				r.place(engine.Request{ID: "large", Spec: spec}, engine.OfferedSpec())
				require.NoError(t, r.Release("large"))
			}
			assert.EqualValues(t, small+large, r.Shadows()[0].Skipped)
			require.NoError(t, r.Release("small0"))

			close(release)
			before, asked := r.reportAfter(1+small+large), 0
			require.Eventually(t, func() bool {
				asked++
				r.place(job(fmt.Sprint("later", asked), 1, 0))
				return r.Shadows()[0].Compared >= before.Compared+20
			}, plugintest.Patience, 5*time.Millisecond)
			assert.Equal(t, before.Different, r.Shadows()[0].Different, "its copy of the state, and what its plugins remember, are right again")
		})
	}
}

func TestADecisionDuringWhichTheStateChangedIsSkipped(t *testing.T) {
	var r rig
	var interferes atomic.Bool
	live := filters(plugin(t, "slow", filterFunc(func(*sdk.Batch, *sdk.Verdicts) error {
		if interferes.Load() {
			return r.SetMetrics("a", map[string]float64{"load": 1})
		}
		return nil
	})))
	r = setUp(t, withShadow(live, engine.Profile{}), bare("a")...)
	defer r.runShadows()()
	r.place(engine.Request{ID: "alone"})
	interferes.Store(true)
	r.place(engine.Request{ID: "overtaken"})
	report := r.reportAfter(2)
	assert.Equal(t, []int64{1, 1}, []int64{report.Compared, report.Skipped})
}

func TestAShadowFollowsAChangeOfQueuesThatComesAsALeaseEnds(t *testing.T) {
	var c clock
	r := newRig(t, engine.Options{Now: c.now}, withShadow(engine.Profile{}, engine.Profile{}), bare("a")...)
	defer r.runShadows()()
	require.NoError(t, r.SetQueues(map[string]engine.Queue{"old": {}}))
	r.place(engine.Request{ID: "lease", Queue: "old", TTL: engine.Duration(time.Second)})
	c.advance(2 * time.Second)
	require.NoError(t, r.SetQueues(map[string]engine.Queue{"new": {}}))
	r.place(engine.Request{ID: "later", Queue: "new"})
	assert.Empty(t, r.reportAfter(2).Examples)
}

func TestAStuckShadowKeepsNeitherOldProfilesLiveNorUnboundedChanges(t *testing.T) {
	stuck, release := make(chan struct{}), make(chan struct{})
	blocks := plugin(t, "blocks", filterFunc(func(*sdk.Batch, *sdk.Verdicts) error { close(stuck); <-release; return nil }))
	r := setUp(t, withShadow(engine.Profile{}, filters(blocks)), bare("a")...)
	defer r.runShadows()()
	r.place(engine.Request{ID: "first"})
	<-stuck

	r.place(engine.Request{ID: "dropped"})
	metrics := map[string]float64{}
	for i := range 1000 {
		metrics[fmt.Sprint("m", i)] = 1
	}
	for range 600 { // few changes, but large ones
		require.NoError(t, r.SetMetrics("a", metrics))
	}
	assert.EqualValues(t, 1, r.Shadows()[0].Skipped)

	var reloading sync.WaitGroup
	reloading.Go(func() { assert.NoError(t, r.SetProfiles(map[string]engine.Profile{"new": {}})) })
	assert.Eventually(t, func() bool { return r.Check(engine.Request{ID: "r", Profile: "new"}) == nil }, plugintest.Patience, time.Millisecond)
	close(release)
	reloading.Wait()
}
