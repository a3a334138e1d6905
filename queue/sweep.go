package queue

import "time"

// A search for victims looks at all the work that may be preempted, so one that keeps failing is dear. This file bounds that cost.
//
// After a change, only a queue's first requests search again. If too many of those fail, a sweep
// gives the rest their searches, a few at a time. A request that is new always gets one.

const sweepEvery = 5 * time.Second

// A sweep is how far the put-off searches of one queue have come.
type sweep struct {
	// rounds is how often it must still reach the end of the line. It is 0 if there is no sweep.
	rounds int
	after  *spot // that of the last one to search, or nil at the front
}

// maxFailedSearches is how many searches may fail in one queue in one pass. The more work runs, the fewer they are.
func (m *Machine) maxFailedSearches() int {
	const most, jobsLookedAt = 8, 16_384
	return min(max(jobsLookedAt/max(m.queues.root.running, 1), 1), most)
}

// mayPreempt reports whether any of some shapes of a queue should search for victims again.
func (p *pass) mayPreempt(q *queueNode, n *needs) bool {
	return p.changes.reasons&wakeForVictims != 0 && p.cursors[q].failedSearches < p.maxFailedSearches() && p.canPreempt(q, n)
}

func (p *pass) countFailedSearch(q *queueNode, at spot) {
	c, s := p.cursors[q], &q.sweep
	if c.failedSearches++; c.failedSearches != p.maxFailedSearches() || p.changes.reasons&wakeForVictims == 0 {
		return
	}
	if s.rounds == 0 {
		*s = sweep{rounds: 1, after: &at}
	} else { // those that it has passed need another search too
		s.rounds = 2
	}
}

// sweepForVictims is the last step of a pass.
func (p *pass) sweepForVictims() (passOutcome, error) {
	for _, q := range p.queues.leaves {
		for failed := 0; q.sweep.rounds > 0 && p.changes.reasons&wakeForSweep != 0 && failed < p.maxFailedSearches(); {
			can := func(n *needs) bool { return p.canPreempt(q, n) }
			s := q.line.first(q.sweep.after, can, func(s *shape) bool { return can(new(needsOf(s))) })
			if s == nil {
				q.sweep = sweep{rounds: q.sweep.rounds - 1}
				continue
			}
			at := s.spot()
			if found, err := p.preemptFor(s); found || err != nil {
				return passRestarted, err
			}
			q.sweep.after, failed = &at, failed+1
		}
		if q.sweep.rounds > 0 && p.sweepAt.IsZero() {
			p.sweepAt = p.now.Add(sweepEvery)
		}
	}
	return passFinished, nil
}
