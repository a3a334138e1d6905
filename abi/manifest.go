package abi

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"unicode"
)

// A Class is a plugin's promise about what its results depend on.
type Class string

// The classes.
const (
	// Pure promises that a candidate's result depends only on the request and
	// that candidate: not on the time, random numbers, the request's id, a
	// domain or the rest of the batch.
	Pure Class = "pure"
	// Stateless may look across the batch, and remembers nothing. It is the default.
	Stateless Class = "stateless"
	// Stateful remembers earlier calls. It has one instance, which takes one
	// call at a time and hears of placements and releases.
	Stateful Class = "stateful"
)

// A Normalizer is the host's way to bring raw scores into [0, 1].
type Normalizer string

// The normalizers.
const (
	NormalizeNone   Normalizer = "none"
	NormalizeMinMax Normalizer = "min-max" // (x − min) / (max − min); 1 if all are equal
	NormalizeMax    Normalizer = "max"     // x / max; 0 if max ≤ 0
)

// Validate returns an error unless n is a normalizer or empty.
func (n Normalizer) Validate() error {
	switch n {
	case "", NormalizeNone, NormalizeMinMax, NormalizeMax:
		return nil
	}
	return fmt.Errorf(`normalize is %q; want "none", "min-max" or "max"`, string(n))
}

// A Range holds the raw scores that map to 0 and to 1.
type Range [2]float64

// Validate returns an error unless the range is finite and rises.
func (r Range) Validate() error {
	if r[0] < r[1] && !math.IsInf(r[0], 0) && !math.IsInf(r[1], 0) {
		return nil
	}
	return fmt.Errorf("range is [%v, %v]; want two finite numbers, the lower first", r[0], r[1])
}

// MaxWeight is the largest weight of a scorer; no sum of such weights overflows.
const MaxWeight = 1e15

// ValidateWeight returns an error unless w can be the weight of a scorer.
func ValidateWeight(w float64) error {
	if w >= 0 && w <= MaxWeight {
		return nil
	}
	return fmt.Errorf("weight is %v; want a number from 0 to %g", w, MaxWeight)
}

// A Manifest describes a plugin to the host.
type Manifest struct {
	ABI         int        `json:"abi"`
	Name        string     `json:"name"`
	Version     string     `json:"version,omitempty"`
	Description string     `json:"description,omitempty"` // one line
	Hooks       []Hook     `json:"hooks"`
	Class       Class      `json:"class,omitempty"`     // default: Stateless
	Range       *Range     `json:"range,omitempty"`     // default: 0 to 1
	Normalize   Normalizer `json:"normalize,omitempty"` // default: the normalize hook, if there is one
	Weight      *float64   `json:"weight,omitempty"`    // default: 1
	// PureFilter makes the promise of [Pure] for a plugin of another class, but only for its
	// filter's verdicts and for whether its allocator refuses.
	PureFilter bool `json:"pure_filter,omitempty"`
	// Roles says that the picker places all roles of a request in one call.
	Roles bool `json:"roles,omitempty"`
	// Devices says that the allocator gives each member what its spec.devices asks for, from numbered resources such as gpu/0.
	Devices bool `json:"devices,omitempty"`
	// Shortlist, if above 0, says that the picker chooses among only so many candidates, those with the highest totals.
	// The host then passes it just those, and draws at random among any that tie for the last places.
	Shortlist int `json:"shortlist,omitempty"`
	// NormalizeByBounds says that the normalize hook works out each score from three numbers alone:
	// the raw score, and the lowest and the highest finite raw score of the batch.
	NormalizeByBounds bool `json:"normalize_by_bounds,omitempty"`
	// NeedsSpec says that the filter and the scorer abstain for a request that has none of SpecKeys. The host then doesn't call them.
	NeedsSpec bool `json:"needs_spec,omitempty"`
	// SpecKeys lists the keys of a request's spec that the plugin reads, so that the
	// host can tell of a mistyped one. An empty list means none, and nil says nothing.
	SpecKeys []string `json:"spec_keys,omitzero"`
	// ConfigKeys lists the plugin's settings in the same way. The host refuses any other.
	ConfigKeys []string `json:"config_keys,omitzero"`
}

