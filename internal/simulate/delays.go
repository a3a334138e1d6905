package simulate

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/berth-scheduler/berth/engine"
)

// This file sums up how long the placed requests were held up.

// shortestRun is the least that a request counts as running for in its slowdown. Without such
// a bound, the shortest requests would decide the mean. Studies of batch schedulers use this one.
const shortestRun = 10 * time.Second

func (v *arrival) slowdown() float64 {
	return max(1, (v.started-v.arrives+v.Stay).Seconds()/max(v.Stay, shortestRun).Seconds())
}

func queueOf(v *arrival) string { return cmp.Or(v.Queue, engine.DefaultQueue) }

// sizeOf returns the least power of two that is at least what all of a request's members demand of a resource.
func sizeOf(v *arrival, resource string) float64 {
	size := float64(v.Members())
	if resource != "" {
		size = totalDemand(&v.Request)[resource]
	}
	return math.Exp2(math.Ceil(math.Log2(max(size, 1))))
}

func groupBy[K comparable](all []*arrival, key func(*arrival) K) map[K][]*arrival {
	groups := map[K][]*arrival{}
	for _, v := range all {
		groups[key(v)] = append(groups[key(v)], v)
	}
	return groups
}

func delaysOf(placed []*arrival) Delays {
	var waits, slowdowns []float64
	for _, v := range placed {
		waits = append(waits, v.waited.Seconds())
		if v.Leaves {
			slowdowns = append(slowdowns, v.slowdown())
		}
	}
	return Delays{Placed: len(placed), Wait: spreadOf(waits), Slowdown: spreadOf(slowdowns)}
}

func spreadOf(values []float64) Spread {
	if len(values) == 0 {
		return Spread{}
	}
	slices.Sort(values)
	count, sum := float64(len(values)), 0.0
	for _, value := range values {
		sum += value
	}
	quantile := func(q float64) float64 { return rounded(values[int(math.Ceil(q*count))-1]) }
	return Spread{Mean: rounded(sum / count), P50: quantile(0.5), P95: quantile(0.95), Max: quantile(1)}
}

// addDelays fills in the waits of a profile, and with a queue its slowdowns, queues and sizes.
func (r *replay) addDelays(p *Profile) {
	placed := slices.DeleteFunc(slices.Clone(r.all), func(v *arrival) bool { return !v.placed })
	all := delaysOf(placed)
	p.Placed, p.Waiting.Mean, p.Waiting.P50, p.Waiting.P95, p.Waiting.Max = all.Placed, all.Wait.Mean, all.Wait.P50, all.Wait.P95, all.Wait.Max
	for _, v := range placed {
		if v.queued {
			p.Waiting.Waited++
		}
	}
	if r.machine == nil {
		return
	}
	p.Slowdown, p.Queues = all.Slowdown, map[string]Queue{}
	byQueue := groupBy(placed, queueOf)
	summaries := r.machine.Queues(r.clock())
	parents, below := map[string]string{}, map[string][]*arrival{}
	for _, q := range summaries {
		parents[q.Name] = q.Parent
	}
	preemptions := map[string]int{}
	for _, q := range summaries {
		for name := q.Name; name != ""; name = parents[name] {
			below[name] = append(below[name], byQueue[q.Name]...)
			preemptions[name] += r.tally.preemptionsIn[q.Name]
		}
	}
	for i, q := range summaries {
		if _, listed := r.config.Queues[q.Name]; listed || len(below[q.Name]) > 0 {
			p.Queues[q.Name] = Queue{
				Parent: q.Parent, Delays: delaysOf(below[q.Name]), Preemptions: preemptions[q.Name],
				Quota: q.Quota, Limit: q.Limit, Use: r.gauge.useOf(i, q, r.survey.scarcest),
			}
		}
	}
	bySize := groupBy(placed, func(v *arrival) float64 { return sizeOf(v, r.survey.scarcest) })
	for _, size := range slices.Sorted(maps.Keys(bySize)) {
		p.Sizes = append(p.Sizes, Size{UpTo: size, Delays: delaysOf(bySize[size])})
	}
}
