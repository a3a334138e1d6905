package gateway

import "time"

// An attempt is one request's stay on one endpoint. It has a reservation there.
type attempt struct {
	id       string // of the reservation
	endpoint *endpoint
	began    time.Time
	// wasOut is set if the endpoint was taken out when the attempt began. The attempt is then its trial, or it was the last resort.
	wasOut, isTrial bool
	progress        progress
}

type progress uint8

const (
	unanswered progress = iota // or answered with a refusal that is the client's due
	answering
	failed
)

// begin is for a reservation that has just been made, which keeps the endpoint in the pool.
func (p *pool) begin(id, address string) *attempt {
	p.mu.Lock()
	defer p.mu.Unlock()
	e := p.endpoints[address]
	a := &attempt{id: id, endpoint: e, began: time.Now(), wasOut: e.health.isOut(), isTrial: e.health.standing == dueForTrial}
	if a.isTrial {
		p.setStanding(e, onTrial)
	}
	return a
}

// heardNothing reports whether the endpoint has sent nothing to anyone since the attempt began.
func (a *attempt) heardNothing() bool { return a.endpoint.heardAt.Load() <= a.began.UnixNano() }

func (p *pool) answerBegan(a *attempt) {
	p.mu.Lock()
	defer p.mu.Unlock()
	e := a.endpoint
	a.progress, a.isTrial = answering, false
	e.health.failedAt, e.health.servedAt, e.health.oddAnswers = time.Time{}, time.Now(), 0
	if a.wasOut && e.health.isOut() {
		p.takeBack(e)
	}
}

// attemptFailed does what needs no judgment of whose fault it was.
func (p *pool) attemptFailed(a *attempt, f *Fault) {
	p.mu.Lock()
	defer p.mu.Unlock()
	e, wasTrial := a.endpoint, a.isTrial
	a.progress, a.isTrial, e.health.failedAt = failed, false, time.Now()
	if f.isRefusedConnection() { // the next scrape that reaches it takes it back
		p.setReach(e, absent, f.Err)
	} else if wasTrial && e.health.standing == onTrial {
		p.takeOut(e, f.Cause)
	}
}

// end gives up the reservation. If the server may never have read the prompt, it is aborted, so that plugins don't take the prompt to be cached there.
func (p *pool) end(a *attempt, promptWasRead bool) {
	p.noteEnd(a)
	release := p.engine.Abort
	if promptWasRead {
		release = p.engine.Release
	}
	_ = release(a.id) // fails only once the engine is closed
	p.mu.Lock()
	defer p.mu.Unlock()
	p.removeIfDrained(a.endpoint.address)
}

func (p *pool) noteEnd(a *attempt) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch h := &a.endpoint.health; {
	case a.progress == answering && !h.isOut():
		h.strikes, h.timeOut = 0, 0
	case a.isTrial && h.standing == onTrial: // it has shown nothing
		p.setStanding(a.endpoint, dueForTrial)
	}
	p.judgeBenched(a)
}
