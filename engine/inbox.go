package engine

import (
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/berth-scheduler/berth/sdk"
)

// An inbox holds the notices that a stateful plugin has yet to hear.
//
// When the plugin's instance ends, its memory ends too. Notices are then dropped
// until the next instance is needed, and that one first hears of the reservations that live.
type inbox struct {
	// posted counts the changes that concern the plugin, also those whose notices were dropped.
	posted atomic.Uint64
	// backlog counts the waiting notices that are retold. They may take long to hear.
	backlog atomic.Int64

	mu      sync.Mutex
	notices []notice
	// engines has each engine that posts here, and whether the instance knows its reservations.
	engines map[*Engine]bool

	// The rest belongs to the holder of the plugin's one slot.
	heard   uint64       // how many of the posted changes the instance knows of
	ended   bool         // the instance has ended since the last notice was taken
	suspect *reservation // the one whose placement last ended an instance
}

func (b *inbox) attach(e *Engine) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.engines == nil {
		b.engines = map[*Engine]bool{}
	}
	if _, attached := b.engines[e]; !attached {
		b.engines[e] = true
	}
}

func (b *inbox) detach(e *Engine) {
	b.mu.Lock()
	defer b.mu.Unlock()
	delete(b.engines, e)
}

func (b *inbox) senders() []*Engine {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Collect(maps.Keys(b.engines))
}

// post is for the holder of the sender's table. It reports whether the notice is now waiting.
func (b *inbox) post(n notice) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.posted.Add(1)
	known := b.engines[n.engine]
	if known {
		b.notices = append(b.notices, n)
		if n.retold {
			b.backlog.Add(1)
		}
	}
	return known
}

// forget is for the holder of the slot, when the instance has ended.
func (b *inbox) forget() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.notices, b.ended = nil, true
	b.backlog.Store(0)
	for e := range b.engines {
		b.engines[e] = false
	}
}

// forgotten returns an engine whose reservations the instance doesn't know, or nil.
func (b *inbox) forgotten() *Engine {
	b.mu.Lock()
	defer b.mu.Unlock()
	for e, known := range b.engines {
		if !known {
			return e
		}
	}
	return nil
}

// resume takes an engine's notices again. It is for the holder of that engine's
// table, who goes on to put so many retold notices first.
func (b *inbox) resume(e *Engine, retold int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.backlog.Add(int64(retold))
	if _, attached := b.engines[e]; attached {
		b.engines[e] = true
	}
}

func (b *inbox) putFirst(notices []notice) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.notices = slices.Concat(notices, b.notices)
}

func (b *inbox) takeAll() (notices []notice) {
	b.mu.Lock()
	defer b.mu.Unlock()
	notices, b.notices = b.notices, nil
	b.heard, b.ended = b.posted.Load(), false
	return notices
}

// hearNotices is for the holder of the slot. Its error is the fault that ended the
// instance, or the context's. What is done stays done, so other failures are only reported.
func (p *Plugin) hearNotices(ctx context.Context) error {
	notices := p.inbox.takeAll()
	if len(notices) == 0 {
		return nil
	}
	src := &source{ctx: context.Background()}
	for i, n := range notices {
		if err := ctx.Err(); err != nil {
			p.inbox.putFirst(notices[i:])
			return err
		}
		src.engine, src.table, src.grid, src.now = n.engine, &n.engine.table, n.grid, n.now
		src.rows, src.affected, src.cause = n.rows, n.affected, n.cause
		src.request, src.demands, src.remaining = &n.reservation.request, n.reservation.demands, n.reservation.request.count()
		if src.retelling = n.retold; n.retold {
			p.inbox.backlog.Add(-1)
		}
		var toldOfPlacement bool
		err := src.call(n.step, n.hook(), func(in *sdk.Instance, b *sdk.Batch) error {
			if toldOfPlacement = n.cause == 0; toldOfPlacement {
				return in.PlacementListener.Placed(b)
			}
			return in.ReleaseListener.Released(b, n.cause)
		})
		if p.inbox.ended {
			if toldOfPlacement {
				p.blame(n)
			}
			return err
		}
	}
	return nil
}

// blame keeps a reservation from the plugin once it has ended two instances in a
// row. Otherwise no instance could get past it for as long as it lives.
func (p *Plugin) blame(n notice) {
	if p.inbox.suspect == n.reservation {
		n.engine.table.conceal(n.reservation, p)
	}
	p.inbox.suspect = n.reservation
}

// catchUp leaves a stateful plugin with an instance that knows every reservation.
// It is for the holder of the slot, before the plugin is asked for an answer.
func (c *cycle) catchUp(s *step) (err error) {
	const attempts = 3 // enough to get past one reservation that the plugin cannot bear
	p := s.plugin
	for range attempts {
		for e := p.inbox.forgotten(); e != nil; e = p.inbox.forgotten() {
			p.inbox.putFirst(e.retell(p))
		}
		err = p.hearNotices(c.ctx)
		if !p.inbox.ended || s.skippable && p.worn() {
			break
		}
	}
	return err
}
