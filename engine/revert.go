package engine

import (
	"context"
	"slices"

	"github.com/berth-scheduler/berth/engine/internal/table"
)

// Revert takes back events in one step, for a subscriber that has failed to store them. They must be
// the engine's latest, in their order, or candidates may end up overbooked. Subscribers hear of the step as of any other.
//
// Three kinds of change stay: leases that have expired, leases that a pause has extended, and
// metrics that were set one by one. Their events may be left out, and so may those of refusals.
// Metrics that come back keep their age.
//
// It fails, and changes nothing, unless every event is as [Engine.Subscribe] of this engine gave it.
func (e *Engine) Revert(events ...Event) error {
	for _, event := range events {
		if event.origin.stream != &e.events {
			return failure(ErrInvalid, "event %d did not come from a subscription to this engine, so it cannot be taken back", event.Seq)
		}
	}
	return e.change(context.Background(), func(tx *table.Tx, now int64) error {
		for _, event := range slices.Backward(events) {
			if change := event.origin.change; change != nil {
				tx.Undo(change, now)
			}
		}
		return nil
	})
}
