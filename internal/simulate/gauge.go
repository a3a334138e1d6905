package simulate

import (
	"math"
	"slices"
)

// points is how many intervals a course has at first. A queue may make it up to twice as many.
const points = 200

// A gauge measures a ledger along a replay, whose position is in seconds or in requests.
type gauge struct {
	ledger         *ledger
	position, step float64
	samples        []sample // at 0, step, 2 × step and so on
	last           sample   // once the last request has arrived
	queued         int
	// Use and the queue are followed exactly; the rest is known from the samples.
	use     []integral
	waiting integral
}

type sample struct {
	use, stranded     []float64
	imbalance, queued float64
	loads             []uint8
}

type integral struct{ area, peak float64 }

func (i *integral) add(value, length float64) {
	i.area, i.peak = i.area+value*length, max(i.peak, value)
}

func newGauge(l *ledger) *gauge {
	g := &gauge{ledger: l, step: l.survey.end.Seconds() / points, use: make([]integral, len(l.capacity))}
	if !l.survey.timed() {
		g.step = math.Ceil(float64(l.survey.requests) / points)
	}
	return g
}

// advance notes that the state as it is has lasted until a position.
func (g *gauge) advance(to float64) {
	if to <= g.position {
		return
	}
	g.integrate(to - g.position)
	for g.position = to; to > 2*points*g.step; g.step *= 2 {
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
	for resource, taken := range g.ledger.taken {
		g.use[resource].add(g.ledger.share(resource, taken), length)
	}
	g.waiting.add(float64(g.queued), length)
}

func (g *gauge) sample() sample {
	l := g.ledger
	s := sample{stranded: l.stranded(), queued: float64(g.queued), loads: make([]uint8, len(l.accounts))}
	for resource, taken := range l.taken {
		s.use = append(s.use, l.share(resource, taken))
	}
	mostMembers := 0
	for _, a := range l.accounts {
		mostMembers = max(mostMembers, a.members)
	}
	var count, sum, squares float64
	for i, a := range l.accounts {
		if s.loads[i] = Absent; a.present {
			load := a.load(mostMembers)
			s.loads[i] = uint8(math.Round(load * FullLoad))
			count, sum, squares = count+1, sum+load, squares+load*load
		}
	}
	if count > 0 {
		s.imbalance = math.Sqrt(max(squares/count-sum*sum/count/count, 0))
	}
	return s
}

// finish fills in a profile's courses.
func (g *gauge) finish(p *Profile) {
	g.integrate(0)
	g.samples = append(g.samples, g.sample())
	for i, s := range g.samples {
		p.At, p.Loads = append(p.At, rounded(min(float64(i)*g.step, g.position))), append(p.Loads, s.loads)
	}
	for _, a := range g.ledger.accounts {
		p.Candidates = append(p.Candidates, a.id)
	}
	p.Imbalance = g.course(nil, func(s sample) float64 { return s.imbalance })
	p.Waiting.Queued = g.course(&g.waiting, func(s sample) float64 { return s.queued })
	p.Resources = map[string]Resource{}
	for i, name := range g.ledger.survey.resources {
		r := Resource{Use: g.course(&g.use[i], func(s sample) float64 { return s.use[i] })}
		if g.ledger.survey.demands[i] != nil {
			r.Stranded = new(g.course(nil, func(s sample) float64 { return s.stranded[i] }))
		}
		p.Resources[name] = r
	}
}

func (g *gauge) course(exact *integral, value func(sample) float64) Course {
	c, whole := Course{Last: rounded(value(g.last))}, integral{peak: value(g.last)}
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
