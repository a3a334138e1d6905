package queue

import (
	"crypto/sha256"
	"encoding/json"
	"math/big"
	"slices"
	"time"

	"github.com/berth-scheduler/berth/engine"
)

// A shape is the waiting requests that differ only in their ids. Only the first of them is tried.
type shape struct {
	key   digest
	jobs  []*job // in order
	bytes int    // of each request

	*footprint
	class  *class
	tenant *tenant // nil unless tenants take turns

	// What the latest tries have shown. The line's summaries depend on the first two, so change those through Machine.reindex.
	wakesOn  wakeReasons
	hopeless bool // it would not fit even in an empty fleet
	// heldBackByOthers is set if it is hopeless, and the loss of a candidate might change that.
	heldBackByOthers bool
	// heldBackByServices is set if it is hopeless only because of outside work that lasts.
	heldBackByServices bool
	// possibleIn is one more than the version of the fleet in which it was last found not to be hopeless.
	possibleIn int
	// reason is the text of its latest refusal.
	reason        string
	heldByPromise bool // in that refusal
	// whyNoVictims is set while its latest search for victims has failed.
	whyNoVictims string
	rejected     rejections

	// A shape whose decision ended in an error is out of its line until it is tried again. So is one that rests.
	failure  error
	failures int
	retryAt  time.Time
	// restsUntil is set after a refusal that took a long search.
	restsUntil time.Time
}

type digest [16]byte

func digestOf(r *engine.Request) (d digest, bytes int) {
	spelled, _ := json.Marshal(r) // a valid request can always be spelled
	whole := sha256.Sum256(spelled)
	return digest(whole[:len(d)]), len(spelled)
}

// shapeKey keeps only one thing of the id: whether it sends the request to a canary, which may well decide otherwise.
func (m *Machine) shapeKey(r *engine.Request) (key digest, bytes int) {
	anonymous := *r
	anonymous.ID = m.engine.CanaryFor(r)
	return digestOf(&anonymous)
}

func (s *shape) head() *job { return s.jobs[0] }

func (m *Machine) addWaiting(j *job) {
	j.queue.inOrder.Add(j)
	j.queue.countWaiting(+1)
	m.wake.due = true
	if len(j.Kept) > 0 {
		m.preemptors[j] = true
		return
	}
	key, bytes := m.shapeKey(j.Request)
	s := m.shapes[key]
	if s == nil {
		s = &shape{key: key, bytes: bytes, footprint: j.footprint, class: m.classes.join(j.Request, m.engine.CanaryFor(j.Request)), tenant: m.joinTenant(j), wakesOn: wakeAlways}
		m.shapes[key] = s
	}
	j.shape, j.footprint = s, s.footprint
	m.waitingBytes += bytes
	at, _ := slices.BinarySearchFunc(s.jobs, j, nextFirst)
	if at > 0 {
		s.jobs = slices.Insert(s.jobs, at, j)
		return
	}
	m.reindex(s, func() { s.jobs = slices.Insert(s.jobs, 0, j) })
}

func (m *Machine) removeWaiting(j *job) {
	j.queue.inOrder.Remove(j)
	j.queue.countWaiting(-1)
	if !j.placing { // it may have held up others
		m.wake.add(wakeForVictims)
	}
	s := j.shape
	if s == nil {
		delete(m.preemptors, j)
		m.roomFreed(j.queue, j.Kept)
		return
	}
	j.shape = nil
	if j.placing {
		m.tenants.sendToBack(s.tenant)
	}
	m.waitingBytes -= s.bytes
	if at, _ := slices.BinarySearchFunc(s.jobs, j, nextFirst); at > 0 {
		s.jobs = slices.Delete(s.jobs, at, at+1)
		return
	}
	m.reindex(s, func() {
		s.jobs[0], s.jobs = nil, s.jobs[1:]
		if s.failure != nil { // the error may have come from that request's id
			s.failure, s.wakesOn = nil, wakeAlways
		}
	})
	if len(s.jobs) == 0 {
		delete(m.shapes, s.key)
		delete(m.hopeless, s)
		delete(m.hopelessByMetrics, s)
		m.classes.leave(s.class)
		m.tenants.leave(s.tenant)
	}
}

