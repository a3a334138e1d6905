// Package spread keeps the members of a group apart, as a filter and a scorer.
//
//	"labels": {"app": "web"}, "spec": {"spread": {"by": "app", "over": "zone", "max_per_domain": 2}}
//
// The group is the members whose request had the same value of the label by. A
// domain is the candidates that share the label over, or without that, each
// candidate alone. The filter rejects a domain at its maximum, and a candidate
// that lacks the label. With count as the group's members in the domain,
//
//	score = (highest count − count) / (highest − lowest);  1 if all are equal
package spread

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/berth-scheduler/berth/sdk"
)

// Plugin returns the plugin.
func Plugin() sdk.Plugin {
	return sdk.Define(sdk.Manifest{
		Name:        "spread",
		Version:     "1.0.0",
		Description: "Spreads a group's members over candidates or domains",
		Normalize:   sdk.NormalizeMinMax,
		SpecKeys:    []string{"spread"},
	}, func() *spread { return new(spread) })
}

type spread struct{ spec sdk.Spec[spec] }

type spec struct {
	By           string `json:"by"`
	Over         string `json:"over"`
	MaxPerDomain *int   `json:"max_per_domain"`
}

func (s *spec) Validate() error {
	if s.By == "" {
		return errors.New("by is missing; name the label of the request that makes the group")
	}
	if s.MaxPerDomain != nil && *s.MaxPerDomain < 1 {
		return fmt.Errorf("max_per_domain is %d; want 1 or more, or leave it out", *s.MaxPerDomain)
	}
	return nil
}

// read abstains for a request that doesn't ask to be spread.
func (p *spread) read(b *sdk.Batch) (s *spec, group sdk.MemberQuery, err error) {
	if s, err = p.spec.Read(b, "spread"); err != nil {
		return nil, group, err
	}
	if s == nil {
		return nil, group, sdk.ErrAbstain
	}
	value, ok := b.Request().Label(s.By)
	if !ok {
		return nil, group, sdk.BadRequest("spec.spread: by is %.100q, but the request has no such label", s.By)
	}
	return s, sdk.MemberQuery{Over: s.Over, Label: s.By, Value: value}, nil
}

func (p *spread) Filter(b *sdk.Batch, v *sdk.Verdicts) error {
	s, group, err := p.read(b)
	if err != nil {
		return err
	}
	if s.Over != "" {
		missing := v.Reason(s.Over + " is missing")
		for i, code := range b.Label(s.Over).Codes() {
			if code == sdk.Missing {
				v.RejectFor(i, missing)
			}
		}
	}
	if s.MaxPerDomain == nil {
		return nil
	}
	full := v.Reason(strings.TrimSpace(fmt.Sprintf("%s at its maximum of %d for %s=%s", s.Over, *s.MaxPerDomain, s.By, group.Value)))
	for i, members := range b.Members(group) {
		if room := *s.MaxPerDomain - int(members); room > 0 {
			v.LimitRoom(i, room)
		} else {
			v.RejectFor(i, full)
		}
	}
	return nil
}

func (p *spread) Score(b *sdk.Batch, scores []float64) error {
	s, group, err := p.read(b)
	if err != nil {
		return err
	}
	members := b.Members(group)
	for i, count := range members {
		scores[i] -= float64(count)
	}
	if s.Over != "" { // where it is a scorer alone, a candidate in no domain comes last
		last := -float64(slices.Max(members)) - 1
		for i, code := range b.Label(s.Over).Codes() {
			if code == sdk.Missing {
				scores[i] = last
			}
		}
	}
	return nil
}
