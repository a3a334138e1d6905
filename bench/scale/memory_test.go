package scale

import (
	"context"
	"fmt"
	"os"
	"runtime"
	"strings"
	"testing"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/bench/harness"
)

func BenchmarkMemory(b *testing.B) {
	if runtime.GOOS != "linux" {
		b.Skip("the peak is read from /proc")
	}
	harness.Open(b, harness.ClusterProfile()) // keeps the compiler's memory out of the probe
	forEachMix(b, func(b *testing.B, mix harness.Mix) {
		for _, nodes := range memorySizes {
			b.Run(fmt.Sprint("candidates=", nodes), func(b *testing.B) { reportProbe(b, memoryProbe(mix, nodes), "peak-RSS-MB") })
		}
	})
}

var memorySizes = []int{large, 1_000_000}

func memoryProbe(mix harness.Mix, nodes int) string {
	return fmt.Sprint("memory/", mix.Name, "/", nodes)
}

// peakMemory loads a cluster and decides on it, and returns megabytes.
func peakMemory(ctx context.Context, mix harness.Mix, nodes int) (float64, error) {
	s, err := berth.New(ctx, harness.Config(harness.ClusterProfile()))
	if err != nil {
		return 0, err
	}
	defer s.Close()
	if err := harness.PutNodes(s, nodes); err != nil {
		return 0, err
	}
	if _, err := harness.Run(harness.NewStream(ctx, s, harness.HeldPods, mix.Requests()), 2*harness.HeldPods); err != nil {
		return 0, err
	}
	// getrusage won't do: across exec, it carries over the peak of the parent.
	status, err := os.ReadFile("/proc/self/status")
	if err != nil {
		return 0, err
	}
	_, peak, _ := strings.Cut(string(status), "VmHWM:")
	var kibibytes float64
	if _, err := fmt.Sscan(peak, &kibibytes); err != nil {
		return 0, fmt.Errorf("reading VmHWM: %w", err)
	}
	return kibibytes * 1024 / 1e6, nil
}
