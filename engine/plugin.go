package engine

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/berth-scheduler/berth/abi"
	"github.com/berth-scheduler/berth/engine/internal/pool"
	"github.com/berth-scheduler/berth/internal/diagnostics/spelling"
	"github.com/berth-scheduler/berth/sdk"
)

// A Plugin is a configured plugin and its pool of instances. It may be used in
// several duties, and may outlive the profiles that use it.
type Plugin struct {
	// Every call reads the first three fields.
	pool     *pool.Pool
	stateful bool
	impurity atomic.Pointer[string] // the evidence that it is not as pure as it says

	name      string
	manifest  abi.Manifest
	shortlist int
	listener  listener // used only by a stateful plugin
}

// NewPlugin starts a plugin's first instance, which checks the configuration.
// The name stands for it in explanations and events.
func NewPlugin(ctx context.Context, name string, definition sdk.Plugin, config sdk.Config) (*Plugin, error) {
	if err := checkName(name); err != nil {
		return nil, fmt.Errorf("the plugin's name %w", err)
	}
	if definition.Start == nil {
		return nil, errors.New("the plugin cannot be started; make it with sdk.Define")
	}
	if err := definition.Manifest.Validate(); err != nil {
		return nil, err
	}
	instances, err := pool.New(ctx, definition, config)
	if err != nil {
		return nil, err
	}
	m := definition.Manifest
	if err := cmp.Or(checkConfigKeys(config, m.ConfigKeys), abi.ValidateShortlist(instances.Shortlist())); err != nil {
		return nil, errors.Join(err, instances.Close())
	}
	return &Plugin{name: name, manifest: m, pool: instances, shortlist: instances.Shortlist(), stateful: m.Class == abi.Stateful}, nil
}

func checkConfigKeys(config sdk.Config, declared []string) error {
	if declared == nil {
		return nil
	}
	var settings map[string]json.RawMessage
	if err := config.Decode(&settings); err != nil {
		return err
	}
	for _, key := range slices.Sorted(maps.Keys(settings)) {
		switch {
		case len(declared) == 0:
			return fmt.Errorf("config: unknown key %.100q; the plugin has no settings", key)
		case !slices.Contains(declared, key):
			return fmt.Errorf("config: unknown key %.100q; %s", key, spelling.Suggest(key, declared))
		}
	}
	return nil
}

// Name returns the name that the plugin was given.
func (p *Plugin) Name() string { return p.name }

// Manifest returns the plugin's manifest.
func (p *Plugin) Manifest() abi.Manifest { return p.manifest }

// CheckHook returns an error unless the plugin has the hook.
func (p *Plugin) CheckHook(hook abi.Hook) error {
	if m := p.Manifest(); !m.Has(hook) {
		return fmt.Errorf("the plugin has no %s hook; it has %v", hook, m.Hooks)
	}
	return nil
}

// Close waits for the calls under way, and ends every instance.
func (p *Plugin) Close() error { return p.pool.Close() }

// Health tells how a plugin has fared.
type Health struct {
	Faults    int    `json:"faults"`
	LastFault string `json:"last_fault,omitempty"`
	// Failing is set from a failure until the same hook next succeeds.
	Failing bool `json:"failing"`
	// RestingUntil, if set, is when a duty that may be skipped next tries the plugin.
	RestingUntil time.Time `json:"resting_until,omitzero"`
	// NotPure, if set, is the evidence that the plugin is not as pure as it says. It is then not cached.
	NotPure string `json:"not_pure,omitempty"`
}

// Health returns how the plugin has fared.
func (p *Plugin) Health() Health {
	h := p.pool.Health()
	health := Health{Faults: h.Faults, LastFault: h.LastFault, Failing: h.Failing, RestingUntil: h.RestingUntil}
	if evidence := p.impurity.Load(); evidence != nil {
		health.NotPure = *evidence
	}
	return health
}

// FirstAsked returns when a cycle first called the plugin, if one has.
func (p *Plugin) FirstAsked() (at time.Time, asked bool) {
	first := p.pool.FirstAsked()
	return time.Unix(0, first), first != 0
}
