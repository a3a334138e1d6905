package simulate

import (
	"maps"
	"math"
	"slices"

	"github.com/berth-scheduler/berth/engine"
	"github.com/berth-scheduler/berth/queue"
)

// points is how many intervals a series has. If waiting makes the replay longer, it may have up to twice as many.
const points = 200

// A gauge measures a fleet during a replay. Its position is in seconds, or in requests if the trace has no times.
type gauge struct {
	fleet          *fleet
	position, step float64
	samples        []sample // at 0, step, 2 × step and so on
	last           sample   // once the last request has arrived
	queued         int
	queues         func() []queue.Summary // nil unless requests wait
	// Use and the queue are followed exactly; the rest is known from the samples.
	use     []integral
	waiting integral
}

type sample struct {
	use, stranded     []float64
	imbalance, queued float64
	loads             []uint8
	queues            []queue.Summary
}

type integral struct{ area, peak float64 }

func (i *integral) add(value, length float64) {
	i.area, i.peak = i.area+value*length, max(i.peak, value)
}

func newGauge(f *fleet) *gauge {
	g := &gauge{fleet: f, step: f.survey.end.Seconds() / points, use: make([]integral, len(f.capacity))}
	if !f.survey.timed() {
		g.step = math.Ceil(float64(f.survey.requests) / points)
	}
	return g
}

func (g *gauge) clone() *gauge {
	c := *g
	c.samples, c.use = slices.Clone(g.samples), slices.Clone(g.use)
	return &c
}

// advance notes that the state as it is has lasted until a position.
func (g *gauge) advance(to float64) {
	if to <= g.position {
		return
	}
	g.integrate(to - g.position)
	g.position = to
	for ; to > 2*points*g.step; g.step *= 2 {
		for i := 0; i < len(g.samples); i += 2 {
			g.samples[i/2] = g.samples[i]
		}
		g.samples = g.samples[:(len(g.samples)+1)/2]
	}
	if due := int(math.Ceil(to/g.step-1e-9)) - len(g.samples); due > 0 {
		g.samples = append(g.samples, slices.Repeat([]sample{g.sample()}, due)...)
	}
}

func (g *gauge) integrate(length float64) {
	for resource, taken := range g.fleet.taken {
		g.use[resource].add(g.fleet.share(resource, taken), length)
	}
	g.waiting.add(float64(g.queued), length)
}

func (g *gauge) sample() sample {
	f := g.fleet
	s := sample{stranded: f.stranded(), queued: float64(g.queued), loads: make([]uint8, len(f.nodes))}
	for resource, taken := range f.taken {
		s.use = append(s.use, f.share(resource, taken))
	}
	if g.queues != nil {
		s.queues = g.queues()
	}
	mostMembers := 0
	for _, n := range f.nodes {
		mostMembers = max(mostMembers, n.members)
	}
	var count, sum, squares float64
	for i, n := range f.nodes {
		s.loads[i] = Absent
		if n.latest != nil {
			load := f.load(n, mostMembers)
			s.loads[i] = uint8(math.Round(load * FullLoad))
			count, sum, squares = count+1, sum+load, squares+load*load
		}
	}
	if count > 0 {
		s.imbalance = math.Sqrt(max(squares/count-sum*sum/count/count, 0))
	}
	return s
}

// finish fills in a profile's series.
func (g *gauge) finish(p *Profile) {
	g.integrate(0)
	g.samples = append(g.samples, g.sample())
	for i, s := range g.samples {
		p.At, p.Loads = append(p.At, rounded(min(float64(i)*g.step, g.position))), append(p.Loads, s.loads)
	}
	for _, n := range g.fleet.nodes {
		p.Candidates = append(p.Candidates, n.id)
	}
	p.Imbalance = g.series(nil, func(s sample) float64 { return s.imbalance })
	p.Waiting.Queued = g.series(&g.waiting, func(s sample) float64 { return s.queued })
	p.Resources = map[string]Resource{}
	for i, name := range g.fleet.survey.resources {
		r := Resource{Use: g.series(&g.use[i], func(s sample) float64 { return s.use[i] })}
		if g.fleet.survey.demands[i] != nil {
			r.Stranded = new(g.series(nil, func(s sample) float64 { return s.stranded[i] }))
		}
		p.Resources[name] = r
	}
}

// useOf returns the use of the queue at an index of the summaries: of the resources that it has a quota or a limit for, and of one more.
func (g *gauge) useOf(index int, q queue.Summary, more string) map[string]TimeSeries {
	use := map[string]TimeSeries{}
	for _, resource := range slices.AppendSeq(slices.AppendSeq([]string{engine.ResourceKind(more)}, maps.Keys(q.Quota)), maps.Keys(q.Limit)) {
		if resource != "" {
			use[resource] = g.series(nil, func(s sample) float64 { return s.queues[index].Used[resource].Float() })
		}
	}
	return use
}

func (g *gauge) series(exact *integral, value func(sample) float64) TimeSeries {
	c, whole := TimeSeries{Last: rounded(value(g.last))}, integral{peak: value(g.last)}
	for i, s := range g.samples {
		c.Series = append(c.Series, rounded(value(s)))
		whole.add(value(s), min(max(g.position-float64(i)*g.step, 0), g.step))
	}
	if exact != nil {
		whole = integral{exact.area, max(exact.peak, whole.peak)}
	}
	c.Mean, c.Peak = rounded(whole.area/g.position), rounded(whole.peak)
	return c
}

// rounded drops the digits that only show the order of a sum.
func rounded(x float64) float64 { return math.Round(x*1e6) / 1e6 }

// share returns an amount as a part of a resource's whole capacity.
func (f *fleet) share(resource int, amount float64) float64 {
	if f.capacity[resource] < 1 {
		return 0
	}
	return min(max(amount/f.capacity[resource], 0), 1)
}

// stranded returns, by resource, the share that is free on candidates where no request that demands it would fit.
func (f *fleet) stranded() []float64 {
	shares := make([]float64, len(f.capacity))
	for _, n := range f.nodes {
		for i := range n.stocks {
			s := &n.stocks[i]
			if demands := f.survey.demands[s.resource]; !n.strandedKnown && demands != nil {
				s.stranded = f.strandedOf(n, s, demands)
			}
			shares[s.resource] += float64(s.stranded)
		}
		n.strandedKnown = true
	}
	for resource, amount := range shares {
		shares[resource] = f.share(resource, amount)
	}
	return shares
}

// load is the share that is taken of the node's fullest resource. For a node without
// any capacity, it is the node's members as a share of the most that any node has.
func (f *fleet) load(n *node, mostMembers int) (load float64) {
	if len(n.stocks) == 0 {
		return float64(n.members) / float64(max(mostMembers, 1))
	}
	for _, s := range n.stocks {
		if name := f.survey.resources[s.resource]; engine.ResourceKind(name) == name { // one busy device doesn't make a node full
			load = max(load, 1-float64(s.free)/float64(s.capacity))
		}
	}
	return load
}
