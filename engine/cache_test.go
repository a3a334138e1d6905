package engine_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"runtime"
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
	prioritizedlist "github.com/berth-scheduler/berth/plugins-wasm/prioritized-list"
	"github.com/berth-scheduler/berth/plugins-wasm/taints"
	"github.com/berth-scheduler/berth/sdk"
)

// pureProfile has plugins that read each aspect of a candidate, and one that is not as pure as it says.
func pureProfile(t *testing.T, resources string) engine.Profile {
	claims, tainted := started(t, "claims", prioritizedlist.Plugin(), ""), started(t, "taints", taints.Plugin(), "")
	profile := filters(started(t, "selector", labelselector.Plugin(), ""), tainted, claims)
	for _, p := range []*engine.Plugin{
		claims, tainted, started(t, "least", leastallocated.Plugin(), resources), started(t, "kv", kvcache.Plugin(), ""),
		plugin(t, "liar", abi.Pure, scoreFunc(func(b *sdk.Batch, scores []float64) error {
			for i, room := range b.Room() {
				scores[i] = float64(int(room)+len(b.Request().ID())) / 100
			}
			return nil
		})),
	} {
		profile.Scorers = append(profile.Scorers, engine.Scorer{Plugin: p})
	}
	return profile
}

func randomCandidate(random *rand.Rand, id string) engine.Candidate {
	c := zoned(id, fmt.Sprint(random.IntN(8)/7), 1+random.Int64N(8))
	c.Capacity["h100"], c.Capacity["l4"], c.Cordoned = sdk.Units(random.Int64N(4)), sdk.Units(random.Int64N(9)), random.IntN(20) == 0
	c.Sets = map[string][]string{"taints": {fmt.Sprint("t", random.IntN(3), []string{":NoSchedule", ":PreferNoSchedule"}[min(random.IntN(10), 1)])}}
	return c
}

func randomRequest(random *rand.Rand, id string) engine.Request {
	r := job(id, 1+random.IntN(8)/7, random.Int64N(2))
	_ = json.Unmarshal([]byte([]string{
		`{}`, `{"selector": {"zone": "0"}}`, `{"selector": {"zone": "none"}}`,
		`{"claims": [{"name": "x", "first_available": [{"name": "big", "demand": {"h100": 1}}, {"name": "small", "demand": {"l4": 2}}]}]}`,
	}[random.IntN(4)]), &r.Spec)
	return r
}

// stir makes one random change, the same for the same random numbers.
func stir(t *testing.T, r rig, random *rand.Rand) {
	switch id := fmt.Sprint(random.IntN(120)); random.IntN(400) / 100 {
	case 0:
		assert.NoError(t, r.Put(randomCandidate(random, id)))
	case 1:
		_ = r.SetMetrics(id, map[string]float64{"kv_cache_usage": random.Float64()})
	case 2:
		_ = r.Release(id)
	default:
		if random.IntN(2) == 0 {
			_, _ = r.Remove(id)
		}
	}
}

func TestTheCacheNeverChangesADecision(t *testing.T) {
	for seed := range plugintest.Seeds(t, 6) {
		var decisions [2][]engine.Decision
		var asked [2]int
		for side, bytes := range []int64{0, []int64{1 << 20, 20_000}[seed%2]} {
			var c clock
			random := rand.New(rand.NewPCG(seed, 0))
			r := newRig(t, engine.Options{Seed: &seed, Now: c.now, Observer: engine.Observer{Called: func(e engine.CallEvent) { asked[side] += e.Candidates }}}, pureProfile(t, ""))
			r.SetResultCache(bytes)
			for i := range 120 {
				require.NoError(t, r.Put(randomCandidate(random, fmt.Sprint(i))))
			}
			for i := range 800 {
				switch c.advance(time.Second); i % 200 {
				case 50:
					r.SetMetricsTTL(time.Duration(random.IntN(2)) * time.Minute)
				case 100:
					require.NoError(t, r.SetProfiles(map[string]engine.Profile{"default": pureProfile(t, fmt.Sprintf(`{"resources": {"gpu": 1, "l4": %d}}`, i))}))
				case 150: // more than the change log holds, and enough removals for a new grid
					for range 5000 {
						stir(t, r, random)
					}
				}
				stir(t, r, random)
				decisions[side] = append(decisions[side], r.decide(randomRequest(random, fmt.Sprint(random.IntN(120))), engine.Explain()))
			}
		}
		for i := range decisions[0] {
			require.Equal(t, decisions[0][i], decisions[1][i], "seed %d, decision %d", seed, i)
		}
		if seed%2 == 0 { // the others have too little room for all shapes
			assert.Less(t, asked[1], asked[0])
		}
	}
}

