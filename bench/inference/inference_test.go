package inference

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	framework "sigs.k8s.io/gateway-api-inference-extension/pkg/epp/framework/interface/scheduling"

	"github.com/berth-scheduler/berth/bench/harness"
)

var poolSizes = []int{8, 100, 1000, 5000}

const warmUp = 50

func BenchmarkInference(b *testing.B) {
	for _, n := range poolSizes {
		b.Run(fmt.Sprintf("endpoints=%d/side=peer", n), func(b *testing.B) {
			harness.Measure(b, newPeer(b.Context(), n, 1), warmUp)
		})
		b.Run(fmt.Sprintf("endpoints=%d/side=berth", n), func(b *testing.B) {
			harness.Measure(b, newGateway(b, n), warmUp)
		})
	}
}

func TestBothSidesScoreAlike(t *testing.T) {
	const decisions, weights = 20, queueWeight + cacheWeight + loraWeight
	for _, n := range poolSizes {
		t.Run(fmt.Sprintf("endpoints=%d", n), func(t *testing.T) {
			// Picking them all is how the peer shows its scores.
			theirs, ours := newPeer(t.Context(), n, n), newGateway(t, n)
			for range decisions {
				_, err := harness.Step(theirs)
				require.NoError(t, err)
				want := map[string]float64{}
				for _, e := range theirs.picked {
					want[e.GetMetadata().NamespacedName.Name] = e.(*framework.ScoredEndpoint).Score / weights
				}

				require.NoError(t, ours.Prepare())
				evaluation, err := ours.Scheduler.Evaluate(t.Context(), ours.Request)
				require.NoError(t, err)
				require.Len(t, evaluation.Candidates, n)
				for _, got := range evaluation.Candidates {
					require.NotNil(t, got.Total, got.ID)
					require.InDelta(t, want[got.ID], *got.Total, 1e-9, got.ID)
				}

				require.NoError(t, ours.Decide())
				require.Equal(t, theirs.picked[0].GetMetadata().NamespacedName.Name, ours.Decision.Placements[0].Candidate)
			}
		})
	}
}
