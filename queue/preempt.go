package queue

import (
	"cmp"
	"math"
	"slices"

	"github.com/berth-scheduler/berth/engine"
)

// This file says who may be preempted, and carries a preemption through. victims.go chooses among those who may.

// maxFailedSearches is how many searches for victims may fail in one queue in one pass. After that, only new requests get a search.
const maxFailedSearches = 8

// mayPreempt reports whether any of some shapes of a queue should search for victims again.
func (p *pass) mayPreempt(q *queueNode, n *needs) bool {
	return p.changes.reasons&wakeForVictims != 0 && p.canPreempt(q, n) && p.cursors[q].failedSearches < maxFailedSearches
}

// canPreempt reports whether all the work that some shapes of a queue may preempt could be enough for one of them.
func (p *pass) canPreempt(q *queueNode, n *needs) bool {
	if len(q.Preempt) == 0 || n.classes == 0 {
		return false
	}
	var ofLowerPriority amounts
	hasLower := false
	if slices.Contains(q.Preempt, PreemptLowerPriority) {
		for priority, use := range q.byPriority {
			if priority < int(n.highestPriority) {
				hasLower, ofLowerPriority = true, ofLowerPriority.plus(use.takes)
			}
		}
	}
	for j := range p.preempted {
		ofLowerPriority = ofLowerPriority.plus(j.takes)
	}
	holder := q.quotaHolder()
	p.fleet.refresh()
	return n.either(func(l *least) bool {
		if holder != nil && slices.Contains(q.Preempt, PreemptBorrowers) && holder.hasQuotaLeft(l.total) && p.hasBorrowers(holder) {
			return true
		}
		afterwards := func(q *queueNode) amounts { return q.use().minus(ofLowerPriority) }
		return hasLower && p.fleet.mayHave(l.total, ofLowerPriority) && q.limitInTheWay(l.total, afterwards) == nil
	})
}

// hasBorrowers reports whether a queue outside the holder of a quota is above its own in one of that quota's resources.
func (m *Machine) hasBorrowers(holder *queueNode) bool {
	for _, q := range m.queues.leaves {
		if q.running == 0 || holder.contains(q) {
			continue
		}
		for resource := range holder.Quota {
			if q.use().get(resource) > q.Quota[resource].Milli() {
				return true
			}
		}
	}
	return false
}

// A search looks for victims for one request.
type search struct {
	*trial
	preemptor *job
	// reclaims has the resources that the request may take back from borrowers. It is empty unless the request stays within its quota.
	reclaims []string
	// leaving has, for each queue, what its jobs take that are already preempted.
	leaving map[*queueNode]amounts
	// rank orders the possible victims, the first to go first.
	rank map[*job]int
}

// preemptFor begins a preemption, if there are victims without whom the shape's first request is placed.
func (p *pass) preemptFor(s *shape) (found bool, err error) {
	j := s.head()
	search := &search{trial: p.newTrial(j.Request), preemptor: j, leaving: map[*queueNode]amounts{}}
	search.reclaims = search.reclaimable()
	for victim := range p.preempted {
		for q := victim.queue; q != nil; q = q.parent {
			search.leaving[q] = search.leaving[q].plus(victim.takes)
		}
	}
	best := search.bestPlan()
	if p.isFatal(search.err) {
		return false, search.err
	}
	if best == nil {
		p.cursors[j.queue].failedSearches++
		return false, nil
	}
	p.announce(j)
	p.amend(j, func(r *Record) { r.Victims, r.Kept = idsOf(best.victims), best.placements })
	for _, victim := range best.victims {
		if victim.State != StatePreempted {
			p.preempt(victim, j)
		}
	}
	p.forecastsHold = false
	p.wake.add(wakeForVictims)
	return true, nil
}

// reclaimable returns the resources of the request's quota that it demands. If the free room lacks only some of them, it returns those.
func (s *search) reclaimable() (demanded []string) {
	holder := s.queue.quotaHolder()
	if holder == nil || !slices.Contains(s.queue.Preempt, PreemptBorrowers) || !holder.staysWithinQuota(s.total.plus(s.keptIn(holder))) {
		return nil
	}
	var lacking []string
	for _, need := range s.total {
		if _, listed := holder.Quota[need.resource]; !listed {
			continue
		}
		demanded = append(demanded, need.resource)
		each := amounts{{need.resource, s.demand.get(need.resource)}}
		if membersOn(s.fleet.nodes, freeRoom, each, s.members) < s.members || s.queue.limitInTheWay(amounts{need}, nil) != nil {
			lacking = append(lacking, need.resource)
		}
	}
	if len(lacking) > 0 {
		return lacking
	}
	return demanded
}

// keptIn returns what the preemptors in a queue will take, which its use doesn't show yet.
func (m *Machine) keptIn(q *queueNode) (total amounts) {
	for j := range m.preemptors {
		if q.contains(j.queue) {
			total = total.plus(j.demand.times(membersOf(j.Kept)).byKind())
		}
	}
	return total
}

// isBorrowing reports whether a job uses what its queue has above its quota, once some other use is gone.
// A queue above it that has a quota must be above that too, unless the preemptor is in it as well.
func (s *search) isBorrowing(victim *job, gone map[*queueNode]amounts) bool {
	if len(s.reclaims) == 0 || s.queue.quotaHolder().contains(victim.queue) {
		return false
	}
	return slices.ContainsFunc(s.reclaims, func(resource string) bool {
		for q := victim.queue; !q.contains(s.queue); q = q.parent {
			left := q.use().get(resource) - s.leaving[q].get(resource) - gone[q].get(resource)
			if quota, listed := q.Quota[resource]; listed && left <= quota.Milli() {
				return false
			}
		}
		return victim.takes.get(resource) > 0
	})
}

