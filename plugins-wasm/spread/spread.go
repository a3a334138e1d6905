// Package spread keeps the members of a group apart, as a filter and a scorer.
//
//	"labels": {"app": "web"},
//	"spec": {"spread": [{"by": "app", "over": "zone", "max_skew": 1}, {"by": "app", "max_per_domain": 2}]}
//
// The group is the members whose request had the same value of the label by. A domain is the candidates
// that share the label over, or without that, each candidate alone. docs/plugins.md has the rules.
package spread

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/berth-scheduler/berth/sdk"
)

// Plugin returns the plugin.
func Plugin() sdk.Plugin {
	return sdk.Define(sdk.Manifest{
		Name:        "spread",
		Version:     "1.1.0",
		Description: "Spreads a group's members over candidates or domains",
		Normalize:   sdk.NormalizeMinMax,
		NeedsSpec:   true,
		SpecKeys:    []string{"spread"},
	}, func() *spread { return new(spread) })
}

type spread struct {
	spec   sdk.Spec[constraints]
	groups []sdk.MemberQuery // for each constraint
	// unlabeled marks the candidates that lack the label over of some constraint.
	unlabeled []bool
}

// read abstains for a request that doesn't ask to be spread.
func (p *spread) read(b *sdk.Batch) (constraints, error) {
	asked, err := p.spec.Parse(b, "spread", readConstraints)
	if err != nil {
		return nil, err
	}
	if asked == nil || len(*asked) == 0 {
		return nil, sdk.ErrAbstain
	}
	all := *asked
	p.groups = p.groups[:0]
	for _, c := range all {
		value, ok := b.Request().Label(c.By)
		if !ok {
			return nil, sdk.BadRequest("spec.spread: by is %.100q, but the request has no such label", c.By)
		}
		p.groups = append(p.groups, sdk.MemberQuery{Over: c.Over, Label: c.By, Value: value})
	}
	return all, nil
}

// findUnlabeled also rejects those candidates, if it is given verdicts.
func (p *spread) findUnlabeled(b *sdk.Batch, v *sdk.Verdicts) {
	p.unlabeled = sdk.Zeroed(p.unlabeled, b.Len())
	for _, group := range p.groups {
		if group.Over == "" {
			continue
		}
		var missing sdk.Reason
		for i, code := range b.Label(group.Over).Codes() {
			if code != sdk.Missing {
				continue
			}
			if p.unlabeled[i] = true; v != nil {
				if missing == 0 {
					missing = v.Reason(group.Over + " is missing")
				}
				v.RejectFor(i, missing)
			}
		}
	}
}

func (p *spread) Filter(b *sdk.Batch, v *sdk.Verdicts) error {
	all, err := p.read(b)
	if err != nil {
		return err
	}
	// A domain that has no room still counts as the emptiest.
	if slices.ContainsFunc(all, func(c constraint) bool { return c.MaxSkew != nil }) && !b.IncludeFull() {
		return nil
	}
	p.findUnlabeled(b, v)
	for k, c := range all {
		group := p.groups[k]
		if c.MaxPerDomain != nil {
			limit(b.Members(group), *c.MaxPerDomain, v, fmt.Sprintf("%s at its maximum of %d for %s=%s", c.Over, *c.MaxPerDomain, c.By, group.Value))
		}
		if c.MaxSkew != nil {
			counts := b.Members(group)
			most := p.fewest(counts) + min(*c.MaxSkew, math.MaxInt32)
			limit(counts, most, v, fmt.Sprintf("%s at its maximum skew of %d for %s=%s", c.Over, *c.MaxSkew, c.By, group.Value))
		}
	}
	return nil
}

// fewest returns the count of the emptiest domain.
func (p *spread) fewest(counts []uint32) int {
	fewest := uint32(math.MaxInt32)
	for i, count := range counts {
		if !p.unlabeled[i] {
			fewest = min(fewest, count)
		}
	}
	return int(fewest)
}

// limit lets no domain have more than so many members.
func limit(counts []uint32, most int, v *sdk.Verdicts, reason string) {
	full := v.Reason(strings.TrimSpace(reason))
	for i, count := range counts {
		if room := most - int(count); room > 0 {
			v.LimitRoom(i, room)
		} else {
			v.RejectFor(i, full)
		}
	}
}

func (p *spread) Score(b *sdk.Batch, scores []float64) error {
	if _, err := p.read(b); err != nil {
		return err
	}
	for _, group := range p.groups {
		for i, count := range b.Members(group) {
			scores[i] -= float64(count)
		}
	}
	p.findUnlabeled(b, nil)
	if slices.Contains(p.unlabeled, true) { // where it is a scorer alone, a candidate in no domain comes last
		last := slices.Min(scores) - 1
		for i, unlabeled := range p.unlabeled {
			if unlabeled {
				scores[i] = last
			}
		}
	}
	return nil
}
