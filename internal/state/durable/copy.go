package durable

import (
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/engine"
	"github.com/berth-scheduler/berth/internal/state/store"
)

// A Copy keeps stored records in a scheduler that decides nothing yet. A daemon fills one at its start.
// A replica that follows keeps one up to date, so that little is left to do when it takes over.
type Copy struct {
	scheduler *berth.Scheduler
	standby   *berth.Standby // nil until the copy is first filled
	// rest has what the scheduler doesn't hold: the seeds and the counters.
	// It also has the candidates and reservations that the scheduler has refused so far.
	rest store.Records
}

// NewCopy pauses the scheduler's leases, because only the daemon that writes to the store may end one.
// The scheduler must have no queue open. Call [Copy.Replace] first.
func NewCopy(s *berth.Scheduler) *Copy {
	s.PauseLeases()
	return &Copy{scheduler: s, rest: store.NewRecords()}
}

// Replace makes the copy hold exactly some records, whatever the scheduler had before. It changes them.
func (c *Copy) Replace(all store.Records) (err error) {
	present := c.scheduler.Snapshot()
	for id := range present.Candidates {
		if all.Candidates[id] == nil {
			all.Candidates[id] = nil
		}
	}
	for id := range present.Reservations {
		if all.Reservations[id] == nil {
			all.Reservations[id] = nil
		}
	}
	c.rest = store.NewRecords()
	_ = c.book(all)
	c.standby, err = c.scheduler.OpenStandby(all.Requests)
	return err
}

// Apply takes in one or more writes. A record that the scheduler refuses is kept, and [Copy.Check] tells why.
func (c *Copy) Apply(changes store.Records) error {
	_ = c.book(changes)
	return c.standby.Update(changes.Requests)
}

// Check offers the refused records to the scheduler again, and returns why one is still refused.
// A reload can help, for example one that adds a queue that the leader already has.
func (c *Copy) Check() error {
	if err := c.book(store.Records{Candidates: maps.Clone(c.rest.Candidates), Reservations: maps.Clone(c.rest.Reservations)}); err != nil {
		return err
	}
	return c.standby.Check()
}

func update[T any](records, changes map[string]*T) {
	for id, record := range changes {
		if record == nil {
			delete(records, id)
		} else {
			records[id] = record
		}
	}
}

// book takes in all records but those of the queue, and returns the scheduler's first refusal.
func (c *Copy) book(changes store.Records) (first error) {
	update(c.rest.Seeds, changes.Seeds)
	update(c.rest.Counters, changes.Counters)
	update(c.rest.Candidates, changes.Candidates)
	update(c.rest.Reservations, changes.Reservations)
	var removed []string
	for _, id := range slices.Sorted(maps.Keys(changes.Candidates)) {
		if changes.Candidates[id] == nil {
			removed = append(removed, id)
			continue
		}
		candidate := *changes.Candidates[id]
		candidate.Metrics = map[string]float64{} // any that it has are from an earlier time as the leader
		if err := c.scheduler.Put(candidate); err == nil {
			delete(c.rest.Candidates, id)
		} else if first == nil {
			first = unsound(err)
		}
	}
	for _, id := range slices.Sorted(maps.Keys(changes.Reservations)) {
		if err := c.bookReservation(id, changes.Reservations[id]); err == nil {
			delete(c.rest.Reservations, id)
		} else if first == nil {
			first = err
		}
	}
	// Removals come last, so that the reservations on these candidates are not first stripped and then replaced.
	for _, id := range removed {
		_, _ = c.scheduler.Remove(id) // it may have come and gone within one write
	}
	return first
}

func (c *Copy) bookReservation(id string, r *berth.Reservation) error {
	present, err := c.scheduler.Reservation(id)
	switch {
	case err != nil:
	case r != nil && r.Outside == present.Outside && r.Request.SameAs(&present.Request) && reflect.DeepEqual(r.Placements, present.Placements):
		return unsound(c.scheduler.RestoreLease(*r))
	default:
		_ = c.scheduler.Release(id) // it exists, and nothing else changes the scheduler
	}
	if r == nil {
		return nil
	}
	err = c.scheduler.Restore(*r)
	if errors.Is(err, engine.ErrInvalid) && r.Request.Validate() == nil && r.Request.Queue != "" {
		return fmt.Errorf("%w; it has running work, so put the queue back, without children, until its work has ended", err)
	}
	return unsound(err)
}

func unsound(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("the stored state is not sound (%w); restore it from a backup", err)
}

// dropOrphanedLeases forgets the leases that have run out on a candidate that is gone, and returns their ids.
// Berth's first version could fail to store the end of a lease, and then store the removal of its candidate.
func (c *Copy) dropOrphanedLeases() (ids []string) {
	for id, r := range c.rest.Reservations {
		isGone := func(p berth.Placement) bool {
			_, err := c.scheduler.Candidate(p.Candidate)
			return err != nil
		}
		if !r.Expires.IsZero() && r.Expires.Before(time.Now()) && slices.ContainsFunc(r.Placements, isGone) {
			delete(c.rest.Reservations, id)
			ids = append(ids, id)
		}
	}
	return ids
}
