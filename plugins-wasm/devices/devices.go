// Package devices gives each member a share of one device, or several whole
// ones. It is a filter, a scorer and an allocator.
//
//	candidate: "capacity": {"cpu": 64, "gpu/0": 1, "gpu/1": 1}
//	request:   "spec": {"devices": {"gpu": 0.3}}
//
// The scorer prefers the candidate where the least free room becomes useless to
// the mix of tasks that the cluster sees. waste.go has the measure of that, and
// docs/plugins.md the formulas.
package devices

import (
	"slices"

	"github.com/berth-scheduler/berth/sdk"
)

// Plugin returns the plugin.
func Plugin() sdk.Plugin {
	return sdk.Define(sdk.Manifest{
		Name:        "devices",
		Version:     "1.0.0",
		Description: "Hands out shares of GPUs and whole ones, and avoids stranding the rest",
		Class:       sdk.Stateful,
		PureFilter:  true,
		Devices:     true,
		Normalize:   sdk.NormalizeMinMax,
		SpecKeys:    []string{"devices"},
	}, func() *plugin { return new(plugin) })
}

type plugin struct {
	settings settings
	spec     sdk.Spec[wants]
	selector sdk.Spec[selector]
	history  history
	// mixes has the mix for each kind of device that the known tasks take.
	mixes []*mix

	stock       stock
	growths     growths
	prices      prices
	room        []int64
	allocations [maxKinds]sdk.Allocation
}

func (p *plugin) Configure(c sdk.Config) (err error) {
	if p.settings, err = readSettings(c); err != nil {
		return err
	}
	p.mixes = mixesOf(p.settings.tasks())
	return nil
}

// taskOf returns what one member of the request asks for.
func (p *plugin) taskOf(b *sdk.Batch) (t task, err error) {
	asked, err := p.spec.Parse(b, "devices", readWants)
	if asked != nil {
		t.wants = *asked
	}
	for r, resource := range p.settings.FedBy {
		t.feed[r] = b.Request().Demand(resource).Milli()
	}
	return t, err
}

// mixOf returns the mix for a kind of device. It is empty if no known task takes that kind.
func (p *plugin) mixOf(kind string) *mix {
	for _, m := range p.mixes {
		if m.kind == kind {
			return m
		}
	}
	return mixOf(kind, nil)
}

// mixesFor returns the mixes of all kinds that the known tasks, or this one, take.
func (p *plugin) mixesFor(t task) []*mix {
	mixes := slices.Clip(p.mixes)
	for _, w := range t.wants {
		if m := p.mixOf(w.kind); !slices.Contains(mixes, m) {
			mixes = append(mixes, m)
		}
	}
	return mixes
}

func (p *plugin) Filter(b *sdk.Batch, v *sdk.Verdicts) error {
	asked, err := p.spec.Parse(b, "devices", readWants)
	if err != nil {
		return err
	}
	if asked == nil || len(*asked) == 0 {
		return sdk.ErrAbstain
	}
	for _, w := range *asked {
		if err := p.stock.read(b, w.kind); err != nil {
			return err
		}
		p.room = p.stock.membersThatFit(w.amount, sdk.Zeroed(p.room, b.Len()))
		tooFull := v.Reason(w.tooFull)
		for i, members := range p.room {
			switch {
			case members > 0:
				v.LimitRoom(i, int(members))
			case p.stock.hasAny(b, i):
				v.RejectFor(i, tooFull)
			default:
				v.Reject(i, w.none)
			}
		}
	}
	return nil
}

// Score also weighs a request that wants no device, because the CPU that it takes may strand one.
func (p *plugin) Score(b *sdk.Batch, scores []float64) error {
	t, err := p.taskOf(b)
	if err != nil {
		return err
	}
	mixes := p.mixesFor(t)
	if len(mixes) == 0 {
		return sdk.ErrAbstain
	}
	for _, m := range mixes {
		if p.stock.read(b, m.kind) != nil {
			continue // the filter tells of that
		}
		p.stock.readFeed(b, p.settings.FedBy)
		amount := t.wants.of(m.kind)
		outcomes := p.growths.of(&trial{m, &p.stock, t.feed, amount}, b.IDs().Codes())
		for i := range outcomes {
			scores[i] -= float64(outcomes[i].growth)
		}
		if amount > 0 && len(m.insisted) > 0 {
			p.prices.charge(m, b.Label(p.settings.ModelLabel), outcomes, amount, scores)
		}
	}
	return nil
}

func (p *plugin) Allocate(b *sdk.Batch) ([]sdk.Allocation, error) {
	t, err := p.taskOf(b)
	if err != nil {
		return nil, err
	}
	if len(t.wants) == 0 {
		return nil, sdk.ErrAbstain
	}
	allocations := p.allocations[:len(t.wants)]
	for k, w := range t.wants {
		if err := p.stock.read(b, w.kind); err != nil {
			return nil, err
		}
		p.stock.readFeed(b, p.settings.FedBy)
		choice := p.mixOf(w.kind).choose(p.stock.node(0), t.feed, w.amount)
		switch {
		case !choice.fits && p.stock.hasAny(b, 0):
			return nil, sdk.Refuse("%s", w.tooFull)
		case !choice.fits:
			return nil, sdk.Refuse("%s", w.none)
		}
		allocations[k] = sdk.Allocation{Claim: w.kind, Demand: p.stock.take(allocations[k].Demand[:0], 0, w.amount, choice.deviceFree)}
	}
	return allocations, nil
}

// Placed learns the mix, unless the settings give one.
func (p *plugin) Placed(b *sdk.Batch) error {
	if len(p.settings.Mix) > 0 {
		return nil
	}
	t, err := p.taskOf(b)
	if err != nil {
		return nil //nolint:nilerr // such a request was placed by another profile, and teaches nothing
	}
	if s, _ := p.selector.Parse(b, "selector", readSelector); s != nil { // a bad selector is for label-selector to report
		t.models = (*s)[p.settings.ModelLabel]
	}
	for _, members := range b.Affected() {
		t.weight += float64(members)
	}
	if p.history.add(t) {
		p.mixes = mixesOf(p.history.tasks)
	}
	return nil
}
