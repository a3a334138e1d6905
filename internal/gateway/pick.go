package gateway

import (
	"context"
	"errors"
	"net/http"
	"slices"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/engine"
)

// find gives the route its next attempt. If there is no room, it may wait for some.
func (rt *Route) find(ctx context.Context, mayWait bool) error {
	r := rt.router
	select {
	case r.picking <- struct{}{}:
	case <-ctx.Done():
		return ctx.Err()
	}
	w, err := rt.pickOrJoinLine(ctx, mayWait && r.line != nil)
	<-r.picking
	if w == nil {
		return err
	}
	return r.line.await(ctx, w)
}

func (rt *Route) pickOrJoinLine(ctx context.Context, mayWait bool) (*waiter, error) {
	r := rt.router
	if mayWait && !r.line.isEmpty() && rt.takesTurns() {
		if _, err := r.eligible(&rt.search); err != nil {
			return nil, err
		}
		return r.line.join(rt)
	}
	d, err := rt.pick(ctx, r.newID())
	switch {
	case err != nil || d.Status == berth.StatusPlaced:
		return nil, err
	case mayWait:
		return r.line.join(rt)
	}
	return nil, refusalFor(d.Refusal)
}

// pick needs the picking lock. If the request is placed, the route has a new attempt.
func (rt *Route) pick(ctx context.Context, id string, options ...engine.Option) (berth.Decision, error) {
	r := rt.router
	if err := r.inFlight.Enter(""); err != nil {
		return berth.Decision{}, err
	}
	if rt.splits {
		options = append(options, engine.Explain())
	}
	d, err := r.schedule(ctx, id, rt.request, &rt.search, options...)
	if d.Status != berth.StatusPlaced {
		r.inFlight.Leave("")
		return d, err
	}
	address := d.Placements[0].Candidate
	rt.decode, rt.Destinations = r.begin(id, address), slices.Insert(d.Fallbacks, 0, address)
	if rt.splits {
		rt.pickPrefill(ctx, d.Explain)
	}
	return d, nil
}

func (r *Router) schedule(ctx context.Context, id string, request berth.Request, s *search, options ...engine.Option) (_ berth.Decision, err error) {
	request.ID = id
	if request.Only, err = r.eligible(s); err != nil {
		return berth.Decision{}, err
	}
	return r.engine.Schedule(ctx, request, append(options, engine.OfferedSpec())...)
}

// refusalFor turns the engine's refusal into the client's. With a nil one, the request has only waited for its turn.
func refusalFor(refusal *engine.Refusal) *Refusal {
	causedBy := func(kinds ...string) func(engine.Cause) bool {
		return func(c engine.Cause) bool { return slices.Contains(kinds, c.By) }
	}
	switch {
	case refusal == nil || slices.ContainsFunc(refusal.Causes, causedBy(engine.RejectedByCapacity)):
		return refuse(http.StatusTooManyRequests, droppedSaturated, "every endpoint for this request has max_in_flight requests under way; try again shortly")
	case len(slices.DeleteFunc(slices.Clone(refusal.Causes), causedBy(engine.RejectedByRequest, engine.RejectedByCordon))) == 0:
		return refuse(http.StatusServiceUnavailable, droppedNoEndpoints, "no endpoint is ready for this request")
	}
	return refuse(http.StatusServiceUnavailable, droppedNoEndpoints, "%s", refusal)
}

func isUnknownModel(err error) bool {
	refusal, ok := errors.AsType[*Refusal](err)
	return ok && refusal.Status == http.StatusNotFound
}
