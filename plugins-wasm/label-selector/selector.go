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
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/berth-scheduler/berth/sdk"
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
	config struct {
		Selector selector `json:"selector"`
	}
	spec    sdk.Spec[selector]
	allowed sdk.CodeSet
}

func (f *filter) Configure(c sdk.Config) error { return c.Decode(&f.config) }

func (f *filter) Filter(b *sdk.Batch, v *sdk.Verdicts) error {
	requested, err := f.spec.Read(b, "selector")
	if err != nil {
		return err
	}
	f.apply(f.config.Selector, b, v)
	if requested != nil {
		f.apply(*requested, b, v)
	}
	return nil
}

func (f *filter) apply(s selector, b *sdk.Batch, v *sdk.Verdicts) {
	for _, e := range s {
		label, reason := b.Label(e.label), v.Reason(e.reason)
		f.allowed.Reset(label.Dictionary, e.values)
		for i, code := range label.Codes() {
			if !f.allowed.Has(code) {
				v.RejectFor(i, reason)
			}
		}
	}
}

// A selector is sorted by label, so that a candidate always gets the same reason.
type selector []entry

type entry struct {
	label  string
	values []string
	reason string
}

func (s *selector) UnmarshalJSON(data []byte) error {
	var entries map[string]json.RawMessage
	if json.Unmarshal(data, &entries) != nil {
		return errors.New("want a selector: an object that gives each label a value or a list of values")
	}
	if len(entries) > maxEntries {
		return fmt.Errorf("the selector has %d labels; the limit is %d", len(entries), maxEntries)
	}
	for _, label := range slices.Sorted(maps.Keys(entries)) {
		list := entries[label]
		if list[0] != '[' {
			list = slices.Concat([]byte("["), list, []byte("]"))
		}
		var values []*string
		if json.Unmarshal(list, &values) != nil || slices.Contains(values, nil) {
			return fmt.Errorf("label %q has %.60s; want a string or a list of strings", label, entries[label])
		}
		e := entry{label: label}
		for _, value := range values {
			e.values = append(e.values, *value)
		}
		e.reason = describe(e)
		*s = append(*s, e)
	}
	return nil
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
