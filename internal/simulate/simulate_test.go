package simulate_test

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/internal/input"
	"github.com/berth-scheduler/berth/internal/input/trace"
	"github.com/berth-scheduler/berth/internal/simulate"
	"github.com/berth-scheduler/berth/internal/testkit/plugintest"
)

const profiles = `metrics_ttl = "1s"
	[profiles.any]
	[profiles.spread]
	scorers = [{ plugin = "builtin:least-allocated" }]
	[profiles.blind]
	scorers = [{ plugin = "builtin:least-allocated" }]
	picker = { plugin = "builtin:random" }
	[profiles.pack]
	scorers = [{ plugin = "builtin:most-allocated" }]
	[profiles.cheap]
	scorers = [{ plugin = "builtin:least-allocated" }, { plugin = "builtin:metric", config = { metric = "price" }, reverse = true, weight = 9 }]
	[profiles.ssd]
	filters = [{ plugin = "builtin:label-selector", config = { selector = { disk = "ssd" } } }]
	scorers = [{ plugin = "builtin:least-allocated" }]
	[profiles.selective]
	filters = [{ plugin = "builtin:label-selector" }]
	[profiles.apart]
	filters = [{ plugin = "builtin:label-selector" }, { plugin = "builtin:spread" }]
	[profiles.claims]
	filters = [{ plugin = "builtin:prioritized-list" }]
	[profiles.shared]
	filters = [{ plugin = "builtin:devices" }]
	[profiles.racks]
	picker = { plugin = "builtin:topology", config = { levels = ["block", "rack"] } }`

func parse(t require.TestingT, candidates, requests string) (berth.Config, []berth.Candidate, []input.TimedRequest) {
	config, err := berth.ParseConfig(strings.NewReader(profiles), "berth.toml")
	require.NoError(t, err)
	cluster, err := input.Candidates(strings.NewReader(candidates))
	require.NoError(t, err)
	asked, err := input.Requests(strings.NewReader(requests))
	require.NoError(t, err)
	return config, cluster, asked
}

func replay(t require.TestingT, queue bool, candidates, requests string, names ...string) simulate.Result {
	config, cluster, asked := parse(t, candidates, requests)
	s, err := simulate.New(context.Background(), config, trace.FromRequests(asked).WithCandidates(cluster), simulate.Options{Profiles: names, Seed: 1, Queue: queue})
	require.NoError(t, err)
	defer s.Close()
	result, err := s.Run(context.Background(), func() {})
	require.NoError(t, err)
	return result
}

const oneSlot = `{"id": "n", "capacity": {"cpu": 1}}`

func TestTheClockDecidesWhoFindsRoom(t *testing.T) {
	for times, placed := range map[[2]string]int{
		{``, ``}:                        1,
		{`, "ttl": "1s"`, `, "at": 60`}: 1,
		{`, "at": 0.1, "duration": 0.2`, `, "at": 0.3`}:                           2,
		{`, "at": 0.1, "duration": 0.2`, `, "at": 0.299`}:                         1,
		{`, "at": 9`, `, "at": 1, "duration": 8`}:                                 2,
		{`, "at": 5, "duration": 1`, ``}:                                          1,
		{`, "duration": 0`, ``}:                                                   2,
		{`, "at": 1798000000.5, "duration": 4e9`, `, "at": 4e9, "duration": 4e9`}: 1,
	} {
		p := replay(t, false, oneSlot, fmt.Sprintf(`{"id": "a", "demand": {"cpu": 1}%s} {"id": "b", "demand": {"cpu": 1}%s}`, times[0], times[1]), "any").Profiles[0]
		assert.Equal(t, [2]int{placed, 2 - placed}, [2]int{p.Placed, p.Unschedulable}, times)
	}
}

func TestARequestThatWaitsStaysItsWholeDuration(t *testing.T) {
	p := replay(t, true, `{"id": "n", "capacity": {"cpu": 2}}`, `
		{"id": "first", "demand": {"cpu": 1}, "at": 0, "duration": 100}
		{"id": "never", "demand": {"cpu": 3}, "at": 5, "duration": 1}
		{"id": "big", "demand": {"cpu": 2}, "at": 10, "duration": 1000}
		{"id": "slips-by", "demand": {"cpu": 1}, "at": 20, "duration": 10}
		{"id": "big-too", "demand": {"cpu": 2}, "at": 40, "duration": 1000}`, "any").Profiles[0]
	assert.Equal(t, []simulate.Reason{{Reason: "insufficient cpu", Count: 1, Request: "never", Example: "0 of 1 candidates fit: 1 insufficient cpu"}}, p.Reasons)
	assert.Equal(t, simulate.Waiting{Waited: 2, Mean: (90 + 1060) / 4.0, P50: 0, P95: 1060, Max: 1060, Queued: p.Waiting.Queued}, p.Waiting)
	assert.Equal(t, 3.0, p.Waiting.Queued.Peak)
	assert.Equal(t, 2100.0, slices.Max(p.At))
	assert.InDelta(t, (100+10+4000)/4200.0, p.Resources["cpu"].Use.Mean, 1e-6)
	for i, at := range p.At {
		if at > 100 && at < 2100 {
			require.Equal(t, 1.0, p.Resources["cpu"].Use.Series[i], at)
		}
	}
}

