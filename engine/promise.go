package engine

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/berth-scheduler/berth/engine/internal/table"
)

// A Promise is room that a waiting request will get once some running work has ended.
//
// A cycle sees as taken the free room that the promise needs on top of what that work will free. The
// same goes for the limit of the request's queue. For example, 6 GPUs are promised on a
// candidate that has 3 free, after work that holds 4. Then 2 of the free ones are kept, and 1 is open to others.
type Promise struct {
	Reservation Reservation
	// After names the requests that are to end first. It need not list those that hold nothing of the promised room.
	After []string
	// At is when the promise falls due. It doesn't bind a request whose estimate ends by then. The zero time binds all.
	At time.Time
}

// Promises are promises that have been checked. They never change. The zero value has none.
type Promises struct{ byTime []table.Promise }

// With returns the promises and some more.
func (p Promises) With(more ...Promise) (Promises, error) {
	all := slices.Grow(slices.Clip(p.byTime), len(more))
	for _, promise := range more {
		converted, err := newReservations([]Reservation{promise.Reservation})
		if err != nil {
			return p, fmt.Errorf("promise: %w", err)
		}
		added := table.Promise{Reservation: converted[0], After: slices.Clone(promise.After), At: math.MinInt64}
		if !promise.At.IsZero() {
			added.At = int64(promise.At.Sub(time.Unix(0, 0))) // it stops at the latest time that there is a number for
		}
		all = append(all, added)
	}
	slices.SortStableFunc(all, func(a, b table.Promise) int { return cmp.Compare(a.At, b.At) })
	return Promises{all}, nil
}

// SetPromises makes every later decision keep some promises, in place of those before. It makes no event.
// An [Exchange] heeds none.
func (e *Engine) SetPromises(p Promises) {
	_ = e.change(context.Background(), func(tx *table.Tx, _ int64) error { // neither part can fail
		tx.SetPromises(p.byTime)
		e.shadows.feed.newRules = func(follower *table.Tx) { follower.SetPromises(p.byTime) }
		return nil
	})
}

// Keeping has one decision keep these promises, and not those of [Engine.SetPromises].
func Keeping(p Promises) Option { return Option{promises: &p} }

// Kept returns the room that some promises keep from a request without an estimate: on each candidate, and
// under the limit of each queue.
func (e *Engine) Kept(p Promises) (byCandidate, byQueue map[string]Resources) {
	byCandidate, byQueue = map[string]Resources{}, map[string]Resources{}
	e.read(func(r table.Reader) {
		kept := r.Kept(p.byTime, table.WhatIf{})
		for id, amounts := range kept.OnCandidates {
			byCandidate[id] = amounts.Map()
		}
		for name, amounts := range kept.InAccounts {
			byQueue[name] = amounts.Map()
		}
	})
	return byCandidate, byQueue
}

// promisesIn returns the promises that bind the cycle's request.
func (c *cycle) promisesIn(r table.Reader) []table.Promise {
	promises := r.Promises()
	if c.options.promises != nil {
		promises = c.options.promises.byTime
	}
	if c.request.Estimate == 0 {
		return promises
	}
	end := table.SaturatingSum(c.now, int64(c.request.Estimate))
	if i := slices.IndexFunc(promises, func(p table.Promise) bool { return end <= p.At }); i >= 0 {
		return promises[:i]
	}
	return promises
}

// dropPromised drops the candidates that have room for a member only in what is promised.
func (c *cycle) dropPromised(b batch) batch {
	withheld := c.view.Withheld(c.demands)
	if len(withheld) == 0 {
		return b
	}
	promised := c.rejections.index(cause{by: RejectedByPromise, text: "promised to a waiting request", liftedBy: LiftLoad | LiftElsewhere})
	b.rows = slices.DeleteFunc(b.rows, func(row uint32) bool {
		_, found := slices.BinarySearch(withheld, row)
		if found {
			c.rejections.reject(row, promised)
		}
		return found
	})
	return b
}
