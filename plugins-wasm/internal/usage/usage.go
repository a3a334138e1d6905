// Package usage is what the resource scorers share: which resources count, and
// how full each would be with the request on it.
package usage

import (
	"errors"
	"slices"

	"github.com/berth-scheduler/berth/sdk"
	"github.com/berth-scheduler/berth/sdk/parsed"
	"github.com/berth-scheduler/berth/sdk/vec"
)

type resource struct {
	name   string
	weight float64
}

// A Meter is embedded in a scorer, and gives it config.resources.
type Meter struct {
	configured, weighted []resource // the second is without those of weight 0
	inputs               vec.Inputs
	means                []*vec.Formula // by the number of resources
}

// Configure reads config.resources. It does without fmt and maps, which keeps these guests small.
func (m *Meter) Configure(c sdk.Config) error {
	const maxWeight = 1e15
	var resources parsed.Value
	if err := c.Read(parsed.Key("resources", &resources, weights)); err != nil {
		return err
	}
	for name, v := range resources.Entries() {
		weight, _ := v.Float()
		if weight < 0 || weight > maxWeight {
			return errors.New("config.resources." + name + " is " + string(v.JSON()) + "; want a weight from 0 to 1e+15")
		}
		at := 0
		for at < len(m.configured) && m.configured[at].name < name {
			at++
		}
		if at == len(m.configured) || m.configured[at].name != name {
			m.configured = append(m.configured, resource{})
			copy(m.configured[at+1:], m.configured[at:])
		}
		m.configured[at] = resource{name, weight}
	}
	m.weighted = slices.DeleteFunc(slices.Clone(m.configured), func(r resource) bool { return r.weight == 0 })
	return nil
}

func weights(v parsed.Value) (parsed.Value, error) {
	if v.Kind() != parsed.KindObject {
		return v, v.Read()
	}
	for _, weight := range v.Entries() {
		if _, err := weight.Float(); err != nil {
			return v, err
		}
	}
	return v, nil
}

// Inputs fetches the resources that are configured, or else those that the request demands. For resource r, the
// columns 2r and 2r+1 are its capacity and what is taken, and number r is the demand. They last until the next call.
func (m *Meter) Inputs(b *sdk.Batch) *vec.Inputs { return m.fetch(b, m.configured) }

func (m *Meter) fetch(b *sdk.Batch, chosen []resource) *vec.Inputs {
	in := &m.inputs
	in.Columns, in.Numbers = in.Columns[:0], in.Numbers[:0]
	for _, r := range chosen {
		in.Columns = append(in.Columns, b.Capacity(r.name), b.Taken(r.name))
		in.Numbers = append(in.Numbers, b.Request().Demand(r.name).Float())
	}
	if len(m.configured) == 0 {
		for _, d := range b.Request().Demands() {
			in.Columns = append(in.Columns, b.Capacity(d.Resource), b.Taken(d.Resource))
			in.Numbers = append(in.Numbers, d.Amount.Float())
		}
	}
	return in
}

// Has holds for the candidates that have some of a resource, which is an index into [Meter.Inputs].
func Has(r int) vec.Condition { return vec.Column(2 * r).Greater(vec.Const(0)) }

// Share is how much of a resource would be in use, at most 1. It means nothing without [Has].
func Share(r int) vec.Expr {
	return vec.Column(2*r + 1).Add(vec.Number(r)).Div(vec.Column(2 * r)).Min(vec.Const(1))
}

// ScoreByMean gives each candidate a score from the weighted mean of its shares, over the resources that it has.
// One that has none scores 0. The function must always be the same.
func (m *Meter) ScoreByMean(b *sdk.Batch, scores []float64, score func(mean vec.Expr) vec.Expr) error {
	in := m.fetch(b, m.weighted)
	resources := len(in.Numbers)
	if resources == 0 {
		return sdk.ErrAbstain
	}
	for len(m.means) <= resources {
		m.means = append(m.means, nil)
	}
	if m.means[resources] == nil {
		m.means[resources] = vec.Compile(vec.Const(0).Max(score(m.mean(resources)))) // 0 in place of NaN
	}
	m.means[resources].Eval(scores, in)
	return nil
}

func (m *Meter) mean(resources int) vec.Expr {
	var sum, weights vec.Expr
	for r := range resources {
		share, weight := Share(r), vec.Const(1)
		if len(m.weighted) > 0 && m.weighted[r].weight != 1 {
			weight = vec.Const(m.weighted[r].weight)
			share = share.Mul(weight)
		}
		share, weight = vec.If(Has(r), share, vec.Const(0)), vec.If(Has(r), weight, vec.Const(0))
		if r > 0 {
			share, weight = sum.Add(share), weights.Add(weight)
		}
		sum, weights = share, weight
	}
	return sum.Div(weights)
}
