package scale

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/bench/harness"
)

// An updater changes candidates of a scheduler that has been deciding, so that
// whatever it keeps between decisions has to be kept right.
type updater struct {
	scheduler *berth.Scheduler
	nodes     []harness.Node
	random    *rand.Rand
}

func newUpdater(b *testing.B, n int) *updater {
	side := harness.OpenCluster(b, n, harness.Replicas)
	u := &updater{scheduler: side.Scheduler, random: harness.Rand(2)}
	for node := range harness.Nodes(n) {
		u.nodes = append(u.nodes, node)
		harness.Must(b, u.scheduler.Put(u.changed(node)))
	}
	run(b, side, 3*harness.Replicas.Shapes)
	return u
}

func (u *updater) changed(node harness.Node) berth.Candidate {
	node.Used.MilliCPU = 1 + u.random.Int64N(node.Used.MilliCPU)
	candidate := node.Candidate()
	candidate.Metrics = map[string]float64{"load": u.random.Float64()}
	return candidate
}

const updateBatch = 1000

// time applies a batch of updates, to candidates drawn from the whole cluster.
func (u *updater) time(b *testing.B, update func(*berth.Scheduler, berth.Candidate) error) time.Duration {
	batch := make([]berth.Candidate, updateBatch)
	for i := range batch {
		batch[i] = u.changed(u.nodes[u.random.IntN(len(u.nodes))])
	}
	start := time.Now()
	for _, candidate := range batch {
		harness.Must(b, update(u.scheduler, candidate))
	}
	return time.Since(start)
}

func BenchmarkUpdate(b *testing.B) {
	few, many := newUpdater(b, small), newUpdater(b, large)
	compare := func(name string, update func(*berth.Scheduler, berth.Candidate) error) {
		b.Run("call="+name, func(b *testing.B) {
			var onFew, onMany time.Duration
			for b.Loop() {
				onFew += few.time(b, update)
				onMany += many.time(b, update)
			}
			updates := float64(b.N * updateBatch)
			report(b, map[string]float64{
				"1k-ns":   float64(onFew) / updates,
				"100k-ns": float64(onMany) / updates,
				"100k/1k": float64(onMany) / float64(onFew),
			})
		})
	}
	compare("Put", func(s *berth.Scheduler, c berth.Candidate) error { return s.Put(c) })
	compare("SetMetrics", func(s *berth.Scheduler, c berth.Candidate) error { return s.SetMetrics(c.ID, c.Metrics) })
}
