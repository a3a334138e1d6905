package plugins_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-scheduler/berth"
)

func TestInFlightCountsMembersAtOnce(t *testing.T) {
	r := wasm.open(t, `scorers = [{ plugin = "in-flight" }]`).over(`{"id": "a"} {"id": "b"} {"id": "c"}`)
	r.decide(`{"id": "1", "count": 4, "only": ["a"]}`)
	r.decide(`{"id": "2", "only": ["b"]}`)
	assert.Equal(t, map[string]float64{"a": 0, "b": 0.75, "c": 1}, r.totals(`{"id": "r"}`))
}

func TestLoadGap(t *testing.T) {
	queued := func(id string, depth float64) string {
		return fmt.Sprintf(`{"id": %q, "metrics": {"queue_depth": %v}}`, id, depth)
	}
	for name, c := range map[string]struct {
		config, candidates string
		membersOnA         int
		want               map[string]float64
	}{
		"a small gap costs little":           {"", `{"id": "a"} {"id": "b"}`, 1, map[string]float64{"a": 0.95, "b": 1}},
		"the gap is a setting":               {"gap = 4", `{"id": "a"} {"id": "b"}`, 1, map[string]float64{"a": 0.75, "b": 1}},
		"beyond the gap the score is 0":      {"", `{"id": "a"} {"id": "b"}`, 40, map[string]float64{"a": 0, "b": 1}},
		"members and the queue add up":       {"", queued("a", 3) + queued("b", 0), 2, map[string]float64{"a": 0.75, "b": 1}},
		"the gap widens under load":          {"", queued("a", 90) + queued("b", 80), 0, map[string]float64{"a": 0.75, "b": 1}},
		"a missing queue is the longest one": {"", `{"id": "a"}` + queued("b", 4) + queued("c", 0), 1, map[string]float64{"a": 0.75, "b": 0.8, "c": 1}},
		"a negative queue is empty":          {"", queued("a", -80) + queued("b", 0), 1, map[string]float64{"a": 0.95, "b": 1}},
	} {
		t.Run(name, func(t *testing.T) {
			inBothBuilds(t, `scorers = [{ plugin = "load-gap", config = { `+c.config+` } }]`, func(t *testing.T, r rig) {
				r.over(c.candidates)
				for i := range c.membersOnA {
					r.decide(fmt.Sprintf(`{"id": "%d", "only": ["a"]}`, i))
				}
				assert.InDeltaMapValues(t, c.want, r.totals(`{"id": "r"}`), 1e-9)
			})
		})
	}
}

func TestLoadGapRefusesABadGap(t *testing.T) {
	for _, gap := range []string{"0", "-1", "1.5", `"wide"`} {
		_, err := native.load(t, `scorers = [{ plugin = "load-gap", config = { gap = `+gap+` } }]`)
		assert.ErrorContains(t, err, "config.gap", gap)
	}
}

func prompted(id, model, only string, blocks ...int) string {
	prefix := ""
	for _, block := range blocks {
		prefix += fmt.Sprintf("%016X", block)
	}
	return fmt.Sprintf(`{"id": %q, "labels": {"model": %q}, "only": [%s], "spec": {"prefix": %q}}`, id, model, only, prefix)
}

func TestPrefixCache(t *testing.T) {
	const all = `"a", "b", "c"`
	inBothBuilds(t, `scorers = [{ plugin = "prefix-cache" }]`, func(t *testing.T, r rig) {
		r.over(`{"id": "a"} {"id": "b"} {"id": "c"}`)
		r.decide(prompted("1", "m", `"a"`, 10, 11, 12))
		r.decide(prompted("2", "m", `"b"`, 10, 99, 12, 13))
		r.decide(prompted("3", "other", `"c"`, 10, 11, 12, 13))
		r.decide(prompted("dry", "m", `"c"`, 10), berth.DryRun())
		r.decide(prompted("never sent", "m", `"c"`, 10))
		require.NoError(t, r.Abort("never sent"))
		require.NoError(t, r.Release("1"))
		assert.Equal(t, map[string]float64{"a": 0.75, "b": 0.25, "c": 0}, r.totals(prompted("r", "m", all, 10, 11, 12, 13)))
		assert.Zero(t, r.totals(prompted("r", "m", all))["a"])
		assert.Zero(t, r.over(`{"id": "a"}`).totals(prompted("r", "m", all, 10))["a"], "a candidate that returns starts clean")
		for _, prefix := range []string{`"abc"`, `"000000000000000g"`, `[1]`, `123456789012345678`} {
			r.refusesSpec(`{"prefix": `+prefix+`}`, "spec.prefix: want a string")
		}
	})
}

func TestPrefixCacheForgetsTheOldestAndKeepsItsSize(t *testing.T) {
	r := wasm.open(t, `scorers = [{ plugin = "prefix-cache", config = { max_blocks = 64 } }]`).over(`{"id": "a"}`)
	for i := range 2000 {
		r.decide(prompted(fmt.Sprint(i), "m", `"a"`, 0, 1+i))
	}
	assert.Equal(t, 0.5, r.totals(prompted("r", "m", `"a"`, 0, 1))["a"])
	assert.Equal(t, 1.0, r.totals(prompted("r", "m", `"a"`, 0, 2000))["a"])
}

func TestOnlyADepartedCandidatesSessionsMove(t *testing.T) {
	r := wasm.open(t, `scorers = [{ plugin = "session-affinity" }]`)
	homes := func(candidates string) (homes []string) {
		r.over(candidates)
		for i := range 2000 {
			homes = append(homes, r.decide(fmt.Sprintf(`{"id": "r", "labels": {"session": "user-%d"}}`, i), berth.DryRun()).Placements[0].Candidate)
		}
		return homes
	}
	before, after, counts := homes(`{"id": "a"} {"id": "b"} {"id": "c"} {"id": "d"}`), homes(`{"id": "c"} {"id": "b"} {"id": "a"}`), map[string]int{}
	for i, home := range before {
		if counts[home]++; home != "d" {
			require.Equal(t, home, after[i])
		}
	}
	assert.InDeltaMapValues(t, map[string]int{"a": 500, "b": 500, "c": 500, "d": 500}, counts, 70)
}
