package queue_test

import (
	"fmt"
	"math/rand/v2"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/internal/testkit/plugintest"
	"github.com/berth-scheduler/berth/queue"
	"github.com/berth-scheduler/berth/sdk"
)

// models is how many kinds of candidate there are. Requests that choose never want the last kind.
const models = 8

// A backlog is a full fleet, and a line of requests that all differ.
type backlog struct {
	*world
	b       *testing.B
	random  *rand.Rand
	made    int
	choosy  bool // whether each request has a selector
	running []string
	// These add up the time of each kind of call, with the Advance and the TakeStep after it.
	submitting, releasing time.Duration
	submissions, releases int
	longest               time.Duration
}

func newBacklog(b *testing.B, config string, choosy bool, waiting int) *backlog {
	fleet := make([]berth.Candidate, 5000)
	for i := range fleet {
		fleet[i] = node(fmt.Sprint("n", i), 8, "model", fmt.Sprint(i%models))
		fleet[i].Capacity["cpu"], fleet[i].Capacity["memory"] = berth.Units(64), berth.Units(512)
	}
	l := &backlog{world: newWorld(b, config, fleet...), b: b, choosy: choosy, random: rand.New(rand.NewPCG(1, 2))}
	b.Cleanup(l.close)
	for l.made-len(l.running) < waiting {
		for range 99 {
			require.NoError(b, l.Submit(l.now, l.nextRequest()))
		}
		l.submitOne()
	}
	return l
}

func (l *backlog) nextRequest() berth.Request {
	l.made++
	k := gpus(fmt.Sprint("job-", l.made), 1<<l.random.IntN(4)).estimated(600 + l.random.IntN(36_000))
	k.Demand["cpu"], k.Demand["memory"] = sdk.Milli(1000+l.random.Int64N(31_000)), sdk.Milli(1000+l.random.Int64N(255_000))
	if l.choosy {
		k = k.with("selector", fmt.Sprintf(`{"model": "%d"}`, l.random.IntN(models-1)))
	}
	return k.Request
}

func (l *backlog) submitOne() {
	r := l.nextRequest()
	l.submitting += l.timed(func() error { return l.Submit(l.now, r) })
	l.submissions++
}

func (l *backlog) releaseOne() {
	i, last := l.random.IntN(len(l.running)), len(l.running)-1
	id := l.running[i]
	l.running[i], l.running = l.running[last], l.running[:last]
	l.releasing += l.timed(func() error { return l.scheduler.Release(id) })
	l.releases++
}

func (l *backlog) timed(call func() error) time.Duration {
	l.now = l.now.Add(time.Millisecond)
	began := time.Now()
	require.NoError(l.b, call())
	require.NoError(l.b, l.Advance(l.b.Context(), l.now, nil))
	step := l.TakeStep(l.now)
	took := time.Since(began)
	l.longest = max(l.longest, took)
	for _, e := range step.Events {
		if e.Kind == queue.EventPlaced {
			l.running = append(l.running, e.Request)
		}
	}
	return took
}

// BenchmarkBacklog gives what a submission and a release cost with 100,000 waiting requests, and the ratio of that to the cost with 10,000.
func BenchmarkBacklog(b *testing.B) {
	aging := fmt.Sprintf("plugin_dir = %q\n[queueing]\norder = [{ plugin = 'aging' }]", plugintest.Dir(b, "aging"))
	for _, c := range []struct {
		name, config string
		choosy       bool
	}{{"reserve", backfill("reserve"), false}, {"any", backfill("any"), false}, {"selectors", backfill("reserve"), true}, {"aging", aging, false}} {
		b.Run(c.name, func(b *testing.B) {
			short, long := newBacklog(b, c.config, c.choosy, 10_000), newBacklog(b, c.config, c.choosy, 100_000)
			for _, l := range []*backlog{short, long} {
				l.submitting, l.submissions, l.longest = 0, 0, 0
			}
			for b.Loop() {
				for _, l := range []*backlog{short, long} {
					l.submitOne()
					l.releaseOne()
				}
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(float64(long.submitting.Microseconds())/float64(long.submissions), "µs/submission")
			b.ReportMetric(float64(long.submitting)/float64(short.submitting), "submission-ratio")
			b.ReportMetric(float64(long.releasing.Microseconds())/float64(long.releases), "µs/release")
			b.ReportMetric(float64(long.releasing)/float64(short.releasing), "release-ratio")
			b.ReportMetric(float64(long.longest.Milliseconds()), "ms/longest")
		})
	}
}

func BenchmarkMemoryOfWaiting(b *testing.B) {
	heap := func() float64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return float64(stats.HeapAlloc)
	}
	l := newBacklog(b, "", false, 10_000)
	before := heap()
	for b.Loop() {
		l.submitOne()
	}
	b.ReportMetric((heap()-before)/float64(b.N), "B/request")
}
