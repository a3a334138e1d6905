package scale

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/bench/harness"
)

// BenchmarkSandbox takes turns between the same plugins as .wasm files and linked natively. No two requests are alike.
func BenchmarkSandbox(b *testing.B) {
	const turn = 50
	for _, name := range []string{"resources", "selector-and-price"} {
		b.Run("profile="+name, func(b *testing.B) {
			native, guest := sandboxSide(b, name, "builtin:"), sandboxSide(b, name, "")
			var linked, sandboxed time.Duration
			for b.Loop() {
				linked += run(b, native, turn)
				sandboxed += run(b, guest, turn)
			}
			decisions := float64(b.N * turn)
			report(b, map[string]float64{"native-ns": float64(linked) / decisions, "wasm-ns": float64(sandboxed) / decisions, "wasm/native": float64(sandboxed) / float64(linked)})
		})
	}
}

func sandboxSide(b *testing.B, name, prefix string) *harness.Stream {
	profile, next := harness.ClusterProfile(), harness.Distinct.Requests()
	var spec map[string]json.RawMessage
	if name == "selector-and-price" {
		profile.Filters = []berth.Entry{{Plugin: prefix + "label-selector"}}
		profile.Scorers[1] = berth.Entry{Plugin: "metric", Config: []byte(`{"metric": "price"}`), Normalize: "min-max", Reverse: true}
		spec = map[string]json.RawMessage{"selector": []byte(`{"zone": ["0", "1", "2"]}`)}
	}
	for _, entry := range []*berth.Entry{&profile.Scorers[0], &profile.Scorers[1], profile.Picker} {
		entry.Plugin = prefix + entry.Plugin
	}
	s, random := harness.Open(b, profile), harness.Rand(2)
	for node := range harness.Nodes(typical) {
		c := node.Candidate()
		c.Labels, c.Metrics = map[string]string{"zone": fmt.Sprint(random.IntN(4))}, map[string]float64{"price": random.Float64()}
		harness.Must(b, s.Put(c))
	}
	side := harness.NewStream(b.Context(), s, harness.HeldPods, func() berth.Request {
		r := next()
		r.Spec = spec
		return r
	})
	run(b, side, harness.HeldPods)
	return side
}

func BenchmarkSize(b *testing.B) {
	var file os.FileInfo
	var err error
	for b.Loop() {
		file, err = os.Stat(filepath.Join(harness.Config(berth.Profile{}).PluginDir, "least-allocated.wasm"))
		harness.Must(b, err)
	}
	report(b, map[string]float64{"file-MB": float64(file.Size()) / 1e6})
}
