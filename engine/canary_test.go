package engine_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-scheduler/berth/engine"
	"github.com/berth-scheduler/berth/sdk"
)

func (r rig) setCanary(live, canary engine.Profile, percent float64) {
	live.Canary = engine.Canary{Profile: "next", Percent: percent}
	require.NoError(r.t, r.SetProfiles(map[string]engine.Profile{"default": live, "next": canary}))
}

func TestACanaryTakesAStableShareThatOnlyGrowsWithItsPercent(t *testing.T) {
	const requests = 20_000
	prefers := func(id string) engine.Profile {
		return scorers(engine.Scorer{Plugin: plugin(t, "prefers", scoring(map[string]float64{id: 1}))})
	}
	earlier := map[string]bool{}
	for _, percent := range []float64{0, 0.5, 5, 50, 100} {
		r := setUp(t, engine.Profile{}, bare("old", "new")...) // a new engine each time, as after a restart
		r.setCanary(prefers("old"), prefers("new"), percent)
		taken := map[string]bool{}
		for i := range requests {
			request := engine.Request{ID: fmt.Sprint("job-", i)}
			d := r.place(request, engine.DryRun())
			if d.Placements[0].Candidate == "new" {
				taken[request.ID] = true
			}
			if taken[request.ID] != (d.Canary == "next") || d.Canary != r.CanaryFor(&request) || earlier[request.ID] && !taken[request.ID] {
				t.Fatalf("at %v%%, %s got %+v", percent, request.ID, d)
			}
		}
		assert.InDelta(t, percent/100*requests, len(taken), min(percent, 100-percent)/100*requests/5)
		assert.Empty(t, r.place(engine.Request{ID: "named", Profile: "next"}).Canary)
		earlier = taken
	}
}

func TestTheStatefulPluginsOfAProfileAndItsCanaryHearOfAllItsRequests(t *testing.T) {
	var heard [2]int
	counting := func(members *int) engine.Profile {
		return filters(plugin(t, "counts", passAll, listenFunc(func(_ *sdk.Batch, cause sdk.Cause) error {
			*members += map[bool]int{true: 1, false: -1}[cause == 0]
			return nil
		})))
	}
	live, canary := counting(&heard[0]), counting(&heard[1])
	r := setUp(t, live, bare("a")...)
	r.place(engine.Request{ID: "before"})
	r.setCanary(live, canary, 50)
	for i := range 20 {
		r.place(engine.Request{ID: fmt.Sprint(i)})
	}
	assert.Equal(t, [2]int{21, 21}, heard)

	r.setCanary(live, canary, 10)
	for i := range 20 {
		require.NoError(t, r.Release(fmt.Sprint(i)))
	}
	assert.Equal(t, [2]int{1, 1}, heard)
}

func TestACanaryMustBeAPlainProfile(t *testing.T) {
	r := setUp(t, engine.Profile{})
	to := func(name string, percent float64) engine.Profile {
		return engine.Profile{Canary: engine.Canary{Profile: name, Percent: percent}}
	}
	for want, profiles := range map[string]map[string]engine.Profile{
		`its canary "gone" must be a profile`: {"a": to("gone", 5)},
		`its canary "a" must be a profile`:    {"a": to("a", 5)},
		`its canary "b" must be a profile`:    {"a": to("b", 5), "b": withShadow(engine.Profile{}, engine.Profile{})},
		"percent is NaN":                      {"a": to("b", nan), "b": {}},
	} {
		assert.ErrorContains(t, r.SetProfiles(profiles), want)
	}
}