// reindex makes a change to a shape that its place in its line, or the line's summaries, depend on.
func (m *Machine) reindex(s *shape, change func()) {
	switch {
	case len(s.jobs) == 0:
	case s.failure != nil:
		m.failing.Remove(s)
	default:
		s.head().queue.line.remove(s)
	}
	change()
	switch {
	case len(s.jobs) == 0:
	case s.failure != nil:
		m.failing.Add(s)
	default:
		s.head().queue.line.add(s)
	}
}

// learn notes which changes could lift a shape's refusal.
func (p *pass) learn(s *shape, refusal *engine.Refusal) {
	wakesOn, atAnyLoad := wakeReasons(0), refusal.EachRejected() && refusal.Fitted == 0 && !refusal.ReadMetrics
	if refusal.ReadMetrics {
		wakesOn |= wakeOnMetrics
	}
	if refusal.ComparedAll {
		wakesOn, atAnyLoad = wakesOn|wakeOnRelease|wakeOnArrival, false
	}
	if refusal.LongSearch {
		s.restsUntil = p.now.Add(restAfterLongSearch)
	}
	if len(s.roles) > 1 { // the causes are those of one role in one arrangement, and say little of the others
		wakesOn, atAnyLoad = wakesOn|wakeOnRelease, false
	}
	s.heldByPromise = false
	for _, cause := range refusal.Causes {
		switch {
		case cause.By == engine.RejectedByLimit:
			p.queues.byName[cause.Queue].limitHeldBack = true
		case cause.By == engine.RejectedByPromise:
			s.heldByPromise = true
		case cause.By == engine.RejectedByCapacity:
		case cause.Candidates == 0: // a picker sees all candidates together
			wakesOn |= wakeOnRelease
		case cause.LiftedBy.Has(engine.LiftElsewhere):
			wakesOn, atAnyLoad = wakesOn|wakeOnRelease|wakeOnArrival, false
		case cause.LiftedBy.Has(engine.LiftLoad):
			wakesOn, atAnyLoad = wakesOn|wakeOnArrival, false
		}
	}
	if wakesOn != s.wakesOn {
		p.reindex(s, func() { s.wakesOn = wakesOn })
	}
	s.reason, s.failures = refusal.String(), 0
	if !atAnyLoad {
		s.rejected = rejections{}
	}
	onlyRoom := !slices.ContainsFunc(refusal.Causes, func(c engine.Cause) bool { return c.By != engine.RejectedByCapacity })
	if !atAnyLoad || onlyRoom || p.hasNews() { // with news, the cycle may have seen less room than the fleet shows
		return
	}
	known := &s.class.rejected
	if refusal.ReadDetails {
		known = &s.rejected
	}
	for _, n := range p.fleet.nodes {
		if !n.closed && p.spareRoom(n).covers(s.demand) {
			known.add(n, &p.fleet)
		}
	}
	delete(p.room.changedFor, s.class)
}

// rejections has the nodes that a filter rejects at any load. They hold for one version of the fleet.
type rejections struct {
	nodes   *big.Int // a bit for each
	version int
}

func (r *rejections) isEmpty(f *fleet) bool { return r.nodes == nil || r.version != f.version }

func (r *rejections) has(n *node, f *fleet) bool { return !r.isEmpty(f) && r.nodes.Bit(n.index) == 1 }

func (r *rejections) add(n *node, f *fleet) {
	if r.isEmpty(f) {
		*r = rejections{new(big.Int), f.version}
	}
	r.nodes.SetBit(r.nodes, n.index, 1)
}

func (m *Machine) markHopeless(s *shape, refusal *engine.Refusal) {
	m.hopeless[s], s.reason, s.heldBackByOthers = true, refusal.String(), refusal.ComparedAll
	if refusal.ReadMetrics {
		m.hopelessByMetrics[s] = true
	}
	m.reindex(s, func() { s.hopeless = true })
}

// revive lets a hopeless shape be considered for victims and for a promise again.
func (m *Machine) revive(s *shape) {
	delete(m.hopeless, s)
	delete(m.hopelessByMetrics, s)
	m.reindex(s, func() { s.hopeless, s.heldBackByServices = false, false })
	m.wake.add(wakeForVictims)
}
