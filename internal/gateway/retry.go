package gateway

import (
	"context"
	"slices"
)

// maxAttempts also bounds the attempts that the retries setting doesn't count.
const maxAttempts = 16

// Retry is for an attempt that failed before the client was sent anything. It reports whether the route now leads to another attempt.
func (rt *Route) Retry(ctx context.Context, f *Fault) bool {
	r, failedOn := rt.router, rt.decode.endpoint
	if rt.culprit(f) == rt.prefill && r.config.Retries > 0 {
		rt.retryWithoutPrefill(f)
		return true
	}
	if rt.prefillFailed { // it has failed without that server too
		rt.suspicion.acquit()
		rt.prefillFailed = false
	}
	// These failures cost the pool no work, so neither the retries setting nor the budget applies.
	isFree := f.Cause == CauseConnect || f.Cause == causeNotStored
	if !isFree && rt.retries > 0 {
		r.retryBudget.retryFailed()
	}
	if rt.attempts+1 == maxAttempts || !isFree && !rt.mayRetry(f) {
		rt.Fail(f)
		return false
	}
	rt.noteFault(f)
	rt.release(false)
	if rt.attempts++; !isFree {
		rt.retries++
	}
	if !rt.findElsewhere(ctx, failedOn, f) {
		rt.suspicion.close()
		return false
	}
	if f.Cause != causeNotStored {
		r.countRetry(rt.modelLabel(), failedOn)
	}
	rt.suspicion.awaitVerdict()
	return true
}

func (rt *Route) mayRetry(f *Fault) bool {
	r, failedOn := rt.router, rt.decode.endpoint
	switch {
	case rt.retries >= r.config.Retries, failedOn.address == rt.search.owner:
		return false
	case f.Cause == CauseTimeout: // such a retry is dear, and the budget would learn of its failure too late
		return rt.retries == 0 && !rt.isMerelyLong(f)
	case r.retryBudget.allows(rt.retries):
		return true
	}
	// One client's bad requests can use up the budget. That must not cost the others their retries while a part of the pool is well.
	r.mu.RLock()
	defer r.mu.RUnlock()
	return rt.retries == 0 && r.hasWellPeer(failedOn)
}

func (rt *Route) findElsewhere(ctx context.Context, failedOn *endpoint, f *Fault) bool {
	r, s := rt.router, &rt.search
	if !f.isRefusedConnection() { // that endpoint is left out anyway, and may be the one to come back first
		s.tried = append(s.tried, failedOn.address)
	}
	s.shunned = nil
	others, _ := r.eligible(s)
	// Servers that fail fast look idle, so the profile would choose them for every retry.
	if failing := r.justFailedOf(others); len(failing) < len(others) && f.Cause != causeNotStored {
		s.shunned = failing
	}
	// A retry waits for a server to start only if no server has had the request.
	return rt.find(ctx, len(others) > 0 || len(s.tried) == 0) == nil
}

func (p *pool) justFailedOf(addresses []string) []string {
	p.mu.RLock()
	defer p.mu.RUnlock()
	failing := slices.DeleteFunc(slices.Clone(addresses), func(address string) bool {
		e := p.endpoints[address]
		return e == nil || !e.health.hasJustFailed()
	})
	slices.Sort(failing)
	return failing
}

// retryWithoutPrefill has the same decode server do all the work, which shows whose fault it was.
func (rt *Route) retryWithoutPrefill(f *Fault) {
	rt.noteFault(f)
	rt.router.countRetry(rt.modelLabel(), rt.prefill.endpoint)
	rt.releasePrefill(false)
	rt.prefillFailed, rt.splits = true, false
	rt.suspicion.awaitVerdict()
}
