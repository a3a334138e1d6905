package inference

import (
	"testing"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/bench/harness"
)

// A gateway is Berth's side: a stream of requests, with a scrape before each.
type gateway struct {
	*harness.Stream
	traffic   traffic
	endpoints []endpoint
	metrics   map[string]float64
}

func newGateway(tb testing.TB, n int) *gateway {
	g := &gateway{traffic: newTraffic(), endpoints: endpoints(n), metrics: map[string]float64{}}
	s := harness.Open(tb, berth.Profile{
		Scorers: []berth.Entry{
			{Plugin: "queue-depth", Weight: new(queueWeight)},
			{Plugin: "kv-cache", Weight: new(cacheWeight)},
			{Plugin: "lora-affinity", Weight: new(loraWeight)},
		},
		Picker: &berth.Entry{Plugin: "max-score"},
	})
	for _, e := range g.endpoints {
		harness.Must(tb, s.Put(berth.Candidate{
			ID:      e.name,
			Metrics: map[string]float64{"max_adapters": maxAdapters},
			Sets:    map[string][]string{"active_adapters": e.active, "waiting_adapters": e.waiting},
		}))
	}
	g.Stream = harness.NewStream(tb.Context(), s, 0, func() berth.Request {
		id, model := g.traffic.request()
		return berth.Request{ID: id, Labels: map[string]string{"model": model}}
	})
	return g
}

func (g *gateway) Prepare() error {
	for _, e := range g.endpoints {
		queue, usage := g.traffic.load()
		g.metrics["queue_depth"], g.metrics["kv_cache_usage"] = float64(queue), usage
		if err := g.Scheduler.SetMetrics(e.name, g.metrics); err != nil {
			return err
		}
	}
	return g.Stream.Prepare()
}
