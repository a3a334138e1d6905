package engine

import (
	"context"
	"maps"

	"github.com/berth-scheduler/berth/abi"
	"github.com/berth-scheduler/berth/engine/internal/table"
)

// changeReservation is [Engine.change] for the reservation of one request.
func (e *Engine) changeReservation(request string, do func(tx *table.Tx, res *table.Reservation, now int64) error) error {
	return e.change(context.Background(), func(tx *table.Tx, now int64) error {
		if res := tx.Reservation(request); res != nil {
			return do(tx, res, now)
		}
		return noReservation(request)
	})
}

// Release ends a request's reservation, because its work is done.
func (e *Engine) Release(request string) error { return e.release(request, abi.CauseReleased) }

// Abort is [Engine.Release] for work that never started, which a stateful
// plugin may want to forget.
func (e *Engine) Abort(request string) error { return e.release(request, abi.CauseAborted) }

func (e *Engine) release(request string, cause abi.Cause) error {
	return e.changeReservation(request, func(tx *table.Tx, res *table.Reservation, _ int64) error {
		tx.Release(res, cause)
		return nil
	})
}

// ReleasePart takes members out of a reservation. The reservation ends with its last member.
//
// Each placement names a candidate and a count. If it has a role, only members of that role leave. If it
// has allocations, only members with exactly those allocations leave. Otherwise the earliest members on the candidate do.
// If the reservation holds fewer members than that, nothing is released.
func (e *Engine) ReleasePart(request string, placements ...Placement) error {
	return e.changeReservation(request, func(tx *table.Tx, res *table.Reservation, _ int64) error {
		partsOn := map[string][]int{}
		for i, p := range res.Parts {
			partsOn[p.Candidate] = append(partsOn[p.Candidate], i)
		}
		leaving := make([]int, len(res.Parts))
		for _, wanted := range placements {
			rest := wanted.Count
			for _, i := range partsOn[wanted.Candidate] {
				if rest > 0 && wanted.selects(&res.Parts[i]) {
					members := min(rest, res.Parts[i].Count-leaving[i])
					leaving[i] += members
					rest -= members
				}
			}
			if rest != 0 || wanted.Count == 0 {
				return failure(ErrInvalid, "cannot release %d members on %.100q: request %.100q holds %d such", wanted.Count, wanted.Candidate, request, max(wanted.Count-rest, 0))
			}
		}
		tx.ReleasePart(res, leaving, abi.CauseReleased)
		return nil
	})
}

func (p *Placement) selects(part *table.Part) bool {
	return (p.Role == "" || p.Role == part.Role.Name) && (len(p.Allocations) == 0 || sameAllocations(p.Allocations, part.Allocations))
}

func sameAllocations(a map[string]Allocation, b map[string]table.Allocation) bool {
	return maps.EqualFunc(a, b, func(a Allocation, b table.Allocation) bool {
		return a.Choice == b.Choice && maps.Equal(a.Demand, b.Demand)
	})
}
