package engine

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/berth-scheduler/berth/abi"
	"github.com/berth-scheduler/berth/engine/internal/table"
)

// An Exchange is changes to be made in one step. They apply in the order of the fields,
// so a request may be released and then get a new reservation under the same id.
type Exchange struct {
	// Expect has reservations, as the engine gave them, that the plan relies on. Each must still exist with
	// the same request and placements. Without it, a release ends whichever reservation now has that id.
	Expect []Reservation
	// Put has candidates to add or replace, as [Engine.Put] does.
	Put []Candidate
	// Release names requests whose reservations end. Each must have one.
	Release []string
	// Restore has work that is already running, which is booked as [Engine.Restore] does.
	Restore []Reservation
	// Reserve has new work, usually the placements of a [WhatIf] decision. Each request must be placed
	// whole, on candidates that it allows. Those must not be cordoned, and must have room for it
	// once the whole exchange has been made. If a request has a ttl and Expires is zero, its lease begins now.
	Reserve []Reservation
}

// Exchange makes all of the changes, or none of them. No decision, subscriber or
// snapshot sees a state in between, so no other request can take the room that is freed.
//
// It checks room and the limits of queues, but it asks no plugin. The error tells what has happened since the
// exchange was planned: it is an [ErrNotFound], an [ErrConflict] or an [ErrNoRoom].
// For an exchange that could never be made, it is an [ErrInvalid].
func (e *Engine) Exchange(x Exchange) error {
	puts, err := newCandidates(x.Put, e.now())
	if err != nil {
		return err
	}
	restores, err := newReservations(x.Restore)
	if err != nil {
		return err
	}
	reserves, err := newReservations(x.Reserve)
	if err != nil {
		return err
	}
	for i := range x.Reserve {
		if err := x.Reserve[i].validateAsNew(e.options.Now()); err != nil {
			return fmt.Errorf("reservation %.100q: %w", x.Reserve[i].Request.ID, err)
		}
	}
	return e.change(context.Background(), func(tx *table.Tx, now int64) error {
		if err := checkExpected(tx.Reader, x.Expect); err != nil {
			return err
		}
		planned := plannedExchange{
			puts: puts, releases: x.Release,
			restores: withLeases(restores, x.Restore, now, tx.LeasesPaused()),
			reserves: withLeases(reserves, x.Reserve, now, true),
		}
		if err := cmp.Or(planned.checkQueues(e.table), planned.check(tx.Reader), planned.checkLimits(tx.Reader)); err != nil {
			return err
		}
		planned.apply(tx, now)
		return nil
	})
}

// Restore books work that is already running, as [Engine.Reservation] gave it.
//
// Running work is a fact, so Restore asks no filter and heeds no cordon or capacity.
// A candidate that is then over its capacity takes nothing more. Stateful
// plugins of the request's profile hear of the placements. A lease that has
// run out is not restored, unless leases are paused, and that is no error.
func (e *Engine) Restore(r Reservation) error { return e.Exchange(Exchange{Restore: []Reservation{r}}) }

// validateAsNew checks what only new work must meet.
func (r *Reservation) validateAsNew(now time.Time) error {
	only, exclude, members := sortedSet(r.Request.Only), sortedSet(r.Request.Exclude), 0
	for _, p := range r.Placements {
		_, listed := slices.BinarySearch(only, p.Candidate)
		_, excluded := slices.BinarySearch(exclude, p.Candidate)
		if excluded || r.Request.Only != nil && !listed {
			return failure(ErrInvalid, "the request's only or exclude rules out %.100q", p.Candidate)
		}
		members += p.Count
	}
	if members != r.Request.Members() {
		return failure(ErrInvalid, "the placements hold %d members; want all %d of the request's count", members, r.Request.Members())
	}
	if !r.Expires.IsZero() && !r.Expires.After(now) {
		return failure(ErrInvalid, "its lease has already run out; leave expires out to have the lease begin now")
	}
	return nil
}

func checkExpected(t table.Reader, expected []Reservation) error {
	samePart := func(p Placement, part table.Part) bool {
		return p.Candidate == part.Candidate && p.Role == part.Role.Name && p.Count == part.Count && sameAllocations(p.Allocations, part.Allocations)
	}
	for i := range expected {
		want := &expected[i]
		res := t.Reservation(want.Request.ID)
		if res == nil {
			return noReservation(want.Request.ID)
		}
		if !requestOf(res).request.SameAs(&want.Request) || !slices.EqualFunc(want.Placements, res.Parts, samePart) {
			return failure(ErrConflict, "the reservation of %.100q is no longer the one that was expected", want.Request.ID)
		}
	}
	return nil
}

