package table

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/berth-scheduler/berth/sdk"
)

func TestADivisorIsExact(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	for range 200_000 {
		amount := 1 + r.Int64N(sdk.MaxMilli)>>r.IntN(63)
		multiple := r.Int64N(sdk.MaxMilli/amount+1) >> r.IntN(63)
		free := min(max(multiple*amount+r.Int64N(3)-1, 0), sdk.MaxMilli)
		limit := uint32(math.MaxUint32) >> (r.IntN(2) * r.IntN(33))
		if got := NewDivisor(amount).Into(free, limit); int64(got) != min(free/amount, int64(limit)) {
			require.Failf(t, "wrong quotient", "%d / %d, up to %d, gave %d", free, amount, limit, got)
		}
	}
}
