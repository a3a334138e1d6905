package engine

import (
	"context"
	"iter"
	"sync"
	"time"

	"github.com/berth-scheduler/berth/engine/internal/table"
)

const (
	// The shadows of an engine work for one part in so many of the time, after a first burst.
	shadowTimeShare = 4
	shadowBurst     = 250 * time.Millisecond
	// A decision that has waited this long for its shadow is skipped.
	longestShadowWait = 2 * time.Second
	// longestShadowDecision ends a cycle of very many calls, each of which keeps its own deadline.
	longestShadowDecision = 10 * time.Second
	// The feed is polled, so that a live decision doesn't pay for waking a goroutine. After so many empty polls, it waits to be woken.
	shadowPollInterval = 10 * time.Millisecond
	shadowIdlePolls    = 100
)

// shadows runs an engine's shadows on a second engine, which follows the first through a feed.
// The two share no lock but the feed's, so nothing that a shadow's own plugins do can reach a live decision.
type shadows struct {
	feed shadowFeed

	mu        sync.Mutex
	follower  *Engine // nil while no profile has a shadow
	interrupt context.CancelFunc
}

// setShadows gives the follower the shadows of some profiles, each under the name of its live profile.
// It waits for no plugin. The function that it returns waits until no earlier shadow is being asked.
func (e *Engine) setShadows(profiles map[string]*profile) (wait func()) {
	s := &e.shadows
	s.mu.Lock()
	defer s.mu.Unlock()
	follower, next := s.follower, &profileSet{byName: map[string]*profile{}}
	for name, p := range profiles {
		if shadow := p.definition.Shadow; shadow != nil {
			if follower == nil {
				options := e.options
				options.Journal = nil
				follower = New(options)
			}
			next.byName[name] = shadow.Profile.compile(follower, shadow.Label)
		}
	}
	if follower == nil {
		return func() {}
	}
	if s.interrupt != nil {
		s.interrupt()
	}
	if len(next.byName) == 0 {
		s.feed.stop()
		s.follower = nil
		return follower.Close
	}
	follower.notifier.introduce(next.byName) // the plugins hear of the reservations in RunShadows, so that they cannot delay a reload
	earlier := follower.profiles.Swap(next)
	if s.follower == nil {
		s.feed.start(e.table)
		s.follower = follower
	}
	return earlier.inUse.Lock
}

// RunShadows asks the shadows about live decisions, until the engine is closed. Call it once, in a goroutine of its own.
// It works for at most a quarter of the time, and skips the decisions that it has no time for.
func (e *Engine) RunShadows() {
	run := shadowRun{live: e, pace: pace{credit: shadowBurst, last: time.Now()}}
	for emptyPolls := 0; ; emptyPolls++ {
		var poll <-chan time.Time
		aboutToWait := emptyPolls >= shadowIdlePolls
		if run.next(aboutToWait) {
			emptyPolls, aboutToWait = 0, false
		}
		if !aboutToWait {
			poll = time.After(shadowPollInterval)
		}
		select {
		case <-e.closed:
			return
		case <-poll:
		case <-e.shadows.feed.wake:
		}
	}
}

// A shadowRun is the state of [Engine.RunShadows].
type shadowRun struct {
	live, follower *Engine
	entries        []feedEntry
	pace           pace
	// ctx ends when the shadows change, so that the old ones are left alone at once.
	ctx context.Context
}

// next deals with what the feed has, and reports whether that was anything.
func (r *shadowRun) next(aboutToWait bool) (worked bool) {
	s := &r.live.shadows
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	s.mu.Lock()
	entries, overflowed := s.feed.take(r.entries, aboutToWait)
	if overflowed {
		s.feed.start(r.live.table)
	}
	r.follower, r.entries, r.ctx, s.interrupt = s.follower, entries, ctx, cancel
	s.mu.Unlock()
	if len(entries) == 0 {
		return overflowed
	}

	r.follower.metricsTTL.Store(r.live.metricsTTL.Load())
	r.follower.cacheBytes.Store(r.live.cacheBytes.Load())
	r.pace.begin()
	r.deliverBacklogs()
	for i := range entries {
		r.deal(&entries[i])
	}
	if ctx.Err() != nil { // new shadows don't sleep off the debt of old ones
		r.pace.credit = max(r.pace.credit, 0)
	}
	return true
}

func (r *shadowRun) deliverBacklogs() {
	for _, p := range r.follower.profiles.Load().byName {
		for _, s := range p.listeners {
			_ = s.plugin.pool.DeliverBacklog(r.ctx) // the next batch goes on with it
		}
	}
}

func (r *shadowRun) deal(e *feedEntry) {
	switch {
	case e.comparison != nil:
		r.compare(e.comparison)
		r.live.shadows.feed.comparisons.Add(-1)
	case e.contents != nil:
		var own table.Contents
		r.follower.table.Read(func(t table.Reader) { own = t.Contents() })
		r.redoAll(own.Clearing())
		r.follower.table.Update(e.contents.SetRules)
		r.redoAll(e.contents.Filling())
	case e.setRules != nil:
		r.follower.table.Update(e.setRules)
	default:
		r.redo(&e.change, e.now)
	}
}

func (r *shadowRun) compare(live *comparison) {
	if time.Since(live.posted) > longestShadowWait {
		live.tally.skipped.Add(1)
		return
	}
	ctx, cancel := context.WithTimeout(r.ctx, longestShadowDecision)
	defer cancel()
	if d, failed := r.follower.decideAsShadow(ctx, live); r.ctx.Err() == nil {
		live.count(&d, failed)
	} else {
		live.tally.skipped.Add(1)
	}
	r.pace.rest(r.ctx)
}

func (r *shadowRun) redoAll(changes iter.Seq[*table.Change]) {
	now := r.live.now()
	for c := range changes {
		r.redo(c, now)
	}
}

func (r *shadowRun) redo(c *table.Change, now int64) {
	informed, _ := r.follower.commit(now, func(tx *table.Tx, now int64) error {
		tx.Redo(c, now, withoutListeners)
		return nil
	})
	if r.ctx.Err() == nil { // otherwise the next batch delivers them
		deliverNotices(informed)
	}
	r.pace.rest(r.ctx)
}

// withoutListeners shares all else with the live request, because that never changes.
func withoutListeners(request table.Request) table.Request {
	live, _ := request.(*reservedRequest)
	return &reservedRequest{request: live.request, roles: live.roles}
}

// A pace keeps the shadows to their share of the time. Work uses up credit, and all time that passes earns some.
type pace struct {
	credit time.Duration
	last   time.Time
}

// begin counts the time since the last call as idle.
func (p *pace) begin() {
	now := time.Now()
	p.credit, p.last = min(p.credit+now.Sub(p.last)/shadowTimeShare, shadowBurst), now
}

// rest counts the time since the last call as work, and sleeps off any debt.
func (p *pace) rest(ctx context.Context) {
	now := time.Now()
	worked := now.Sub(p.last)
	p.credit, p.last = p.credit-worked+worked/shadowTimeShare, now
	if p.credit >= 0 || ctx.Err() != nil {
		return
	}
	select {
	case <-ctx.Done():
	case <-time.After(shadowPollInterval - p.credit*shadowTimeShare):
	}
	p.begin()
}
