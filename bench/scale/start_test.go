package scale

import (
	"context"
	"testing"
	"time"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/bench/harness"
)

func sixPlugins() berth.Profile {
	profile := harness.ClusterProfile()
	profile.Filters = []berth.Entry{{Plugin: "label-selector"}, {Plugin: "affinity"}, {Plugin: "taints"}}
	return profile
}

func BenchmarkWarmStart(b *testing.B) {
	harness.Open(b, sixPlugins()) // leaves the compiled code on disk
	reportProbe(b, "start", "start-ns")
}

// timeStart runs up to the first decision, so that work put off until then counts.
func timeStart(ctx context.Context) (float64, error) {
	start := time.Now()
	s, err := berth.New(ctx, harness.Config(sixPlugins()))
	if err != nil {
		return 0, err
	}
	defer s.Close()
	if err := harness.PutNodes(s, 1); err != nil {
		return 0, err
	}
	_, err = harness.Place(ctx, s, harness.Distinct.Requests()())
	return float64(time.Since(start)), err
}
