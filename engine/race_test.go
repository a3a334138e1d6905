package engine_test

import (
	"context"
	"fmt"
	"runtime"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-scheduler/berth/engine"
	"github.com/berth-scheduler/berth/sdk"
)

// yielding widens the gap between what a cycle reads and its reservation.
var yielding = scoreFunc(func(*sdk.Batch, []float64) error { runtime.Gosched(); return nil })

// contest sends requests at once, round after round, and counts the winners of each.
func contest(t *testing.T, r rig, rounds, winners int, requests ...engine.Request) {
	for range rounds {
		decisions := make([]engine.Decision, len(requests))
		atOnce(len(requests), func(i int) { decisions[i] = r.decide(requests[i]) })
		placed := 0
		for _, d := range decisions {
			require.NotEqual(t, engine.StatusError, d.Status, d.Reason)
			if d.Status == engine.StatusPlaced {
				placed++
				require.NoError(t, r.Release(d.Request))
			}
		}
		require.Equal(t, winners, placed)
	}
}

func slow(t *testing.T, p engine.Profile) engine.Profile {
	p.Scorers = append(p.Scorers, engine.Scorer{Plugin: plugin(t, "yielding", yielding)})
	return p
}

func TestTwoProfilesNeverGetTheSameRoom(t *testing.T) {
	r := setUp(t, engine.Profile{}, node("a", 8))
	require.NoError(t, r.SetProfiles(map[string]engine.Profile{"x": slow(t, engine.Profile{}), "y": slow(t, engine.Profile{})}))
	contest(t, r, 1000, 1, engine.Request{ID: "x", Profile: "x", Demand: gpus(8)}, engine.Request{ID: "y", Profile: "y", Demand: gpus(8)})
}

func TestTwoGangsNeverEachHoldHalf(t *testing.T) {
	r := setUp(t, slow(t, engine.Profile{}), node("a", 1), node("b", 1), node("c", 1), node("d", 1))
	contest(t, r, 500, 1, job("x", 4, 1), job("y", 4, 1))
}

func TestARaceDoesNotGetPastAFilter(t *testing.T) {
	apart := plugin(t, "tenants", filterFunc(func(b *sdk.Batch, v *sdk.Verdicts) error {
		tenant, _ := b.Request().Label("tenant")
		own := b.Members(sdk.MemberQuery{Label: "tenant", Value: tenant})
		for i, all := range b.Members(sdk.MemberQuery{}) {
			if all > own[i] {
				v.Reject(i, "another tenant is here")
			}
		}
		return nil
	}))
	of := func(tenant string) engine.Request {
		return engine.Request{ID: tenant, Labels: map[string]string{"tenant": tenant}}
	}
	contest(t, setUp(t, slow(t, filters(apart)), bare("worker")...), 500, 1, of("x"), of("y"))
}

func TestARaceDoesNotOverfillADomain(t *testing.T) {
	r := setUp(t, slow(t, filters(plugin(t, "f", twoPerZone))), zoned("1", "a", 9), zoned("2", "a", 9), zoned("3", "a", 9))
	contest(t, r, 300, 2, job("w", 1, 1), job("x", 1, 1), job("y", 1, 1), job("z", 1, 1))
}

func TestTheSameRequestTwiceAtOnceIsBookedOnce(t *testing.T) {
	r := setUp(t, slow(t, engine.Profile{}), node("a", 1))
	for range 500 {
		atOnce(2, func(int) { assert.Equal(t, engine.StatusPlaced, r.decide(job("r", 1, 1)).Status) })
		require.Equal(t, 1, r.state("a").Members)
		require.NoError(t, r.Release("r"))
	}
}

func TestNothingLandsAfterACordon(t *testing.T) {
	for range 100 {
		r := setUp(t, slow(t, engine.Profile{}), bare("a", "b")...)
		var atCordon int
		atOnce(5, func(worker int) {
			for i := range 20 {
				if r.decide(engine.Request{ID: fmt.Sprint(worker, "/", i)}); worker == 0 && i == 5 {
					assert.NoError(t, r.SetCordoned("a", true))
					atCordon = r.state("a").Members
				}
			}
		})
		require.Equal(t, atCordon, r.state("a").Members)
		require.Equal(t, 100-atCordon, r.state("b").Members)
	}
}

