package engine

import (
	"maps"
	"slices"
	"time"

	"github.com/berth-scheduler/berth/abi"
)

// A Reservation is the room that a placed request holds.
type Reservation struct {
	Request    Request     `json:"request"`
	Placements []Placement `json:"placements"`
	// Expires is when a lease ends; zero if the reservation lasts until it is released.
	Expires time.Time `json:"expires,omitzero"`
	// RenewedFor is the ttl of a lease's last renewal, if that was not the request's own.
	RenewedFor Duration `json:"renewed_for,omitzero"`
}

type reservation struct {
	request Request // never changed, so it may be read without the lock
	demands amounts
	parts   []part
	lease
	leaseAt   int // its place in the heap, if it expires
	addedAt   stamp
	listeners []*step // the plugins that have been told of it
}

// A part is a placement on its record.
type part struct {
	Placement
	record *record
	extra  amounts // what each member's allocations come to
}

func (res *reservation) placements() []Placement {
	placements := make([]Placement, len(res.parts))
	for i, p := range res.parts {
		placements[i] = p.clone()
	}
	return placements
}

func (res *reservation) public() Reservation {
	r := Reservation{Request: res.request.clone(), Placements: res.placements()}
	if res.expires != 0 {
		r.Expires = time.Unix(0, res.expires).UTC()
		r.RenewedFor = res.renewedFor
	}
	return r
}

// add books a reservation that is known to be sound.
func (t *table) add(res *reservation, now int64) {
	t.beforeBooking(res, nil)
	t.reservations[res.request.ID] = res
	t.requestIDs.add(res.request.ID)
	for i := range res.parts {
		res.parts[i].record.requests.add(res.request.ID)
		t.book(res, &res.parts[i], res.parts[i].Count)
	}
	t.leases.add(res)
	t.noteReservation(res)
	res.addedAt, res.listeners = t.clock, joined(res.listeners, t.listeners[res.request.profile()])
	t.announce(res.listeners, res, res.parts, 0, now)
}

// release takes off each part as many members as leaving says.
func (t *table) release(res *reservation, cause abi.Cause, now int64, leaving func(*part) int) {
	t.beforeBooking(res, res.parts)
	var left []part
	for i := range res.parts {
		p := &res.parts[i]
		if members := leaving(p); members > 0 {
			t.book(res, p, -members)
			p.Count -= members
			p.record.requests.remove(res.request.ID)
			if len(res.listeners) > 0 {
				left = append(left, part{Placement: Placement{Count: members}, record: p.record})
			}
		}
	}
	res.parts = slices.DeleteFunc(res.parts, func(p part) bool { return p.Count == 0 })
	for _, p := range res.parts { // a candidate that lost members may still have some
		p.record.requests.add(res.request.ID)
	}
	if len(res.parts) == 0 {
		delete(t.reservations, res.request.ID)
		t.requestIDs.remove(res.request.ID)
		t.leases.remove(res)
	}
	t.noteReservation(res)
	t.announce(res.listeners, res, left, cause, now)
}

func whole(p *part) int { return p.Count }

// changeReservation is [Engine.change] for one reservation.
func (e *Engine) changeReservation(request string, f func(t *table, res *reservation, now int64) error) error {
	return e.change(func(t *table, now int64) error {
		if res := t.reservations[request]; res != nil {
			return f(t, res, now)
		}
		return noReservation(request)
	})
}

// Release ends a request's reservation, as its work is done.
func (e *Engine) Release(request string) error { return e.end(request, abi.CauseReleased) }

// Abort is [Engine.Release] for work that never started, which a stateful
// plugin may want to forget.
func (e *Engine) Abort(request string) error { return e.end(request, abi.CauseAborted) }

func (e *Engine) end(request string, cause abi.Cause) error {
	return e.changeReservation(request, func(t *table, res *reservation, now int64) error {
		t.release(res, cause, now, whole)
		return nil
	})
}

// ReleasePart takes members out of a reservation, which ends with its last.
// Each placement names a candidate and a count. If it has allocations, only
// members with just those leave; otherwise the earliest on the candidate do.
// If the reservation holds fewer, nothing is released.
func (e *Engine) ReleasePart(request string, placements ...Placement) error {
	return e.changeReservation(request, func(t *table, res *reservation, now int64) error {
		on := map[string][]*part{}
		for i := range res.parts {
			on[res.parts[i].Candidate] = append(on[res.parts[i].Candidate], &res.parts[i])
		}
		leaving := map[*part]int{}
		for _, wanted := range placements {
			rest := wanted.Count
			for _, p := range on[wanted.Candidate] {
				if rest > 0 && (len(wanted.Allocations) == 0 || sameAllocations(wanted.Allocations, p.Allocations)) {
					members := min(rest, p.Count-leaving[p])
					leaving[p] += members
					rest -= members
				}
			}
			if rest != 0 || wanted.Count == 0 {
				return failure(ErrInvalid, "cannot release %d members on %.100q: request %.100q holds %d such", wanted.Count, wanted.Candidate, request, max(wanted.Count-rest, 0))
			}
		}
		t.release(res, abi.CauseReleased, now, func(p *part) int { return leaving[p] })
		return nil
	})
}

func sameAllocations(a, b map[string]Allocation) bool {
	return maps.EqualFunc(a, b, func(a, b Allocation) bool { return a.Choice == b.Choice && maps.Equal(a.Demand, b.Demand) })
}

// Reservation returns a copy of a request's reservation.
func (e *Engine) Reservation(request string) (Reservation, error) {
	t := e.lockCurrent()
	defer t.mu.RUnlock()
	if res := t.reservations[request]; res != nil {
		return res.public(), nil
	}
	return Reservation{}, noReservation(request)
}

// Reservations returns copies of a page of the reservations: of all, or if
// candidate is not empty, of those with members on it.
func (e *Engine) Reservations(candidate string, page Page) []Reservation {
	t := e.lockCurrent()
	defer t.mu.RUnlock()
	reservations, ids := []Reservation{}, &t.requestIDs
	if candidate != "" {
		r := t.records[candidate]
		if r == nil {
			return reservations
		}
		ids = &r.requests
	}
	for _, id := range ids.page(page) {
		reservations = append(reservations, t.reservations[id].public())
	}
	return reservations
}
