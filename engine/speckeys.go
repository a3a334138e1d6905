package engine

import (
	"fmt"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/berth-scheduler/berth/internal/diagnostics/spelling"
)

// maxSpecKeys bounds what a plugin that asks for endless keys can make a profile remember.
const maxSpecKeys = 256

// specKeys is the keys of a spec that a profile's plugins declare, or have asked for in any cycle.
// One cycle alone would not tell, because a plugin whose results are cached is not called.
type specKeys struct {
	known atomic.Pointer[[]string]
	// declared means that every plugin lists its keys, so that none needs to have run.
	declared bool
}

func (k *specKeys) list() []string {
	if known := k.known.Load(); known != nil {
		return *known
	}
	return nil
}

func (k *specKeys) note(key string) {
	for {
		before := k.known.Load()
		known := k.list()
		if slices.Contains(known, key) || len(known) == maxSpecKeys {
			return
		}
		if k.known.CompareAndSwap(before, new(append(slices.Clip(known), key))) {
			return
		}
	}
}

func (k *specKeys) declare(plugins []*Plugin) {
	k.declared = true
	for _, p := range plugins {
		keys := p.Manifest().SpecKeys
		k.declared = k.declared && keys != nil
		for _, key := range keys {
			k.note(key)
		}
	}
}

// unreadSpec returns the keys of the request's spec that no plugin reads, if that
// is certain: either all plugins declare their keys, or all have had their turn.
func (c *cycle) unreadSpec(outcome Status) (keys []string) {
	if len(c.asked.Spec) == 0 && len(c.asked.Roles) == 0 {
		return nil
	}
	known := c.profile.specKeys.list()
	if len(known) == maxSpecKeys || !c.profile.specKeys.declared && (outcome != StatusPlaced || len(c.skipped) > 0) {
		return nil
	}
	for i := range c.roles {
		for key := range c.roles[i].request.Spec {
			if !slices.Contains(known, key) {
				keys = append(keys, key)
			}
		}
	}
	slices.Sort(keys)
	return slices.Compact(keys)
}

// checkSpec warns of keys that had no effect, and in a strict profile refuses them.
func (c *cycle) checkSpec(outcome Status) error {
	const shown = 8
	if c.options.offeredSpec {
		return nil
	}
	keys := c.unreadSpec(outcome)
	c.specWarnings = nil
	for _, key := range keys[:min(len(keys), shown)] {
		warning := fmt.Sprintf("no plugin of the profile %s reads the spec key %.100q", c.profile.name, key)
		if key == devicesKey {
			warning += "; so the request gets no device, until the profile lists the plugin devices under filters and scorers"
		} else if meant, ok := spelling.Nearest(key, c.profile.specKeys.list()); ok {
			warning += fmt.Sprintf("; did you mean %q?", meant)
		}
		c.specWarnings = append(c.specWarnings, warning)
	}
	if len(keys) > shown {
		c.specWarnings = append(c.specWarnings, fmt.Sprintf("no plugin reads %d more keys of the spec", len(keys)-shown))
	}
	if !c.profile.strictSpec || len(keys) == 0 {
		return nil
	}
	err := failure(ErrInvalid, "strict_spec is set, and %s", strings.Join(c.specWarnings, "; "))
	c.specWarnings = nil
	return err
}
