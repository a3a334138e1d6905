package queue

import (
	"slices"
	"time"
)

// This file tells, without a cycle, that requests cannot start. It may say yes where the cycle
// says no, but never the other way round.

// room is what a pass knows of the room that is open to the next request. It is worked out again after each placement and each promise.
type room struct {
	known bool
	// The pass's promises keep this from a request that would not end within longestWait.
	keptOnNodes  map[*node]amounts
	keptInQueues map[*queueNode]amounts
	longestWait  time.Duration

	changed opening
	// These are nil until they are needed.
	anywhere   *opening
	changedFor map[*class]*opening     // without the nodes that reject the class
	borrowers  map[string][]*queueNode // by resource, the leaves that use more than their quota
}

// An opening is the room on some nodes.
type opening struct {
	nodes []*node
	// hull has a few amounts such that each node's spare room lies within one of them.
	hull []amounts
	// promised has the nodes on which a short request finds more than the spare room.
	promised []*node
}

func (p *pass) currentRoom() *room {
	r := &p.room
	if r.known {
		return r
	}
	p.fleet.refresh()
	*r = room{known: true, changedFor: map[*class]*opening{}}
	if all := slices.Concat(p.firm, p.made); len(all) > 0 {
		onCandidates, inQueues := p.engine.Kept(p.keeping)
		r.keptOnNodes, r.keptInQueues = map[*node]amounts{}, map[*queueNode]amounts{}
		for id, kept := range onCandidates {
			r.keptOnNodes[p.fleet.byID[id]] = amountsOf(kept).withPools()
		}
		for name, kept := range inQueues {
			r.keptInQueues[p.queues.byName[name]] = amountsOf(kept)
		}
		for _, promise := range all {
			r.longestWait = max(r.longestWait, promise.dueIn(p.now))
		}
	}
	for n := range p.changes.nodes {
		p.open(&r.changed, n)
	}
	return r
}

// spareRoom is a node's free room, less what is promised.
func (p *pass) spareRoom(n *node) amounts {
	if kept := p.currentRoom().keptOnNodes[n]; kept != nil {
		return n.free.minus(kept)
	}
	return n.free
}

func (p *pass) open(o *opening, n *node) {
	const largestHull = 32
	if n.closed {
		return
	}
	spare := p.spareRoom(n)
	o.nodes = append(o.nodes, n)
	if p.room.keptOnNodes[n] != nil {
		o.promised = append(o.promised, n)
	}
	if slices.ContainsFunc(o.hull, func(h amounts) bool { return h.covers(spare) }) {
		return
	}
	o.hull = slices.DeleteFunc(o.hull, spare.covers)
	if len(o.hull) < largestHull {
		o.hull = append(o.hull, spare)
	} else {
		o.hull[0] = o.hull[0].most(spare)
	}
}

// anywhere returns the room on all nodes that could take a member of any waiting request.
func (p *pass) anywhere() *opening {
	r := p.currentRoom()
	if r.anywhere != nil {
		return r.anywhere
	}
	var smallest least
	for _, q := range p.queues.leaves {
		smallest = mergeLeast(smallest, q.line.smallest())
	}
	r.anywhere = new(opening)
	for _, n := range p.fleet.nodes {
		if n.free.covers(smallest.demand) {
			p.open(r.anywhere, n)
		}
	}
	return r.anywhere
}

// openingFor returns the room that could make a difference to some shapes of a queue.
func (p *pass) openingFor(q *queueNode, n *needs) *opening {
	wide := n.wakesOn&p.changes.reasons != 0
	for ; q != nil && !wide; q = q.parent {
		wide = p.changes.limits[q]
	}
	if wide {
		return p.anywhere()
	}
	r := p.currentRoom()
	if n.class == nil || n.class.rejected.isEmpty(&p.fleet) {
		return &r.changed
	}
	if r.changedFor[n.class] == nil {
		o := new(opening)
		for _, changed := range r.changed.nodes {
			if !n.class.rejected.has(changed, &p.fleet) {
				p.open(o, changed)
			}
		}
		r.changedFor[n.class] = o
	}
	return r.changedFor[n.class]
}

// mayStart reports whether any of some shapes of a queue could start.
func (p *pass) mayStart(q *queueNode, n *needs) bool {
	if n.wakesOn&wakeAlways != 0 || p.config.backfill() == BackfillNone && n.classes != 0 {
		return true
	}
	o := p.openingFor(q, n)
	return n.either(func(l *least) bool { return p.hasRoom(o, l) && p.isUnderLimits(q, l) })
}

func (p *pass) hasRoom(o *opening, l *least) bool {
	isShort := l.estimate <= p.room.longestWait
	if !slices.ContainsFunc(o.hull, func(h amounts) bool { return h.covers(l.demand) }) &&
		(!isShort || membersOn(o.promised, freeRoom, l.demand, 1) == 0) {
		return false
	}
	if l.members == 1 {
		return true
	}
	room := p.spareRoom
	if isShort {
		room = freeRoom
	}
	return p.fleet.mayHave(l.total, nil) && membersOn(p.anywhere().nodes, room, l.demand, l.members) == l.members
}

func (p *pass) isUnderLimits(q *queueNode, l *least) bool {
	inTheWay := q.limitInTheWay(l.total, func(q *queueNode) amounts {
		if l.estimate <= p.room.longestWait {
			return q.use()
		}
		return q.use().plus(p.room.keptInQueues[q])
	})
	if inTheWay != nil {
		inTheWay.limitHeldBack = true
	}
	return inTheWay == nil
}

// isWorthTrying is mayStart for one shape. It also heeds the nodes that are known to reject the shape.
func (p *pass) isWorthTrying(s *shape) bool {
	q, own := s.head().queue, needsOf(s)
	if !p.mayStart(q, &own) {
		return false
	}
	f := &p.fleet
	switch {
	case s.wakesOn&wakeAlways != 0 || p.config.backfill() == BackfillNone:
		return true
	case len(s.roles) > 1: // the line knows only the least of their demands
		return s.eachRoleFits(f.nodes, freeRoom)
	case s.rejected.isEmpty(f) && s.class.rejected.isEmpty(f):
		return true
	}
	return slices.ContainsFunc(p.openingFor(q, &own).nodes, func(n *node) bool {
		return !s.rejected.has(n, f) && !s.class.rejected.has(n, f) && n.free.covers(s.demand)
	})
}
