package engine

import (
	"maps"
	"slices"
	"sync/atomic"
)

// specKeys is the keys of a spec that a profile's plugins have asked for, in any
// cycle, as the result cache may spare them the asking in this one.
type specKeys struct{ asked atomic.Pointer[[]string] }

func (k *specKeys) list() []string {
	if asked := k.asked.Load(); asked != nil {
		return *asked
	}
	return nil
}

func (k *specKeys) note(key string) {
	const maxKeys = 256
	for {
		before := k.asked.Load()
		if asked := k.list(); slices.Contains(asked, key) || len(asked) == maxKeys || k.asked.CompareAndSwap(before, new(append(slices.Clip(asked), key))) {
			return
		}
	}
}

// unreadSpec is for a cycle in which every plugin has had its turn.
func (c *cycle) unreadSpec() []string {
	asked := c.profile.specKeys.list()
	keys := slices.DeleteFunc(slices.Sorted(maps.Keys(c.request.Spec)), func(key string) bool { return slices.Contains(asked, key) })
	if len(keys) == 0 || len(c.skipped) > 0 {
		return nil
	}
	return keys
}
