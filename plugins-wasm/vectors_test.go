package plugins_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-scheduler/berth"
)

type vector[W any] struct {
	Name       string
	Levels     []string
	Weights    map[string]float64
	Candidates []berth.Candidate
	Request    json.RawMessage
	Want       W
}

func vectors[W any](t *testing.T, file string) (all []vector[W]) {
	text, err := os.ReadFile("testdata/" + file)
	require.NoError(t, err)
	for line := range strings.Lines(string(text)) {
		var v vector[W]
		require.NoError(t, json.Unmarshal([]byte(line), &v))
		all = append(all, v)
	}
	require.NotEmpty(t, all)
	return all
}

// members gives nil for a decision that placed none.
func members(d berth.Decision) (on map[string]int) {
	for _, p := range d.Placements {
		if on == nil {
			on = map[string]int{}
		}
		on[p.Candidate] += p.Count
	}
	return on
}

func TestTopologyMatchesKueue(t *testing.T) {
	cases, rigs := vectors[map[string]int](t, "topology.jsonl"), map[string]rig{}
	require.Len(t, cases, 400)
	for _, v := range cases {
		levels := `"` + strings.Join(v.Levels, `", "`) + `"`
		if rigs[levels].Scheduler == nil {
			rigs[levels] = wasm.open(t, `picker = { plugin = "topology", config = { levels = [`+levels+`] } }`)
		}
		d := rigs[levels].with(v.Candidates...).decide(string(v.Request))
		assert.NotEqual(t, berth.StatusError, d.Status, d.Reason)
		assert.Equal(t, v.Want, members(d), v.Name)
	}
}

func TestResourceScorersMatchKubeScheduler(t *testing.T) {
	type want struct {
		Fits   []string
		Points map[string]map[string]float64
	}
	for _, scorer := range []string{"least-allocated", "most-allocated", "balanced-allocation"} {
		r := wasm.open(t, fmt.Sprintf("scorers = [{ plugin = %q }]", scorer))
		for _, v := range vectors[want](t, "resources.jsonl") {
			totals := r.with(v.Candidates...).totals(string(v.Request))
			assert.ElementsMatch(t, v.Want.Fits, slices.Collect(maps.Keys(totals)), v.Name)
			for id, total := range totals {
				assert.InDelta(t, v.Want.Points[scorer][id], 100*total, 2, "%s %s %s", v.Name, scorer, id)
			}
		}
	}
}

func TestInferenceScorersMatchTheEndpointPicker(t *testing.T) {
	type want struct {
		Scores       map[string]map[string]float64
		WeightedSums map[string]float64 `json:"weighted_sums"`
	}
	rigs := map[string]rig{}
	for _, v := range vectors[want](t, "inference.jsonl") {
		profile, weights := "", 0.0
		for _, scorer := range slices.Sorted(maps.Keys(v.Weights)) {
			profile += fmt.Sprintf("{ plugin = %q, weight = %v },", scorer, v.Weights[scorer])
			weights += v.Weights[scorer]
		}
		if rigs[profile].Scheduler == nil {
			rigs[profile] = wasm.open(t, "scorers = ["+profile+"]")
		}
		verdicts := rigs[profile].with(v.Candidates...).decide(string(v.Request), berth.Explain()).Explain.Candidates
		require.Len(t, verdicts, len(v.Want.WeightedSums))
		for _, got := range verdicts {
			assert.InDelta(t, v.Want.WeightedSums[got.ID], *got.Total*weights, 1e-9, v.Name)
			for scorer, scores := range v.Want.Scores {
				assert.InDelta(t, scores[got.ID], got.Scores[scorer].Score, 1e-9, "%s %s", v.Name, scorer)
			}
		}
	}
}

func TestAServerThatWasNeverScrapedDoesNotLookIdle(t *testing.T) {
	r := wasm.open(t, `scorers = [{ plugin = "queue-depth" }, { plugin = "kv-cache" }, { plugin = "lora-affinity" }]`)
	r.over(`{"id": "silent", "sets": {"active_adapters": ["sql"]}} {"id": "busy", "metrics": {"queue_depth": 9, "kv_cache_usage": 0.8, "max_adapters": 0}}`)
	assert.InDeltaMapValues(t, map[string]float64{"silent": 0, "busy": 0.4}, r.totals(`{"id": "r", "labels": {"model": "sql"}}`), 1e-9)
}