func TestAChangeDuringTheCycleMakesItRunAgainUnlessItIsAMetric(t *testing.T) {
	for name, c := range map[string]struct {
		change func(rig) error
		want   string
		lost   int
	}{
		"relabeled":     {func(r rig) error { return r.Put(zoned("best", "b", 1)) }, "other", 1},
		"shrunk":        {func(r rig) error { return r.Put(zoned("best", "a", 0)) }, "other", 1},
		"removed":       {func(r rig) error { _, err := r.Remove("best"); return err }, "other", 1},
		"put as it was": {func(r rig) error { return r.Put(zoned("best", "a", 1)) }, "best", 0},
		"a metric":      {func(r rig) error { return r.SetMetrics("best", map[string]float64{"load": 1}) }, "best", 0},
		"the others removed": {func(r rig) error {
			_, _ = r.Remove("spare")
			_, err := r.Remove("other")
			return err
		}, "best", 0},
	} {
		t.Run(name, func(t *testing.T) {
			var r rig
			lost, changed := 0, false
			profile := filters(inZoneA(t))
			profile.Scorers = []engine.Scorer{{Plugin: plugin(t, "x", scoreFunc(func(b *sdk.Batch, s []float64) error {
				if !changed {
					changed = true
					assert.NoError(t, c.change(r))
				}
				return scoring(map[string]float64{"best": 1, "other": 0.5})(b, s)
			}))}}
			r = newRig(t, engine.Options{Observer: engine.Observer{Decided: func(e engine.DecisionEvent) { lost = e.LostRaces }}},
				profile, zoned("spare", "a", 1), zoned("other", "a", 1), zoned("best", "a", 1))
			assert.Equal(t, c.want, r.place(job("r", 1, 1)).Placements[0].Candidate)
			assert.Equal(t, c.lost, lost)
		})
	}
}

func TestTheLastAttemptRunsAloneAndWins(t *testing.T) {
	var r rig
	var attempts atomic.Int64
	late := make(chan error)
	r = setUp(t, filters(plugin(t, "f", filterFunc(func(*sdk.Batch, *sdk.Verdicts) error {
		relabel := func() error { return r.Put(zoned("a", fmt.Sprint(attempts.Load()), 1)) }
		if attempts.Add(1) < 4 {
			return relabel()
		}
		go func() { late <- relabel() }()
		runtime.Gosched()
		return r.SetMetrics("a", map[string]float64{"load": 1})
	}))), node("a", 1))
	r.place(job("r", 1, 1))
	require.NoError(t, <-late)
	assert.EqualValues(t, 4, attempts.Load())
}

func TestARaceDoesNotGetPastAStatefulFilter(t *testing.T) {
	running := 0
	quota := plugin(t, "quota", filterFunc(func(*sdk.Batch, *sdk.Verdicts) error {
		if running > 0 {
			return sdk.Refuse("the quota is used up")
		}
		return nil
	}), listenFunc(func(_ *sdk.Batch, cause sdk.Cause) error {
		if running++; cause != 0 {
			running -= 2
		}
		return nil
	}))
	contest(t, setUp(t, slow(t, filters(quota)), bare("a", "b")...), 500, 1, engine.Request{ID: "x"}, engine.Request{ID: "y"})
}

func TestAWaitForACycleThatRunsAloneCanBeCancelled(t *testing.T) {
	var r rig
	attempts := 0
	r = setUp(t, filters(plugin(t, "f", filterFunc(func(b *sdk.Batch, _ *sdk.Verdicts) error {
		if b.Request().ID() != "unlucky" {
			return nil
		}
		if attempts++; attempts < 4 {
			return r.Put(zoned("a", fmt.Sprint(attempts), 9))
		}
		ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
		defer cancel()
		_, err := r.Schedule(ctx, job("hurried", 1, 1))
		assert.ErrorIs(t, err, context.DeadlineExceeded)
		return nil
	}))), node("a", 9))
	r.place(job("unlucky", 1, 1))
	assert.Equal(t, 1, r.state("a").Members)
}
