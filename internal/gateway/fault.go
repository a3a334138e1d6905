package gateway

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"syscall"
	"time"

	"github.com/berth-scheduler/berth/internal/gateway/answer"
)

// A Cause is the way in which an attempt failed. It is a label of the metrics.
type Cause string

// The causes.
const (
	CauseConnect Cause = "connect"
	CauseDropped Cause = "dropped" // the connection ended before the response did
	CauseTimeout Cause = "timeout"
	CauseStatus  Cause = "status" // the server answered with an error
	// causeNotStored is no failure. The server lacks a stored response, and the gateway doesn't know who has it.
	causeNotStored Cause = "not stored"
)

// A Fault is a failed attempt. Its error must not quote the request or the response.
type Fault struct {
	Cause Cause
	Err   error
}

var errorInDisguise = &Fault{CauseStatus, errors.New("its answer had a good status, but held an error or a web page")}

// isRefusedConnection tells a server that is not running from one that is overloaded, or from trouble of the gateway's own.
func (f *Fault) isRefusedConnection() bool { return errors.Is(f.Err, syscall.ECONNREFUSED) }

// FaultOf takes a response's status, and the start of its body if that has come. It must be called once for
// each response. It returns nil for the request's rightful answer, even if that is a refusal.
func (rt *Route) FaultOf(status int, start []byte) *Fault {
	switch {
	case rt.decode == nil:
		return nil
	case status == http.StatusNotFound && rt.storedID != "":
		if rt.search.owner == "" {
			return &Fault{Cause: causeNotStored}
		}
		return nil
	case isError(status), isOdd(status) && rt.isRoutine() && rt.router.refusesAlone(rt.decode.endpoint):
		return &Fault{CauseStatus, fmt.Errorf("it answered %d %s", status, http.StatusText(status))}
	case status == http.StatusOK && rt.isErrorInDisguise(start):
		return errorInDisguise
	}
	return nil
}

// isError leaves out 501, which is llama.cpp's answer for a route that its model lacks.
func isError(status int) bool {
	return status >= http.StatusInternalServerError && status != http.StatusNotImplemented || status == http.StatusTooManyRequests || status == http.StatusRequestTimeout
}

// isOdd reports whether a status is usually the client's fault, but is also what a server with a wrong key, port or model gives to everyone.
func isOdd(status int) bool {
	return status/100 == 3 || slices.Contains([]int{
		http.StatusUnauthorized, http.StatusForbidden, http.StatusNotFound, http.StatusMethodNotAllowed, http.StatusNotImplemented,
	}, status)
}

// isRoutine reports whether every server for the request should know its route and its model.
func (rt *Route) isRoutine() bool { return rt.kind.HasTokens() && rt.modelLabel() != otherModel }

// refusesAlone counts an odd answer. It reports whether the endpoint keeps giving them while another one serves.
func (p *pool) refusesAlone(e *endpoint) bool {
	const inARow = 3
	p.mu.Lock()
	defer p.mu.Unlock()
	h := &e.health
	if h.oddAnswers++; h.oddAnswers == 1 {
		h.oddSince = time.Now()
	}
	return h.oddAnswers >= inARow && p.hasPeer(e, func(other *endpoint) bool {
		return other.health.oddAnswers == 0 && other.health.servedAt.After(h.oddSince)
	})
}

// isErrorInDisguise is for a piece of a response whose status is good.
func (rt *Route) isErrorInDisguise(piece []byte) bool {
	return answer.HasServerError(piece) || !rt.hasBegun && rt.kind.HasTokens() && answer.IsErrorPage(piece)
}

// Fail ends the present attempt, for a request that will not be tried again.
func (rt *Route) Fail(f *Fault) {
	if rt.decode == nil {
		return
	}
	rt.noteFault(f)
	rt.suspicion.close()
	rt.release(rt.hasBegun)
}

// culprit returns the attempt that a fault is first held against. Only the decode server talks to the prefill server,
// so it reports that server's faults as its own. Once it gets requests without that server, it shows whose they were.
func (rt *Route) culprit(f *Fault) *attempt {
	if rt.prefill != nil && (f.Cause == CauseStatus || f.Cause == CauseTimeout) {
		return rt.prefill
	}
	return rt.decode
}

func (rt *Route) noteFault(f *Fault) {
	if f.Cause == causeNotStored {
		return
	}
	r, a, model := rt.router, rt.culprit(f), rt.modelLabel()
	r.logger.Warn("a request failed on an endpoint", "endpoint", a.endpoint.address, "model", model, "cause", string(f.Cause), "error", f.Err)
	r.metrics.errors.WithLabelValues(model, a.endpoint.address, string(f.Cause)).Inc()
	if rt.isMerelyLong(f) {
		return
	}
	if r.attemptFailed(a, f); !f.isRefusedConnection() {
		rt.suspicion.add(a, f.Cause)
	}
}

// isMerelyLong reports whether a request has timed out on a server that was answering others meanwhile.
func (rt *Route) isMerelyLong(f *Fault) bool {
	return f.Cause == CauseTimeout && !rt.hasBegun && !rt.culprit(f).heardNothing()
}

// noteClientLeft is for a request whose answer has not begun. Clients give up long before first_byte_timeout,
// so this is how most hangs show. It is not logged as a failure, because the client may just be impatient.
func (rt *Route) noteClientLeft() {
	const leastWait = time.Second
	rt.decode.endpoint.abandonedAt.Store(time.Now().UnixNano())
	f := &Fault{Cause: CauseTimeout}
	if a := rt.culprit(f); time.Since(rt.decode.began) >= leastWait && a.heardNothing() {
		rt.router.attemptFailed(a, f)
		rt.suspicion.add(a, f.Cause)
	} else { // the retry, if it is one, has given no opinion
		rt.suspicion.acquit()
	}
}
