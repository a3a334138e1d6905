// Package prioritizedlist gives each member the first of its alternatives that
// fits: "an H100 if there is one, else two L4s". It is a filter, a scorer and
// an allocator.
//
//	"spec": {"claims": [{"name": "gpu", "first_available": [
//	  {"name": "big", "demand": {"h100": 1}}, {"name": "small", "demand": {"l4": 2}}]}]}
//
// On each candidate it finds the first combination, in claim order and then
// list order, that fits on top of the request's own demand.
//
//	raw score = Σ over the claims of 8 − the index of the alternative;  0 if none fits
//
// The manifest asks for min-max and weight 2, so that other scorers don't drown
// a stated preference. Without claims it passes all and abstains.
package prioritizedlist

import (
	"math"

	"github.com/berth-scheduler/berth/sdk"
)

// Plugin returns the plugin.
func Plugin() sdk.Plugin {
	return sdk.Define(sdk.Manifest{
		Name:        "prioritized-list",
		Version:     "1.0.0",
		Description: "Gives each claim the first of its alternatives that fits",
		Class:       sdk.Pure,
		Normalize:   sdk.NormalizeMinMax,
		Weight:      new(2.0),
		NeedsSpec:   true,
		SpecKeys:    []string{"claims"},
	}, func() *plugin { return new(plugin) })
}

type plugin struct {
	spec   sdk.Spec[layout]
	search search
}

func (p *plugin) begin(b *sdk.Batch) error {
	s, err := p.spec.Parse(b, "claims", readLayout)
	if err != nil {
		return err
	}
	if s == nil || len(s.claims) == 0 {
		return sdk.ErrAbstain
	}
	p.search.begin(s, b)
	return nil
}

func (p *plugin) Filter(b *sdk.Batch, v *sdk.Verdicts) error {
	if err := p.begin(b); err != nil {
		return err
	}
	for i := range b.Len() {
		// Room past the count matters too: a picker may look for the tightest fit.
		if f := p.search.fit(i, math.MaxInt32); f.members == 0 {
			v.Reject(i, f.reason)
		} else {
			v.LimitRoom(i, f.members)
		}
	}
	return p.search.err()
}

func (p *plugin) Score(b *sdk.Batch, scores []float64) error {
	if err := p.begin(b); err != nil {
		return err
	}
	for i := range scores {
		scores[i] = float64(p.search.fit(i, 1).points)
	}
	return p.search.err()
}

func (p *plugin) Allocate(b *sdk.Batch) ([]sdk.Allocation, error) {
	if err := p.begin(b); err != nil {
		return nil, err
	}
	s := &p.search
	if f := s.fit(0, 1); f.members == 0 {
		return nil, sdk.Refuse("%s", f.reason)
	}
	allocations := make([]sdk.Allocation, len(s.claims))
	for c, claim := range s.claims {
		chosen := claim.FirstAvailable[s.choices[c]]
		allocations[c] = sdk.Allocation{Claim: claim.Name, Choice: chosen.Name}
		for _, n := range chosen.needs {
			allocations[c].Demand = append(allocations[c].Demand, sdk.Demand{Resource: s.resources[n.resource], Amount: sdk.Milli(n.milli)})
		}
	}
	return allocations, nil
}
