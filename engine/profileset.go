package engine

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/berth-scheduler/berth/engine/internal/cache"
)

// A profileSet is the profiles that one call of [Engine.SetProfiles] gave.
type profileSet struct {
	// inUse is locked for reading by each cycle that runs on the set.
	// Once the set has been replaced, it is locked for writing, and stays so.
	inUse  sync.RWMutex
	byName map[string]*profile
	closed bool
	cache  cache.Cache // ends with the set, so a reload empties it
}

// SetProfiles replaces all profiles at once, or none if one is invalid. Cycles
// under way finish on the old ones, and it returns when they have, so the
// caller may then close the plugins that are no longer used.
//
// A stateful plugin that is new to a profile first hears of that profile's reservations.
// Decisions go on meanwhile.
func (e *Engine) SetProfiles(profiles map[string]Profile) error {
	return e.SetProfilesContext(context.Background(), profiles)
}

// SetProfilesContext is [Engine.SetProfiles], but keeps the old profiles if the
// context ends while a new plugin still hears of the reservations.
func (e *Engine) SetProfilesContext(ctx context.Context, profiles map[string]Profile) error {
	next := &profileSet{byName: map[string]*profile{}}
	for name, p := range profiles {
		if err := p.Validate(); err != nil {
			return fmt.Errorf("profile %s: %w", name, err)
		}
		next.byName[name] = p.compile(e, name)
	}
	if err := next.linkCanaries(); err != nil {
		return err
	}
	if e.profiles.Load().closed {
		return ErrClosed
	}
	for _, p := range e.notifier.introduce(next.byName) {
		if err := p.pool.DeliverBacklog(ctx); err != nil {
			e.notifier.introduce(e.profiles.Load().byName)
			return err
		}
	}
	// The shadows change first. A decision of the old profiles that a new shadow is asked about then goes into a tally that is dropped.
	next.keepTallies(e.profiles.Load(), e.options.Now())
	waitForShadows := e.setShadows(next.byName)
	defer waitForShadows()
	return e.replaceProfiles(next)
}

// Close waits for the cycles under way, and makes later ones fail with
// [ErrClosed]. The plugins are the caller's to close.
func (e *Engine) Close() {
	if e.replaceProfiles(&profileSet{closed: true}) == nil { // it fails only if the engine is already closed
		waitForShadows := e.setShadows(nil)
		waitForShadows()
		e.notifier.detach()
		close(e.closed)
	}
}

func (e *Engine) replaceProfiles(next *profileSet) error {
	for {
		old := e.profiles.Load()
		if old.closed {
			return ErrClosed
		}
		if e.profiles.CompareAndSwap(old, next) {
			old.inUse.Lock()
			return nil
		}
	}
}

func (set *profileSet) find(name string) (*profile, error) {
	if p := set.byName[name]; p != nil {
		return p, nil
	}
	names := slices.Sorted(maps.Keys(set.byName))
	if len(names) == 0 {
		names = []string{"none"}
	}
	return nil, failure(ErrInvalid, "there is no profile %.100q; the profiles are: %s", name, strings.Join(names, ", "))
}
