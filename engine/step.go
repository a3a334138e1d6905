package engine

import (
	"cmp"
	"slices"
	"sync/atomic"

	"github.com/berth-scheduler/berth/abi"
	"github.com/berth-scheduler/berth/engine/internal/cache"
	"github.com/berth-scheduler/berth/sdk"
)

// What messages call a plugin.
const (
	dutyFilter    = "filter"
	dutyScorer    = "scorer"
	dutyPicker    = "picker"
	dutyAllocator = "allocator"
	dutyListener  = "listener"
)

// A profile is a [Profile] with its defaults filled in.
type profile struct {
	name                           string
	filters, allocators, listeners []*step
	scorers                        []*scorer
	picker                         *step // nil to pick the highest total
	specKeys                       specKeys
	strictSpec                     bool

	definition Profile
	canary     *profile
	tally      *tally // nil without a shadow

	cacheUser cache.User // of its leaderboards
	// misjudged is set once a leaderboard was found to be wrong, because a plugin has broken a promise of its manifest.
	misjudged atomic.Bool
}

// A step is a plugin in one duty of one profile.
type step struct {
	PluginRef
	engine    *Engine
	plugin    *Plugin
	duty      string
	specKeys  *specKeys // its profile's
	skippable bool
	// promisedPure is set if the manifest promises that the plugin is pure in this duty.
	promisedPure bool
	cacheUser    cache.User
}

type scorer struct {
	*step
	weight        float64
	normalizeHook bool
	normalizer    abi.Normalizer
	span          abi.Range
	strict        bool // a score out of range is a fault, and is not clamped
	reverse       bool
}

func (p Profile) compile(e *Engine, name string) *profile {
	compiled := &profile{name: name, strictSpec: p.StrictSpec, definition: p}
	var plugins []*Plugin
	newStep := func(plugin *Plugin, duty string, skippable bool) *step {
		if !slices.Contains(plugins, plugin) {
			plugins = append(plugins, plugin)
		}
		m := plugin.Manifest()
		return &step{
			PluginRef: PluginRef{name, plugin.name}, engine: e, plugin: plugin, duty: duty, specKeys: &compiled.specKeys, skippable: skippable,
			promisedPure: m.Class == abi.Pure || m.PureFilter && (duty == dutyFilter || duty == dutyAllocator),
		}
	}
	for _, f := range p.Filters {
		compiled.filters = append(compiled.filters, newStep(f.Plugin, dutyFilter, f.OnError == OnErrorSkip))
	}
	for _, s := range p.Scorers {
		m, one := s.Plugin.Manifest(), 1.0
		compiled.scorers = append(compiled.scorers, &scorer{
			step:          newStep(s.Plugin, dutyScorer, s.OnError != OnErrorFail),
			weight:        *cmp.Or(s.Weight, m.Weight, &one),
			normalizeHook: s.Normalize == "" && m.Has(abi.HookNormalize),
			normalizer:    cmp.Or(s.Normalize, m.Normalize, abi.NormalizeNone),
			span:          *cmp.Or(s.Range, m.Range, &abi.Range{0, 1}),
			strict:        s.OutOfRange == OutOfRangeError,
			reverse:       s.Reverse,
		})
	}
	if p.Picker.Plugin != nil {
		compiled.picker = newStep(p.Picker.Plugin, dutyPicker, p.Picker.OnError == OnErrorSkip)
	}
	compiled.specKeys.declare(plugins)
	for _, plugin := range plugins {
		m := plugin.Manifest()
		if m.Has(abi.HookAllocate) {
			compiled.allocators = append(compiled.allocators, newStep(plugin, dutyAllocator, false))
		}
		if m.Has(abi.HookPlaced) || m.Has(abi.HookReleased) {
			compiled.listeners = append(compiled.listeners, newStep(plugin, dutyListener, false))
		}
	}
	return compiled
}

// pure reports whether the plugin has promised to be pure in this duty, and has not been found to be otherwise.
func (s *step) pure() bool { return s.promisedPure && s.plugin.impurity.Load() == nil }

// idleFor reports whether the manifest says that the step would abstain for a request.
func (s *step) idleFor(r *Request) bool {
	m := &s.plugin.manifest
	if !m.NeedsSpec || s.duty != dutyFilter && s.duty != dutyScorer {
		return false
	}
	return !slices.ContainsFunc(m.SpecKeys, func(key string) bool { return r.Spec[key] != nil })
}

// A step is the pool's caller. It passes on to the observer what happens to its plugin.

func (s *step) Now() int64 { return s.engine.now() }

func (s *step) Restarted() {
	if restarted := s.engine.options.Observer.Restarted; restarted != nil {
		restarted(s.PluginRef)
	}
}

func (s *step) Faulted(hook abi.Hook, fault *sdk.Fault) {
	if faulted := s.engine.options.Observer.Faulted; faulted != nil {
		faulted(FaultEvent{s.PluginRef, hook, fault})
	}
}

// foundImpure ends the caching of the plugin's results.
func (s *step) foundImpure(evidence string) {
	first := s.plugin.impurity.CompareAndSwap(nil, &evidence)
	if impure := s.engine.options.Observer.Impure; first && impure != nil {
		impure(ImpureEvent{s.PluginRef, evidence})
	}
}
