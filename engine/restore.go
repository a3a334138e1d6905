package engine

import (
	"cmp"
	"fmt"
	"math"
	"time"

	"github.com/berth-scheduler/berth/abi"
	"github.com/berth-scheduler/berth/sdk"
)

// Restore books work that is already running, as [Engine.Reservation] gave it.
//
// Running work is a fact, so Restore asks no filter and heeds no cordon or
// capacity; a candidate that is over its capacity takes nothing more. Stateful
// plugins of the request's profile hear of the placements. A lease that has
// run out is not restored, unless leases are paused, and that is no error.
func (e *Engine) Restore(r Reservation) error {
	if err := r.validate(); err != nil {
		return fmt.Errorf("reservation %.100q: %w", r.Request.ID, err)
	}
	res := &reservation{request: r.Request.clone(), demands: demandsOf(nil, r.Request.Demand)}
	return e.change(func(t *table, now int64) error {
		if !r.Expires.IsZero() {
			remaining := r.Expires.Sub(time.Unix(0, now))
			if remaining <= 0 && !t.leases.paused {
				return nil
			}
			res.lease = lease{expires: saturatingSum(now, max(int64(remaining), 1)), renewedFor: r.RenewedFor}
		}
		if t.reservations[r.Request.ID] != nil {
			return conflict(r.Request.ID)
		}
		if err := t.resolve(res, r.Placements); err != nil {
			return fmt.Errorf("reservation %.100q: %w", r.Request.ID, err)
		}
		t.add(res, now)
		return nil
	})
}

func conflict(request string) error {
	return failure(ErrConflict, "a different request holds a reservation under the id %.100q; release it, or use another id", request)
}

func (r *Reservation) validate() error {
	members := 0
	for _, p := range r.Placements {
		if p.Count < 1 || p.Count > MaxCount || !isFinite(p.Score) {
			return failure(ErrInvalid, "the placement on %.100q has count %d and score %v; want 1 to %d, and a finite score", p.Candidate, p.Count, p.Score, MaxCount)
		}
		members += p.Count
		err := checkMap("allocations", p.Allocations, MaxEntries, func(a Allocation) error {
			return cmp.Or(checkText(a.Choice), checkMap("demand", a.Demand, abi.MaxDemands, checkAmount))
		})
		if err != nil {
			return err
		}
	}
	if r.RenewedFor < 0 {
		return failure(ErrInvalid, "renewed_for is %v; want more than 0", time.Duration(r.RenewedFor))
	}
	if members < 1 || members > r.Request.count() {
		return failure(ErrInvalid, "the placements hold %d members; want 1 to the request's count of %d", members, r.Request.count())
	}
	return r.Request.Validate()
}

// resolve gives a reservation its parts, if its candidates exist and what they
// would then have reserved can still be counted.
func (t *table) resolve(res *reservation, placements []Placement) error {
	added := map[*record]amounts{}
	for _, placement := range placements {
		p := part{Placement: placement.clone(), record: t.records[placement.Candidate]}
		if p.record == nil {
			return noCandidate(p.Candidate)
		}
		demands := []amounts{res.demands}
		for _, a := range p.Allocations {
			demands = append(demands, demandsOf(nil, a.Demand))
		}
		for i, demand := range demands {
			for _, d := range demand {
				if d.value > (sdk.MaxMilli-p.record.reserved.get(d.name)-added[p.record].get(d.name))/int64(p.Count) {
					return failure(ErrInvalid, "over 8Pi of %s would be reserved on %.100q", d.name, p.Candidate)
				}
			}
			if added[p.record] = addAmounts(added[p.record], demand, p.Count); i > 0 {
				p.extra = addAmounts(p.extra, demand, 1)
			}
		}
		if p.record.members > math.MaxInt32-MaxCount {
			return failure(ErrInvalid, "%.100q holds too many members", p.Candidate)
		}
		res.parts = append(res.parts, p)
	}
	return nil
}
