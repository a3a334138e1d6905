package engine

// A Change is the new state of one candidate or one reservation. Metrics are no
// part of it, as they are not worth keeping.
type Change struct {
	// One of these is set.
	CandidateID, RequestID string
	// That one's new state; nil if it is gone.
	Candidate   *Candidate
	Reservation *Reservation
}

func (t *table) noteCandidate(r *record) {
	if !t.journaled() {
		return
	}
	change := Change{CandidateID: r.id}
	if !r.removed {
		change.Candidate = new(r.candidate())
		change.Candidate.Metrics = nil
	}
	t.changes = append(t.changes, change)
}

func (t *table) noteReservation(res *reservation) {
	if !t.journaled() {
		return
	}
	change := Change{RequestID: res.request.ID}
	if len(res.parts) > 0 {
		change.Reservation = new(res.public())
	}
	t.changes = append(t.changes, change)
}

func (t *table) journaled() bool { return t.journal != nil || t.operations != nil }

// report hands on what has changed since the last report.
func (t *table) report(expiry bool) {
	if t.journal != nil && len(t.changes) > 0 {
		t.journal(t.changes)
	}
	if t.operations != nil && len(t.changes)+len(t.undo) > 0 {
		t.operations(Operation{t.changes, expiry, t.undo})
	}
	t.changes, t.undo = nil, nil
}

// conclude ends an operation, with the table still locked. It returns the
// plugins that have notices waiting.
func (t *table) conclude() (informed []*Plugin) {
	t.report(false)
	informed, t.informed = t.informed, nil
	return informed
}
