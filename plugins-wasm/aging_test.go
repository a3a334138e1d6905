package plugins_test

import (
	"fmt"
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/internal/testkit/plugintest"
)

// In these tests, candidates stand in for waiting requests. The plugin sees the same batch.

const anyRequest = `{"id": "r"}`

func agingProfile(config string) string {
	return fmt.Sprintf(`scorers = [{ plugin = "aging", out_of_range = "error", config = { %s } }]`, config)
}

func TestAgingFollowsItsFormula(t *testing.T) {
	const waiting = `{"id": "new", "metrics": {"waited": 0, "estimate": 900}}
		{"id": "old", "metrics": {"waited": 172800, "estimate": 3600}}
		{"id": "no estimate", "metrics": {"waited": 43200}}
		{"id": "no wait", "metrics": {"estimate": 1800}}
		{"id": "tiny", "metrics": {"waited": 0, "estimate": 1e-300}}`
	for config, want := range map[string]map[string]float64{
		``: {"new": 4, "old": 49 + 16, "no estimate": 13.0/24 + 1.0/16, "no wait": 2, "tiny": 3600},
		`head_start = "2h", patience = "12h", exponent = 3, default_estimate = "7h", min_estimate = "20m"`: {
			"new": 6, "old": 50 + 64, "no estimate": 2 + 1, "no wait": 4, "tiny": 6,
		},
	} {
		inBothBuilds(t, agingProfile(config), func(t *testing.T, r rig) {
			totals, highest := r.over(waiting).totals(anyRequest), max(want["old"], want["tiny"])
			for id, score := range want {
				assert.InEpsilon(t, score/highest, totals[id], 1e-12, "%s with {%s}", id, config)
			}
		})
	}
}

func TestAgingKeepsTheOrderOfScoresFarApart(t *testing.T) {
	inBothBuilds(t, agingProfile(""), func(t *testing.T, r rig) {
		totals := r.over(`{"id": "0", "metrics": {"waited": 1e300, "estimate": 1e-300}}
			{"id": "1", "metrics": {"waited": 864000, "estimate": 864000}}
			{"id": "2", "metrics": {"waited": 0, "estimate": 60}}
			{"id": "3", "metrics": {"waited": 1, "estimate": 36000}}
			{"id": "4", "metrics": {"waited": 0, "estimate": 36000}}`).totals(anyRequest)
		assert.IsDecreasing(t, []float64{totals["0"], totals["1"], totals["2"], totals["3"], totals["4"], 0})
	})
}

func TestAgingGivesTheSameFiniteScoresInBothBuilds(t *testing.T) {
	for _, config := range []string{``, `head_start = "0s", patience = "1ns", exponent = 8, default_estimate = "1ns", min_estimate = "1ns"`} {
		guest, linked := wasm.open(t, agingProfile(config)), native.open(t, agingProfile(config))
		seconds := rapid.OneOf(rapid.Float64Range(0, 1e6), rapid.Float64(), rapid.SampledFrom([]float64{-1, 0, math.SmallestNonzeroFloat64, math.MaxFloat64}))
		metrics := rapid.MapOf(rapid.SampledFrom([]string{"waited", "estimate"}), seconds)
		plugintest.Check(t, func(t *rapid.T) {
			var waiting []berth.Candidate
			for i, m := range rapid.SliceOfN(metrics, 1, 12).Draw(t, "metrics") {
				waiting = append(waiting, berth.Candidate{ID: fmt.Sprint(i), Metrics: m})
			}
			// The explanation has the raw scores. The profile makes one that is not finite a failure.
			want := rig{linked.Scheduler, t}.with(waiting...).decide(anyRequest, berth.Explain(), berth.DryRun())
			got := rig{guest.Scheduler, t}.with(waiting...).decide(anyRequest, berth.Explain(), berth.DryRun())
			require.Equal(t, berth.StatusPlaced, want.Status, want.Reason)
			require.Equal(t, want.Explain, got.Explain)
		})
	}
}

func TestAgingRefusesBadSettings(t *testing.T) {
	for config, want := range map[string]string{
		`head_start = "-1s"`:      `config.head_start is "-1s"; want at least 0s`,
		`patience = "1d"`:         `config.patience is "1d"; want a duration in hours`,
		`patience = "0s"`:         `config.patience is "0s"; want at least 1ns`,
		`patience = 3600`:         `patience`,
		`default_estimate = "0s"`: `config.default_estimate is "0s"`,
		`min_estimate = ""`:       `config.min_estimate is ""`,
		`exponent = 0`:            `config.exponent is 0; want a whole number from 1 to 8`,
		`exponent = 9`:            `config.exponent is 9`,
		`exponent = 2.5`:          `exponent`,
	} {
		_, err := native.load(t, agingProfile(config))
		assert.ErrorContains(t, err, want)
	}
}
