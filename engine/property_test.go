package engine_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/berth-scheduler/berth/abi"
	"github.com/berth-scheduler/berth/engine"
	"github.com/berth-scheduler/berth/internal/testkit/plugintest"
	"github.com/berth-scheduler/berth/sdk"
)

// reckless picks and allocates with no regard for room.
func reckless(t require.TestingT) engine.Profile {
	p := plugin(t, "reckless", pickFunc(func(b *sdk.Batch, p *sdk.Picks) error {
		for _, i := range b.Rand().Perm(b.Len())[:1+b.Rand().IntN(min(b.Len(), 2))] {
			p.Place(i, 1+b.Rand().IntN(2))
		}
		return nil
	}), allocateFunc(func(b *sdk.Batch) ([]sdk.Allocation, error) {
		return []sdk.Allocation{{Claim: "extra", Demand: []sdk.Demand{{Resource: "gpu", Amount: sdk.Milli(b.Rand().Int64N(3) * 500)}}}}, nil
	}))
	return picker(p)
}

// requireSoundBooks checks each candidate's reserved amount against the reservations.
func requireSoundBooks(t require.TestingT, r rig) {
	reserved, members := map[string]int64{}, map[string]int{}
	for _, res := range r.Reservations("", engine.Page{}) {
		for _, p := range res.Placements {
			members[p.Candidate] += p.Count
			reserved[p.Candidate] += int64(p.Count) * (res.Request.Demand["gpu"].Milli() + p.Allocations["extra"].Demand["gpu"].Milli())
		}
	}
	for _, c := range r.Candidates(engine.Page{}) {
		require.Equal(t, reserved[c.ID], c.Reserved["gpu"].Milli())
		require.Equal(t, members[c.ID], c.Members)
		require.LessOrEqual(t, reserved[c.ID], c.Capacity["gpu"].Milli(), "overbooked")
		delete(members, c.ID)
	}
	require.Empty(t, members, "members on candidates that are gone")
}

// step does one random thing. A candidate's capacity follows from its id, so none shrinks.
func step(r rig, c *clock, intN func(int) int) {
	size, id := intN(6), fmt.Sprint("r", intN(12))
	candidate := fmt.Sprint("c", size)
	switch intN(10) {
	case 0, 1:
		assert.NoError(r.t, r.Put(zoned(candidate, fmt.Sprint(intN(2)), int64(size))))
	case 2:
		_, _ = r.Remove(candidate)
	case 3:
		_ = r.Release(id)
	case 4:
		_ = r.ReleasePart(id, engine.Placement{Candidate: candidate, Count: 1})
	case 5:
		c.advance(time.Second)
	default:
		request := engine.Request{ID: id, Profile: []string{"default", "reckless"}[intN(2)], Count: 1 + intN(4), TTL: engine.Duration(intN(3)) * engine.Duration(time.Second)}
		request.Demand = engine.Resources{"gpu": sdk.Milli(int64(intN(4) * 500))}
		_, repeated := r.Reservation(id)
		if d := r.decide(request); d.Status == engine.StatusPlaced && repeated != nil && r.sequential {
			placed := 0
			for _, p := range d.Placements {
				placed += p.Count
			}
			assert.Equal(r.t, request.Count, placed, "a gang is whole or absent")
		}
	}
}

func twoProfiles(t require.TestingT, c *clock) rig {
	r := newRig(t, engine.Options{Now: c.now, Seed: new(uint64(1))}, engine.Profile{})
	require.NoError(t, r.SetProfiles(map[string]engine.Profile{"default": {}, "reckless": reckless(t)}))
	return r
}

func TestNothingIsEverOverbooked(t *testing.T) {
	plugintest.Check(t, func(t *rapid.T) {
		var c clock
		r := twoProfiles(t, &c)
		r.sequential = true
		for range 100 {
			step(r, &c, func(n int) int { return rapid.IntRange(0, n-1).Draw(t, "choice") })
			requireSoundBooks(t, r)
		}
	})
}

func TestNothingIsOverbookedUnderConcurrentUse(t *testing.T) {
	for seed := range plugintest.Seeds(t, 50) {
		var c clock
		r := twoProfiles(t, &c)
		atOnce(8, func(worker int) {
			random := rand.New(rand.NewPCG(seed, uint64(worker)))
			for range 100 {
				step(r, &c, random.IntN)
				for _, s := range r.Candidates(engine.Page{}) {
					assert.LessOrEqual(t, s.Reserved["gpu"].Milli(), s.Capacity["gpu"].Milli())
				}
			}
		})
		requireSoundBooks(t, r)
	}
}

