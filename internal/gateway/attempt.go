package gateway

import "time"

// An attempt is one request's stay on one endpoint. It has a reservation there.
type attempt struct {
	id       string // of the reservation
	endpoint *endpoint
	began    time.Time
	// wasOut is set if the endpoint was taken out when the attempt began. The attempt is then its trial, or it was the last resort.
	wasOut, isTrial bool
	// good is set once a good answer has begun, and cleared if it breaks off.
	good bool
}

// begin is for a reservation that has just been made, which keeps the endpoint in the pool.
func (p *pool) begin(id, address string) *attempt {
	p.mu.Lock()
	defer p.mu.Unlock()
	e := p.endpoints[address]
	a := &attempt{id: id, endpoint: e, began: time.Now(), wasOut: e.health.standing != inGoodStanding, isTrial: e.health.standing == dueForTrial}
	if a.isTrial {
		p.setStanding(e, onTrial)
	}
	return a
}

func (p *pool) answerBegan(a *attempt) {
	p.mu.Lock()
	defer p.mu.Unlock()
	e := a.endpoint
	a.good, a.isTrial, e.health.lastDelay = true, false, time.Since(a.began)
	p.setLastFailed(e, false)
	if a.wasOut && e.health.standing != inGoodStanding {
		p.takeBack(e)
	}
}

// attemptFailed notes a failure. It counts as a strike only if it is certainly the endpoint's fault.
func (p *pool) attemptFailed(a *attempt, f *Fault, certain bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	e, wasTrial := a.endpoint, a.isTrial
	a.good, a.isTrial = false, false
	p.setLastFailed(e, true)
	switch {
	case f.Cause == CauseConnect: // the next scrape that reaches it takes it back
		p.setReach(e, absent, f.Err)
	case wasTrial && e.health.standing == onTrial:
		p.takeOut(e, f.Cause)
	case certain:
		p.strike(e, f.Cause)
	}
}

// seemsHung is for an attempt whose client has left without an answer. Clients give up long before
// first_byte_timeout, so this is how most hangs show. A client that is merely impatient doesn't make it true.
func (p *pool) seemsHung(a *attempt) bool {
	const leastWait = time.Second
	waited := time.Since(a.began)
	if waited < leastWait || a.endpoint.heardAt.Load() > a.began.UnixNano() {
		return false
	}
	p.mu.RLock()
	defer p.mu.RUnlock()
	return p.hasWellPeer(a.endpoint, func(h *health) bool { return h.lastDelay > 0 && h.lastDelay < waited/2 })
}

// end gives up the reservation. After a failure it is aborted, so that plugins don't take the prompt to be cached there.
func (p *pool) end(a *attempt, failed bool) {
	release := p.engine.Release
	if failed {
		release = p.engine.Abort
	}
	_ = release(a.id) // fails only once the engine is closed
	p.mu.Lock()
	defer p.mu.Unlock()
	switch h := &a.endpoint.health; {
	case a.good && h.standing == inGoodStanding:
		h.strikes, h.timeOut = 0, 0
	case a.isTrial && h.standing == onTrial: // it has shown nothing
		p.setStanding(a.endpoint, dueForTrial)
	}
	p.removeIfDrained(a.endpoint.address)
}
