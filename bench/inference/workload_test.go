package inference

import (
	"fmt"
	"math/rand/v2"

	"github.com/berth-scheduler/berth/bench/harness"
)

// The Endpoint Picker's default weights, with 1 for LoRA affinity, which has none.
const queueWeight, cacheWeight, loraWeight = 2.0, 2.0, 1.0

const adapters, maxAdapters = 16, 4

type endpoint struct {
	name            string
	active, waiting []string
}

func adapter(i int) string { return fmt.Sprintf("adapter-%02d", i) }

// endpoints have 0 to 4 adapters active and up to one waiting, so that each
// rule of LoRA affinity is met.
func endpoints(n int) []endpoint {
	random := harness.Rand(0)
	all := make([]endpoint, n)
	for i := range all {
		active, waiting := random.IntN(maxAdapters+1), random.IntN(2)
		var names []string
		for _, a := range random.Perm(adapters)[:active+waiting] {
			names = append(names, adapter(a))
		}
		all[i] = endpoint{fmt.Sprintf("endpoint-%04d", i), names[:active], names[active:]}
	}
	return all
}

// traffic draws the requests, and the metrics that change between them.
type traffic struct {
	loads, models *rand.Rand
	id            func() string
}

func newTraffic() traffic { return traffic{harness.Rand(1), harness.Rand(2), harness.Names("request")} }

func (t traffic) load() (queue int, cacheUsage float64) { return t.loads.IntN(64), t.loads.Float64() }

func (t traffic) request() (id, model string) { return t.id(), adapter(t.models.IntN(adapters)) }