// Has reports whether the plugin has the hook.
func (m Manifest) Has(h Hook) bool { return slices.Contains(m.Hooks, h) }

// ParseManifest reads and validates a manifest. It ignores unknown keys.
func ParseManifest(data []byte) (Manifest, error) {
	// A later version may give other keys other types, so the version comes first.
	var version struct {
		ABI int `json:"abi"`
	}
	var m Manifest
	err := json.Unmarshal(data, &version)
	if m.ABI = version.ABI; m.ABI == Version {
		err = json.Unmarshal(data, &m)
	}
	if err != nil {
		return Manifest{}, fmt.Errorf("the manifest is not a JSON object of the right shape: %w", err)
	}
	return m, m.Validate()
}

// Validate returns the first thing that is wrong with the manifest.
func (m Manifest) Validate() error {
	switch m.ABI {
	case Version:
	case 0:
		return fmt.Errorf(`the manifest gives no ABI version; want "abi": %d`, Version)
	default:
		return fmt.Errorf("the manifest gives ABI version %d; this Berth speaks version %d, so upgrade Berth or rebuild the plugin for it", m.ABI, Version)
	}
	for _, check := range []func() error{m.validateText, m.validateHooks, m.validateScoring, m.validateKeys} {
		if err := check(); err != nil {
			return fmt.Errorf("manifest: %w", err)
		}
	}
	return nil
}

func (m Manifest) validateText() error {
	if m.Name == "" {
		return errors.New("name is missing")
	}
	for _, text := range []string{m.Name, m.Version, m.Description} {
		if len(text) > MaxText || strings.ContainsFunc(text, unicode.IsControl) {
			return fmt.Errorf("name, version and description must each be one line of at most %d bytes", MaxText)
		}
	}
	return nil
}

// ValidateShortlist returns an error unless n can be the length of a picker's shortlist. 0 stands for no shortlist.
func ValidateShortlist(n int) error {
	if n >= 0 && n <= MaxShortlist {
		return nil
	}
	return fmt.Errorf("shortlist is %d; want 1 to %d candidates, or 0 for all", n, MaxShortlist)
}

func (m Manifest) validateKeys() error {
	if m.NeedsSpec && len(m.SpecKeys) == 0 {
		return errors.New("needs_spec is set, but spec_keys lists no key, so the plugin would never be called")
	}
	for _, key := range slices.Concat(m.SpecKeys, m.ConfigKeys) {
		if key == "" || len(key) > MaxName {
			return fmt.Errorf("each of spec_keys and config_keys must have 1 to %d bytes", MaxName)
		}
	}
	return nil
}

func (m Manifest) validateHooks() error {
	for _, h := range m.Hooks {
		// Ignoring a hook could let through what the plugin means to prevent.
		if !slices.Contains(Hooks(), h) {
			return fmt.Errorf("hook %q is unknown; want any of %v", h, Hooks())
		}
	}
	switch {
	case !slices.Contains([]Class{"", Pure, Stateless, Stateful}, m.Class):
		return fmt.Errorf(`class is %q; want "pure", "stateless" or "stateful"`, m.Class)
	case !m.Has(HookFilter) && !m.Has(HookScore) && !m.Has(HookPick):
		return errors.New("the plugin has no filter, score or pick hook; want at least one")
	case m.Has(HookNormalize) && !m.Has(HookScore):
		return errors.New("the plugin has a normalize hook but no score hook")
	case (m.Has(HookPlaced) || m.Has(HookReleased)) && m.Class != Stateful:
		return errors.New(`the placed and released hooks need class "stateful"`)
	}
	return nil
}

func (m Manifest) validateScoring() error {
	if m.Has(HookNormalize) && m.Normalize != "" {
		return fmt.Errorf("the plugin has a normalize hook and also asks for %q; keep one", m.Normalize)
	}
	err := cmp.Or(m.Normalize.Validate(), ValidateShortlist(m.Shortlist))
	if err == nil && m.Range != nil {
		err = m.Range.Validate()
	}
	if err == nil && m.Weight != nil {
		err = ValidateWeight(*m.Weight)
	}
	return err
}
