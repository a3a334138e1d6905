package queue

import (
	"slices"

	"github.com/berth-scheduler/berth/engine"
)

// This file has the requests that wait for their victims to leave.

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
func (p *pass) placePreemptors(enough func() bool) (passOutcome, error) {
	for _, j := range inOrder(p.preemptors) {
		if !p.preemptors[j] {
			continue
		}
		if err := p.placePreemptor(j); err != nil {
			return passFinished, err
		}
		if !p.preemptors[j] && enough != nil && enough() {
			return passYielded, nil
		}
	}
	p.absorbChanges()
	p.firm = p.keptForPreemptors(nil)
	p.promisesChanged()
	return passFinished, nil
}

func (p *pass) placePreemptor(j *job) error {
	p.fleet.refresh()
	mustFit := len(p.victimsLeft(j)) == 0
	if mustFit || p.changes.reasons&(wakeOnRelease|wakeAlways) != 0 && p.mayFitEarly(j) {
		// It may go wherever there is room, but it keeps off what is promised to others while it can.
		others, open := p.keptForPreemptors(j), p.openPromises()
		_, err := p.place(j, forEngine(slices.Concat(others, open)))
		if !p.isFatal(err) && p.preemptors[j] && mustFit && len(open) > 0 {
			_, err = p.place(j, forEngine(others))
		}
		if p.isFatal(err) {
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
	return nil
}

// mayFitEarly reports whether a change could let a preemptor start before its victims have left.
func (p *pass) mayFitEarly(j *job) bool {
	helps := p.changes.reasons&wakeAlways != 0 || j.queue.sharesLimitWith(j.queue) // under a limit, a release anywhere may help
	for n := range p.changes.nodes {
		helps = helps || n.free.covers(j.footprint.demand)
	}
	return helps && j.footprint.eachRoleFits(p.fleet.nodes, freeRoom)
}

// absorbChanges takes over what has changed since the pass began. That is right only before the pass has visited any line.
func (p *pass) absorbChanges() {
	p.wake.putBack(p.changes)
	p.changes, p.wake = p.wake, wake{}
}