func TestTotalsLieFromZeroToOne(t *testing.T) {
	anyFloat := rapid.OneOf(rapid.Float64(), rapid.Float64Range(-1, 2), rapid.SampledFrom([]float64{nan, inf, -inf, math.MaxFloat64, -math.MaxFloat64, math.Copysign(0, -1)}))
	plugintest.Check(t, func(t *rapid.T) {
		var profile engine.Profile
		for i := range rapid.IntRange(0, 4).Draw(t, "scorers") {
			s := engine.Scoring{
				Weight:    new(rapid.Float64Range(0, abi.MaxWeight).Draw(t, "weight")),
				Normalize: rapid.SampledFrom([]abi.Normalizer{"none", "min-max", "max"}).Draw(t, "normalize"),
				Reverse:   rapid.Bool().Draw(t, "reverse"),
			}
			if span := (abi.Range{anyFloat.Draw(t, "low"), anyFloat.Draw(t, "high")}); span.Validate() == nil {
				s.Range = &span
			}
			raw := map[string]float64{"a": anyFloat.Draw(t, "a"), "b": anyFloat.Draw(t, "b"), "c": anyFloat.Draw(t, "c")}
			profile.Scorers = append(profile.Scorers, engine.Scorer{Plugin: plugin(t, fmt.Sprint(i), scoring(raw)), Scoring: s})
		}
		for _, total := range setUp(t, profile, bare("a", "b", "c")...).totals() {
			require.True(t, total >= 0 && total <= 1 && !math.Signbit(total), total)
		}
	})
}

func TestColumnsFollowEveryChange(t *testing.T) {
	plugintest.Check(t, func(t *rapid.T) {
		var seen []engine.Candidate
		r := setUp(t, filters(plugin(t, "f", filterFunc(func(b *sdk.Batch, _ *sdk.Verdicts) error {
			zones, tags, order := b.Label("zone"), b.Set("tags"), b.IDs().Order()
			for i, id := range ids(b) {
				c := zoned(id, zones.Text(zones.Codes()[i]), int64(b.Capacity("gpu")[i]))
				c.Metrics, c.Sets = map[string]float64{"load": b.Metric("load")[i]}, map[string][]string{"tags": {tags.Text(tags.Of(i)[0])}}
				seen = append(seen, c)
				assert.Equal(t, strings.Compare(id, seen[0].ID), min(max(int(order[i])-int(order[0]), -1), 1))
			}
			return nil
		}))))
		for n := range 200 {
			switch id := fmt.Sprint(rapid.IntRange(0, 4).Draw(t, "id")); rapid.IntRange(0, 5).Draw(t, "change") {
			case 0:
				_, _ = r.Remove(id)
			case 1:
				_ = r.SetMetrics(id, map[string]float64{"load": float64(-n)})
			default:
				c := zoned(id, fmt.Sprint("zone", n), int64(n))
				c.Metrics, c.Sets = map[string]float64{"load": float64(n)}, map[string][]string{"tags": {fmt.Sprint("tag", n)}}
				require.NoError(t, r.Put(c))
			}
			var want []engine.Candidate
			for _, s := range r.Candidates(engine.Page{}) {
				want = append(want, s.Candidate)
			}
			seen = nil
			r.decide(engine.Request{ID: "r"}, engine.DryRun())
			slices.SortFunc(seen, func(a, b engine.Candidate) int { return strings.Compare(a.ID, b.ID) })
			require.Equal(t, want, seen)
		}
	})
}

func TestMemoryLevelsOffAsCandidatesAndNamesComeAndGo(t *testing.T) {
	r := setUp(t, filters(plugin(t, "f", filterFunc(func(b *sdk.Batch, _ *sdk.Verdicts) error {
		name := b.Request().ID()
		_, _, _, _ = b.IDs().Order(), b.Label("zone").Codes(), b.Set("tags"), b.Label(name).Codes()
		b.Members(sdk.MemberQuery{Over: "zone", Label: name})
		b.Members(sdk.MemberQuery{Label: "session"})
		return nil
	}))))
	churn := func(from, to int, removing bool) uint64 {
		for i := from; i < to; i++ {
			text := fmt.Sprintf("%0500d", i)
			c := engine.Candidate{ID: "stays", Labels: map[string]string{"zone": text, text: ""}, Sets: map[string][]string{"tags": {text}}, Capacity: engine.Resources{text: {}}}
			if removing {
				c.ID = text
			}
			require.NoError(t, r.Put(c))
			r.place(engine.Request{ID: text, Labels: map[string]string{"session": text}})
			require.NoError(t, r.Release(text))
			if removing {
				_, err := r.Remove(text)
				require.NoError(t, err)
			}
		}
		var stats runtime.MemStats
		for range 3 { // shared names are freed a collection after their last use
			runtime.GC()
			time.Sleep(10 * time.Millisecond)
		}
		runtime.ReadMemStats(&stats)
		return stats.HeapAlloc
	}
	for _, removing := range []bool{false, true} {
		warm := churn(0, 2000, removing)
		assert.Less(t, churn(2000, 8000, removing), warm+1<<20, "6,000 texts kept would take 3 MB")
	}
}
