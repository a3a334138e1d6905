// Package labelselector is a filter that keeps the candidates whose labels
// match every entry of two selectors: the plugin's, and the request's.
//
//	config = { selector = { pool = "batch" } }
//	"spec": {"selector": {"zone": ["a", "b"], "disk": "ssd"}}
//
// An entry gives a label its one allowed value, or a list of them.
package labelselector

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/berth-scheduler/berth/sdk"
	"github.com/berth-scheduler/berth/sdk/parsed"
)

// maxEntries bounds the columns that one request makes the guest hold.
const maxEntries = 128

// Plugin returns the plugin.
func Plugin() sdk.Plugin {
	return sdk.Define(sdk.Manifest{
		Name:        "label-selector",
		Version:     "1.0.0",
		Description: "Keeps candidates whose labels match a selector",
		Class:       sdk.Pure,
		SpecKeys:    []string{"selector"},
	}, func() *filter { return new(filter) })
}

type filter struct {
	configured selector
	spec       sdk.Spec[selector]
}

func (f *filter) Configure(c sdk.Config) error {
	return c.Read(parsed.Key("selector", &f.configured, readSelector))
}

func (f *filter) Filter(b *sdk.Batch, v *sdk.Verdicts) error {
	requested, err := f.spec.Parse(b, "selector", readSelector)
	if err != nil {
		return err
	}
	f.configured.apply(b, v)
	if requested != nil {
		requested.apply(b, v)
	}
	return nil
}

func (s selector) apply(b *sdk.Batch, v *sdk.Verdicts) {
	for _, e := range s {
		v.RejectUnless(b.Label(e.label), e.values, v.Reason(e.reason))
	}
}

// A selector is sorted by label, so that a candidate always gets the same reason.
type selector []entry

type entry struct {
	label  string
	values []string
	reason string
}

func readSelector(v parsed.Value) (s selector, err error) {
	if v.Kind() != parsed.KindObject {
		return nil, errors.New("want a selector: an object that gives each label a value or a list of values")
	}
	entries := maps.Collect(v.Entries())
	if len(entries) > maxEntries {
		return nil, fmt.Errorf("the selector has %d labels; the limit is %d", len(entries), maxEntries)
	}
	for _, label := range slices.Sorted(maps.Keys(entries)) {
		e, values := entry{label: label}, []parsed.Value{entries[label]}
		if values[0].Kind() == parsed.KindList {
			values = slices.Collect(values[0].Items())
		}
		for _, value := range values {
			if value.Kind() != parsed.KindText {
				return nil, fmt.Errorf("label %q has %.60s; want a string or a list of strings", label, entries[label].JSON())
			}
			text, _ := value.Text()
			e.values = append(e.values, text)
		}
		e.reason = describe(e)
		s = append(s, e)
	}
	return s, nil
}

func describe(e entry) string {
	const listed = 4
	switch n := len(e.values); {
	case n == 0:
		return e.label + " has no allowed value"
	case n > listed:
		return fmt.Sprintf("%s is none of %d allowed values", e.label, n)
	default:
		return e.label + " is not " + cmp.Or(strings.Join(e.values, " or "), `""`)
	}
}
