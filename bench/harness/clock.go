package harness

import (
	"math/rand/v2"
	"testing"
	"time"
)

// A Side is one scheduler under a workload. Only Decide is on the clock.
type Side interface {
	// Prepare changes the state as the workload says, and draws the next request.
	Prepare() error
	// Decide answers that request.
	Decide() error
}

// Step takes a side through one decision, and returns its time on the clock.
// It reads the clock itself, as [testing.B.StopTimer] stops the world.
func Step(side Side) (time.Duration, error) {
	if err := side.Prepare(); err != nil {
		return 0, err
	}
	start := time.Now()
	err := side.Decide()
	return time.Since(start), err
}

// Run takes a side through n decisions, and returns their time on the clock.
func Run(side Side, n int) (total time.Duration, err error) {
	for range n {
		took, err := Step(side)
		if err != nil {
			return 0, err
		}
		total += took
	}
	return total, nil
}

// Measure reports the mean time of a decision, once warmUp of them have brought
// the side to its steady state.
func Measure(b *testing.B, side Side, warmUp int) {
	_, err := Run(side, warmUp)
	Must(b, err)
	var total time.Duration
	for b.Loop() {
		took, err := Step(side)
		Must(b, err)
		total += took
	}
	b.ReportMetric(float64(total)/float64(b.N), "ns/op")
}

// Rand returns a numbered stream that is the same for each side and each run.
func Rand(stream uint64) *rand.Rand { return rand.New(rand.NewPCG(1, stream)) }
