package ordered_test

import (
	"cmp"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/berth-scheduler/berth/internal/testkit/plugintest"
	"github.com/berth-scheduler/berth/queue/internal/ordered"
)

func TestASetBehavesLikeASortedSlice(t *testing.T) {
	lastDigit := func(n int) int { return n % 10 }
	plugintest.Check(t, func(t *rapid.T) {
		set, model := ordered.New(cmp.Compare[int], lastDigit, func(a, b int) int { return min(a, b) }), []int{}
		for _, n := range rapid.SliceOfN(rapid.IntRange(0, 99), 20, 200).Draw(t, "items") {
			at, found := slices.BinarySearch(model, n)
			require.Equal(t, at, set.Rank(n))
			if found {
				set.Remove(n)
				model = slices.Delete(model, at, at+1)
			} else {
				set.Add(n)
				model = slices.Insert(model, at, n)
			}
			if n == 7 {
				set.Reset(model)
			}
		}
		require.Equal(t, len(model), set.Len())
		require.Equal(t, model, slices.AppendSeq([]int{}, set.All()))

		from, digit := rapid.IntRange(0, 99).Draw(t, "from"), rapid.IntRange(0, 9).Draw(t, "digit")
		unwanted := func(n int) bool { return lastDigit(n) > digit }
		found := slices.AppendSeq([]int{}, set.From(func(n int) bool { return n >= from }, func(least *int) bool { return *least <= digit }))
		require.Equal(t, slices.DeleteFunc(model, func(n int) bool { return n < from || unwanted(n) }), slices.DeleteFunc(found, unwanted))
	})
}

func TestASearchSkipsWhatIsNotPromising(t *testing.T) {
	set := ordered.New(cmp.Compare[int], func(n int) int { return n }, func(a, b int) int { return max(a, b) })
	for n := range 100_000 {
		set.Add(n)
	}
	asked := 0
	found := slices.Collect(set.From(func(int) bool { return true }, func(highest *int) bool { asked++; return *highest >= 99_999 }))
	require.Contains(t, found, 99_999)
	require.Less(t, asked+len(found), 100)
}
