package queue

import (
	"iter"
	"slices"
	"sort"

	"github.com/berth-scheduler/berth/engine"
)

// A trial asks whether a request would be placed if some running jobs were gone. The real cycle gives
// every yes. Plain arithmetic on the room gives most noes, which saves their cycles.
type trial struct {
	*pass
	request *engine.Request
	queue   *queueNode
	*footprint
	fitNow []int // for each role, how many members the free room holds, up to the role's count
	// expected has members that filters should count, although they are not there yet.
	expected []engine.Reservation
	// err is the first error of a cycle. After it, nothing fits.
	err error
}

func (p *pass) newTrial(r *engine.Request) *trial {
	t := &trial{pass: p, request: r, queue: p.queues.of(r), footprint: p.footprintOf(r)}
	p.fleet.refresh()
	for _, role := range t.roles {
		t.fitNow = append(t.fitNow, membersOn(p.fleet.nodes, freeRoom, role.need, role.count))
	}
	return t
}

// placeWithout returns where the request would go, or nil.
func (t *trial) placeWithout(gone []*job) []engine.Placement {
	if t.err != nil || !t.reliefOf(gone).isEnough() {
		return nil
	}
	d, err := t.engine.Schedule(t.ctx, *t.request, engine.WhatIf(engine.Overlay{Without: idsOf(gone), With: t.expected}), engine.Keeping(t.keeping))
	t.err, t.trialReadMetrics = err, t.trialReadMetrics || d.Refusal != nil && d.Refusal.ReadMetrics
	return d.Placements
}

// firstRoomAmong takes jobs away until there is room enough, and returns the last of them. The place is nil if the cycle still refuses.
// The cycle is told only of the jobs whose room is of use, because a what-if costs more with each job.
func (t *trial) firstRoomAmong(jobs iter.Seq[*job]) (last *job, place []engine.Placement) {
	r, gone := t.newRelief(), []*job{}
	for last = range jobs {
		gone = append(gone, last)
		if r.add(last); r.isEnough() {
			return last, t.placeWithout(slices.DeleteFunc(gone, r.isOfNoUse))
		}
	}
	return nil, nil
}

// fewestToGo returns how many jobs from the start of a list must go, and where the request would then be. The place is nil if all are too few.
func (t *trial) fewestToGo(jobs []*job) (count int, place []engine.Placement) {
	r := t.newRelief()
	for ; count < len(jobs) && (count == 0 || !r.isEnough()); count++ {
		r.add(jobs[count])
	}
	if count == 0 || !r.isEnough() {
		return 0, nil
	}
	// Room alone is usually all that matters. If plugins want more, the step doubles until they are content.
	tooFew := count - 1
	for step := 1; ; step *= 2 {
		count = min(tooFew+step, len(jobs))
		if place = t.placeWithout(jobs[:count]); place != nil {
			break
		}
		if count == len(jobs) || t.err != nil {
			return 0, nil
		}
		tooFew = count
	}
	sort.Search(count-tooFew-1, func(i int) bool {
		fewer := tooFew + 1 + i
		found := t.placeWithout(jobs[:fewer])
		if found != nil {
			count, place = fewer, found
		}
		return found != nil
	})
	return count, place
}

// A relief adds up the room that jobs would free.
type relief struct {
	*trial
	onNodes  map[*node]amounts // the free room of the nodes that have changed
	inQueues map[*queueNode]amounts
	fit      []int // by role
}

func (t *trial) newRelief() *relief {
	return &relief{trial: t, onNodes: map[*node]amounts{}, inQueues: map[*queueNode]amounts{}, fit: slices.Clone(t.fitNow)}
}

// reliefOf stops at the first jobs that are enough.
func (t *trial) reliefOf(jobs []*job) *relief {
	r := t.newRelief()
	for i := 0; i < len(jobs) && !r.isEnough(); i++ {
		r.add(jobs[i])
	}
	return r
}

func (r *relief) add(jobs ...*job) { r.change(jobs, amounts.plus) }

// takeBack is for jobs that were added.
func (r *relief) takeBack(jobs ...*job) { r.change(jobs, amounts.minus) }

func (r *relief) change(jobs []*job, combine func(a, b amounts) amounts) {
	for _, j := range jobs {
		for i := range j.placements {
			n := r.fleet.byID[j.placements[i].Candidate]
			if n == nil || n.closed {
				continue
			}
			before, changed := r.onNodes[n]
			if !changed {
				before = n.free
			}
			r.onNodes[n] = combine(before, j.footprint.takenOnNode(&j.placements[i]))
			for k, role := range r.roles {
				r.fit[k] += r.onNodes[n].holds(role.need, role.count) - before.holds(role.need, role.count)
			}
		}
		for q := r.queue; q != nil; q = q.parent {
			if len(q.Limit) > 0 && q.contains(j.queue) {
				r.inQueues[q] = combine(r.inQueues[q], j.takes)
			}
		}
	}
}

// isOfNoUse is for a job that was added.
func (r *relief) isOfNoUse(j *job) bool {
	hasRoom := func(on engine.Placement) bool { return r.membersIn(r.onNodes[r.fleet.byID[on.Candidate]]) > 0 }
	return !r.queue.sharesLimitWith(j.queue) && !slices.ContainsFunc(j.placements, hasRoom)
}

func (r *relief) isEnough() bool {
	for k, role := range r.roles {
		if r.fit[k] < role.count {
			return false
		}
	}
	return r.queue.limitInTheWay(r.total, func(q *queueNode) amounts { return q.use().minus(r.inQueues[q]) }) == nil
}
