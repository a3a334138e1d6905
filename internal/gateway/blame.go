package gateway

import "time"

// A failure may be the request's own fault: llama.cpp answers 500 to some bad requests, and a client may
// give up on an answer that is merely long. So no failure counts without a second opinion from another endpoint.
//
//   - If the request is retried, the retry gives that opinion. A suspicion waits for it.
//   - If it is not, later requests give it. The endpoint is benched, so that the next one goes elsewhere.

// strikesToBench leaves room for two second opinions before an endpoint is taken out.
const strikesToBench = strikesToTakeOut - 2

// A suspicion has the failures of one request that have not been judged.
type suspicion struct {
	pool     *pool
	suspects []suspect
	// verdict runs while the request is being tried again.
	verdict *time.Timer
}

type suspect struct {
	endpoint *endpoint
	cause    Cause
	took     time.Duration
}

func (s *suspicion) add(a *attempt, cause Cause) {
	s.stopWaiting()
	s.suspects = append(s.suspects, suspect{a.endpoint, cause, time.Since(a.began)})
}

// awaitVerdict is for a retry that has begun. A good answer may take minutes, and a server that fails fast would draw
// most requests meanwhile. So a retry has done better as soon as it has lasted clearly longer than the failure took.
func (s *suspicion) awaitVerdict() {
	const margin = time.Second
	if s.stopWaiting(); len(s.suspects) > 0 {
		suspects := s.suspects
		s.verdict = time.AfterFunc(margin+2*suspects[len(suspects)-1].took, func() { s.pool.convict(suspects) })
	}
}

func (s *suspicion) stopWaiting() {
	if s.verdict != nil && !s.verdict.Stop() {
		s.suspects = nil
	}
	s.verdict = nil
}

func (s *suspicion) convict() {
	if s.stopWaiting(); len(s.suspects) > 0 {
		s.pool.convict(s.suspects)
	}
	s.suspects = nil
}

func (s *suspicion) acquit() {
	s.stopWaiting()
	s.suspects = nil
}

// close is for the end of the request. One that has failed on several endpoints is itself at fault.
func (s *suspicion) close() {
	if s.stopWaiting(); len(s.suspects) == 1 {
		s.pool.doubt(s.suspects[0])
	}
	s.suspects = nil
}

func (p *pool) convict(suspects []suspect) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, each := range suspects {
		p.strike(each.endpoint, each.cause)
	}
}

// doubt is for a failure that no retry has judged.
func (p *pool) doubt(s suspect) {
	p.mu.Lock()
	defer p.mu.Unlock()
	e, h := s.endpoint, &s.endpoint.health
	if h.standing != inGoodStanding || !p.hasWellPeer(e) {
		return
	}
	if p.strike(e, s.cause); h.standing == inGoodStanding && h.strikes >= strikesToBench {
		p.setStandingFor(e, benched, p.config.TakeOutFor, inGoodStanding)
	}
}

// judgeBenched needs the lock. It is for an attempt that has ended, and that a benched endpoint might have got.
// If that has failed too, the requests are at fault.
func (p *pool) judgeBenched(a *attempt) {
	for e := range p.benched {
		if a.progress == unanswered || a.began.Before(e.health.since) || !p.canStandIn(a.endpoint, e) {
			continue
		}
		if p.setStanding(e, inGoodStanding); a.progress == failed {
			e.health.strikes = 0
		}
	}
}
