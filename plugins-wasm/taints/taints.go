// Package taints is Kubernetes' taints and tolerations, as a filter and a scorer.
//
//	"sets": {"taints": ["gpu=h100:NoSchedule", "spot:PreferNoSchedule"]}
//	"spec": {"tolerations": [{"key": "gpu", "operator": "Exists", "effect": "NoSchedule"}]}
//
// The filter rejects a candidate with a taint that is not tolerated, unless its
// effect is PreferNoSchedule. The scorer counts those:
//
//	score = 1 − count / the highest count;  1 if that is 0
package taints

import (
	"fmt"
	"slices"
	"strings"

	"github.com/berth-scheduler/berth/sdk"
	"github.com/berth-scheduler/berth/sdk/parsed"
)

// Plugin returns the plugin.
func Plugin() sdk.Plugin {
	return sdk.Define(sdk.Manifest{
		Name:              "taints",
		Version:           "1.0.0",
		Description:       "Keeps requests off candidates whose taints they don't tolerate",
		Class:             sdk.Pure,
		NormalizeByBounds: true,
		SpecKeys:          []string{"tolerations"},
	}, func() *taints { return new(taints) })
}

const (
	preferNoSchedule = "PreferNoSchedule"
	maxTolerations   = 256
)

type taints struct {
	spec     sdk.Spec[tolerations]
	outcomes sdk.Memo[outcome]
}

// An outcome is what one taint does to the request.
type outcome struct {
	reason  string // if it rejects
	penalty float64
}

func (t *taints) read(b *sdk.Batch) (sdk.Sets, error) {
	tolerated, err := t.spec.Parse(b, "tolerations", readTolerations)
	sets := b.Set("taints")
	t.outcomes.Reset(sets.Dictionary, func(taint string) outcome {
		pair, effect, _ := strings.Cut(taint, ":")
		key, value, _ := strings.Cut(pair, "=")
		switch {
		case tolerated != nil && slices.ContainsFunc(*tolerated, func(t toleration) bool { return t.tolerates(key, value, effect) }):
			return outcome{}
		case effect == preferNoSchedule:
			return outcome{penalty: 1}
		default: // a misspelled effect too, since it was meant to keep work away
			return outcome{reason: "untolerated taint " + taint}
		}
	})
	return sets, err
}

func (t *taints) Filter(b *sdk.Batch, v *sdk.Verdicts) error {
	sets, err := t.read(b)
	for i := range b.Len() {
		for _, code := range sets.Of(i) {
			if reason := t.outcomes.Of(code).reason; reason != "" {
				v.Reject(i, reason)
			}
		}
	}
	return err
}

// Score gives minus the count, so that a host's min-max ranks the right way too.
func (t *taints) Score(b *sdk.Batch, scores []float64) error {
	sets, err := t.read(b)
	for i := range scores {
		for _, code := range sets.Of(i) {
			scores[i] -= t.outcomes.Of(code).penalty
		}
	}
	return err
}

func (*taints) Normalize(_ *sdk.Batch, scores []float64) error {
	worst := -1.0
	for _, score := range scores {
		if score < worst {
			worst = score
		}
	}
	for i := range scores {
		scores[i] = 1 - scores[i]/worst
	}
	return nil
}

type tolerations []toleration

type toleration struct {
	Key      string
	Operator string
	Value    string
	Effect   string
}

func readTolerations(v parsed.Value) (tolerations, error) { return parsed.List(readToleration)(v) }

func readToleration(v parsed.Value) (t toleration, err error) {
	err = v.Read(
		parsed.Key("key", &t.Key, parsed.Value.Text),
		parsed.Key("operator", &t.Operator, parsed.Value.Text),
		parsed.Key("value", &t.Value, parsed.Value.Text),
		parsed.Key("effect", &t.Effect, parsed.Value.Text),
		// This one is about eviction. It is accepted so that a pod's list can be copied.
		parsed.Key("tolerationSeconds", new(int), parsed.Value.Int),
	)
	return t, err
}

func (t toleration) tolerates(key, value, effect string) bool {
	return (t.Effect == "" || t.Effect == effect) && (t.Key == "" || t.Key == key) && (t.Operator == "Exists" || t.Value == value)
}

func (ts *tolerations) Validate() error {
	if len(*ts) > maxTolerations {
		return fmt.Errorf("there are %d; the limit is %d", len(*ts), maxTolerations)
	}
	for i, t := range *ts {
		if !slices.Contains([]string{"", "Equal", "Exists"}, t.Operator) {
			return fmt.Errorf("[%d]: operator is %.40q; want Equal or Exists", i, t.Operator)
		}
		if !slices.Contains([]string{"", "NoSchedule", preferNoSchedule, "NoExecute"}, t.Effect) {
			return fmt.Errorf("[%d]: effect is %.40q; want NoSchedule, PreferNoSchedule, NoExecute or none", i, t.Effect)
		}
	}
	return nil
}