// withLeases gives converted reservations the leases of their originals.
// It drops those whose leases have run out, unless it is told to keep them.
func withLeases(converted []*table.Reservation, originals []Reservation, now int64, keepExpired bool) []*table.Reservation {
	live := converted[:0]
	for i, res := range converted {
		if r := &originals[i]; keepExpired || r.Expires.IsZero() || r.Expires.After(time.Unix(0, now)) {
			res.Lease = r.lease(now)
			live = append(live, res)
		}
	}
	return live
}

// A plannedExchange is an [Exchange] in the table's form.
type plannedExchange struct {
	puts               []newCandidate
	releases           []string
	restores, reserves []*table.Reservation
}

// check tries the whole exchange on a draft.
func (x *plannedExchange) check(t table.Reader) error {
	if len(x.releases)+len(x.restores)+len(x.reserves) == 0 {
		return nil
	}
	draft := t.Draft()
	for _, c := range x.puts {
		draft.Put(c.ID, c.Facts)
	}
	released := map[string]bool{}
	for _, request := range x.releases {
		res := t.Reservation(request)
		if released[request] {
			return failure(ErrInvalid, "the request %.100q is to be released twice", request)
		}
		if res == nil {
			return noReservation(request)
		}
		draft.Release(res)
		released[request] = true
	}
	added := map[string]bool{}
	for _, list := range [...][]*table.Reservation{x.restores, x.reserves} {
		for _, res := range list {
			request := res.Request.ID()
			if added[request] {
				return failure(ErrInvalid, "the request %.100q is to get two reservations", request)
			}
			if t.Reservation(request) != nil && !released[request] {
				return conflict(request)
			}
			draft.Add(res)
			added[request] = true
			if err := obstacleError(res, draft.CheckBounds(res)); err != nil {
				return err
			}
		}
	}
	for _, res := range x.reserves {
		if err := obstacleError(res, draft.CheckRoom(res)); err != nil {
			return err
		}
	}
	return nil
}

func (x *plannedExchange) checkQueues(t *table.Table) error {
	for _, res := range slices.Concat(x.restores, x.reserves) {
		if err := checkQueue(t, res.Request.Account()); err != nil && !res.Outside {
			return fmt.Errorf("reservation %.100q: %w", res.Request.ID(), err)
		}
	}
	return nil
}

// checkLimits charges each new reservation on top of all that comes before it in the exchange.
func (x *plannedExchange) checkLimits(t table.Reader) error {
	if len(x.reserves) == 0 {
		return nil
	}
	before := table.WhatIf{Without: map[string]bool{}, With: slices.Clone(x.restores)}
	for _, request := range x.releases {
		before.Without[request] = true
	}
	for _, res := range x.reserves {
		if excess, found := t.Excess(res.Request.Account(), res.Parts, before, nil); found {
			return failure(ErrNoRoom, "reservation %.100q: %s", res.Request.ID(), excessText(excess))
		}
		before.With = append(before.With, res)
	}
	return nil
}

func obstacleError(res *table.Reservation, o table.Obstacle) error {
	var err error
	switch o.Kind {
	case table.NoObstacle:
		return nil
	case table.Missing:
		err = noCandidate(o.Candidate)
	case table.TooMuch:
		err = failure(ErrInvalid, "over 8Pi of %s would be reserved on %.100q", o.Resource, o.Candidate)
	case table.TooManyMembers:
		err = failure(ErrInvalid, "%.100q holds too many members", o.Candidate)
	case table.Cordoned:
		err = failure(ErrNoRoom, "%.100q is cordoned or lost", o.Candidate)
	case table.Overbooked:
		err = failure(ErrNoRoom, "insufficient %s on %.100q", o.Resource, o.Candidate)
	}
	return fmt.Errorf("reservation %.100q: %w", res.Request.ID(), err)
}

func (x *plannedExchange) apply(tx *table.Tx, now int64) {
	for i := range x.puts {
		x.puts[i].put(tx, now)
	}
	for _, request := range x.releases {
		tx.Release(tx.Reservation(request), abi.CauseReleased)
	}
	for _, res := range x.restores {
		tx.Restore(res)
	}
	for _, res := range x.reserves {
		if res.Lease.Expires == 0 {
			res.Lease = leaseFor(requestOf(res).request.TTL, now)
		}
		tx.Add(res)
	}
}
