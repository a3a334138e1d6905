package engine

import (
	"context"
	"slices"

	"github.com/berth-scheduler/berth/engine/internal/table"
)

// Revert takes back events in one step, for a subscriber that has failed to store them.
// They must be the engine's latest, in their order. Subscribers hear of the step as of any other.
//
// Three kinds of change stay: leases that have expired, leases that a pause has extended, and
// metrics that were set one by one. Their events may be left out, and so may those of refusals.
// Metrics that come back keep their age.
func (e *Engine) Revert(events ...Event) {
	_ = e.change(context.Background(), func(tx *table.Tx, now int64) error { // neither part can fail
		for _, event := range slices.Backward(events) {
			if event.change != nil {
				tx.Undo(event.change, now)
			}
		}
		return nil
	})
}
