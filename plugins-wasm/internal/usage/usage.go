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
	means                []Formula // by the number of resources
}

// Configure reads config.resources. It does without fmt and maps, which keeps these guests small.
func (m *Meter) Configure(c sdk.Config) error {
	const maxWeight, maxResources = 1e15, 2000 // more would not fit into one formula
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
		if len(m.configured) > maxResources {
			return errors.New("config.resources has over 2000 resources, which is the limit")
		}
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

// A Guard gives a value to the candidates that have some of a resource, and another to the rest.
// The resource is an index into [Meter.Inputs].
type Guard func(r int, has, lacks vec.Expr) vec.Expr

// IfAny is the [Guard] for any batch.
func IfAny(r int, has, lacks vec.Expr) vec.Expr {
	return vec.If(vec.Column(2*r).Greater(vec.Const(0)), has, lacks)
}

// A Formula has a quicker form for the usual batch, in which every candidate has every resource.
type Formula struct{ general, unguarded *vec.Formula }

// Compile makes both forms.
func Compile(define func(Guard) vec.Expr) Formula {
	return Formula{vec.Compile(define(IfAny)), vec.Compile(define(func(_ int, has, _ vec.Expr) vec.Expr { return has }))}
}

// Eval gives the same scores in either form.
func (f *Formula) Eval(scores []float64, in *vec.Inputs) {
	const worthALook = 1024
	complete := len(scores) >= worthALook
	for r := 0; complete && r < len(in.Numbers); r++ {
		complete = vec.Min(in.Columns[2*r]) > 0
	}
	if complete {
		f.unguarded.Eval(scores, in)
	} else {
		f.general.Eval(scores, in)
	}
}

// Share is how much of a resource would be in use, at most 1. It means nothing without a [Guard].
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
		m.means = append(m.means, Formula{})
	}
	f := &m.means[resources]
	if f.general == nil {
		*f = Compile(func(guard Guard) vec.Expr { return vec.Const(0).Max(score(m.mean(resources, guard))) }) // 0 in place of NaN
	}
	f.Eval(scores, in)
	return nil
}

func (m *Meter) mean(resources int, guard Guard) vec.Expr {
	var sum, weights vec.Expr
	for r := range resources {
		share, weight := Share(r), vec.Const(1)
		if len(m.weighted) > 0 && m.weighted[r].weight != 1 {
			weight = vec.Const(m.weighted[r].weight)
			share = share.Mul(weight)
		}
		share, weight = guard(r, share, vec.Const(0)), guard(r, weight, vec.Const(0))
		if r > 0 {
			share, weight = sum.Add(share), weights.Add(weight)
		}
		sum, weights = share, weight
	}
	return sum.Div(weights)
}
