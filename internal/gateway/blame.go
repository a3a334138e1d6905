package gateway

import "time"

// An error or a dropped connection may be the request's own fault: llama.cpp answers 500 to some bad requests.
// So such a failure counts against an endpoint only once another endpoint has done better with the same request.

// A suspicion has the failures of one request that have not been judged.
type suspicion struct {
	pool     *pool
	suspects []suspect
	// unprovable is set if the failures say nothing about their endpoints, unless another endpoint succeeds.
	unprovable bool
	// verdict runs while the request is being tried again.
	verdict *time.Timer
}

type suspect struct {
	endpoint *endpoint
	cause    Cause
	took     time.Duration
}

func (s *suspicion) add(a *attempt, cause Cause) {
	s.suspects = append(s.suspects, suspect{a.endpoint, cause, time.Since(a.began)})
}

// awaitVerdict is for a retry that has begun. A good answer may take minutes, and a server that fails fast would draw
// most requests meanwhile. So a retry has done better as soon as it has lasted clearly longer than the failure took.
func (s *suspicion) awaitVerdict() {
	const margin = time.Second
	if suspects := s.suspects; len(suspects) > 0 {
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

// close judges what is left when the request ends. If no other endpoint could be asked, as behind Envoy,
// a failure counts while other endpoints serve their own requests well.
func (s *suspicion) close() {
	if s.stopWaiting(); s.unprovable || len(s.suspects) == 0 {
		return
	}
	p := s.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, each := range s.suspects {
		if p.hasWellPeer(each.endpoint, func(*health) bool { return true }) {
			p.strike(each.endpoint, each.cause)
		}
	}
}

func (p *pool) convict(suspects []suspect) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, each := range suspects {
		p.strike(each.endpoint, each.cause)
	}
}
