package plugins_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-scheduler/berth"
)

func TestLabelSelector(t *testing.T) {
	inBothBuilds(t, `filters = [{ plugin = "label-selector", config = { selector = { pool = "batch" } } }]`, func(t *testing.T, r rig) {
		r.over(`{"id": "a", "labels": {"pool": "batch", "zone": "a", "spot": ""}}
			{"id": "b", "labels": {"pool": "batch", "zone": "b"}}
			{"id": "none", "labels": {"pool": "batch"}}
			{"id": "web", "labels": {"pool": "web", "zone": "a"}}`)
		const pool = "pool is not batch"
		for selector, want := range map[string]map[string]string{
			`null`:                      {"web": pool},
			`{}`:                        {"web": pool},
			`{"zone": "a"}`:             {"web": pool, "b": "zone is not a", "none": "zone is not a"},
			`{"zone": ["x", "b", "a"]}`: {"web": pool, "none": "zone is not x or b or a"},
			`{"zone": "a", "spot": ""}`: {"web": pool, "b": `spot is not ""`, "none": `spot is not ""`},
			`{"pool": "web"}`:           {"web": pool, "a": "pool is not web", "b": "pool is not web", "none": "pool is not web"},
		} {
			assert.Equal(t, want, r.rejections(`{"id": "r", "spec": {"selector": `+selector+`}}`), selector)
		}
		assert.Len(t, r.rejections(`{"id": "r", "spec": {"selector": {"zone": []}}}`), 4)
		for _, selector := range []string{`"zone=a"`, `["a"]`, `{"zone": 1}`, `{"zone": null}`, `{"zone": ["a", null]}`} {
			r.refusesSpec(`{"selector": `+selector+`}`, "filter label-selector: spec.selector: ")
		}
	})
}

func TestMetricRanksByAnyNumber(t *testing.T) {
	inBothBuilds(t, `scorers = [{ plugin = "metric", config = { metric = "price" }, normalize = "min-max", reverse = true }]`, func(t *testing.T, r rig) {
		r.over(`{"id": "cheap", "metrics": {"price": 2}} {"id": "fair", "metrics": {"price": 3}} {"id": "dear", "metrics": {"price": 6}} {"id": "unknown"}`)
		assert.Equal(t, map[string]float64{"cheap": 1, "fair": 0.75, "dear": 0, "unknown": 0}, r.totals(`{"id": "r"}`))
	})
}

// shares counts how often each candidate stands at a place: 0 for the pick, and then the fallbacks.
func shares(r rig, place int) map[string]float64 {
	const picks = 10_000
	shares := map[string]float64{}
	for i := range picks {
		d := r.decide(fmt.Sprintf(`{"id": "%d"}`, i), berth.DryRun())
		shares[append([]string{d.Placements[0].Candidate}, d.Fallbacks...)[place]] += 1.0 / picks
	}
	return shares
}

func scored(totals ...float64) (candidates []berth.Candidate) {
	for i, total := range totals {
		candidates = append(candidates, berth.Candidate{ID: string(rune('a' + i)), Metrics: map[string]float64{"total": total}})
	}
	return candidates
}

func TestPickersDrawInTheirProportions(t *testing.T) {
	even := map[string]float64{"a": 0.25, "b": 0.25, "c": 0.25, "d": 0.25}
	type draw struct {
		totals []float64
		place  int
		want   map[string]float64
	}
	for picker, draws := range map[string][]draw{
		"max-score": {
			{[]float64{0.5, 0.5, 0.5, 0.5}, 0, even},
			{[]float64{0, 0, 0, 0}, 0, even},
			{[]float64{0.2, 0.9, 0.5, 0.5}, 1, map[string]float64{"c": 0.5, "d": 0.5}},
		},
		"random": {{[]float64{0, 1, 0.5, 0.5}, 0, even}, {[]float64{0, 1, 0.5, 0.5}, 2, even}},
		"weighted-random": {
			{[]float64{0, 0.6, 0.2}, 0, map[string]float64{"b": 0.75, "c": 0.25}},
			{[]float64{0, 0.6, 0.2}, 2, map[string]float64{"a": 1}},
			{[]float64{0, 0, 0, 0}, 0, even},
		},
	} {
		r := wasm.open(t, `scorers = [{ plugin = "metric", config = { metric = "total" } }]
			picker = { plugin = "`+picker+`", config = { fallbacks = 5 } }`)
		for _, d := range draws {
			assert.InDeltaMapValues(t, d.want, shares(r.with(scored(d.totals...)...), d.place), 0.02, "%s %v", picker, d)
		}
	}
}

func TestASeedRepeatsTiesAcrossPooledAndFreshInstances(t *testing.T) {
	run := func(workers int) (picks [400]string) {
		r, done := wasm.open(t, `picker = { plugin = "max-score" }`).with(scored(0, 0, 0, 0)...), make(chan bool)
		for worker := range workers {
			go func() {
				for i := worker; i < len(picks); i += workers {
					d, _ := r.Schedule(t.Context(), berth.Request{ID: fmt.Sprint(i)}, berth.DryRun())
					picks[i] = fmt.Sprint(d.Placements)
				}
				done <- true
			}()
		}
		for range workers {
			<-done
		}
		return picks
	}
	assert.Equal(t, run(1), run(16))
}

func TestUnseededTiesAreSharedAcrossFreshInstances(t *testing.T) {
	counts := map[string]int{}
	for range 10_000 {
		s, err := berth.New(t.Context(), berth.Config{Profiles: map[string]berth.Profile{"default": {}}})
		require.NoError(t, err)
		counts[rig{s, t}.with(scored(0, 0, 0, 0)...).decide(`{"id": "the same"}`).Placements[0].Candidate]++
		require.NoError(t, s.Close())
	}
	assert.InDeltaMapValues(t, map[string]int{"a": 2500, "b": 2500, "c": 2500, "d": 2500}, counts, 200)
}

func TestLeastAllocated(t *testing.T) {
	const nodes = `{"id": "both", "capacity": {"cpu": 8, "memory": 100}, "used": {"cpu": 2, "memory": 15}}
		{"id": "no memory", "capacity": {"cpu": 4}}
		{"id": "over", "capacity": {"cpu": 2, "memory": 10}, "used": {"memory": 50}}
		{"id": "nothing"}`
	inBothBuilds(t, `scorers = [{ plugin = "least-allocated", config = { resources = { cpu = 3, memory = 1 } } }]`, func(t *testing.T, r rig) {
		r.over(nodes)
		assert.InDeltaMapValues(t, map[string]float64{"both": (3*0.5 + 0.85) / 4, "no memory": 0.5, "over": 0}, r.totals(`{"id": "r", "demand": {"cpu": 2}}`), 1e-12)
		assert.Zero(t, r.totals(`{"id": "r"}`)["nothing"])
	})
	inBothBuilds(t, `scorers = [{ plugin = "least-allocated" }]`, func(t *testing.T, r rig) {
		assert.Equal(t, map[string]float64{"both": 0.625}, r.over(nodes).totals(`{"id": "r", "demand": {"cpu": 2, "memory": 10, "gpu": 0}}`))
		assert.Empty(t, r.decide(`{"id": "r"}`, berth.Explain()).Explain.Candidates[0].Scores, "it abstains")
	})
}
