package queue

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/berth-scheduler/berth/engine"
)

// This file says who may be preempted, and begins a preemption. victims.go chooses among those who may, and preemptors.go finishes it.

// maxPreemptors is the most requests that may wait for their victims at one time. Every cycle has to heed the room that is kept for each.
const maxPreemptors = 512

// canPreempt reports whether all the work that some shapes of a queue may preempt could be enough for one of them.
func (p *pass) canPreempt(q *queueNode, n *needs) bool {
	if len(q.Preempt) == 0 || n.classes == 0 || len(p.preemptors) >= maxPreemptors {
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
func (p *pass) hasBorrowers(holder *queueNode) bool {
	r := p.currentRoom()
	if r.borrowers == nil {
		r.borrowers = map[string][]*queueNode{}
		for _, q := range p.queues.leaves {
			for _, used := range q.use() {
				if used.milli > q.Quota[used.resource].Milli() {
					r.borrowers[used.resource] = append(r.borrowers[used.resource], q)
				}
			}
		}
	}
	for resource := range holder.Quota {
		if slices.ContainsFunc(r.borrowers[resource], func(q *queueNode) bool { return !holder.contains(q) }) {
			return true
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
	rank   map[*job]int
	exempt exemptions
}

// exemptions counts the jobs that a request could preempt by its priority or its quota, by why they are safe.
type exemptions struct{ notPreemptible, young, yieldedTo, protected int }

// preemptFor begins a preemption, if there are victims without whom the shape's first request is placed.
// It also returns true if a victim has changed during the search, because the pass must then begin again too.
func (p *pass) preemptFor(s *shape) (found bool, err error) {
	j := s.head()
	if j.Request.NeverPreempts {
		return false, nil
	}
	search := &search{trial: p.newTrial(j.Request), preemptor: j, leaving: map[*queueNode]amounts{}}
	search.reclaims = search.reclaimable()
	for victim := range p.preempted {
		for q := victim.queue; q != nil; q = q.parent {
			search.leaving[q] = search.leaving[q].plus(victim.takes)
		}
	}
	for _, other := range inOrder(p.preemptors) { // a promise keeps their room, but filters must also count their members
		if len(other.Request.Labels) > 0 || len(other.Request.Roles) > 0 {
			search.expected = append(search.expected, membersOnly(other))
		}
	}
	best := search.bestPlan()
	if p.isFatal(search.err) {
		return false, search.err
	}
	if best == nil {
		s.whyNoVictims = search.exempt.String()
		return false, nil
	}
	s.whyNoVictims = ""
	p.reindex(s, func() { s.wakesOn |= wakeAlways }) // its next request gets a search, however many have failed
	// An owner may have released a victim meanwhile. If that were preempted, its finished work would wait again.
	p.catchUp(p.now)
	if j.shape != s || slices.ContainsFunc(best.victims, func(victim *job) bool { return p.jobs[victim.ID] != victim || victim.State == StateWaiting }) {
		return true, nil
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

// membersOnly returns a reservation that has the members of a preemptor, and takes no room.
func membersOnly(j *job) engine.Reservation {
	r := engine.Reservation{Request: engine.Request{ID: j.ID, Count: j.Request.Count, Labels: j.Request.Labels}}
	for _, role := range j.Request.Roles {
		r.Request.Roles = append(r.Request.Roles, engine.Role{Name: role.Name, Count: role.Count, Labels: role.Labels})
	}
	for _, on := range j.Kept {
		r.Placements = append(r.Placements, engine.Placement{Candidate: on.Candidate, Count: on.Count, Role: on.Role})
	}
	return r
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
		if s.nodesLack(need) || s.queue.limitInTheWay(amounts{need}, nil) != nil {
			lacking = append(lacking, need.resource)
		}
	}
	if len(lacking) > 0 {
		return lacking
	}
	return demanded
}

// nodesLack reports whether the free room has too little of one kind of resource, whatever it has of the others.
func (s *search) nodesLack(total amount) bool {
	return len(s.roles) > 1 && !s.fleet.mayHave(amounts{total}, nil) || slices.ContainsFunc(s.roles, func(role roleFootprint) bool {
		ofKind := slices.DeleteFunc(slices.Clone(role.need), func(each amount) bool { return kindOf(each.resource) != total.resource })
		return membersOn(s.fleet.nodes, freeRoom, ofKind, role.count) < role.count
	})
}

// keptIn returns what the preemptors in a queue will take, which its use doesn't show yet.
func (m *Machine) keptIn(q *queueNode) (total amounts) {
	for j := range m.preemptors {
		if q.contains(j.queue) {
			total = total.plus(j.footprint.total)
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
			case j.State == StatePreempted:
			case q == s.queue && (!takesLower || j.priority >= s.preemptor.priority):
			case q != s.queue && !s.isBorrowing(j, nil):
			case !j.preemptible:
				s.exempt.notPreemptible++
			case slices.Contains(s.preemptor.YieldedTo, j.ID):
				s.exempt.yieldedTo++
			case s.now.Sub(j.Since) < q.MinRuntime:
				s.exempt.young++
				s.searchAgainAt(j.Since.Add(q.MinRuntime))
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
	if !s.reliefOf(slices.Concat(leaving, jobs)).isEnough() { // no plugin need be asked
		return nil
	}
	slices.SortFunc(jobs, func(a, b *job) int { return cmp.Or(b.Since.Compare(a.Since), cmp.Compare(b.Turn, a.Turn)) })
	if s.config.Protect != nil && len(jobs) > 0 {
		jobs = s.unprotected(jobs)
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

func (s *search) unprotected(jobs []*job) (rest []*job) {
	verdicts, err := s.config.Protect(s.ctx, *s.request, s.rowsOf(jobs))
	for i := 0; err == nil && i < len(jobs); i++ { // a filter that fails protects all
		if !math.IsNaN(verdicts[i]) {
			rest = append(rest, jobs[i])
		}
	}
	// A filter's answer may change with time alone. It is asked less and less often, and not by time after a week.
	const giveUpAfter = 7 * 24 * time.Hour
	waited := s.now.Sub(s.preemptor.Since)
	if s.exempt.protected = len(jobs) - len(rest); s.exempt.protected > 0 && waited < giveUpAfter {
		s.searchAgainAt(s.now.Add(max(waited/8, time.Second)))
	}
	return rest
}

func (m *Machine) searchAgainAt(t time.Time) {
	if m.protectionEnds.IsZero() || t.Before(m.protectionEnds) {
		m.protectionEnds = t
	}
}

// preempt tells a victim to stop. It inherits the list of those that the preemptor has yielded to,
// so that no circle of requests can preempt each other for ever.
func (m *Machine) preempt(victim, by *job) {
	yieldedTo := slices.Concat(victim.YieldedTo, by.YieldedTo, []string{by.ID})
	slices.Sort(yieldedTo)
	m.amend(victim, func(r *Record) {
		r.State, r.By, r.Deadline = StatePreempted, by.ID, m.now.Add(m.config.Grace)
		r.Missing, r.MissingByRole = 0, nil
		r.Preemptions++
		r.YieldedTo = slices.DeleteFunc(slices.Compact(yieldedTo), func(id string) bool { return m.jobs[id] == nil })
	})
	m.emit(victim, Event{Kind: EventPreempted, By: by.ID, Deadline: victim.Deadline})
}
