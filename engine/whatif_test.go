package engine_test

import (
	"fmt"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/berth-scheduler/berth/abi"
	"github.com/berth-scheduler/berth/engine"
	"github.com/berth-scheduler/berth/internal/testkit/plugintest"
	"github.com/berth-scheduler/berth/sdk"
)

// A world is an engine whose plugins read the load in every way that there is.
type world struct {
	rig
	notices, pureCalls *atomic.Int64
}

func newWorld(t require.TestingT, candidates []engine.Candidate, running []engine.Reservation) world {
	w := world{notices: new(atomic.Int64), pureCalls: new(atomic.Int64)}
	apart := plugin(t, "apart", filterFunc(func(b *sdk.Batch, v *sdk.Verdicts) error {
		app, _ := b.Request().Label("app")
		for i, members := range b.Members(sdk.MemberQuery{Over: "zone", Label: "app", Value: app}) {
			if members >= 5 {
				v.Reject(i, "zone is full")
			}
		}
		return nil
	}))
	loaded := plugin(t, "loaded", abi.Pure, abi.Range{0, 1000}, scoreFunc(func(b *sdk.Batch, scores []float64) error {
		w.pureCalls.Add(1)
		taken, all, ofApp := b.Taken("gpu"), b.Members(sdk.MemberQuery{}), b.Members(sdk.MemberQuery{Label: "app", Value: "a0"})
		for i := range scores {
			scores[i] = taken[i] + 3*float64(all[i]) + 17*float64(ofApp[i])
		}
		return nil
	}))
	crowded := plugin(t, "crowded", abi.Range{0, 1000}, scoreFunc(func(b *sdk.Batch, scores []float64) error {
		room := b.Room()
		for i, members := range b.Members(sdk.MemberQuery{Over: "zone"}) {
			scores[i] = float64(members + min(room[i], 9))
		}
		return nil
	}), allocateFunc(func(b *sdk.Batch) ([]sdk.Allocation, error) {
		return []sdk.Allocation{{Claim: "extra", Demand: []sdk.Demand{{Resource: "gpu", Amount: sdk.Units(int64(b.Taken("gpu")[0]) % 2)}}}}, nil
	}))
	listening := plugin(t, "listening", passAll, listenFunc(func(*sdk.Batch, sdk.Cause) error {
		w.notices.Add(1)
		return nil
	}))
	profile := filters(apart, listening)
	profile.Scorers = []engine.Scorer{{Plugin: loaded}, {Plugin: crowded}}
	w.rig = newRig(t, engine.Options{Seed: new(uint64(1))}, profile, candidates...)
	require.NoError(t, w.Exchange(engine.Exchange{Restore: running}))
	return w
}

func drawRequest(t *rapid.T, id string) engine.Request {
	r := job(id, rapid.IntRange(1, 4).Draw(t, "count"), rapid.Int64Range(0, 3).Draw(t, "gpus"))
	r.Labels = map[string]string{"app": rapid.SampledFrom([]string{"a0", "a1"}).Draw(t, "app")}
	return r
}

func drawReservations(t *rapid.T, prefix string, most, candidates int) (all []engine.Reservation) {
	for i := range rapid.IntRange(0, most).Draw(t, "reservations") {
		r := engine.Reservation{Request: drawRequest(t, fmt.Sprint(prefix, i)), Outside: rapid.Bool().Draw(t, "outside")}
		for range r.Request.Count {
			p := engine.Placement{Candidate: fmt.Sprint("c", rapid.IntRange(0, candidates-1).Draw(t, "on")), Count: 1}
			if rapid.Bool().Draw(t, "allocated") {
				p.Allocations = map[string]engine.Allocation{"extra": {Demand: gpus(1)}}
			}
			r.Placements = append(r.Placements, p)
		}
		all = append(all, r)
	}
	return all
}

func TestAWhatIfDecidesAsTheRealChangesWouldAndLeavesNoTrace(t *testing.T) {
	plugintest.Check(t, func(t *rapid.T) {
		var candidates []engine.Candidate
		var ids []string
		for i := range rapid.SampledFrom([]int{1, 4, 48}).Draw(t, "candidates") { // the last is enough for the cache
			candidates = append(candidates, zoned(fmt.Sprint("c", i), fmt.Sprint(i%7), int64(3+i%6)))
			ids = append(ids, candidates[i].ID)
		}
		running := drawReservations(t, "running", 6, len(candidates))
		overlay := engine.Overlay{With: drawReservations(t, "expected", 3, len(candidates))}
		for _, r := range running {
			if rapid.Bool().Draw(t, "gone") {
				overlay.Without = append(overlay.Without, r.Request.ID)
			}
		}
		request := drawRequest(t, "asked")
		asked, untouched, changed := newWorld(t, candidates, running), newWorld(t, candidates, running), newWorld(t, candidates, running)
		require.NoError(t, changed.Exchange(engine.Exchange{Release: overlay.Without, Restore: overlay.With}))
		for range 3 { // so that the cache has results of the real state
			asked.decide(request, engine.DryRun())
			untouched.decide(request, engine.DryRun())
		}

		want, got := changed.decide(request, engine.DryRun(), engine.Explain()), asked.decide(request, engine.WhatIf(overlay), engine.Explain())
		if want.Refusal != nil { // only the real changes made events
			want.Refusal.Seq = asked.Snapshot().Seq
		}
		require.Equal(t, want, got)
		realRoom, err := changed.Room(ids, engine.Overlay{})
		require.NoError(t, err)
		assumedRoom, err := asked.Room(ids, overlay)
		require.NoError(t, err)
		require.Equal(t, realRoom, assumedRoom)

		require.Equal(t, untouched.Snapshot(), asked.Snapshot(), "the table, and the number of events")
		require.Equal(t, untouched.Candidates(engine.Page{}), asked.Candidates(engine.Page{}))
		require.Equal(t, untouched.notices.Load(), asked.notices.Load(), "what the stateful plugin has heard")
		if len(overlay.Without)+len(overlay.With) == 0 {
			return // that is a plain dry run, which may use the cache
		}
		asked.pureCalls.Store(0)
		untouched.pureCalls.Store(0)
		for range 3 {
			require.Equal(t, untouched.decide(request, engine.DryRun(), engine.Explain()), asked.decide(request, engine.DryRun(), engine.Explain()))
		}
		require.Equal(t, untouched.pureCalls.Load(), asked.pureCalls.Load(), "the cache serves as much as before")
	})
}

