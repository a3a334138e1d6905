package engine_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-scheduler/berth/abi"
	"github.com/berth-scheduler/berth/engine"
	"github.com/berth-scheduler/berth/sdk"
)

func TestAPluginThatIsWronglyCalledPureIsFoundOutAndNoLongerCached(t *testing.T) {
	shareOfTheMost := scoreFunc(func(b *sdk.Batch, scores []float64) error {
		speeds := b.Metric("speed")
		for i, speed := range speeds {
			scores[i] = speed / slices.Max(speeds)
		}
		return nil
	})
	var evidence []string
	p := plugin(t, "relative", abi.Pure, shareOfTheMost)
	r := newRig(t, engine.Options{Observer: engine.Observer{Impure: func(e engine.ImpureEvent) { evidence = append(evidence, e.Evidence) }}}, scorers(engine.Scorer{Plugin: p}))
	for i := range 100 {
		require.NoError(t, r.Put(engine.Candidate{ID: fmt.Sprint(i), Metrics: map[string]float64{"speed": float64(100 + i)}}))
	}
	for i := range 10 {
		// Asked about this one alone, the plugin would give it the highest score.
		require.NoError(t, r.SetMetrics(fmt.Sprint(i), map[string]float64{"speed": 1}))
		assert.Equal(t, 1.0/199, r.totals()[fmt.Sprint(i)])
		assert.Equal(t, "99", r.place(engine.Request{ID: "r"}, engine.DryRun()).Placements[0].Candidate)
	}
	require.Len(t, evidence, 1)
	assert.Regexp(t, `the candidate "\d+" got the score \S+, and then, unchanged, the score`, evidence[0])
	assert.Equal(t, evidence[0], p.Health().NotPure)
}
