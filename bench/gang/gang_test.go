package gang

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/berth-scheduler/berth/bench/harness"
)

func BenchmarkGang(b *testing.B) {
	const warmUp = 2 * heldGangs
	b.Run("side=peer", func(b *testing.B) { harness.Measure(b, newPeer(b), warmUp) })
	b.Run("side=berth", func(b *testing.B) { harness.Measure(b, newBerth(b), warmUp) })
}

func TestBothSidesPlaceAlike(t *testing.T) {
	theirs, ours := newPeer(t), newBerth(t)
	for i := range 5 * heldGangs {
		for _, side := range []harness.Side{theirs, ours} {
			_, err := harness.Step(side)
			require.NoError(t, err)
		}
		want, got := map[string]int{}, map[string]int{}
		for _, domain := range theirs.placed {
			want[domain.Values[len(domain.Values)-1]] += int(domain.Count)
		}
		for _, placement := range ours.Decision.Placements {
			got[placement.Candidate] += placement.Count
		}
		require.Equal(t, want, got, "gang %d", i)
	}
}
