package engine_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/berth-scheduler/berth/engine"
	"github.com/berth-scheduler/berth/internal/testkit/plugintest"
	leastallocated "github.com/berth-scheduler/berth/plugins-wasm/least-allocated"
	maxscore "github.com/berth-scheduler/berth/plugins-wasm/max-score"
)

func running(id string) engine.Reservation {
	return engine.Reservation{Request: engine.Request{ID: id}, Placements: []engine.Placement{{Candidate: "a", Count: 1}}}
}

func TestPagesStayInOrderAsThousandsOfReservationsComeAndGo(t *testing.T) {
	r, random, living := setUp(t, engine.Profile{}, bare("a")...), rand.New(rand.NewPCG(plugintest.Seed(t), 0)), map[string]bool{}
	for _, staying := range []float64{0.9, 0.5, 0.02, 0, 0.7} {
		for range 20_000 {
			id, wanted := fmt.Sprint(random.IntN(3000)), random.Float64() < staying
			if wanted && !living[id] {
				require.NoError(t, r.Restore(running(id)))
				living[id] = true
			} else if !wanted && living[id] {
				require.NoError(t, r.Release(id))
				delete(living, id)
			}
		}
		for _, candidate := range []string{"", "a"} {
			var listed []string
			for page := (engine.Page{Limit: 1 + random.IntN(400)}); ; page.After = listed[len(listed)-1] {
				found := r.Reservations(candidate, page)
				for _, res := range found {
					listed = append(listed, res.Request.ID)
				}
				if len(found) < page.Limit {
					break
				}
			}
			require.Equal(t, slices.Sorted(maps.Keys(living)), listed)
		}
	}
}

// reportRatio times a large and a small job in turn.
func reportRatio(b *testing.B, large, small func()) {
	var spent [2]time.Duration
	for b.Loop() {
		for i, job := range []func(){large, small} {
			began := time.Now()
			job()
			spent[i] += time.Since(began)
		}
	}
	b.ReportMetric(float64(spent[0])/float64(b.N), "ns/op")
	b.ReportMetric(float64(spent[0])/float64(spent[1]), "large/small")
}

// BenchmarkPage reads 100 reservations among a million, and among a thousand.
func BenchmarkPage(b *testing.B) {
	pageAmong := func(reservations int) func() {
		r := setUp(b, engine.Profile{}, bare("a")...)
		for i := range reservations {
			require.NoError(b, r.Restore(running(fmt.Sprint(i))))
		}
		return func() { require.Len(b, r.Reservations("", engine.Page{After: "5", Limit: 100}), 100) }
	}
	reportRatio(b, pageAmong(1_000_000), pageAmong(1000))
}

// BenchmarkLargeGang places 10,000 members, and 1,000, on 5,000 candidates with the default picker.
func BenchmarkLargeGang(b *testing.B) {
	profile := scorers(engine.Scorer{Plugin: started(b, "least", leastallocated.Plugin(), `{"resources": {"gpu": 1}}`)})
	profile.Picker.Plugin = started(b, "max-score", maxscore.Plugin(), "")
	r := setUp(b, profile)
	for i := range 5000 {
		require.NoError(b, r.Put(node(fmt.Sprint(i), 8)))
	}
	gangOf := func(members int) func() { return func() { r.place(job("gang", members, 1), engine.DryRun()) } }
	reportRatio(b, gangOf(10_000), gangOf(1000))
}
