package scale

import (
	"slices"
	"testing"
	"time"

	"github.com/berth-scheduler/berth/bench/harness"
)

const small, typical, medium, large = 1000, 5000, 10_000, 100_000

// forEachMix runs a benchmark on requests that repeat and on ones that don't, as
// only the first can be answered from kept results.
func forEachMix(b *testing.B, benchmark func(*testing.B, harness.Mix)) {
	for _, mix := range harness.Mixes {
		b.Run("requests="+mix.Name, func(b *testing.B) { benchmark(b, mix) })
	}
}

func warmCluster(b *testing.B, nodes int, mix harness.Mix) *harness.Stream {
	side := harness.OpenCluster(b, nodes, mix)
	run(b, side, harness.HeldPods)
	return side
}

func run(b *testing.B, side harness.Side, decisions int) time.Duration {
	took, err := harness.Run(side, decisions)
	harness.Must(b, err)
	return took
}

// report gives a benchmark's figures by unit, in place of the time of its loop.
func report(b *testing.B, figures map[string]float64) {
	b.ReportMetric(0, "ns/op")
	for unit, figure := range figures {
		b.ReportMetric(figure, unit)
	}
}

func BenchmarkGrowth(b *testing.B) {
	// The sizes take turns, long enough for each to have the CPU's caches to itself.
	const turn = 40
	forEachMix(b, func(b *testing.B, mix harness.Mix) {
		few, many := warmCluster(b, medium, mix), warmCluster(b, large, mix)
		var onFew, onMany time.Duration
		for b.Loop() {
			onFew += run(b, few, turn)
			onMany += run(b, many, turn)
		}
		decisions := float64(b.N * turn)
		report(b, map[string]float64{
			"10k-ns":   float64(onFew) / decisions,
			"100k-ns":  float64(onMany) / decisions,
			"100k/10k": float64(onMany) / float64(onFew),
		})
	})
}

func BenchmarkTail(b *testing.B) {
	const batch = 1000 // so that even the shortest run has ten decisions above its p99
	forEachMix(b, func(b *testing.B, mix harness.Mix) {
		side := warmCluster(b, typical, mix)
		var times []time.Duration
		for b.Loop() {
			for range batch {
				times = append(times, run(b, side, 1))
			}
		}
		slices.Sort(times)
		p50, p99 := float64(times[len(times)/2]), float64(times[len(times)*99/100])
		report(b, map[string]float64{"p50-ns": p50, "p99-ns": p99, "p99/p50": p99 / p50})
	})
}
