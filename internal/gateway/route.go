package gateway

import (
	"net/http"
	"time"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/internal/gateway/answer"
)

// A Route says where one request goes, and owns its reservations. A front tells it what becomes of the request.
// It is not safe for concurrent use.
type Route struct {
	// Destinations lists the chosen endpoint's address, followed by the picker's fallbacks.
	Destinations []string

	router *Router
	call
	// decode is the present attempt, and nil between two. prefill is nil unless another server prefills for it.
	decode, prefill *attempt

	attempts, retries int
	prefillFailed     bool
	suspicion         suspicion

	// These describe the response that the client gets. The status is 0 until that has begun.
	status   int
	received bool
	tally    answer.Tally
	newID    answer.IDFinder
	label    string
}

// Prefiller returns the address of the server that is to read the prompt, or "" if the destination does so itself.
func (rt *Route) Prefiller() string {
	if rt.prefill == nil {
		return ""
	}
	return rt.prefill.endpoint.address
}

// APIKey returns the destination's own key, or "" if it has none.
func (rt *Route) APIKey() string {
	if rt.decode == nil {
		return ""
	}
	return rt.decode.endpoint.group.key.Text()
}

// ServedBy moves the reservation to the endpoint that is really serving the request, such as a fallback.
func (rt *Route) ServedBy(address string) {
	if rt.decode == nil || address == rt.decode.endpoint.address {
		return
	}
	r, moved := rt.router, rt.request
	moved.ID = r.newID()
	r.exclusively(func() {
		r.mu.RLock() // so that the endpoint is not removed in between
		err := r.engine.Restore(berth.Reservation{Request: moved, Placements: []berth.Placement{{Candidate: address, Count: 1}}})
		r.mu.RUnlock()
		if err == nil {
			r.end(rt.decode, true)
			rt.decode = r.begin(moved.ID, address)
		}
	})
}

// Responded tells of the status that the client gets, unless [Route.FaultOf] finds that to be a fault.
func (rt *Route) Responded(status int) {
	if rt.decode == nil || rt.status != 0 {
		return
	}
	if rt.status = status; status >= http.StatusBadRequest {
		rt.suspicion.acquit()
		return
	}
	rt.suspicion.convict()
	rt.router.answerBegan(rt.decode)
	rt.router.owners.note(rt.storedID, rt.decode.endpoint.address)
}

// Received tells of the next piece of the response's body, before the client is sent it.
func (rt *Route) Received(piece []byte) {
	if rt.decode == nil || len(piece) == 0 {
		return
	}
	r, e, now := rt.router, rt.decode.endpoint, time.Now()
	e.heardAt.Store(now.UnixNano())
	if !rt.decode.good {
		return
	}
	if !rt.received {
		rt.received = true
		r.metrics.observeFirstToken(rt.modelLabel(), e.address, answer.IsStream(piece), now.Sub(rt.arrived))
		if rt.prefill != nil {
			rt.prefill.endpoint.heardAt.Store(now.UnixNano())
			r.answerBegan(rt.prefill)
			rt.releasePrefill(false)
		}
	}
	rt.tally.Add(piece)
	if rt.kind.Stores() {
		r.owners.note(rt.newID.Add(piece), e.address)
	}
}

// Done ends the request. It may be called more than once, and on a nil Route.
func (rt *Route) Done() {
	if rt == nil {
		return
	}
	if a := rt.decode; a != nil && rt.status == 0 {
		a.endpoint.abandonedAt.Store(time.Now().UnixNano())
		if rt.router.seemsHung(a) {
			rt.Fail(&Fault{CauseTimeout, errClientGaveUp})
		}
	}
	rt.release(false)
	rt.suspicion.close()
	rt.suspicion.acquit()
}

// release ends the present attempt, if there is one.
func (rt *Route) release(failed bool) {
	a, r := rt.decode, rt.router
	if a == nil {
		return
	}
	if rt.received && rt.kind.HasTokens() {
		prompt, output := rt.tally.Tokens(rt.promptTokens)
		r.metrics.countTokens(rt.modelLabel(), a.endpoint.address, prompt, output)
	}
	rt.releasePrefill(failed)
	rt.decode = nil
	r.inFlight.Leave("")
	r.freeRoom(func() { r.end(a, failed) })
}

func (rt *Route) releasePrefill(failed bool) {
	if a, r := rt.prefill, rt.router; a != nil {
		rt.prefill = nil
		r.freeRoom(func() { r.end(a, failed) })
	}
}

func (rt *Route) modelLabel() string {
	if rt.label == "" {
		rt.label = rt.router.labelOf(rt.search.model)
	}
	return rt.label
}