func TestUseStrandingAndImbalance(t *testing.T) {
	p := replay(t, false, `
		{"id": "out-of-cpu", "capacity": {"cpu": 4, "gpu": 4}}
		{"id": "half", "capacity": {"cpu": 8, "gpu": 2, "disk": 1}, "used": {"cpu": 4}}
		{"id": "closed", "capacity": {"cpu": 4, "gpu": 2}, "cordoned": true}`, `
		{"id": "a", "demand": {"cpu": 1, "gpu": 1}, "only": ["out-of-cpu"], "count": 2}
		{"id": "b", "demand": {"cpu": 2}, "only": ["out-of-cpu"], "spec": {"claims": [{"name": "c", "first_available": [{"name": "x", "demand": {"gpu": 1}}]}]}}`, "claims").Profiles[0]
	assert.Equal(t, []float64{0, 1, 2}, p.At)
	assert.Equal(t, []float64{0, 0.25, 0.375}, p.Resources["gpu"].Use.Series)
	assert.Equal(t, 0.5, p.Resources["cpu"].Use.Last)
	assert.Equal(t, []float64{0.25, 0.25, 0.375}, p.Resources["gpu"].Stranded.Series)
	assert.Nil(t, p.Resources["disk"].Stranded)
	assert.InDelta(t, math.Sqrt(1/6.0), p.Imbalance.Last, 1e-6)
	assert.Equal(t, []uint8{simulate.FullLoad, simulate.FullLoad / 2, 0}, p.Loads[2])
}

func TestEachDeviceIsStrandedByItself(t *testing.T) {
	p := replay(t, false, `
		{"id": "split", "capacity": {"cpu": 4, "gpu/0": 1, "gpu/1": 1}, "used": {"gpu/0": 0.2, "gpu/1": 0.4}}
		{"id": "out-of-cpu", "capacity": {"cpu": 1, "gpu/0": 1, "gpu/1": 1}}`, `
		{"id": "a", "demand": {"cpu": 2}, "spec": {"devices": {"gpu": 0.7}}}
		{"id": "b", "roles": [{"name": "x", "count": 1, "demand": {"cpu": 1}, "spec": {"devices": {"gpu": 1}}}]}`, "shared").Profiles[0]
	assert.Equal(t, []float64{0.15, 0.325, 0.575}, p.Resources["gpu"].Use.Series)
	assert.Equal(t, []float64{0.15, 0.175, 0.425}, p.Resources["gpu"].Stranded.Series)
	assert.Equal(t, 0.95, p.Resources["gpu/0"].Use.Last)
}

func TestADifferenceIsJudgedByTheRoleThatMoved(t *testing.T) {
	change := replay(t, false, `{"id": "cpu", "capacity": {"cpu": 64}} {"id": "gpu", "capacity": {"cpu": 8, "gpu": 2}}`,
		`{"id": "j", "roles": [{"name": "worker", "count": 2, "demand": {"gpu": 1}}, {"name": "leader", "count": 1, "demand": {"cpu": 2}}]}`, "spread", "pack").Change
	assert.Equal(t, simulate.Culprit{Profile: "pack", Role: "scorer", Plugin: "most-allocated"}, change.Causes[0].Culprit)
}

func TestRolesAreOneGang(t *testing.T) {
	p := replay(t, true, `{"id": "a", "labels": {"block": "b", "rack": "1"}, "capacity": {"cpu": 1}} {"id": "b", "labels": {"block": "b", "rack": "2"}, "capacity": {"gpu": 4}}`,
		`{"id": "g", "duration": 1, "roles": [{"name": "leader", "count": 1, "demand": {"cpu": 1}}, {"name": "worker", "count": 1, "demand": {"gpu": 4}}]}`, "racks").Profiles[0]
	assert.Equal(t, simulate.Gangs{Placed: 1, Candidates: 2, Domains: map[string]float64{"block": 1, "rack": 2}}, p.Gangs)
	assert.Equal(t, 1.0, p.Resources["gpu"].Use.Peak)
}

