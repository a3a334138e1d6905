package durable

import (
	"github.com/berth-scheduler/berth/engine"
	"github.com/berth-scheduler/berth/internal/state/store"
)

// A changeSet is the changes that go into one write.
type changeSet struct {
	store.Records
	events []engine.Event // to take back if the write fails
	// expired names the requests whose leases ran out. That stays so even if the write fails.
	expired map[string]bool

	done chan struct{}
	err  error
}

func newChangeSet() *changeSet {
	return &changeSet{Records: store.NewRecords(), expired: map[string]bool{}, done: make(chan struct{})}
}

func (b *changeSet) note(events []engine.Event) {
	b.events = append(b.events, events...)
	for _, e := range events {
		switch {
		case !needsWrite(e):
		case e.CandidateID != "":
			b.Candidates[e.CandidateID] = e.Candidate
		default:
			b.Reservations[e.RequestID] = e.Reservation
		}
		if e.Kind == engine.EventExpired {
			b.expired[e.RequestID] = true
		}
	}
}

// needsWrite is false for metrics, which are not stored.
func needsWrite(e engine.Event) bool { return e.Kind != engine.EventMetricsReplaced }

// merged returns the latest state of each record of the change sets, some of which may be nil.
func merged(changeSets ...*changeSet) *changeSet {
	all := newChangeSet()
	for _, b := range changeSets {
		if b == nil {
			continue
		}
		all.Add(b.Records)
		for id := range b.expired {
			all.expired[id] = true
		}
	}
	return all
}

// onlyExpired returns the records of the requests whose leases ran out.
func (b *changeSet) onlyExpired() *changeSet {
	kept := newChangeSet()
	kept.expired = b.expired
	for id := range b.expired {
		kept.Reservations[id] = b.Reservations[id]
	}
	return kept
}