func reserved(request engine.Request, candidates ...string) engine.Reservation {
	r := engine.Reservation{Request: request}
	for _, id := range candidates {
		r.Placements = append(r.Placements, engine.Placement{Candidate: id, Count: 1})
	}
	return r
}

func TestWhatAnOverlayCounts(t *testing.T) {
	running, larger := reserved(job("running", 1, 2), "a"), reserved(job("running", 1, 5), "a")
	huge := engine.Request{Count: 2, Demand: engine.Resources{"gpu": sdk.Milli(sdk.MaxMilli)}, ID: "huge"}
	for name, c := range map[string]struct {
		overlay          engine.Overlay
		free, overbooked sdk.Amount
	}{
		"a request without a reservation frees nothing": {overlay: engine.Overlay{Without: []string{"other"}}, free: sdk.Units(6)},
		"a request that is named twice leaves once":     {overlay: engine.Overlay{Without: []string{"running", "running"}}, free: sdk.Units(8)},
		"work that has arrived counts once":             {overlay: engine.Overlay{With: []engine.Reservation{larger}}, free: sdk.Units(6)},
		"work can be replaced":                          {overlay: engine.Overlay{Without: []string{"running"}, With: []engine.Reservation{larger}}, free: sdk.Units(3)},
		"a missing candidate is skipped":                {overlay: engine.Overlay{With: []engine.Reservation{reserved(job("x", 2, 1), "a", "gone")}}, free: sdk.Units(5)},
		"work need not fit":                             {overlay: engine.Overlay{With: []engine.Reservation{reserved(job("x", 1, 9), "a")}}, overbooked: sdk.Units(3)},
		"a sum does not wrap around":                    {overlay: engine.Overlay{With: []engine.Reservation{reserved(huge, "a", "a")}}, overbooked: sdk.Milli(sdk.MaxMilli)},
	} {
		r := setUp(t, engine.Profile{}, node("a", 8))
		require.NoError(t, r.Restore(running))
		rooms, err := r.Room([]string{"a", "gone"}, c.overlay)
		require.NoError(t, err, name)
		assert.Len(t, rooms, 1, name)
		assert.Equal(t, engine.Stock{Resource: "gpu", Capacity: sdk.Units(8), Free: c.free, Overbooked: c.overbooked}, rooms["a"].Of("gpu"), name)
		fits := r.decide(job("asked", 1, 4), engine.WhatIf(c.overlay)).Status == engine.StatusPlaced
		assert.Equal(t, c.free.Float() >= 4, fits, name)
		assert.Equal(t, fits, rooms["a"].Fits(gpus(4)), name)
	}
}

func TestAnInvalidOverlayIsAnError(t *testing.T) {
	_, err := setUp(t, engine.Profile{}, node("a", 8)).Schedule(t.Context(), job("r", 1, 1), engine.WhatIf(engine.Overlay{With: []engine.Reservation{reserved(job("x", 1, 1))}}))
	require.ErrorIs(t, err, engine.ErrInvalid)
	assert.ErrorContains(t, err, `reservation "x": the placements hold 0 members`)

	twice := reserved(job("x", 1, 1), "a")
	_, err = setUp(t, engine.Profile{}).Room(nil, engine.Overlay{With: []engine.Reservation{twice, twice}})
	assert.ErrorIs(t, err, engine.ErrInvalid)
}

func TestAVictimThatReallyLeavesDuringAWhatIfFreesItsRoomOnce(t *testing.T) {
	var r rig
	var taken []float64
	var members []uint32
	r = setUp(t, filters(plugin(t, "f", filterFunc(func(b *sdk.Batch, _ *sdk.Verdicts) error {
		assert.NoError(t, r.Release("victim"))
		taken, members = append(taken, b.Taken("gpu")...), append(members, b.Members(sdk.MemberQuery{Label: "app", Value: "x"})...)
		return nil
	}))), node("a", 8))
	victim, other := job("victim", 1, 2), job("other", 1, 3)
	victim.Labels, other.Labels = map[string]string{"app": "x"}, map[string]string{"app": "x"}
	require.NoError(t, r.Exchange(engine.Exchange{Restore: []engine.Reservation{reserved(victim, "a"), reserved(other, "a")}}))
	r.place(job("asked", 1, 1), engine.WhatIf(engine.Overlay{Without: []string{"victim"}}))
	assert.Equal(t, []float64{3}, taken)
	assert.Equal(t, []uint32{1}, members)
}
