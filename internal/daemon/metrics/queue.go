package metrics

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/queue"
)

var (
	queueWaiting = prometheus.NewDesc("berth_queue_waiting", "Requests that wait in a queue and those below it.", []string{"queue"}, nil)
	queueRunning = prometheus.NewDesc("berth_queue_running", "Requests that have room.", []string{"queue"}, nil)
	queueShare   = prometheus.NewDesc("berth_queue_share", "Use above the quota, as a fraction of the fleet, divided by the weight.", []string{"queue"}, nil)
	queueUsed    = prometheus.NewDesc("berth_queue_used", "What the requests that have room take.", []string{"queue", "resource"}, nil)
	queueQuota   = prometheus.NewDesc("berth_queue_quota", "What a queue is guaranteed.", []string{"queue", "resource"}, nil)
	queueLimit   = prometheus.NewDesc("berth_queue_limit", "The most that a queue may use.", []string{"queue", "resource"}, nil)
)

// maxUnlistedResources bounds the series of resources that no quota or limit names, because clients choose those names.
const maxUnlistedResources = 16

func collectQueues(queues []queue.Summary, all chan<- prometheus.Metric) {
	for _, q := range queues {
		gauge := func(d *prometheus.Desc, value float64, resource ...string) {
			all <- prometheus.MustNewConstMetric(d, prometheus.GaugeValue, value, append([]string{q.Name}, resource...)...)
		}
		gauge(queueWaiting, float64(q.Waiting))
		gauge(queueRunning, float64(q.Running))
		gauge(queueShare, q.Share)
		shown := slices.Sorted(maps.Keys(q.Used))
		shown = shown[:min(len(shown), maxUnlistedResources)]
		for d, amounts := range map[*prometheus.Desc]berth.Resources{queueQuota: q.Quota, queueLimit: q.Limit} {
			for resource, amount := range amounts {
				gauge(d, amount.Float(), resource)
				shown = append(shown, resource)
			}
		}
		slices.Sort(shown)
		for _, resource := range slices.Compact(shown) {
			gauge(queueUsed, q.Used[resource].Float(), resource)
		}
	}
}

// queueCounters counts the queue's events, and collects those counts together with the queues' gauges.
type queueCounters struct {
	queue               *berth.Queue
	waits               *prometheus.HistogramVec
	preemptions, losses *prometheus.CounterVec
	tracked             []string
}

// WatchQueue exports the state of each queue, and counts events, until stop is called.
func (m *Metrics) WatchQueue(q *berth.Queue) (stop func() error) {
	c := &queueCounters{
		queue: q,
		waits: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name: "berth_queue_wait_seconds", Help: "Time that a request waited before it was placed.", Buckets: prometheus.ExponentialBuckets(0.25, 4, 11),
		}, []string{"queue"}),
		preemptions: prometheus.NewCounterVec(prometheus.CounterOpts{Name: "berth_queue_preemptions_total", Help: "Requests of a queue that were preempted."}, []string{"queue"}),
		losses:      prometheus.NewCounterVec(prometheus.CounterOpts{Name: "berth_queue_losses_total", Help: "Times that a request lost members with a candidate."}, []string{"queue"}),
	}
	m.registry.MustRegister(c)
	c.track()
	ctx, cancel := context.WithCancel(context.Background())
	var counting sync.WaitGroup
	after := q.LastEvent()
	counting.Go(func() { c.follow(ctx, after) })
	return func() error {
		cancel()
		counting.Wait()
		m.registry.Unregister(c)
		return nil
	}
}

func (c *queueCounters) counters() []prometheus.Collector {
	return []prometheus.Collector{c.waits, c.preemptions, c.losses}
}

func (c *queueCounters) Describe(all chan<- *prometheus.Desc) {
	for _, d := range []*prometheus.Desc{queueWaiting, queueRunning, queueShare, queueUsed, queueQuota, queueLimit} {
		all <- d
	}
	for _, counter := range c.counters() {
		counter.Describe(all)
	}
}

func (c *queueCounters) Collect(all chan<- prometheus.Metric) {
	collectQueues(c.queue.Queues(), all)
	for _, counter := range c.counters() {
		counter.Collect(all)
	}
}

func (c *queueCounters) follow(ctx context.Context, after uint64) {
	for {
		events, err := c.queue.Events(ctx, after)
		if errors.Is(err, berth.ErrGone) {
			after = c.queue.LastEvent()
		} else if err != nil {
			return
		}
		for _, e := range events {
			switch after = e.Seq; e.Kind {
			case queue.EventPlaced:
				c.waits.WithLabelValues(e.Queue).Observe(time.Duration(e.Waited).Seconds())
			case queue.EventPreempted:
				c.preemptions.WithLabelValues(e.Queue).Inc()
			case queue.EventLost:
				c.losses.WithLabelValues(e.Queue).Inc()
			case queue.EventReloaded:
				c.track()
			}
		}
	}
}

// track creates the series of the queues, and deletes those of queues that are gone.
func (c *queueCounters) track() {
	var present []string
	for _, q := range c.queue.Queues() {
		present = append(present, q.Name)
		c.waits.WithLabelValues(q.Name)
		c.preemptions.WithLabelValues(q.Name)
		c.losses.WithLabelValues(q.Name)
	}
	for _, name := range c.tracked {
		if _, found := slices.BinarySearch(present, name); !found {
			c.waits.DeleteLabelValues(name)
			c.preemptions.DeleteLabelValues(name)
			c.losses.DeleteLabelValues(name)
		}
	}
	c.tracked = present
}