// allowedByRules returns the jobs that the queues' settings let the request preempt, in no order.
func (s *search) allowedByRules() (allowed []*job) {
	takesLower := slices.Contains(s.queue.Preempt, PreemptLowerPriority)
	for _, q := range s.queues.leaves {
		if q != s.queue && len(s.reclaims) == 0 {
			continue
		}
		for j := range q.jobs {
			switch {
			case j.State == StatePreempted, !j.preemptible, slices.Contains(s.preemptor.YieldedTo, j.ID):
			case q == s.queue && (!takesLower || j.priority >= s.preemptor.priority):
			case q != s.queue && !s.isBorrowing(j, nil):
			case s.now.Sub(j.Since) < q.MinRuntime:
				if ends := j.Since.Add(q.MinRuntime); s.protectionEnds.IsZero() || ends.Before(s.protectionEnds) {
					s.protectionEnds = ends
				}
			default:
				allowed = append(allowed, j)
			}
		}
	}
	return allowed
}

// possibleVictims returns the jobs that may go, the first to go first. Those that are leaving anyway come before all others.
func (s *search) possibleVictims() []*job {
	jobs, leaving := s.allowedByRules(), inOrder(s.preempted)
	relief := s.newRelief()
	for _, j := range slices.Concat(leaving, jobs) {
		relief.add(j)
	}
	if !relief.isEnough() { // no plugin need be asked
		return nil
	}
	slices.SortFunc(jobs, func(a, b *job) int { return cmp.Or(b.Since.Compare(a.Since), cmp.Compare(b.Turn, a.Turn)) })
	if s.config.Protect != nil && len(jobs) > 0 {
		verdicts, err := s.config.Protect(s.ctx, *s.request, s.rowsOf(jobs))
		kept := jobs[:0]
		for i := 0; err == nil && i < len(jobs); i++ { // a filter that fails protects all
			if !math.IsNaN(verdicts[i]) {
				kept = append(kept, jobs[i])
			}
		}
		jobs = kept
	}
	totals := map[*job]float64{}
	if s.config.Victims != nil && len(jobs) > 1 {
		scores, err := s.config.Victims(s.ctx, *s.request, s.rowsOf(jobs))
		for i := 0; err == nil && i < len(jobs); i++ {
			totals[jobs[i]] = scores[i]
		}
	}
	slices.SortStableFunc(jobs, func(a, b *job) int {
		return cmp.Or(cmp.Compare(a.priority, b.priority), cmp.Compare(totals[b], totals[a]))
	})
	return append(leaving, jobs...)
}

// preempt tells a victim to stop. It inherits the list of those that the preemptor has yielded to,
// so that no circle of requests can preempt each other for ever.
func (m *Machine) preempt(victim, by *job) {
	yieldedTo := slices.Concat(victim.YieldedTo, by.YieldedTo, []string{by.ID})
	slices.Sort(yieldedTo)
	m.amend(victim, func(r *Record) {
		r.State, r.By, r.Deadline, r.Missing = StatePreempted, by.ID, m.now.Add(m.config.Grace), 0
		r.Preemptions++
		r.YieldedTo = slices.DeleteFunc(slices.Compact(yieldedTo), func(id string) bool { return m.jobs[id] == nil })
	})
	m.emit(victim, Event{Kind: EventPreempted, By: by.ID, Deadline: victim.Deadline})
}

// victimsLeft returns those of a preemptor's victims that still have their room.
func (m *Machine) victimsLeft(preemptor *job) []string {
	return slices.DeleteFunc(slices.Clone(preemptor.Victims), func(id string) bool { return !m.preempted[m.jobs[id]] })
}

// keptForPreemptors returns a promise for each preemptor but one.
func (m *Machine) keptForPreemptors(except *job) (promises []*promise) {
	for _, j := range inOrder(m.preemptors) {
		if j != except {
			p := m.newPromise(j, j.Request, j.Kept, atOnce)
			p.after = m.victimsLeft(j)
			promises = append(promises, p)
		}
	}
	return promises
}

// placePreemptors gives the preemptors the first chance at all room. One whose victims are
// gone, and that still doesn't fit, becomes an ordinary waiting request again.
func (p *pass) placePreemptors() error {
	for _, j := range inOrder(p.preemptors) {
		if !p.preemptors[j] {
			continue
		}
		p.fleet.refresh()
		mustFit, members := len(p.victimsLeft(j)) == 0, membersOf(j.Kept)
		if mustFit || p.changes.reasons&wakeOnRelease != 0 && membersOn(p.fleet.nodes, freeRoom, j.demand, members) == members {
			if _, err := p.place(j, forEngine(p.keptForPreemptors(j))); p.isFatal(err) {
				return err
			}
		}
		placeIsGone := slices.ContainsFunc(j.Kept, func(on engine.Placement) bool {
			n := p.fleet.byID[on.Candidate]
			return n == nil || n.closed
		})
		if p.preemptors[j] && (mustFit || placeIsGone) {
			p.amend(j, func(r *Record) { r.Victims, r.Kept = nil, nil })
		}
	}
	p.absorbChanges()
	p.firm = p.keptForPreemptors(nil)
	p.promisesChanged()
	return nil
}

// absorbChanges takes over what has changed since the pass began. That is right only before the pass has visited any line.
func (p *pass) absorbChanges() {
	p.wake.putBack(p.changes)
	p.changes, p.wake = p.wake, wake{}
}
