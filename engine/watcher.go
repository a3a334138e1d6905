package engine

import (
	"context"
	"sync"
)

// A Watcher keeps events for a reader that takes them at its own pace. It never holds up the engine.
// If the reader falls too far behind, the watcher drops new events and counts them.
type Watcher struct {
	close        func()
	closed       chan struct{}
	engineClosed <-chan struct{}
	maxBytes     int
	ready        chan struct{} // has a token after events have come

	mu     sync.Mutex
	events []Event
	bytes  int
	missed int
}

// Watch returns a watcher of all later events, or of those of some kinds. It keeps
// about maxBytes of them, and at least one step. An ordinary event takes one KiB. It must be closed.
func (e *Engine) Watch(maxBytes int, kinds ...EventKind) *Watcher {
	w := &Watcher{maxBytes: maxBytes, ready: make(chan struct{}, 1), closed: make(chan struct{}), engineClosed: e.closed}
	stop := e.Subscribe(w.keep, kinds...)
	w.close = sync.OnceFunc(func() {
		stop()
		close(w.closed)
	})
	return w
}

func (w *Watcher) keep(step []Event) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.events) > 0 && w.bytes >= w.maxBytes {
		w.missed += len(step)
	} else { // a step is kept whole, so that the reader sees no state in between
		for i := range step {
			step[i].origin = origin{} // it could keep far more in memory than the event shows
			w.bytes += sizeOf(&step[i])
		}
		w.events = append(w.events, step...)
	}
	select {
	case w.ready <- struct{}{}:
	default:
	}
}

// Take returns the events that have come since it was last called, oldest first. It does not wait.
// Missed counts the events that were dropped after those. A reader that needs the whole
// state then starts again from a new [Snapshot].
func (w *Watcher) Take() (events []Event, missed int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	events, missed = w.events, w.missed
	w.events, w.bytes, w.missed = nil, 0, 0
	return events, missed
}

// Next is like [Watcher.Take], but waits until there is an event. It returns the context's
// error if that ends first. It returns [ErrClosed] if the watcher or its engine is closed, and no event is left.
func (w *Watcher) Next(ctx context.Context) (events []Event, missed int, err error) {
	for closed := false; ; {
		if events, missed = w.Take(); len(events)+missed > 0 {
			return events, missed, nil
		}
		if closed {
			return nil, 0, failure(ErrClosed, "the watcher or its scheduler is closed")
		}
		select {
		case <-w.ready:
		case <-w.closed:
			closed = true
		case <-w.engineClosed:
			closed = true
		case <-ctx.Done():
			return nil, 0, ctx.Err()
		}
	}
}

// Close stops the watcher. The events that it has kept can still be taken.
func (w *Watcher) Close() { w.close() }

// sizeOf returns a rough number of bytes that an event keeps in memory.
func sizeOf(e *Event) int {
	const perEvent, perEntry = 1024, 32
	bytes := perEvent + len(e.Reason) + perEntry*(len(e.Metrics)+len(e.DeletedMetrics)+len(e.Placements))
	request := e.Request
	if e.Reservation != nil {
		request = &e.Reservation.Request
		bytes += perEntry * len(e.Reservation.Placements)
	}
	if request != nil {
		bytes += sizeOfTexts(request.Labels) + sizeOfTexts(request.Spec) + perEntry*(len(request.Only)+len(request.Exclude))
	}
	if e.Refusal != nil {
		for _, cause := range e.Refusal.Causes {
			bytes += perEntry + len(cause.Reason)
		}
	}
	if c := e.Candidate; c != nil {
		bytes += sizeOfTexts(c.Labels) + perEntry*(len(c.Capacity)+len(c.Used))
		for _, set := range c.Sets {
			bytes += perEntry * len(set)
		}
	}
	return bytes
}

func sizeOfTexts[V ~string | ~[]byte](entries map[string]V) (bytes int) {
	for name, value := range entries {
		bytes += len(name) + len(value)
	}
	return bytes
}
