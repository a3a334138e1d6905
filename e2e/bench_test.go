package e2e_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/berth-scheduler/berth/internal/testkit/plugintest"
)

const clients = 32

// thousand is a daemon with 1,000 candidates, whose plugins are all .wasm files.
func thousand(b *testing.B) *daemon { return thousandOf(b, plugintest.Root()) }

// thousandOf runs what make build has made in a source tree.
func thousandOf(b *testing.B, source string) *daemon {
	dir := b.TempDir()
	write(b, dir, "berth.toml", []byte(fmt.Sprintf("plugin_dir = %q\n", filepath.Join(source, "bin", "plugins"))+anyPort+wasmProfile))
	d := serveWith(b, filepath.Join(source, "bin", "berth"), dir)
	d.putThousand()
	return d
}

const wasmProfile = `[profiles.default]
filters = [{ plugin = "label-selector" }]
scorers = [{ plugin = "least-allocated" }]
picker = { plugin = "max-score" }`

func (d *daemon) putThousand() {
	var candidates []string
	for i := range 1000 {
		candidates = append(candidates, fmt.Sprintf(`{"id": "node-%d", "labels": {"zone": "%c"}, "capacity": {"cpu": 640, "memory": "2Ti"}, "used": {"cpu": %d}}`, i, 'a'+i%4, i%97))
	}
	d.ok("POST /v1/candidates", "["+strings.Join(candidates, ",")+"]")
}

func (d *daemon) must(route, body string) {
	if a := d.try(route, body); a.status/100 != 2 || strings.Contains(a.body, "unschedulable") {
		d.t.Error(route, a.body)
	}
}

// distinct makes requests of which no two in a row are alike.
func distinct(n int64) string {
	return fmt.Sprintf(`{"id": "%d", "demand": {"cpu": "%dm", "memory": "1Gi"}, "spec": {"selector": {"zone": ["a", "b", "c"]}}}`, n, 1+n%4000)
}

func rate(workers int, work func(n int64), numbers *atomic.Int64) float64 {
	began, first := time.Now(), numbers.Load()
	stop := load(workers, func(int, int) { work(numbers.Add(1)) })
	time.Sleep(time.Second)
	stop()
	return float64(numbers.Load()-first) / time.Since(began).Seconds()
}

// BenchmarkDaemon gives each kind of call a second in turn. The clients share the machine with the daemon.
func BenchmarkDaemon(b *testing.B) {
	d := thousand(b)
	file, err := os.Create(filepath.Join(d.dir, "fsync"))
	require.NoError(b, err)
	defer file.Close()
	var numbers atomic.Int64
	var health, dry, durable, fsyncs float64
	for b.Loop() {
		health += rate(clients, func(int64) { d.must("GET /healthz", "") }, &numbers)
		dry += rate(clients, func(n int64) { d.must("POST /v1/schedule?dry_run=true", distinct(n)) }, &numbers)
		durable += rate(clients, func(n int64) { d.must("POST /v1/schedule", distinct(n)) }, &numbers)
		fsyncs += rate(1, func(int64) { _, _ = file.WriteAt(make([]byte, 4096), 0); _ = file.Sync() }, &numbers)
	}
	for unit, value := range map[string]float64{"healthz/s": health, "dry/s": dry, "durable/s": durable, "fsync/s": fsyncs} {
		b.ReportMetric(value/float64(b.N), unit)
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(dry/health, "dry/healthz")
	b.ReportMetric(durable/dry, "durable/dry")
}

// BenchmarkSoak reports the daemon's memory. Give it -benchtime 1000000x.
func BenchmarkSoak(b *testing.B) {
	d := thousand(b)
	soak(b, d, func(when string) { b.ReportMetric(d.metric("process_resident_memory_bytes")/1e6, when+"-MB") })
}

// soak reserves and releases. It calls measure after a tenth of the run and at its end.
func soak(b *testing.B, d *daemon, measure func(when string)) {
	var numbers atomic.Int64
	for stage, share := range []int{b.N / 10, b.N} {
		stop := load(clients, func(int, int) {
			n := numbers.Add(1)
			d.must("POST /v1/schedule", distinct(n))
			d.must(fmt.Sprint("DELETE /v1/reservations/", n), "")
		})
		for numbers.Load() < int64(share) {
			time.Sleep(10 * time.Millisecond)
		}
		stop()
		measure([]string{"early", "final"}[stage])
	}
}
