package queue

import (
	"context"
	"maps"
	"slices"

	"github.com/berth-scheduler/berth/engine"
)

// This file decides which waiting requests hold up others.

const (
	// maxPromises is the most waiting requests that have a promise at one time.
	maxPromises = 16
	// maxLookahead is the most requests that one pass considers for a promise, not counting hopeless ones.
	maxLookahead = 64
)

// A lookahead is a pass's search for the requests that wait for other room than those before them.
type lookahead struct {
	considered int
	// classes has those of the requests considered. A later request of such a class competes with an earlier
	// one, unless it is too large for the nodes that are waited for.
	classes uint64
	// The promises so far wait for these.
	nodes  map[*node]bool
	limits map[*queueNode]bool
	// capacities has the distinct capacities of those nodes.
	capacities []amounts
}

// mayNeedPromise reports whether any of some shapes could be the first to wait for its room.
func (p *pass) mayNeedPromise(n *needs) bool {
	l := &p.lookahead
	switch {
	case n.classes == 0 || p.config.backfill() == BackfillAny:
		return false
	case p.config.backfill() == BackfillNone:
		return true
	case len(p.made) == maxPromises || l.considered == maxLookahead:
		return false
	}
	fitsOnWaitedNode := slices.ContainsFunc(l.capacities, func(c amounts) bool { return c.covers(n.largestDemand) })
	return n.classes&^l.classes != 0 || len(l.capacities) > 0 && !fitsOnWaitedNode
}

// considerPromise is for a shape that doesn't fit now.
func (p *pass) considerPromise(s *shape) (visitOutcome, error) {
	j, strict := s.head(), p.config.backfill() == BackfillNone
	limit := j.queue.limitInTheWay(s.total, nil)
	if p.isTooLarge(s) || strict || !p.competes(s, limit) {
		made, err := p.promiseFor(s)
		switch {
		case p.isFatal(err):
			return stillWaits, err
		case s.hopeless:
			return progressed, nil
		case made != nil && len(p.made) < maxPromises:
			p.made = append(p.made, made)
			p.lookahead.waitFor(made, limit, &p.fleet)
			p.promisesChanged()
		}
	}
	p.lookahead.considered++
	p.lookahead.classes |= 1 << s.class.bit
	if strict {
		if p.blocked == nil {
			p.blocked = map[*queueNode]bool{}
		}
		if limit == nil {
			limit = p.queues.root
		}
		p.blocked[limit] = true
	}
	return stillWaits, nil
}

// promiseFor returns nil if there is nothing to promise. It then finds out whether the shape is hopeless.
func (p *pass) promiseFor(s *shape) (*promise, error) {
	j := s.head()
	if i := len(p.made); p.forecastsHold && i < len(p.promises) && p.promises[i].owner == j && p.promises[i].dueIn(p.now) >= 0 {
		return p.promises[i], nil
	}
	p.forecastsHold = false // each later promise rests on this one
	if !p.isTooLarge(s) {
		t := p.newTrial(j.Request)
		if made := t.forecast(j); made != nil || t.err != nil {
			return made, t.err
		}
	}
	if err := p.checkHope(p.ctx, s); err != nil || s.hopeless {
		return nil, err
	}
	return nil, p.checkHopeBesideServices(p.ctx, s)
}

// isTooLarge reports whether plain arithmetic shows that a shape would not fit even in an empty fleet.
func (m *Machine) isTooLarge(s *shape) bool {
	return s.head().queue.limitInTheWay(s.total, func(*queueNode) amounts { return nil }) != nil ||
		!s.eachRoleFits(m.fleet.nodes, wholeRoom)
}

// checkHope marks a shape as hopeless if the real cycle would refuse it even in an empty fleet.
func (m *Machine) checkHope(ctx context.Context, s *shape) error {
	if s.hopeless || s.possibleIn == m.fleet.version+1 {
		return nil
	}
	d, err := m.engine.Schedule(ctx, *s.head().Request, engine.WhatIf(engine.Overlay{WithoutAny: true}), engine.Keeping(engine.Promises{}))
	if d.Refusal != nil {
		m.markHopeless(s, d.Refusal)
	} else if err == nil && s.wakesOn&wakeOnMetrics == 0 {
		s.possibleIn = m.fleet.version + 1
	}
	return err
}

// competes reports whether a shape waits for room that an earlier promise also waits for. The limit is the one in its way, if any.
func (p *pass) competes(s *shape, limit *queueNode) bool {
	l := &p.lookahead
	if limit != nil {
		return l.limits[limit]
	}
	if !slices.ContainsFunc(l.capacities, func(c amounts) bool { return c.covers(s.largestRole().need) }) {
		return false
	}
	if len(l.nodes) == len(p.fleet.nodes) {
		return true
	}
	// Would the filters let it onto one of those nodes, if they were empty?
	r, on := *s.head().Request, map[*job]bool{}
	only := []string{}
	for n := range l.nodes {
		if r.Only == nil || slices.Contains(r.Only, n.id) {
			only = append(only, n.id)
			maps.Copy(on, n.jobs)
		}
	}
	r.Only = only
	var ranking engine.Ranking
	emptied := engine.WhatIf(engine.Overlay{Without: idsOf(slices.Collect(maps.Keys(on)))})
	if p.engine.Rank(p.ctx, r, &ranking, emptied, engine.Keeping(engine.Promises{})) != nil {
		return true
	}
	return slices.ContainsFunc(only, func(id string) bool {
		_, survived := ranking.Total(id)
		return survived
	})
}

// waitFor notes what a new promise waits for: a limit, and the nodes of its place. A promise that
// waits under a limit also waits for a node only if that lacks the room now.
func (l *lookahead) waitFor(p *promise, limit *queueNode, f *fleet) {
	if l.nodes == nil {
		l.nodes, l.limits = map[*node]bool{}, map[*queueNode]bool{}
	}
	if limit != nil {
		l.limits[limit] = true
	}
	for i := range p.placements {
		n := f.byID[p.placements[i].Candidate]
		if n == nil || limit != nil && n.free.covers(p.owner.footprint.takenOnNode(&p.placements[i])) {
			continue
		}
		l.nodes[n] = true
		if !slices.ContainsFunc(l.capacities, func(c amounts) bool { return c.covers(n.capacity) }) {
			l.capacities = append(l.capacities, n.capacity)
		}
	}
}
