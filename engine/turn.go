package engine

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"sync/atomic"
)

// A turn is shared by whatever could make a cycle lose its race, and taken
// alone by a cycle's last attempt. That may last, so waits for it can be cancelled.
type turn struct {
	mu    sync.RWMutex
	queue chan struct{} // its one token is held for as long as mu is wanted for writing
	rank  uint64        // several turns are taken in this order
}

var turnsMade atomic.Uint64

func (t *turn) wait(ctx context.Context) error {
	select {
	case t.queue <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (t *turn) share(ctx context.Context) error {
	if t.mu.TryRLock() {
		return nil
	}
	if err := t.wait(ctx); err != nil {
		return err
	}
	t.mu.RLock()
	<-t.queue
	return nil
}

func (t *turn) endShared() { t.mu.RUnlock() }

func (t *turn) takeAlone(ctx context.Context) error {
	if err := t.wait(ctx); err != nil {
		return err
	}
	t.mu.Lock()
	return nil
}

func (t *turn) endAlone() {
	t.mu.Unlock()
	<-t.queue
}

// rivalTurns returns the turns of all engines that can make the cycle lose its race:
// its own, and those that tell one of its stateful filters or allocators of their changes.
func (c *cycle) rivalTurns() []*turn {
	turns := []*turn{&c.engine.turn}
	for _, s := range slices.Concat(c.profile.filters, c.profile.allocators) {
		for _, e := range s.plugin.inbox.senders() {
			turns = append(turns, &e.turn)
		}
	}
	slices.SortFunc(turns, func(a, b *turn) int { return cmp.Compare(a.rank, b.rank) })
	return slices.Compact(turns)
}
