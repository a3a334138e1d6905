package scale

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"testing"

	"github.com/berth-scheduler/berth/bench/harness"
)

// probeVariable has the test binary run the probe that it names, instead of tests.
const probeVariable = "BERTH_BENCH_PROBE"

// probes take the figures that a process's earlier work would spoil.
var probes = func() map[string]func(context.Context) (float64, error) {
	all := map[string]func(context.Context) (float64, error){"start": timeStart}
	for _, mix := range harness.Mixes {
		for _, nodes := range memorySizes {
			all[memoryProbe(mix, nodes)] = func(ctx context.Context) (float64, error) { return peakMemory(ctx, mix, nodes) }
		}
	}
	return all
}()

func TestMain(m *testing.M) {
	probe, ok := probes[os.Getenv(probeVariable)]
	if !ok {
		os.Exit(m.Run())
	}
	figure, err := probe(context.Background())
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	fmt.Print(figure)
}

// reportProbe reports the mean of a probe, run each time in a new process.
func reportProbe(b *testing.B, name, unit string) {
	self, err := os.Executable()
	harness.Must(b, err)
	var sum float64
	for b.Loop() {
		child := exec.CommandContext(b.Context(), self)
		child.Env = append(os.Environ(), probeVariable+"="+name)
		child.Stderr = os.Stderr
		output, err := child.Output()
		harness.Must(b, err)
		figure, err := strconv.ParseFloat(string(output), 64)
		harness.Must(b, err)
		sum += figure
	}
	report(b, map[string]float64{unit: sum / float64(b.N)})
}
