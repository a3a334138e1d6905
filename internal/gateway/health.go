package gateway

import "time"

// This file takes an endpoint out when its real answers are bad, and tries it again later. blame.go decides which failures count.

const (
	// An endpoint is taken out after so many failures without a good answer between them.
	strikesToTakeOut = 5
	// Each failed trial doubles the time out, up to this many times take_out_for.
	longestTimeOut = 6
)

// health is guarded by the pool's mutex.
type health struct {
	standing standing
	strikes  int
	// timeOut is the length of its latest time out, and 0 once it has served a whole request.
	timeOut time.Duration
	timer   *time.Timer

	// lastFailed is set if its latest answer was a failure, whoever's fault that was.
	lastFailed bool
	// lastDelay is how long its latest good answer took to begin. It is 0 if there has been none.
	lastDelay time.Duration
}

type standing uint8

const (
	inGoodStanding standing = iota
	takenOut
	dueForTrial // the next request that picks it is its trial
	onTrial     // that request is under way
)

func (h *health) takesRequests() bool {
	return h.standing == inGoodStanding || h.standing == dueForTrial
}

func (h *health) reset() {
	if h.timer != nil {
		h.timer.Stop()
	}
	*h = health{}
}

// The methods below need the pool's lock.

func (p *pool) setStanding(e *endpoint, s standing) {
	e.health.standing = s
	p.tellEligibilityChanged()
}

func (p *pool) setLastFailed(e *endpoint, failed bool) {
	if e.health.lastFailed != failed {
		e.health.lastFailed = failed
		p.tellEligibilityChanged()
	}
}

func (p *pool) strike(e *endpoint, cause Cause) {
	h := &e.health
	if h.standing != inGoodStanding || e.reach == absent {
		return
	}
	if h.strikes++; h.strikes >= strikesToTakeOut {
		p.takeOut(e, cause)
	}
}

func (p *pool) takeOut(e *endpoint, cause Cause) {
	h := &e.health
	h.timeOut = min(max(2*h.timeOut, p.config.TakeOutFor), longestTimeOut*p.config.TakeOutFor)
	p.setStanding(e, takenOut)
	p.logger.Warn("an endpoint keeps failing, and is taken out", "endpoint", e.address, "cause", string(cause), "for", h.timeOut)
	if h.timer != nil {
		h.timer.Stop()
	}
	h.timer = time.AfterFunc(h.timeOut, func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		if h.standing == takenOut {
			p.setStanding(e, dueForTrial)
		}
	})
}

// takeBack is for an endpoint that has begun a good answer. Until it has finished one, a single failure takes it out again.
func (p *pool) takeBack(e *endpoint) {
	e.health.strikes = strikesToTakeOut - 1
	p.setStanding(e, inGoodStanding)
	p.logger.Info("an endpoint serves again", "endpoint", e.address)
}

// hasWellPeer reports whether another endpoint with the same models is in service, has not just failed, and passes a test.
func (p *pool) hasWellPeer(e *endpoint, test func(*health) bool) bool {
	for _, other := range p.endpoints {
		if other != e && other.isInService() && !other.health.lastFailed && test(&other.health) && other.catalog.sharesModelWith(&e.catalog) {
			return true
		}
	}
	return false
}

// The states of an endpoint, as the metrics show them.
const (
	stateReady       = "ready"
	stateUnreachable = "unreachable"
	stateTakenOut    = "taken_out"
)

// stateOf counts an endpoint as ready if it is the last resort for its models, because it then gets requests.
func (p *pool) stateOf(e *endpoint) string {
	switch {
	case !e.isPresent():
		return stateUnreachable
	case e.isInService() || !p.hasWellPeer(e, func(*health) bool { return true }):
		return stateReady
	case e.reach == silent:
		return stateUnreachable
	}
	return stateTakenOut
}