func TestTheCacheIsTrueAfterConcurrentUse(t *testing.T) {
	for seed := range plugintest.Seeds(t, 20) {
		profile := pureProfile(t, "")
		profile.Scorers = append(profile.Scorers, engine.Scorer{Plugin: plugin(t, "slow", abi.Pure, scoreFunc(func(b *sdk.Batch, scores []float64) error {
			copy(scores, b.Taken("gpu"))
			runtime.Gosched()
			return nil
		}))})
		r, random := setUp(t, profile), rand.New(rand.NewPCG(seed, 0))
		for i := range 120 {
			require.NoError(t, r.Put(randomCandidate(random, fmt.Sprint(i))))
		}
		atOnce(6, func(worker int) {
			random := rand.New(rand.NewPCG(seed, uint64(worker)))
			for range 50 {
				stir(t, r, random)
				r.decide(job(fmt.Sprint(random.IntN(120)), 1, 1))
			}
		})
		cached, err := r.Evaluate(t.Context(), job("r", 1, 1))
		require.NoError(t, err)
		r.SetResultCache(0)
		uncached, err := r.Evaluate(t.Context(), job("r", 1, 1))
		require.NoError(t, err)
		require.Equal(t, uncached, cached)
	}
}

func TestAPurePluginIsAskedOnlyAboutWhatChanged(t *testing.T) {
	var asked atomic.Int64
	r := newRig(t, engine.Options{Observer: engine.Observer{Called: func(e engine.CallEvent) { asked.Add(int64(e.Candidates)) }}},
		scorers(engine.Scorer{Plugin: started(t, "least", leastallocated.Plugin(), "")}))
	for i := range 100 {
		require.NoError(t, r.Put(node(fmt.Sprint(i), 8)))
	}
	var counts []int64
	for i := range 4 {
		r.place(job(fmt.Sprint(i), 1, 1))
		require.NoError(t, r.SetMetrics("7", map[string]float64{"unread": float64(i)}))
		counts = append(counts, asked.Swap(0))
	}
	assert.Equal(t, []int64{100, 100, 1, 1}, counts)
}

func TestACachedFilterStillLosesItsRace(t *testing.T) {
	alone := plugin(t, "alone", abi.Pure, filterFunc(func(b *sdk.Batch, v *sdk.Verdicts) error {
		for i, members := range b.Members(sdk.MemberQuery{}) {
			if members > 0 || b.Capacity("gpu")[i] == 0 {
				v.Reject(i, "taken")
			}
		}
		return nil
	}))
	r := setUp(t, slow(t, filters(alone)), node("the one", 1))
	for i := range 40 {
		require.NoError(t, r.Put(node(fmt.Sprint(i), 0)))
	}
	contest(t, r, 300, 1, engine.Request{ID: "x"}, engine.Request{ID: "y"})
}

func TestTheCacheKeepsToItsBound(t *testing.T) {
	r := setUp(t, scorers(engine.Scorer{Plugin: started(t, "least", leastallocated.Plugin(), "")}))
	r.SetResultCache(1 << 20)
	for i := range 2000 {
		require.NoError(t, r.Put(node(fmt.Sprint(i), 1<<20)))
	}
	heapAfter := func(shapes int) uint64 {
		for i := range 3 * shapes {
			r.place(job("r", 1, int64(1+i/3)), engine.DryRun())
		}
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return stats.HeapAlloc
	}
	before := heapAfter(1)
	assert.Less(t, heapAfter(500), before+2<<20, "500 shapes kept would take 8 MB")
	runtime.KeepAlive(r)
}

func TestABusyPluginOnASmallFleetIsNotAskedAgain(t *testing.T) {
	r, asked := countingRig(t, 8, scorers(engine.Scorer{Plugin: started(t, "kv", kvcache.Plugin(), "")}))
	ask := func(times int, metrics map[string]float64) int64 {
		asked.Store(0)
		for range times {
			require.NoError(t, r.SetMetrics("3", metrics))
			r.place(engine.Request{ID: "r"}, engine.DryRun())
		}
		return asked.Load()
	}
	assert.EqualValues(t, 8*1001, ask(1001, map[string]float64{"kv_cache_usage": 0.5}))
	assert.Zero(t, ask(10, map[string]float64{"kv_cache_usage": 0.5, "other": 1}), "the metric that it reads has the same value")
	assert.EqualValues(t, 1, ask(10, map[string]float64{"kv_cache_usage": 0.25}))
}
