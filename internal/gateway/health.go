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
	since    time.Time // when it got its standing
	// timer ends a standing that lasts only for a time.
	timer   *time.Timer
	strikes int
	// timeOut is the length of its latest time out, and 0 once it has served a whole request.
	timeOut time.Duration
	// failedAt is when its latest answer was a failure, whoever's fault that was. It is zero after a good answer.
	failedAt time.Time
	// servedAt is when its latest good answer began.
	servedAt time.Time
	// oddAnswers counts the refusals since then that may be the server's fault, and oddSince is the time of the first.
	oddAnswers int
	oddSince   time.Time
}

type standing uint8

const (
	inGoodStanding standing = iota
	benched                 // it is passed over until another endpoint shows whether the requests are at fault
	takenOut
	dueForTrial // the next request that picks it is its trial
	onTrial     // that request is under way
)

func (h *health) takesRequests() bool {
	return h.standing == inGoodStanding || h.standing == dueForTrial
}

func (h *health) isOut() bool { return h.standing != inGoodStanding && h.standing != benched }

func (h *health) hasJustFailed() bool {
	const remembered = 30 * time.Second
	return time.Since(h.failedAt) < remembered
}

// The methods below need the pool's lock.

func (p *pool) setStanding(e *endpoint, s standing) {
	h := &e.health
	if h.timer != nil {
		h.timer.Stop()
	}
	h.standing, h.since, h.timer = s, time.Now(), nil
	if delete(p.benched, e); s == benched {
		p.benched[e] = true
	}
	p.tellEligibilityChanged()
}

// setStandingFor gives an endpoint one standing now, and another after a time.
func (p *pool) setStandingFor(e *endpoint, now standing, lasts time.Duration, then standing) {
	p.setStanding(e, now)
	h := &e.health
	h.timer = time.AfterFunc(lasts, func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		if h.standing == now {
			p.setStanding(e, then)
		}
	})
}

func (p *pool) forgetHealth(e *endpoint) {
	p.setStanding(e, inGoodStanding)
	e.health = health{}
}

func (p *pool) strike(e *endpoint, cause Cause) {
	h := &e.health
	if h.isOut() || e.reach == absent {
		return
	}
	if h.strikes++; h.strikes >= strikesToTakeOut {
		p.takeOut(e, cause)
	}
}

func (p *pool) takeOut(e *endpoint, cause Cause) {
	h := &e.health
	h.timeOut = min(max(2*h.timeOut, p.config.TakeOutFor), longestTimeOut*p.config.TakeOutFor)
	p.setStandingFor(e, takenOut, h.timeOut, dueForTrial)
	p.logger.Warn("an endpoint keeps failing, and is taken out", "endpoint", e.address, "cause", string(cause), "for", h.timeOut)
}

// takeBack is for an endpoint that has begun a good answer. Until it has finished one, a single failure takes it out again.
func (p *pool) takeBack(e *endpoint) {
	e.health.strikes = strikesToTakeOut - 1
	p.setStanding(e, inGoodStanding)
	p.logger.Info("an endpoint serves again", "endpoint", e.address)
}

// canStandIn reports whether another endpoint could do an endpoint's work. A decode server can do without a prefill server.
func (p *pool) canStandIn(other, e *endpoint) bool {
	return other != e && (p.config.PrefillProfile == "" || roleDecode.suits(other)) && other.catalog.sharesModelWith(&e.catalog)
}

// hasPeer reports whether an endpoint that can stand in for this one passes a test.
func (p *pool) hasPeer(e *endpoint, test func(*endpoint) bool) bool {
	for _, other := range p.endpoints {
		if test(other) && p.canStandIn(other, e) {
			return true
		}
	}
	return false
}

func (p *pool) hasWellPeer(e *endpoint) bool {
	return p.hasPeer(e, func(other *endpoint) bool { return other.isInService() && !other.health.hasJustFailed() })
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
	case e.isInService(), e.reach == reachable && e.health.standing == benched, !p.hasPeer(e, (*endpoint).isInService):
		return stateReady
	case e.reach == silent:
		return stateUnreachable
	}
	return stateTakenOut
}
