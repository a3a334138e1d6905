package engine

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"sync/atomic"
)

// A turn lets a cycle that keeps losing races run alone. Whatever could make a cycle
// lose its race shares the turn. A cycle's last attempt takes it for itself.
// That attempt may be slow, so a wait for the turn can be cancelled.
type turn struct {
	mu sync.RWMutex
	// queue has one token, which is out for as long as a cycle wants or has mu for writing.
	// Waiting here, and not on mu, is what makes a wait cancellable.
	queue chan struct{}
	rank  uint64 // several turns are taken in this order
}

var turnsMade atomic.Uint64

func newTurn() turn { return turn{queue: make(chan struct{}, 1), rank: turnsMade.Add(1)} }

// shared calls a function at a time when no cycle runs alone.
func (t *turn) shared(ctx context.Context, do func() error) error {
	if !t.mu.TryRLock() {
		select {
		case t.queue <- struct{}{}:
		case <-ctx.Done():
			return ctx.Err()
		}
		t.mu.RLock()
		<-t.queue
	}
	defer t.mu.RUnlock()
	return do()
}

// runAlone calls a function while nothing else has any of the turns.
func runAlone(ctx context.Context, turns []*turn, do func() error) error {
	slices.SortFunc(turns, func(a, b *turn) int { return cmp.Compare(a.rank, b.rank) })
	for _, t := range slices.Compact(turns) {
		select {
		case t.queue <- struct{}{}:
		case <-ctx.Done():
			return ctx.Err()
		}
		defer func() { <-t.queue }()
		t.mu.Lock()
		defer t.mu.Unlock()
	}
	return do()
}
