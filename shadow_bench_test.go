package berth_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/internal/testkit/plugintest"
)

// BenchmarkShadow compares the median time of a decision with and without a shadow, on 1,000 candidates and with .wasm plugins.
// The two schedulers take turns, with a pause between the requests or without one.
func BenchmarkShadow(b *testing.B) {
	profile := func(scorer string) berth.Profile {
		return berth.Profile{Filters: []berth.Entry{{Plugin: "label-selector"}}, Scorers: []berth.Entry{{Plugin: scorer}}, Picker: &berth.Entry{Plugin: "max-score"}}
	}
	spinning := berth.Profile{Filters: []berth.Entry{{Name: "spins", Wasm: plugintest.Misbehaving(b, "(loop (br 0))", "")}}}
	for name, next := range map[string]berth.Profile{"healthy": profile("most-allocated"), "spinning": spinning} {
		for load, pause := range map[string]time.Duration{"moderate": time.Millisecond, "back-to-back": 0} {
			b.Run(name+"/"+load, func(b *testing.B) {
				live := profile("least-allocated")
				plain := thousandCandidates(b, map[string]berth.Profile{"default": live})
				live.Shadow = "next"
				shadowed := thousandCandidates(b, map[string]berth.Profile{"default": live, "next": next})
				var without, with []time.Duration
				for b.Loop() {
					without, with = timeDecisions(b, plain, pause, without), timeDecisions(b, shadowed, pause, with)
				}
				slices.Sort(without)
				slices.Sort(with)
				report := shadowed.Shadows()[0]
				b.ReportMetric(0, "ns/op")
				b.ReportMetric(float64(without[len(without)/2]), "ns-without")
				b.ReportMetric(float64(with[len(with)/2])/float64(without[len(without)/2]), "median-ratio")
				b.ReportMetric(float64(with[len(with)*99/100])/float64(without[len(without)*99/100]), "p99-ratio")
				b.ReportMetric(100*float64(report.Compared)/float64(len(with)), "%compared")
			})
		}
	}
}

func thousandCandidates(b *testing.B, profiles map[string]berth.Profile) *berth.Scheduler {
	plugins := plugintest.Dir(b, "label-selector", "least-allocated", "most-allocated", "max-score")
	s, err := berth.New(b.Context(), berth.Config{PluginDir: plugins, CacheDir: plugintest.CacheDir(), Profiles: profiles})
	require.NoError(b, err)
	b.Cleanup(func() { require.NoError(b, s.Close()) })
	for i := range 1000 {
		require.NoError(b, s.Put(berth.Candidate{
			ID: fmt.Sprint("node-", i), Labels: map[string]string{"zone": fmt.Sprint(i % 4)},
			Capacity: berth.Resources{"cpu": berth.Units(640)}, Used: berth.Resources{"cpu": berth.Units(int64(i % 97))},
		}))
	}
	return s
}

// timeDecisions appends to the times of earlier turns. It keeps 100 reservations alive.
func timeDecisions(b *testing.B, s *berth.Scheduler, pause time.Duration, times []time.Duration) []time.Duration {
	const turn, alive = 300 * time.Millisecond, 100
	for end := time.Now().Add(turn); time.Now().Before(end); {
		n := len(times)
		request := berth.Request{
			ID: fmt.Sprint(n), Demand: berth.Resources{"cpu": berth.Milli(int64(1 + n%4000))}, Labels: map[string]string{"mark": ""},
			Spec: map[string]json.RawMessage{"selector": json.RawMessage(`{"zone": ["0", "1", "2"]}`)},
		}
		time.Sleep(pause)
		began := time.Now()
		d, _ := s.Schedule(b.Context(), request)
		times = append(times, time.Since(began))
		require.Equal(b, berth.StatusPlaced, d.Status)
		if n >= alive {
			require.NoError(b, s.Release(fmt.Sprint(n-alive)))
		}
	}
	time.Sleep(20 * time.Millisecond) // a healthy shadow finishes, and so takes nothing from the other's turn
	return times
}
