package host_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/abi"
	"github.com/berth-scheduler/berth/engine"
	"github.com/berth-scheduler/berth/host"
	"github.com/berth-scheduler/berth/internal/testkit/plugintest"
	"github.com/berth-scheduler/berth/sdk"
)

// cluster is an engine with a filter, two scorers and a picker, from a host or,
// without one, linked natively.
func cluster(t testing.TB, h *host.Host, candidates int) *engine.Engine {
	plugin := func(name, config string) *engine.Plugin {
		builtins := berth.Builtins()
		definition := builtins[slices.IndexFunc(builtins, func(p sdk.Plugin) bool { return p.Manifest.Name == name })]
		if h != nil {
			definition = load(t, h, plugintest.Stock(t, name), host.Limits{}).Plugin()
		}
		return start(t, definition, config)
	}
	e := engine.New(engine.Options{Seed: new(uint64(1))})
	require.NoError(t, e.SetProfiles(map[string]engine.Profile{"default": {
		Filters: []engine.Filter{{Plugin: plugin("label-selector", "")}},
		Scorers: []engine.Scorer{
			{Plugin: plugin("least-allocated", "")},
			{Plugin: plugin("metric", `{"metric": "price"}`), Scoring: engine.Scoring{Normalize: abi.NormalizeMinMax, Reverse: true}},
		},
		Picker: engine.Picker{Plugin: plugin("max-score", "")},
	}}))
	r := rand.New(rand.NewPCG(1, 2))
	for i := range candidates {
		require.NoError(t, e.Put(engine.Candidate{
			ID:       fmt.Sprint("node-", i),
			Labels:   map[string]string{"zone": string(rune('a' + r.IntN(4)))},
			Capacity: engine.Resources{"cpu": sdk.Units(64), "memory": sdk.Units(256)},
			Used:     engine.Resources{"cpu": sdk.Milli(r.Int64N(60_000)), "memory": sdk.Units(r.Int64N(240))},
			Metrics:  map[string]float64{"price": r.Float64()},
		}))
	}
	return e
}

var selector = map[string]json.RawMessage{"selector": json.RawMessage(`{"zone": ["a", "b", "c"]}`)}

// decide reserves and releases. No two requests in a row are alike.
func decide(t testing.TB, e *engine.Engine, i int) {
	demand := engine.Resources{"cpu": sdk.Milli(int64(100 + i%3000)), "memory": sdk.Units(int64(1 + i%13))}
	d, err := e.Schedule(t.Context(), engine.Request{ID: "r", Demand: demand, Spec: selector})
	if err != nil || d.Status != engine.StatusPlaced || e.Release("r") != nil {
		t.Fatal(d, err)
	}
}

// BenchmarkCycle takes turns between the builds, so that both see the same machine.
func BenchmarkCycle(b *testing.B) {
	const candidates, turn = 5000, 50
	options := host.Options{CacheDir: plugintest.CacheDir()}
	engines := []*engine.Engine{cluster(b, nil, candidates), cluster(b, host.New(options), candidates), cluster(b, host.New(options).WithoutMeter(), candidates)}
	var spent [3]time.Duration
	decisions := 0
	for ; b.Loop(); decisions += turn {
		for i, e := range engines {
			began := time.Now()
			for j := range turn {
				decide(b, e, decisions+j)
			}
			spent[i] += time.Since(began)
		}
	}
	native, metered, unmetered := spent[0].Seconds(), spent[1].Seconds(), spent[2].Seconds()
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(native*1e6/float64(decisions), "native-µs")
	b.ReportMetric(metered*1e6/float64(decisions), "wasm-µs")
	b.ReportMetric(metered/native, "wasm/native")
	b.ReportMetric(metered/unmetered, "metered/unmetered")
}

func BenchmarkAllocations(b *testing.B) {
	h := host.New(host.Options{CacheDir: plugintest.CacheDir()})
	for _, candidates := range []int{50, 5000, 50_000} {
		b.Run(fmt.Sprint(candidates), func(b *testing.B) {
			e := cluster(b, h, candidates)
			decide(b, e, 0)
			b.ReportAllocs()
			for i := 0; b.Loop(); i++ {
				decide(b, e, i)
			}
		})
	}
}
