package engine

import (
	"context"
	"sync"
)

// A turn is shared by whatever could make a cycle lose its race, and taken
// alone by a cycle's last attempt. That may last, so waits for it can be cancelled.
type turn struct {
	mu    sync.RWMutex
	queue chan struct{} // its one token is held for as long as mu is wanted for writing
}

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
