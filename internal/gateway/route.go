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

	// These describe the response that the client gets. The status is 0 until its headers have come.
	status   int
	hasBegun bool // set once a good answer's body has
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
			rt.suspicion.add(rt.decode, CauseConnect)
			r.end(rt.decode, false)
			rt.decode = r.begin(moved.ID, address)
		}
	})
}

// Responded tells of the status that the client gets, unless [Route.FaultOf] finds that to be a fault.
func (rt *Route) Responded(status int) {
	if rt.decode == nil || rt.status != 0 {
		return
	}
	if rt.status = status; status >= http.StatusMultipleChoices {
		rt.suspicion.acquit()
	}
}

// Received tells of the next piece of the response's body, before the client is sent it.
// An empty piece tells that the body is empty, or that the front will not see it.
func (rt *Route) Received(piece []byte) {
	if rt.decode == nil {
		return
	}
	r, e, now := rt.router, rt.decode.endpoint, time.Now()
	e.heardAt.Store(now.UnixNano())
	switch {
	case rt.status >= http.StatusMultipleChoices:
		return
	case rt.isErrorInDisguise(piece):
		rt.Fail(errorInDisguise)
		return
	case !rt.hasBegun:
		rt.answerBegan(now, answer.IsStream(piece))
	}
	rt.tally.Add(piece)
	if rt.kind.Stores() {
		r.owners.note(rt.newID.Add(piece), e.address)
	}
}

func (rt *Route) answerBegan(now time.Time, isStream bool) {
	r, address := rt.router, rt.decode.endpoint.address
	rt.hasBegun = true
	rt.suspicion.convict()
	r.retryBudget.answerBegan()
	r.answerBegan(rt.decode)
	r.owners.note(rt.storedID, address)
	r.metrics.observeFirstToken(rt.modelLabel(), address, isStream, now.Sub(rt.arrived))
	if rt.prefill != nil {
		rt.prefill.endpoint.heardAt.Store(now.UnixNano())
		r.answerBegan(rt.prefill)
		rt.releasePrefill(true)
	}
}

// Done ends the request. It may be called more than once, and on a nil Route.
func (rt *Route) Done() {
	if rt == nil {
		return
	}
	if rt.decode != nil && !rt.hasBegun && rt.status < http.StatusMultipleChoices {
		rt.noteClientLeft()
	}
	rt.suspicion.close()
	rt.release(rt.decode != nil && rt.decode.progress != failed)
}

// release ends the present attempt, if there is one.
func (rt *Route) release(promptWasRead bool) {
	a, r := rt.decode, rt.router
	if a == nil {
		return
	}
	if rt.hasBegun && rt.kind.HasTokens() {
		prompt, output := rt.tally.Tokens(rt.promptTokens)
		r.metrics.countTokens(rt.modelLabel(), a.endpoint.address, prompt, output)
	}
	rt.releasePrefill(promptWasRead)
	rt.decode = nil
	r.inFlight.Leave("")
	r.freeRoom(func() { r.end(a, promptWasRead) })
}

func (rt *Route) releasePrefill(promptWasRead bool) {
	if a, r := rt.prefill, rt.router; a != nil {
		rt.prefill = nil
		r.freeRoom(func() { r.end(a, promptWasRead) })
	}
}

// modelLabel asks again for a name that was unknown, because its first server may have started since.
func (rt *Route) modelLabel() string {
	if rt.label == "" || rt.label == otherModel {
		rt.label = rt.router.labelOf(rt.search.model)
	}
	return rt.label
}
