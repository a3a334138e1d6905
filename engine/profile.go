package engine

import (
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/berth-scheduler/berth/abi"
)

// A Profile is a policy: which plugins decide a request, and how their scores
// count. The zero profile places on any candidate with room.
type Profile struct {
	Filters []Filter
	Scorers []Scorer
	Picker  Picker
	// StrictSpec makes a key of a request's spec that no plugin reads an error, and not a warning.
	StrictSpec bool
	Canary     Canary
	Shadow     *Shadow
}

// decidesLike reports whether two profiles have the same plugins and settings, apart from their canaries and shadows.
func (p Profile) decidesLike(other Profile) bool {
	sameScorer := func(a, b Scorer) bool {
		return a.Plugin == b.Plugin && a.OnError == b.OnError && reflect.DeepEqual(a.Scoring, b.Scoring)
	}
	return slices.Equal(p.Filters, other.Filters) && slices.EqualFunc(p.Scorers, other.Scorers, sameScorer) && p.Picker == other.Picker && p.StrictSpec == other.StrictSpec
}

// OnError says what a request gets when a plugin fails.
type OnError string

// The choices on error.
const (
	OnErrorFail OnError = "fail" // an error; the default for filters and pickers
	OnErrorSkip OnError = "skip" // a decision without the plugin, and a warning; the default for scorers
)

// Validate returns an error unless o is a choice or empty.
func (o OnError) Validate() error {
	if o == "" || o == OnErrorFail || o == OnErrorSkip {
		return nil
	}
	return fmt.Errorf(`on_error is %q; want "fail" or "skip"`, string(o))
}

// OutOfRange says what becomes of a score outside its range.
type OutOfRange string

// The choices for a score out of range.
const (
	OutOfRangeClamp OutOfRange = "clamp" // the default
	OutOfRangeError OutOfRange = "error" // the plugin has failed
)

// Validate returns an error unless o is a choice or empty.
func (o OutOfRange) Validate() error {
	if o == "" || o == OutOfRangeClamp || o == OutOfRangeError {
		return nil
	}
	return fmt.Errorf(`out_of_range is %q; want "clamp" or "error"`, string(o))
}

// A Filter is a plugin that serves as a filter.
type Filter struct {
	Plugin  *Plugin
	OnError OnError
}

// A Picker is a plugin that serves as the picker. Without a plugin, each round
// places one member on the candidate with the highest total.
type Picker struct {
	Plugin  *Plugin
	OnError OnError
}

// A Scorer is a plugin that serves as a scorer.
type Scorer struct {
	Plugin  *Plugin
	OnError OnError
	Scoring
}

// Scoring says how a scorer's raw scores count. What is not set comes from the
// plugin's manifest.
type Scoring struct {
	// Weight 0 runs and shows the scorer without counting it.
	Weight *float64
	// Normalize, even "none", takes the place of the plugin's normalize hook.
	Normalize abi.Normalizer
	// Range maps to [0, 1], unless the host normalizes.
	Range      *abi.Range
	OutOfRange OutOfRange
	// Reverse turns a score s into 1 − s.
	Reverse bool
}

// Validate returns all that is wrong with the settings.
func (s Scoring) Validate() error {
	errs := []error{s.Normalize.Validate(), s.OutOfRange.Validate()}
	if s.Weight != nil {
		errs = append(errs, abi.ValidateWeight(*s.Weight))
	}
	if s.Range != nil {
		errs = append(errs, s.Range.Validate())
	}
	return errors.Join(errs...)
}

// Validate returns all that is wrong with the profile.
func (p Profile) Validate() error {
	var errs []error
	listed := map[[2]string]bool{}
	check := func(duty string, hook abi.Hook, plugin *Plugin, settings error) {
		if plugin == nil {
			errs = append(errs, fmt.Errorf("a %s has no plugin", duty))
			return
		}
		err := errors.Join(settings, plugin.CheckHook(hook))
		if listed[[2]string{duty, plugin.name}] {
			err = errors.Join(err, errors.New("it is listed twice; give each a name of its own"))
		}
		listed[[2]string{duty, plugin.name}] = true
		if err != nil {
			errs = append(errs, fmt.Errorf("%s %s: %w", duty, plugin.name, err))
		}
	}
	for _, f := range p.Filters {
		check(dutyFilter, abi.HookFilter, f.Plugin, f.OnError.Validate())
	}
	for _, s := range p.Scorers {
		check(dutyScorer, abi.HookScore, s.Plugin, errors.Join(s.OnError.Validate(), s.Validate()))
	}
	if p.Picker.Plugin != nil {
		check(dutyPicker, abi.HookPick, p.Picker.Plugin, p.Picker.OnError.Validate())
	}
	if err := p.Canary.Validate(); err != nil {
		errs = append(errs, fmt.Errorf("canary: %w", err))
	}
	if p.Shadow != nil {
		if err := p.Shadow.Profile.Validate(); err != nil {
			errs = append(errs, fmt.Errorf("shadow: %w", err))
		}
	}
	return errors.Join(errs...)
}

// Alone returns a profile with one plugin in every duty that it has a hook for,
// and whose failures fail the request. It is for testing that plugin.
func Alone(p *Plugin) (profile Profile) {
	m := p.Manifest()
	if m.Has(abi.HookFilter) {
		profile.Filters = []Filter{{Plugin: p}}
	}
	if m.Has(abi.HookScore) {
		profile.Scorers = []Scorer{{Plugin: p, OnError: OnErrorFail}}
	}
	if m.Has(abi.HookPick) {
		profile.Picker.Plugin = p
	}
	return profile
}
