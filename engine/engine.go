// Package engine decides which candidates get a request, and keeps the
// reservations. It knows plugins as values of package sdk, and nothing of
// WebAssembly. Most programs use it through the root package.
//
// Every method is safe for concurrent use. The engine starts no goroutines.
package engine

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"
)

// Options configure an [Engine]. The zero value is ready.
type Options struct {
	// Seed, if set, makes the random numbers of plugins a function of it and
	// the request's id, so that a run repeats.
	Seed *uint64
	// Now is the clock for leases, the age of metrics and plugins; default: [time.Now].
	Now      func() time.Time
	Observer Observer
	// SerialsAfter keeps apart the serials of engines that share a stateful plugin.
	SerialsAfter int64
	// Journal, if set, is given the changes of each operation, in the order in
	// which they happen. Whole calls, replayed, never overbook a candidate. The
	// engine is locked meanwhile, so it must be quick and not call the engine.
	Journal func([]Change)
	// Operations is like Journal, and also gives the way to take each operation back
	// with [Engine.Revert].
	Operations func(Operation)
}

// An Engine holds candidates, profiles and reservations.
type Engine struct {
	options                Options
	table                  table
	profiles               atomic.Pointer[profileSet]
	turn                   turn
	cycles                 sync.Pool
	metricsTTL, cacheBytes atomic.Int64
}

// New returns an engine without candidates or profiles.
func New(o Options) *Engine {
	if o.Now == nil {
		o.Now = time.Now
	}
	e := &Engine{options: o, turn: turn{queue: make(chan struct{}, 1), rank: turnsMade.Add(1)}}
	e.table.init(e)
	e.SetResultCache(DefaultResultCache)
	e.table.journal, e.table.operations, e.table.serial = o.Journal, o.Operations, o.SerialsAfter
	e.profiles.Store(new(profileSet))
	e.cycles.New = func() any { return new(cycle) }
	return e
}

// A profileSet is locked for reading by each cycle that runs on it, and for
// writing, for good, once it has been replaced.
type profileSet struct {
	inUse  sync.RWMutex
	byName map[string]*profile
	closed bool
	cache  resultCache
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
		next.byName[name] = p.compile(name)
	}
	if e.profiles.Load().closed {
		return ErrClosed
	}
	for _, p := range e.introduce(next.byName) {
		if err := p.hearBacklog(ctx); err != nil {
			e.introduce(e.profiles.Load().byName)
			return err
		}
	}
	return e.replaceProfiles(next)
}

// Close waits for the cycles under way, and makes later ones fail with
// [ErrClosed]. The plugins are the caller's to close.
func (e *Engine) Close() {
	_ = e.replaceProfiles(&profileSet{closed: true}) // it fails only if that was done before
	e.takeLeave()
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

// lockProfiles returns the present profiles, locked for reading.
func (e *Engine) lockProfiles() *profileSet {
	for {
		// Only a set that has been replaced refuses the lock.
		if set := e.profiles.Load(); set.inUse.TryRLock() {
			return set
		}
	}
}

// SetMetricsTTL sets the age past which a metric counts as missing; 0 for none.
func (e *Engine) SetMetricsTTL(ttl time.Duration) { e.metricsTTL.Store(int64(ttl)) }

func (e *Engine) now() int64 { return e.options.Now().UnixNano() }

// change runs f with the table locked and leases expired, and then tells
// stateful plugins what happened.
func (e *Engine) change(f func(t *table, now int64) error) error {
	return e.changeWithin(context.Background(), f)
}

func (e *Engine) changeWithin(ctx context.Context, f func(t *table, now int64) error) error {
	if err := e.turn.share(ctx); err != nil {
		return err
	}
	informed, err := e.changeInTurn(f)
	e.turn.endShared()
	e.deliver(informed)
	return err
}

func (e *Engine) changeInTurn(f func(t *table, now int64) error) (informed []*Plugin, err error) {
	t := &e.table
	t.mu.Lock()
	defer t.mu.Unlock()
	now := e.now()
	t.expire(now)
	err = f(t, now)
	return t.conclude(), err
}

// Expire ends the leases that have run out. Every other method does so by
// itself; this is for callers whose plugins should hear of it on time.
func (e *Engine) Expire() { _ = e.expireBy(context.Background(), e.now()) }

func (e *Engine) expireBy(ctx context.Context, now int64) error {
	if e.table.leases.next.Load() > now {
		return nil
	}
	return e.changeWithin(ctx, func(*table, int64) error { return nil })
}

// lockCurrent returns the table, with no lease overdue, locked for reading.
func (e *Engine) lockCurrent() *table {
	e.Expire()
	e.table.mu.RLock()
	return &e.table
}
