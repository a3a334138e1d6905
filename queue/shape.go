package queue

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"maps"
	"math/big"
	"slices"
	"time"

	"github.com/berth-scheduler/berth/engine"
	"github.com/berth-scheduler/berth/sdk"
)

// A shape is the waiting requests that differ only in their ids. Only the first of them is tried.
type shape struct {
	key   digest
	jobs  []*job // in order
	bytes int    // of each request

	demand, total amounts // of one member, and of all members by kind
	members       int
	class         *class

	// What the latest tries have shown. The line's summaries depend on the first two, so change those through Machine.reindex.
	wakesOn  wakeReasons
	hopeless bool // it would not fit even in an empty fleet
	// possibleIn is one more than the version of the fleet in which it was last found not to be hopeless.
	possibleIn int
	// reason is the text of its latest refusal.
	reason string
	// rejected has a bit for each node that a filter rejects at any load. It holds for one version of the fleet.
	rejected   *big.Int
	rejectedIn int

	// A shape whose decision ended in an error is out of its line until it is tried again.
	failure  error
	failures int
	retryAt  time.Time
}

type digest [16]byte

func digestOf(r *engine.Request) (d digest, bytes int) {
	spelled, _ := json.Marshal(r) // a valid request can always be spelled
	whole := sha256.Sum256(spelled)
	return digest(whole[:len(d)]), len(spelled)
}

func shapeKey(r *engine.Request) (key digest, bytes int) {
	anonymous := *r
	anonymous.ID = ""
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
	key, bytes := shapeKey(j.Request)
	s := m.shapes[key]
	if s == nil {
		members := max(j.Request.Count, 1)
		s = &shape{key: key, bytes: bytes, demand: j.demand, total: j.demand.times(members).byKind(), members: members, class: m.classes.join(j.Request), wakesOn: wakeAlways}
		m.shapes[key] = s
	}
	j.shape, j.demand = s, s.demand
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
		m.classes.leave(s.class)
	}
}

// reindex makes a change to a shape that its place in its line, or the line's summaries, depend on.
func (m *Machine) reindex(s *shape, change func()) {
	switch {
	case len(s.jobs) == 0:
	case s.failure != nil:
		m.failing.Remove(s)
	default:
		s.head().queue.line.Remove(s)
	}
	change()
	switch {
	case len(s.jobs) == 0:
	case s.failure != nil:
		m.failing.Add(s)
	default:
		s.head().queue.line.Add(s)
	}
}

// learn notes which changes could lift a shape's refusal. The function gives the room that the cycle saw on a node, at the least.
func (m *Machine) learn(s *shape, refusal *engine.Refusal, room func(*node) amounts) {
	wakesOn, atAnyLoad := wakeReasons(0), refusal.EachRejected() && refusal.Fitted == 0 && !refusal.ReadMetrics
	if refusal.ReadMetrics {
		wakesOn |= wakeOnMetrics
	}
	for _, cause := range refusal.Causes {
		switch {
		case cause.By == engine.RejectedByLimit:
			m.queues.byName[cause.Queue].limitHeldBack = true
		case cause.By == engine.RejectedByCapacity || cause.By == engine.RejectedByPromise:
		case cause.Candidates == 0: // a picker sees all candidates together
			wakesOn |= wakeOnRelease
		case cause.LiftedBy.Has(engine.LiftElsewhere):
			wakesOn, atAnyLoad = wakesOn|wakeOnRelease|wakeOnArrival, false
		case cause.LiftedBy.Has(engine.LiftLoad):
			wakesOn, atAnyLoad = wakesOn|wakeOnArrival, false
		}
	}
	if wakesOn != s.wakesOn {
		m.reindex(s, func() { s.wakesOn = wakesOn })
	}
	s.reason, s.failures = refusal.String(), 0
	if !atAnyLoad || s.rejectedIn != m.fleet.version {
		s.rejected, s.rejectedIn = nil, m.fleet.version
	}
	onlyRoom := !slices.ContainsFunc(refusal.Causes, func(c engine.Cause) bool { return c.By != engine.RejectedByCapacity })
	if !atAnyLoad || onlyRoom || m.hasNews() { // with news, the cycle may have seen less room than the fleet shows
		return
	}
	for _, n := range m.fleet.nodes {
		if !n.closed && room(n).covers(s.demand) {
			s.rejected = cmp.Or(s.rejected, new(big.Int))
			s.rejected.SetBit(s.rejected, n.index, 1)
		}
	}
}

func (m *Machine) isRejected(s *shape, n *node) bool {
	return s.rejected != nil && s.rejectedIn == m.fleet.version && s.rejected.Bit(n.index) == 1
}

// fail sets aside a shape whose decision ended in an error. The wait doubles with each error in a row.
func (m *Machine) fail(s *shape, err error) {
	const firstWait, mostDoublings = time.Second, 8
	m.reindex(s, func() {
		s.failure, s.reason, s.retryAt = err, err.Error(), m.now.Add(firstWait<<min(s.failures, mostDoublings))
		s.failures++
	})
}

func (m *Machine) retry(s *shape) {
	m.reindex(s, func() { s.failure, s.wakesOn = nil, wakeAlways })
	m.wake.due = true
}

func soonestRetryFirst(a, b *shape) int {
	return cmp.Or(a.retryAt.Compare(b.retryAt), cmp.Compare(a.head().Turn, b.head().Turn))
}

func (m *Machine) nextToRetry() *shape {
	for s := range m.failing.All() {
		return s
	}
	return nil
}

func (m *Machine) markHopeless(s *shape, reason string) {
	m.hopeless[s], s.reason = true, reason
	m.reindex(s, func() { s.hopeless = true })
}

// reviveHopeless lets the shapes that a change may help be considered for a promise again.
func (m *Machine) reviveHopeless(mayHelp func(*shape) bool) {
	for s := range m.hopeless {
		if mayHelp(s) {
			delete(m.hopeless, s)
			m.reindex(s, func() { s.hopeless = false })
		}
	}
}

// A class is the shapes that can use the same candidates, as far as the size of their demands allows.
// They have the same queue, profile, spec, only and exclude, and demand the same resources.
type class struct {
	key    digest
	bit    uint8 // classes share a bit only if there are more than 64
	shapes int
}

type classes struct {
	byKey map[digest]*class
	onBit [64]int
}

func (cs *classes) join(r *engine.Request) *class {
	names := maps.Clone(r.Demand)
	for resource := range names {
		names[resource] = sdk.Units(1)
	}
	key, _ := digestOf(&engine.Request{Queue: r.Queue, Profile: r.Profile, Spec: r.Spec, Only: r.Only, Exclude: r.Exclude, Demand: names})
	c := cs.byKey[key]
	if c == nil {
		if cs.byKey == nil {
			cs.byKey = map[digest]*class{}
		}
		c = &class{key: key, bit: uint8(slices.Index(cs.onBit[:], slices.Min(cs.onBit[:])))}
		cs.byKey[key] = c
		cs.onBit[c.bit]++
	}
	c.shapes++
	return c
}

func (cs *classes) leave(c *class) {
	c.shapes--
	if c.shapes == 0 {
		delete(cs.byKey, c.key)
		cs.onBit[c.bit]--
	}
}
