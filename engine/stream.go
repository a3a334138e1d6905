package engine

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/berth-scheduler/berth/engine/internal/table"
)

// A stream numbers the engine's events, and hands them to the subscribers.
type stream struct {
	// mu is held while subscribers are called, so that each gets the events in order.
	mu          sync.Mutex
	last        atomic.Uint64 // the number of the latest event
	subscribers []*subscriber
}

type subscriber struct {
	receive func([]Event)
	kinds   []EventKind // empty for all
}

func (s *subscriber) wants(kind EventKind) bool {
	return len(s.kinds) == 0 || slices.Contains(s.kinds, kind)
}

// Subscribe has a function called with all later events, until stop is called. If kinds are given, it
// gets only events of those kinds. Each call brings the events of one step, such as one [Exchange].
//
// The function runs before the call that made the events returns, and while the engine is locked.
// It therefore misses nothing, but it must be quick, and must call neither the engine nor stop.
// A reader that may be slow should use [Engine.Watch].
func (e *Engine) Subscribe(receive func([]Event), kinds ...EventKind) (stop func()) {
	s, own := &e.events, &subscriber{receive, slices.Clone(kinds)}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.subscribers = append(s.subscribers, own)
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.subscribers = slices.DeleteFunc(s.subscribers, func(other *subscriber) bool { return other == own })
	}
}

// publishChanges must be called during the update that made the changes.
func (s *stream) publishChanges(changes []table.Change, now int64) {
	if len(changes) > 0 {
		s.publish(len(changes), now, func(i int) EventKind { return eventKindOf(&changes[i]) }, func(i int) Event { return eventOf(changes[i]) })
	}
}

// publishNotPlaced tells of a decision that reserved nothing.
func (s *stream) publishNotPlaced(request *Request, d *Decision, now int64) {
	kind := EventFailed
	if d.Refusal != nil {
		kind = EventRefused
	}
	s.publish(1, now, func(int) EventKind { return kind }, func(int) Event {
		event := Event{Kind: kind, RequestID: request.ID, Request: new(request.Clone()), Reason: d.Reason}
		if d.Refusal != nil {
			event.Refusal = new(*d.Refusal)
			event.Refusal.Causes = slices.Clone(d.Refusal.Causes)
		}
		return event
	})
}

// publish numbers the events of one step. It builds an event only for a subscriber that wants it.
func (s *stream) publish(count int, now int64, kindOf func(i int) EventKind, build func(i int) Event) {
	s.mu.Lock()
	defer s.mu.Unlock()
	first := s.last.Add(uint64(count)) - uint64(count) + 1
	for _, to := range s.subscribers {
		var events []Event
		for i := range count {
			if to.wants(kindOf(i)) {
				event := build(i)
				event.Seq, event.Time, event.origin.stream = first+uint64(i), time.Unix(0, now).UTC(), s
				events = append(events, event)
			}
		}
		if len(events) > 0 {
			to.receive(events)
		}
	}
}
