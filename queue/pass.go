package queue

import (
	"cmp"
	"context"
	"errors"

	"github.com/berth-scheduler/berth/engine"
)

// A pass goes through the waiting requests once, in the order of their turns. This file has that walk from top to bottom.
type pass struct {
	*Machine
	ctx     context.Context
	changes wake

	// firm has the promises that come before all waiting requests: those of preemptors and of repairs.
	// made has those that the pass has made to waiting requests so far. Both bind the requests that follow.
	firm, made []*promise
	keeping    engine.Promises
	room       room
	lookahead  lookahead

	cursors map[*queueNode]*cursor
	// blocked has the queues in which requests wait behind one that doesn't fit, under BackfillNone.
	blocked map[*queueNode]bool
}

// A cursor is how far a pass has come in one queue's line.
type cursor struct {
	visited        *spot  // where the last one stood then
	next           *shape // the next one that is worth a visit, if known is set
	known          bool
	failedSearches int // for victims
}

type passOutcome uint8

const (
	passFinished  passOutcome = iota
	passRestarted             // a preemption has changed who goes first
	passYielded               // the caller has had enough
)

// A visitOutcome is what came of trying one shape.
type visitOutcome uint8

const (
	stillWaits visitOutcome = iota
	// progressed means that the shape was placed or set aside, so a pass that begins again will not repeat the work.
	progressed
	preempting
)

func (m *Machine) runPass(ctx context.Context, enough func() bool) (outcome passOutcome, err error) {
	for _, old := range m.promises { // their room may now be kept for another, or for nobody
		for _, placement := range old.placements {
			if n := m.fleet.byID[placement.Candidate]; n != nil {
				m.wake.addNode(n)
			}
		}
		m.wake.addLimitsOf(old.queue)
	}
	p := &pass{Machine: m, ctx: ctx, changes: m.wake, cursors: map[*queueNode]*cursor{}}
	m.wake = wake{}
	if m.queues.root.waiting+len(m.degraded) > 0 {
		outcome, err = p.run(enough)
	}
	if outcome != passFinished || err != nil {
		m.wake.putBack(p.changes)
		// The next pass must wake those that this one's promises have held up, and a preemptor must heed them.
		m.promises, m.forecastsHold = withNewer(m.openPromises(), append(p.repairPromises(), p.made...)), false
		return outcome, err
	}
	m.promises, m.forecastsHold = append(p.repairPromises(), p.made...), !m.wake.due
	for _, q := range m.queues.leaves {
		if q.line.wakesOn()&m.wake.reasons&wakeOnArrival != 0 {
			m.wake.due = true
		}
	}
	return passFinished, nil
}

func (p *pass) run(enough func() bool) (passOutcome, error) {
	if outcome, err := p.placePreemptors(enough); outcome != passFinished || err != nil {
		return outcome, err
	}
	if err := p.repairGangs(); err != nil {
		return passFinished, err
	}
	for s := p.nextIn(p.queues.root); s != nil; s = p.nextIn(p.queues.root) {
		c := p.cursors[s.head().queue]
		c.visited, c.known = new(s.spot()), false
		outcome, err := p.visit(s)
		switch {
		case err != nil:
			return passFinished, err
		case outcome == preempting:
			return passRestarted, nil
		case outcome == progressed && enough != nil && enough():
			return passYielded, nil
		}
	}
	return p.sweepForVictims()
}

// nextIn returns the shape whose turn it is among those of a queue and the queues below it, or nil.
func (p *pass) nextIn(q *queueNode) *shape {
	if q.waiting == 0 || p.blocked[q] {
		return nil
	}
	if len(q.children) == 0 {
		return p.nextInLine(q)
	}
	var best *shape
	var bestChild *queueNode
	for _, child := range q.children {
		if s := p.nextIn(child); s != nil && (best == nil || p.compareQueues(child, s, bestChild, best) < 0) {
			best, bestChild = s, child
		}
	}
	return best
}

// compareQueues is the order between two queues that have one parent, each with its next shape.
func (p *pass) compareQueues(a *queueNode, nextOfA *shape, b *queueNode, nextOfB *shape) int {
	if inA, inB := isWithinQuota(nextOfA, a), isWithinQuota(nextOfB, b); inA && !inB {
		return -1
	} else if inB && !inA {
		return 1
	}
	return cmp.Or(cmp.Compare(a.share(&p.fleet), b.share(&p.fleet)), nextFirst(nextOfA.head(), nextOfB.head()))
}

// isWithinQuota reports whether a quota covers a shape: that of its own queue, or of one above it up to top.
func isWithinQuota(s *shape, top *queueNode) bool {
	for q := s.head().queue; q != top.parent; q = q.parent {
		if q.staysWithinQuota(s.total) {
			return true
		}
	}
	return false
}

