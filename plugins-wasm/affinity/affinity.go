// Package affinity is Kubernetes' node affinity, as a filter and a scorer.
//
//	"spec": {"affinity": {
//	  "required":  [[{"key": "zone", "operator": "In", "values": ["a", "b"]}]],
//	  "preferred": [{"weight": 10, "term": [{"key": "disk", "operator": "Exists"}]}]}}
//
// A term is a list of expressions that must all hold, and an empty one matches
// nothing. The filter keeps the candidates that match any required term.
//
//	score = Σ weight of the preferred terms that match, divided by the highest such sum
//
// Without a preference, the scorer abstains.
package affinity

import (
	"strconv"

	"github.com/berth-scheduler/berth/sdk"
)

// Plugin returns the plugin.
func Plugin() sdk.Plugin {
	return sdk.Define(sdk.Manifest{
		Name:        "affinity",
		Version:     "1.0.0",
		Description: "Required and preferred expressions over candidates' labels",
		Class:       sdk.Pure,
		Normalize:   sdk.NormalizeMax,
		NeedsSpec:   true,
		SpecKeys:    []string{"affinity"},
	}, func() *affinity { return new(affinity) })
}

type affinity struct {
	spec    sdk.Spec[spec]
	failed  []*expression // for each candidate, the first of a term that it fails
	matched []bool
	listed  sdk.CodeSet
	numbers sdk.Memo[bool]
}

func (a *affinity) Filter(b *sdk.Batch, v *sdk.Verdicts) error {
	s, err := a.spec.Parse(b, "affinity", readSpec)
	if s == nil || len(s.Required) == 0 {
		return err
	}
	a.matched = sdk.Zeroed(a.matched, b.Len())
	for _, t := range s.Required {
		if len(t) > 0 {
			for i, failed := range a.test(b, t) {
				a.matched[i] = a.matched[i] || failed == nil
			}
		}
	}
	onlyTerm := len(s.Required) == 1 && len(s.Required[0]) > 0
	for i, matched := range a.matched {
		if !matched && onlyTerm {
			v.Reject(i, a.failed[i].reason)
		} else if !matched {
			v.Reject(i, "no required affinity term matches")
		}
	}
	return nil
}

func (a *affinity) Score(b *sdk.Batch, scores []float64) error {
	s, err := a.spec.Parse(b, "affinity", readSpec)
	if err != nil {
		return err
	}
	if s == nil || !s.prefers {
		return sdk.ErrAbstain
	}
	for _, p := range s.Preferred {
		if p.counts() {
			for i, failed := range a.test(b, p.Term) {
				if failed == nil {
					scores[i] += *p.Weight
				}
			}
		}
	}
	return nil
}

func (a *affinity) test(b *sdk.Batch, t term) []*expression {
	a.failed = sdk.Zeroed(a.failed, b.Len())
	for j := range t {
		e, label := &t[j], b.Label(t[j].Key)
		holds := a.predicate(e, label.Dictionary)
		for i, code := range label.Codes() {
			if a.failed[i] == nil && !holds(code) {
				a.failed[i] = e
			}
		}
	}
	return a.failed
}

func (a *affinity) predicate(e *expression, label sdk.Dictionary) func(code uint32) bool {
	switch e.Operator {
	case opIn, opNotIn:
		a.listed.Reset(label, e.Values)
		wanted := e.Operator == opIn
		return func(code uint32) bool { return a.listed.Has(code) == wanted }
	case opExists, opDoesNotExist:
		wanted := e.Operator == opExists
		return func(code uint32) bool { return (code != sdk.Missing) == wanted }
	default:
		a.numbers.Reset(label, func(text string) bool {
			n, err := strconv.ParseInt(text, 10, 64)
			return err == nil && (e.Operator == opGt && n > e.bound || e.Operator == opLt && n < e.bound)
		})
		return a.numbers.Of
	}
}
