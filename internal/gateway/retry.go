package gateway

import (
	"context"
	"fmt"
	"net/http"

	"golang.org/x/time/rate"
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

// maxAttempts also bounds the attempts that the retries setting doesn't count.
const maxAttempts = 16

// A budget limits retries that fail too. A retry that succeeds is free, because the pool does the work only once.
// Errors have a budget apart from the other faults, so that a flood of bad requests cannot use up the retries that a crash needs.
type budget struct{ errors, others *rate.Limiter }

func newBudget() budget {
	const perSecond, atOnce = 5, 20
	return budget{rate.NewLimiter(perSecond, atOnce), rate.NewLimiter(perSecond, atOnce)}
}

func (b budget) of(cause Cause) *rate.Limiter {
	if cause == CauseStatus {
		return b.errors
	}
	return b.others
}

// FaultOf returns nil for a status that is the request's rightful answer, even if that is a refusal.
func (rt *Route) FaultOf(status int) *Fault {
	switch {
	case status == http.StatusNotFound && rt.storedID != "" && rt.search.owner == "":
		return &Fault{Cause: causeNotStored}
	case status == http.StatusNotImplemented: // llama.cpp's answer for a route that its model lacks
		return nil
	case status >= http.StatusInternalServerError, status == http.StatusTooManyRequests, status == http.StatusRequestTimeout,
		status == http.StatusUnauthorized && rt.APIKey() != "":
		return &Fault{CauseStatus, fmt.Errorf("it answered %d %s", status, http.StatusText(status))}
	}
	return nil
}

// Fail ends the present attempt, for a request that will not be tried again.
func (rt *Route) Fail(f *Fault) {
	if rt.decode == nil {
		return
	}
	if rt.prefill != nil && mayBePrefills(f) {
		rt.noteFault(rt.prefill, f, false)
	}
	rt.noteFault(rt.decode, f, rt.status != 0 || f.Cause == CauseTimeout)
	rt.release(f.Cause != CauseDropped || rt.status == 0)
}

// mayBePrefills reports whether a fault may be that of the prefill server, which only the decode server talks to.
func mayBePrefills(f *Fault) bool { return f.Cause == CauseStatus || f.Cause == CauseTimeout }

func (rt *Route) noteFault(a *attempt, f *Fault, certain bool) {
	if f.Cause == causeNotStored {
		return
	}
	r, model := rt.router, rt.modelLabel()
	r.logger.Warn("a request failed on an endpoint", "endpoint", a.endpoint.address, "model", model, "cause", string(f.Cause), "error", f.Err)
	r.metrics.errors.WithLabelValues(model, a.endpoint.address, string(f.Cause)).Inc()
	rt.suspicion.stopWaiting()
	if !certain && f.Cause != CauseConnect {
		rt.suspicion.add(a, f.Cause)
	}
	r.attemptFailed(a, f, certain)
}

// Retry is for an attempt that failed before the client was sent anything. It reports whether the route now leads to another attempt.
func (rt *Route) Retry(ctx context.Context, f *Fault) bool {
	if rt.prefill != nil && mayBePrefills(f) && rt.router.config.Retries > 0 {
		rt.retryWithoutPrefill(f)
		return true
	}
	if rt.prefillFailed { // it has failed without that server too
		rt.suspicion.acquit()
		rt.prefillFailed = false
	}
	failed := rt.decode.endpoint.address
	rt.Fail(f)
	if rt.attempts++; !rt.mayRetry(f, failed) {
		return false
	}
	if f.Cause != CauseConnect { // that endpoint is left out anyway, and may be the one to come back first
		rt.search.tried = append(rt.search.tried, failed)
	}
	if rt.find(ctx, rt.waitForRetry(f)) != nil {
		return false
	}
	if f.Cause != causeNotStored {
		rt.router.metrics.retries.WithLabelValues(rt.modelLabel(), failed).Inc()
	}
	rt.suspicion.awaitVerdict()
	return true
}

func (rt *Route) mayRetry(f *Fault, failed string) bool {
	if f.Cause == CauseConnect || f.Cause == causeNotStored { // these cost the pool no work
		return rt.attempts < maxAttempts
	}
	left := rt.router.budget.of(f.Cause)
	if rt.retries > 0 {
		left.Allow() // a retry has failed, which is what spends the budget
	}
	rt.suspicion.unprovable = rt.retries > 0 || left.Tokens() < 1
	rt.retries++
	return rt.retries <= rt.router.config.Retries && rt.attempts < maxAttempts && left.Tokens() >= 1 && failed != rt.search.owner
}

// waitForRetry reports whether a retry should wait for room. It waits for a server to start only if no server has had the request.
func (rt *Route) waitForRetry(f *Fault) bool {
	addresses, _ := rt.router.eligible(&rt.search)
	return len(addresses) > 0 || f.Cause == CauseConnect && len(rt.search.tried) == 0
}

// retryWithoutPrefill has the same decode server do all the work, which shows whose fault it was.
func (rt *Route) retryWithoutPrefill(f *Fault) {
	rt.noteFault(rt.prefill, f, false)
	rt.router.metrics.retries.WithLabelValues(rt.modelLabel(), rt.prefill.endpoint.address).Inc()
	rt.releasePrefill(true)
	rt.prefillFailed, rt.splits = true, false
	rt.suspicion.awaitVerdict()
}