func (p *pass) nextInLine(q *queueNode) *shape {
	c := p.cursors[q]
	if c == nil {
		c = new(cursor)
		p.cursors[q] = c
	}
	// Others may change the engine during a pass, and that can end the wait of the shape that was next.
	if c.known && (c.next == nil || len(c.next.jobs) > 0) {
		return c.next
	}
	c.next, c.known = p.firstWorthVisit(q, c.visited), true
	for c.next != nil && p.mayHideQuota(c.next) && p.visitIfIdle(c.next) {
		c.visited = new(c.next.spot())
		c.next = p.firstWorthVisit(q, c.visited)
	}
	return c.next
}

func (p *pass) firstWorthVisit(q *queueNode, after *spot) *shape {
	promising := func(n *needs) bool { return p.mayNeedPromise(n) || p.mayStart(q, n) || p.mayPreempt(q, n) }
	return q.line.first(after, promising, func(s *shape) bool {
		own := needsOf(s)
		return p.mayNeedPromise(&own) || p.isWorthTrying(s) || p.mayPreempt(q, &own)
	})
}

// mayHideQuota reports whether a shape that would borrow may stand before one that would not.
// While it is its queue's next shape, the whole queue takes its turn as a borrower.
func (p *pass) mayHideQuota(s *shape) bool {
	q := s.head().queue
	for above := q; above != nil && q.waiting > 1 && q.waiting < p.queues.root.waiting; above = above.parent {
		if above.hasQuotaLeft(nil) && !isWithinQuota(s, above) {
			return true
		}
	}
	return false
}

// visitIfIdle tries a shape out of its turn, in a dry run. It reports whether that has done all that
// a visit would do, which is so if the shape would be neither placed, nor preempt, nor get a promise.
func (p *pass) visitIfIdle(s *shape) bool {
	if p.mustRest(s) {
		return false
	}
	j, isNew := s.head(), s.wakesOn&wakeAlways != 0
	if p.isWorthTrying(s) {
		d, _ := p.engine.Schedule(p.ctx, *j.Request, engine.DryRun(), engine.Keeping(p.keeping)) // the visit will meet an error again
		if d.Refusal == nil {
			return false
		}
		p.learn(s, d.Refusal)
	}
	if p.checkHope(p.ctx, s) == nil && s.hopeless {
		return true
	}
	own := needsOf(s)
	if p.canPreempt(j.queue, &own) && (isNew || p.mayPreempt(j.queue, &own)) {
		p.changes.addQuietly(wakeForVictims) // the visit will not find it new
		return false
	}
	return !p.mayNeedPromise(&own) || p.config.backfill() == BackfillReserve && p.competes(s, j.queue.limitInTheWay(s.total, nil))
}

// visit tries the first request of a shape. If that doesn't fit, it may preempt, or else get a promise.
func (p *pass) visit(s *shape) (visitOutcome, error) {
	if p.mustRest(s) {
		p.rest(s)
		return progressed, nil
	}
	j, at, isNew := s.head(), s.spot(), s.wakesOn&wakeAlways != 0
	if p.isWorthTrying(s) {
		d, err := p.place(j, p.keeping)
		switch {
		case p.isFatal(err):
			return stillWaits, err
		case j.shape != s: // it was placed
			return progressed, nil
		case err != nil:
			p.fail(s, err)
			return progressed, nil
		case d.Refusal != nil:
			p.learn(s, d.Refusal)
		}
	}
	if own := needsOf(s); isNew && p.canPreempt(j.queue, &own) || p.mayPreempt(j.queue, &own) {
		if found, err := p.preemptFor(s); found || err != nil {
			return preempting, err
		}
		p.countFailedSearch(j.queue, at)
	}
	if own := needsOf(s); p.mayNeedPromise(&own) {
		return p.considerPromise(s)
	}
	return stillWaits, nil
}

// place makes a real attempt. If the job is placed, it has left the waiting state when place returns.
func (p *pass) place(j *job, keeping engine.Promises) (engine.Decision, error) {
	d, err := p.options.Place(p.ctx, *j.Request, engine.Keeping(keeping))
	if d.Status == engine.StatusUnschedulable {
		return d, nil
	}
	j.placing = err == nil
	p.catchUp(p.now)
	j.placing = false
	if err == nil {
		p.placed(j)
	}
	return d, err
}

// placed brings the pass up to date with a job that it has started.
func (p *pass) placed(j *job) {
	if len(p.made) < len(p.promises) { // it went ahead of a promise that may not hold any more
		p.forecastsHold = false
	}
	for _, promise := range p.made {
		promise.includeIfEarlier(j)
	}
	for _, c := range p.cursors { // a shape that hides a quota may have lost its room
		c.known = c.known && (c.next == nil || len(c.next.jobs) > 0 && !p.mayHideQuota(c.next))
	}
	if holder := j.queue.quotaHolder(); holder == nil || !holder.hasQuotaLeft(nil) { // its queue may have become a borrower
		p.wake.addQuietly(wakeForVictims)
	}
	p.promisesChanged()
}

// isFatal reports whether an error says nothing about a request, and must end the pass.
func (p *pass) isFatal(err error) bool {
	return err != nil && (p.ctx.Err() != nil || errors.Is(err, engine.ErrClosed))
}
