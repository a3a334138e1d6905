package kube

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/kubernetes/pkg/scheduler/framework"

	"github.com/berth-scheduler/berth/bench/harness"
)

const nodes = 5000

func BenchmarkCluster(b *testing.B) {
	for _, mix := range harness.Mixes {
		b.Run("requests="+mix.Name+"/side=peer", func(b *testing.B) {
			harness.Measure(b, newPeer(b, mix), harness.HeldPods)
		})
		b.Run("requests="+mix.Name+"/side=berth", func(b *testing.B) {
			harness.Measure(b, harness.OpenCluster(b, nodes, mix), harness.HeldPods)
		})
	}
}

// rounding is the most points in 100 that a scorer of the peer loses to integers.
const rounding = 2

func TestBothSidesScoreAlike(t *testing.T) {
	const decisions, compareEvery = 2 * harness.HeldPods, 40
	for name, mix := range map[string]harness.Mix{"distinct": harness.Distinct, "replicas": harness.Replicas, "churn": harness.Replicas} {
		t.Run(name, func(t *testing.T) {
			theirs, ours := newPeer(t, mix), harness.OpenCluster(t, nodes, mix)
			sides := []harness.Side{theirs, ours}
			if name == "churn" {
				sides = []harness.Side{theirs.withChurn(false), withChurn(ours, false)}
			}
			for i := range decisions {
				for _, side := range sides {
					require.NoError(t, side.Prepare())
				}
				best, err := theirs.rank()
				require.NoError(t, err)
				if i%compareEvery == 0 {
					requireSameScores(t, theirs, ours)
				}

				require.NoError(t, ours.Decide())
				chosen := slices.IndexFunc(theirs.feasible, func(node *framework.NodeInfo) bool {
					return node.Node().Name == ours.Decision.Placements[0].Candidate
				})
				require.NotEqual(t, -1, chosen, "the peer rejects Berth's choice")
				got, want := theirs.points[chosen], theirs.points[slices.Index(theirs.feasible, best)]
				require.InDelta(t, want.least+want.balanced, got.least+got.balanced, 2*rounding)
				// Rounding makes ties that Berth doesn't have, so the peer follows it to stay in step.
				theirs.bind(theirs.feasible[chosen])
			}
		})
	}
}

func requireSameScores(t *testing.T, theirs *peer, ours *harness.Stream) {
	want := map[string]points{}
	for i, node := range theirs.feasible {
		want[node.Node().Name] = theirs.points[i]
	}
	evaluation, err := ours.Scheduler.Evaluate(t.Context(), ours.Request)
	require.NoError(t, err)
	require.Len(t, evaluation.Candidates, nodes)
	for _, got := range evaluation.Candidates {
		points, fits := want[got.ID]
		require.Equal(t, fits, got.Total != nil, "whether %s fits", got.ID)
		if fits {
			require.InDelta(t, points.least, 100*got.Scores["least-allocated"].Score, rounding, got.ID)
			require.InDelta(t, points.balanced, 100*got.Scores["balanced-allocation"].Score, rounding, got.ID)
			require.InDelta(t, points.least+points.balanced, 200**got.Total, 2*rounding, got.ID)
		}
	}
}
