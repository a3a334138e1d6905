package engine

import (
	"cmp"
	"context"
	"math"
	"time"

	"github.com/berth-scheduler/berth/engine/internal/table"
)

// Renew makes a lease end ttl from now. A ttl of 0 stands for the request's own.
// A lease that has run out is gone for good, because its room may have been taken.
func (e *Engine) Renew(request string, ttl time.Duration) (renewed Reservation, err error) {
	err = e.changeReservation(request, func(tx *table.Tx, res *table.Reservation, now int64) error {
		own := time.Duration(requestOf(res).request.TTL)
		ttl = cmp.Or(ttl, own)
		if ttl < 0 {
			return failure(ErrInvalid, "ttl is %v; want more than 0", ttl)
		}
		if ttl == 0 && res.Lease.Expires != 0 {
			return failure(ErrInvalid, "request %.100q has no ttl of its own to renew its lease by; give one", request)
		}
		if ttl > 0 {
			lease := leaseFor(Duration(ttl), now)
			if ttl != own {
				lease.RenewedFor = int64(ttl)
			}
			res = tx.Renew(res, lease)
		}
		renewed = publicReservation(res)
		return nil
	})
	return renewed, err
}

// RestoreLease is [Engine.Restore] for a reservation that the engine already has, and of which only the lease
// has changed. It takes the id, Expires and RenewedFor from r. Unlike a release and a restore, it tells no plugin.
func (e *Engine) RestoreLease(r Reservation) error {
	if err := r.validate(); err != nil {
		return err
	}
	return e.changeReservation(r.Request.ID, func(tx *table.Tx, res *table.Reservation, now int64) error {
		tx.Renew(res, r.lease(now))
		return nil
	})
}

// lease returns the reservation's lease in the table's form. One that has run out ends a moment from now.
func (r *Reservation) lease(now int64) table.Lease {
	if r.Expires.IsZero() {
		return table.Lease{}
	}
	lease := leaseFor(Duration(max(r.Expires.Sub(time.Unix(0, now)), 1)), now)
	lease.RenewedFor = int64(r.RenewedFor)
	return lease
}

// leaseFor returns a lease that ends ttl from now. With a ttl of 0, it never ends.
func leaseFor(ttl Duration, now int64) table.Lease {
	if ttl == 0 {
		return table.Lease{}
	}
	return table.Lease{Expires: table.SaturatingSum(now, int64(ttl))}
}

// Expire ends the leases that have run out. Every other method does so by
// itself. This one is for callers whose plugins and subscribers should hear of it on time.
func (e *Engine) Expire() { _ = e.expireBy(context.Background(), e.now()) }

// NextExpiry returns the earliest time at which [Engine.Expire] has work to do. It returns false if there is none.
func (e *Engine) NextExpiry() (next time.Time, found bool) {
	if at := e.table.NextExpiry(); at != math.MaxInt64 {
		return time.Unix(0, at), true
	}
	return time.Time{}, false
}

// expireBy fails only if the context ends.
func (e *Engine) expireBy(ctx context.Context, now int64) error {
	if e.table.NextExpiry() > now {
		return nil
	}
	return e.change(ctx, func(*table.Tx, int64) error { return nil })
}

// PauseLeases keeps leases from ending and candidates from being lost, for a time in which
// nobody can be heard. Meanwhile [Engine.Restore] also books a lease that has run out.
func (e *Engine) PauseLeases() {
	_, _ = e.commit(e.now(), func(tx *table.Tx, now int64) error {
		tx.PauseLeases(now)
		return nil
	})
}

// ResumeLeases ends a pause. A lease with less than half of its ttl left gets a whole
// ttl from now, so that its holder has time for one more renewal, however seldom it renews.
// That happens once between two renewals, or frequent pauses would keep a dead holder's
// lease for ever. After that, the lease only gets back the time that a pause took.
//
// Each candidate that has a ttl gets a whole one, too.
//
// The journal is not told, because the same rule gives a stored lease its time again.
func (e *Engine) ResumeLeases() {
	const unknownTTL = int64(time.Minute) // for a lease that was restored without one
	_, _ = e.commit(e.now(), func(tx *table.Tx, now int64) error {
		tx.ResumeLeases(now, func(res *table.Reservation, pausedAt int64) table.Lease {
			lease := res.Lease
			ttl := cmp.Or(lease.RenewedFor, int64(requestOf(res).request.TTL), unknownTTL)
			if lease.Extended {
				lease.Expires = table.SaturatingSum(lease.Expires, max(now-pausedAt, 0))
			} else if lease.Expires < table.SaturatingSum(now, ttl/2+1) {
				lease.Expires, lease.Extended = table.SaturatingSum(now, ttl), true
			}
			return lease
		})
		return nil
	})
}