func TestDomainsAreCountedForEveryProfile(t *testing.T) {
	var hosts strings.Builder
	for i := range 4 {
		fmt.Fprintf(&hosts, `{"id": "h%d", "labels": {"block": "b%d", "rack": "r1"}, "capacity": {"cpu": 2}}`, i, i/2)
	}
	result := replay(t, false, hosts.String(), `{"id": "g", "count": 4, "demand": {"cpu": 1}, "spec": {"topology": {"mode": "required", "level": "rack"}}}`, "spread", "racks")
	assert.Equal(t, simulate.Gangs{Placed: 1, Candidates: 4, Domains: map[string]float64{"block": 2, "rack": 2}}, result.Profiles[0].Gangs)
	assert.Equal(t, simulate.Gangs{Placed: 1, Candidates: 2, Domains: map[string]float64{"block": 1, "rack": 1}}, result.Profiles[1].Gangs)
	assert.Equal(t, 1, result.Change.Differ)
	assert.Equal(t, []string{"topology"}, result.Profiles[0].UnreadSpec)
	assert.Empty(t, result.Profiles[1].UnreadSpec)
}

func TestADifferenceIsBlamedOnWhatMadeIt(t *testing.T) {
	const candidates = `
		{"id": "empty", "capacity": {"cpu": 100}, "metrics": {"price": 0.9}}
		{"id": "busy", "capacity": {"cpu": 100}, "used": {"cpu": 50}, "metrics": {"price": 0.1}, "labels": {"disk": "ssd"}}`
	// The second comes long after metrics_ttl.
	const requests = `{"id": "a", "demand": {"cpu": 1}, "at": 0} {"id": "b", "demand": {"cpu": 1}, "at": 60}`
	for pair, want := range map[[2]string]simulate.Culprit{
		{"spread", "pack"}:  {Profile: "pack", Role: "scorer", Plugin: "most-allocated"},
		{"spread", "cheap"}: {Profile: "cheap", Role: "scorer", Plugin: "metric"},
		{"cheap", "spread"}: {Profile: "cheap", Role: "scorer", Plugin: "metric"},
		{"spread", "ssd"}:   {Profile: "ssd", Role: "filter", Plugin: "label-selector"},
		{"ssd", "spread"}:   {Profile: "ssd", Role: "filter", Plugin: "label-selector"},
	} {
		change := replay(t, false, candidates, requests, pair[:]...).Change
		require.Equal(t, []simulate.Cause{{Culprit: want, Count: 2}}, change.Causes, pair)
		assert.Equal(t, 1.0, change.Share)
		first := change.Examples[0]
		assert.Equal(t, first.From.Placements[0].Candidate, first.From.Explain.Candidates[0].ID)
		assert.Equal(t, first.From.Placements[0].Score, *first.From.Explain.Candidates[0].Total)
		assert.Equal(t, first.From.Placements[0].Candidate, first.To.Explain.Candidates[1].ID)
	}
}

func TestAnEquallyGoodPickIsNoDifference(t *testing.T) {
	var candidates, requests strings.Builder
	for i := range 20 {
		fmt.Fprintf(&candidates, `{"id": "n%d", "labels": {"block": "b", "rack": "r%[1]d"}, "capacity": {"cpu": 4}}`, i)
		fmt.Fprintf(&requests, `{"id": "r%d", "demand": {"cpu": 1}, "duration": 0}`, i)
	}
	change := replay(t, false, candidates.String(), requests.String(), "spread", "blind").Change
	assert.Zero(t, change.Differ)
	assert.Positive(t, change.Ties)

	staying := strings.ReplaceAll(requests.String(), `, "duration": 0`, "")
	assert.Zero(t, replay(t, false, candidates.String(), staying, "spread", "spread").Change.Differ)
	change = replay(t, false, candidates.String(), staying, "spread", "blind").Change
	assert.Equal(t, []simulate.Cause{{Culprit: simulate.Culprit{Profile: "blind", Role: "picker"}, Count: change.Differ}}, change.Causes)
	assert.Positive(t, replay(t, false, candidates.String(), staying, "racks", "any").Change.Differ, "no scorer makes them ties")
}

func TestRequestsKeepAProfileOtherThanTodays(t *testing.T) {
	result := replay(t, false, `{"id": "n"}`, `{"id": "none"} {"id": "todays", "profile": "any"} {"id": "own", "profile": "pack"}`, "any", "ssd")
	assert.Equal(t, []int{3, 1, 1}, []int{result.Profiles[0].Placed, result.Profiles[1].Placed, result.OwnProfile})
}

