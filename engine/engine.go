// Package engine decides which candidates get a request, and keeps the
// reservations. It knows plugins as values of package sdk, and nothing of
// WebAssembly. Most programs use it through the root package.
//
// Give an [Engine] candidates with Put, and ask it with Schedule. A queue, preemption
// or a copy of the state is built from four more things:
//
//   - a [Refusal] says why a request did not fit, and what could change that;
//   - [WhatIf] decides as if some reservations were gone and others were there;
//   - [Engine.Exchange] releases some reservations and makes others, in one step;
//   - [Engine.Subscribe] and [Engine.Watch] give numbered events, and [Engine.Snapshot] a state to apply them to.
//
// Every method is safe for concurrent use. The engine starts no goroutines.
package engine

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/berth-scheduler/berth/engine/internal/table"
)

// Options configure an [Engine]. The zero value is ready.
type Options struct {
	// Seed, if set, makes the random numbers of plugins a function of it and
	// the request's id, so that a run repeats.
	Seed *uint64
	// Now is the clock for leases, the age of metrics and plugins. The default is [time.Now].
	Now      func() time.Time
	Observer Observer
	// SerialsAfter keeps apart the serials of engines that share a stateful plugin.
	SerialsAfter int64
	// Journal, if set, is given the changes of each operation, in the order in
	// which they happen. Replaying whole calls never overbooks a candidate. The
	// engine is locked meanwhile, so the function must be quick and must not call the engine.
	// It is a short form of [Engine.Subscribe], which tells more.
	Journal func([]Change)
}

// An Engine holds candidates, profiles and reservations.
type Engine struct {
	options  Options
	profiles atomic.Pointer[profileSet]
	turn     turn
	table    *table.Table
	notifier notifier
	events   stream
	shadows  shadows
	closed   chan struct{}

	cycles                 sync.Pool
	metricsTTL, cacheBytes atomic.Int64
}

// New returns an engine without candidates or profiles.
func New(o Options) *Engine {
	if o.Now == nil {
		o.Now = time.Now
	}
	e := &Engine{options: o, table: table.New(o.SerialsAfter), turn: newTurn(), closed: make(chan struct{})}
	e.notifier = notifier{engine: e, attached: map[*Plugin]bool{}}
	e.shadows.feed.wake = make(chan struct{}, 1)
	e.profiles.Store(new(profileSet))
	e.cycles.New = func() any { return new(cycle) }
	e.ResetResultCache()
	if o.Journal != nil {
		e.subscribeJournal(o.Journal)
	}
	return e
}

// SetMetricsTTL sets the age past which a metric counts as missing. With 0, metrics never age.
func (e *Engine) SetMetricsTTL(ttl time.Duration) { e.metricsTTL.Store(int64(ttl)) }

// DefaultResultCache is the default bound on the cached results of pure plugins, in bytes.
// A large fleet gets more: 384 bytes for each candidate, which is enough for about 40 shapes of request.
const DefaultResultCache = 32 << 20

// ResetResultCache takes back [Engine.SetResultCache].
func (e *Engine) ResetResultCache() { e.cacheBytes.Store(-1) }

func (e *Engine) resultCacheBytes() int64 {
	const bytesPerCandidate = 384
	if set := e.cacheBytes.Load(); set >= 0 {
		return set
	}
	return max(DefaultResultCache, bytesPerCandidate*e.table.Candidates())
}

// SetResultCache bounds the bytes kept of pure plugins' results. With 0, none are kept.
// The cache changes no decision as long as those plugins are as pure as they say.
// Spot checks look for one that is not, and end its caching.
func (e *Engine) SetResultCache(bytes int64) { e.cacheBytes.Store(max(bytes, 0)) }

func (e *Engine) now() int64 { return e.options.Now().UnixNano() }

// An edit changes the table. It must check all that could fail before it changes anything.
type edit func(tx *table.Tx, now int64) error

// change makes an edit for a public method. It first ends the leases that have run out,
// and it returns once the stateful plugins have heard what happened.
func (e *Engine) change(ctx context.Context, do edit) error {
	var informed []*Plugin
	err := e.turn.shared(ctx, func() (err error) {
		informed, err = e.commit(e.now(), func(tx *table.Tx, now int64) error {
			tx.Expire(now)
			return do(tx, now)
		})
		return err
	})
	deliverNotices(informed)
	return err
}

// commit is the only way in which the table changes. While the table is still locked, it turns
// the changes into events and into notices for stateful plugins, so both have the table's own order.
// The plugins that it returns have yet to hear their notices.
func (e *Engine) commit(now int64, do edit) (informed []*Plugin, err error) {
	e.table.Update(func(tx *table.Tx) {
		err = do(tx, now)
		informed = e.notifier.announce(tx, now)
		e.events.publishChanges(tx.Changes(), now)
		e.shadows.feed.addUpdate(tx.Changes(), now)
	})
	return informed, err
}

// read calls a function on the table, after the leases that have run out have ended.
func (e *Engine) read(read func(table.Reader)) {
	e.Expire()
	e.table.Read(read)
}
