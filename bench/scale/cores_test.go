package scale

import (
	"errors"
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/bench/harness"
)

func BenchmarkDryRuns(b *testing.B) {
	const cores, batch = 2, 400
	if runtime.NumCPU() < cores {
		b.Skip("this needs two cores")
	}
	forEachMix(b, func(b *testing.B, mix harness.Mix) {
		// A scheduler may size its pools by the cores that it starts with.
		defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(cores))
		s, next := harness.OpenCluster(b, typical, mix).Scheduler, mix.Requests()
		on := func(cores int) time.Duration {
			requests := make([]berth.Request, batch)
			for i := range requests {
				requests[i] = next()
			}
			return dryRuns(b, s, requests, cores)
		}
		on(cores) // starts each plugin's second instance
		var onOne, onTwo time.Duration
		for b.Loop() {
			onOne += on(1)
			onTwo += on(cores)
		}
		decisions := float64(b.N * batch)
		report(b, map[string]float64{
			"1core-runs/s": decisions / onOne.Seconds(),
			"2core-runs/s": decisions / onTwo.Seconds(),
			"2core/1core":  float64(onOne) / float64(onTwo),
		})
	})
}

// dryRuns shares requests among a goroutine for each core, and times them all.
func dryRuns(b *testing.B, s *berth.Scheduler, requests []berth.Request, cores int) time.Duration {
	runtime.GOMAXPROCS(cores)
	ctx, errs := b.Context(), make([]error, cores)
	var workers sync.WaitGroup
	start := time.Now()
	for core := range cores {
		workers.Go(func() {
			for i := core; i < len(requests); i += cores {
				if err := harness.Placed(s.Schedule(ctx, requests[i], berth.DryRun())); err != nil {
					errs[core] = err
					return
				}
			}
		})
	}
	workers.Wait()
	took := time.Since(start)
	harness.Must(b, errors.Join(errs...))
	return took
}
