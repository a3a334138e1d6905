package engine_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-scheduler/berth/engine"
)

func TestARankingAgreesWithTheExplanationAndOutlastsLaterCycles(t *testing.T) {
	liked := engine.Scorer{Plugin: plugin(t, "liked", scoring(map[string]float64{"a": 0.25, "b": 7, "closed": 0.5}))}
	r := setUp(t, scorers(liked), node("small", 1), node("a", 4), node("closed", 4), node("b", 4))
	require.NoError(t, r.SetCordoned("closed", true))
	var ranking engine.Ranking
	d := r.place(job("first", 1, 2), engine.Explain(), engine.RankInto(&ranking))
	r.place(job("later", 1, 1), engine.Explain())
	for _, want := range d.Explain.Candidates {
		got, seen := ranking.Verdict(want.ID)
		assert.True(t, seen)
		assert.Equal(t, want, got)
		_, survived := ranking.Total(want.ID)
		assert.Equal(t, want.Total != nil, survived)
	}
	_, seen := ranking.Verdict("unknown")
	assert.False(t, seen)

	require.NoError(t, r.Rank(t.Context(), job("past", 1, 4), &ranking, engine.PastCordons()))
	total, _ := ranking.Total("closed")
	assert.Equal(t, 0.5, total)
	assert.Equal(t, "closed", r.place(job("past", 1, 4), engine.PastCordons()).Placements[0].Candidate)
	assert.Zero(t, r.state("closed").Members)
}
