package durable

import (
	"fmt"
	"maps"
	"slices"

	"github.com/berth-scheduler/berth/engine"
	"github.com/berth-scheduler/berth/internal/state/store"
	"github.com/berth-scheduler/berth/queue"
)

// A changeSet is the changes that go into one write.
type changeSet struct {
	store.Records
	// lastStep is the number of the last of the queue's steps that the write confirms.
	lastStep uint64
	// expired names the requests whose leases ran out. That stays so even if the write fails.
	expired map[string]bool

	done chan struct{}
	err  error
}

func newChangeSet() *changeSet {
	return &changeSet{Records: store.NewRecords(), expired: map[string]bool{}, done: make(chan struct{})}
}

// await returns once the change set is stored or taken back.
func (b *changeSet) await() error {
	<-b.done
	if b.err != nil {
		return fmt.Errorf("%w: %w", ErrNotStored, b.err)
	}
	return nil
}

func (b *changeSet) note(step *queue.Step) {
	for _, e := range slices.Concat(step.Changes...) {
		switch {
		case e.Kind == engine.EventMetricsReplaced: // metrics are not stored
		case e.CandidateID != "":
			b.Candidates[e.CandidateID] = e.Candidate
		default:
			b.Reservations[e.RequestID] = e.Reservation
		}
		if e.Kind == engine.EventExpired {
			b.expired[e.RequestID] = true
		}
	}
	maps.Copy(b.Requests, step.Records)
	b.Events = append(b.Events, step.Events...)
	b.Counters[store.LastEvent] = new(step.Seq)
}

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

// onlyExpired returns the records of the requests whose leases ran out, and the number of the last event that tells of them.
func (b *changeSet) onlyExpired() *changeSet {
	kept := newChangeSet()
	kept.expired, kept.Counters = b.expired, b.Counters
	for id := range b.expired {
		kept.Reservations[id], kept.Requests[id] = b.Reservations[id], b.Requests[id]
	}
	return kept
}