// The queue's shortcuts must change nothing.
func TestTheQueueAgreesWithTryingEachRequestAtEachDeparture(t *testing.T) {
	plugintest.Check(t, func(t *rapid.T) {
		var candidates, requests strings.Builder
		draw := func(most int) int { return rapid.IntRange(0, most).Draw(t, "") }
		for i := range 1 + draw(3) {
			fmt.Fprintf(&candidates, `{"id": "n%d", "labels": {"zone": "z%d"}, "capacity": {"cpu": %d, "gpu": %d}}`, i, draw(1), 1+draw(3), draw(2))
		}
		at := 0
		for i := range 1 + draw(30) {
			spec := []string{``, `"selector": {"zone": "z1"}`, `"spread": {"by": "app", "over": "zone", "max_per_domain": 1}`}[draw(2)]
			at += draw(2)
			fmt.Fprintf(&requests, `{"id": "r%d", "count": %d, "labels": {"app": "a", "job": "%d"}, "demand": {"cpu": %d, "gpu": %d}, "spec": {%s}, "at": %d, "duration": %d}`,
				i, 1+draw(2), draw(5), 1+draw(1), draw(1), spec, at, 1+draw(9))
		}
		profile := rapid.SampledFrom([]string{"selective", "apart"}).Draw(t, "profile")
		placed, waited := replayPlainly(t, candidates.String(), requests.String(), profile)
		p := replay(t, true, candidates.String(), requests.String(), profile).Profiles[0]
		require.Equal(t, placed, p.Placed)
		require.InDelta(t, waited, p.Waiting.Mean*float64(placed), 1e-3)
	})
}

func replayPlainly(t *rapid.T, candidates, requests, profile string) (placed int, waited float64) {
	config, cluster, coming := parse(t, candidates, requests)
	config.Profiles = map[string]berth.Profile{"default": config.Profiles[profile]}
	s, err := berth.New(t.Context(), config, berth.WithSeed(1))
	require.NoError(t, err)
	defer s.Close()
	require.NoError(t, s.Put(cluster...))
	var waiting []input.TimedRequest
	leaving := map[float64][]string{}
	for now := 0.0; len(coming)+len(leaving) > 0; now++ {
		place := func(r input.TimedRequest) bool {
			d, err := s.Schedule(t.Context(), r.Request)
			if require.NoError(t, err); d.Status == berth.StatusPlaced {
				placed, waited, leaving[now+*r.Duration] = placed+1, waited+now-*r.At, append(leaving[now+*r.Duration], r.ID)
			}
			return d.Status == berth.StatusPlaced
		}
		for _, id := range leaving[now] {
			require.NoError(t, s.Release(id))
		}
		delete(leaving, now)
		waiting = slices.DeleteFunc(waiting, place)
		for ; len(coming) > 0 && *coming[0].At == now; coming = coming[1:] {
			if !place(coming[0]) {
				waiting = append(waiting, coming[0])
			}
		}
	}
	return placed, waited
}

func TestAWaitingRequestIsNotTriedAgainWhereAFilterHasRejectedIt(t *testing.T) {
	requests := `{"id": "choosy", "demand": {"cpu": 1}, "spec": {"selector": {"zone": "none"}}}`
	for i := range 100 {
		requests += fmt.Sprintf(`{"id": "r%d", "demand": {"cpu": 1}, "at": %d, "duration": 1}`, i, i)
	}
	p := replay(t, true, oneSlot, requests, "selective").Profiles[0]
	assert.Equal(t, [2]int{100, 101}, [2]int{p.Placed, p.Plugins[0].Calls})
}

func TestAGangThatNoCandidateWantsHoldsUpNoOtherOfItsSize(t *testing.T) {
	const candidates = `{"id": "a", "capacity": {"cpu": 1}} {"id": "b", "capacity": {"cpu": 1}}`
	const requests = `
		{"id": "short", "demand": {"cpu": 1}, "duration": 3}
		{"id": "unwanted", "count": 2, "demand": {"cpu": 1}, "spec": {"selector": {"zone": "none"}}}
		{"id": "long", "demand": {"cpu": 1}, "duration": 5}
		{"id": "wanted", "count": 2, "demand": {"cpu": 1}}`
	p := replay(t, true, candidates, requests, "selective").Profiles[0]
	assert.Equal(t, 3, p.Placed)
	assert.Equal(t, 5.0, p.Waiting.Max)
}

func TestTheCourseOfALongQueueHasFewPoints(t *testing.T) {
	const count = 2000
	var requests strings.Builder
	for i := range count {
		fmt.Fprintf(&requests, `{"id": "r%d", "demand": {"cpu": "%dm"}, "duration": 1}`, i, 2001+i)
	}
	p := replay(t, true, `{"id": "n", "capacity": {"cpu": 4}}`, requests.String(), "any").Profiles[0]
	assert.Equal(t, count, p.Placed)
	assert.Equal(t, count-1.0, p.Waiting.Max)
	assert.LessOrEqual(t, len(p.At), 401)
}
