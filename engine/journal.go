package engine

// A Change is the new state of one candidate or one reservation, as [Options.Journal] is told it.
// Metrics are no part of it, because they are not worth keeping.
type Change struct {
	// One of these is set.
	CandidateID, RequestID string
	// That one's new state, or nil if it is gone.
	Candidate   *Candidate
	Reservation *Reservation
}

func (e *Engine) subscribeJournal(journal func([]Change)) {
	e.Subscribe(func(events []Event) {
		changes := make([]Change, len(events))
		for i, event := range events {
			changes[i] = Change{event.CandidateID, event.RequestID, event.Candidate, event.Reservation}
		}
		journal(changes)
	}, EventDescribed, EventRemoved, EventPlaced, EventRestored, EventRenewed, EventReleased, EventAborted, EventExpired, EventLost)
}
