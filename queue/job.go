package queue

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/berth-scheduler/berth/engine"
)

// A job is a request that waits or has room. Its state changes only through enter, amend and end,
// which keep the machine's indexes and the step's records in line with it.
type job struct {
	*Record // nil before it has entered a state, and kept after it has ended

	// These come from the request.
	queue       *queueNode
	priority    int
	estimate    time.Duration
	footprint   *footprint
	preemptible bool

	// For a job that waits.
	shape       *shape // nil for a preemptor
	orderTotal  float64
	unannounced bool
	placing     bool // set while the machine takes in its own placement of the job

	// For a job that has room.
	placements    []engine.Placement
	takes         amounts // all members together, by kind
	expectedEnd   int64
	fate          fate
	repairRefusal string
}

// A fate says why the machine itself is ending a job's reservation.
type fate uint8

const (
	fateCancelled fate = iota + 1
	fateWaitsAgain
)

const (
	// never is the expected end of work without an estimate.
	never = math.MaxInt64
	// unranked is the order total of a job that came after the last ranking. It is below every real total.
	unranked = -1
)

func (m *Machine) newJob(r *engine.Request) *job {
	return &job{
		queue: m.queues.of(r), priority: r.Priority, estimate: time.Duration(r.Estimate),
		footprint: m.footprintOf(r), preemptible: r.Preemptible == nil || *r.Preemptible, orderTotal: unranked,
	}
}

// nextFirst is the order inside a queue.
func nextFirst(a, b *job) int {
	if a.priority != b.priority {
		return cmp.Compare(b.priority, a.priority)
	}
	return cmp.Or(cmp.Compare(b.orderTotal, a.orderTotal), cmp.Compare(a.Turn, b.Turn))
}

func soonestEndFirst(a, b *job) int {
	return cmp.Or(cmp.Compare(a.expectedEnd, b.expectedEnd), a.Since.Compare(b.Since), cmp.Compare(a.Turn, b.Turn))
}

// inOrder sorts a set of jobs by priority and age, so that no outcome depends on the order of a map.
func inOrder(jobs map[*job]bool) []*job {
	if len(jobs) == 0 {
		return nil
	}
	return slices.SortedFunc(maps.Keys(jobs), func(a, b *job) int {
		return cmp.Or(cmp.Compare(b.priority, a.priority), cmp.Compare(a.Turn, b.Turn))
	})
}

func idsOf(jobs []*job) []string {
	ids := make([]string, len(jobs))
	for i, j := range jobs {
		ids[i] = j.ID
	}
	return ids
}

// requestOf returns a job's request, which the caller must not change.
func (m *Machine) requestOf(j *job) *engine.Request {
	if j.Request != nil {
		return j.Request
	}
	res, _ := m.engine.Reservation(j.ID) // if it has just ended, its event is on the way
	res.Request.ID = j.ID
	return &res.Request
}

// enter gives a job a record, and for a job with room its placements.
func (m *Machine) enter(j *job, r Record, placements ...engine.Placement) {
	m.noteRecord(r.ID, j.Record, &r)
	m.setRecord(j, &r, placements)
}

// amend changes a part of a job's record.
func (m *Machine) amend(j *job, change func(*Record)) {
	r := *j.Record
	change(&r)
	m.enter(j, r, j.placements...)
}

func (m *Machine) end(j *job) {
	m.noteRecord(j.ID, j.Record, nil)
	m.forget(j)
}

func (m *Machine) noteRecord(id string, before, after *Record) {
	if m.step.Records == nil {
		m.step.Records, m.step.before = map[string]*Record{}, map[string]*Record{}
	}
	if _, noted := m.step.before[id]; !noted {
		m.step.before[id] = before
	}
	m.step.Records[id] = after
}

func (m *Machine) setRecord(j *job, r *Record, placements []engine.Placement) {
	if j.Record == nil {
		j.Record = r
		m.jobs[r.ID] = j
		m.byID.Add(j)
	} else {
		m.unindex(j)
	}
	j.Record, j.placements = r, placements
	m.index(j)
}

func (m *Machine) forget(j *job) {
	m.unindex(j)
	m.byID.Remove(j)
	delete(m.jobs, j.ID)
	j.unannounced = false
}

func (m *Machine) index(j *job) {
	if j.State == StateWaiting {
		m.addWaiting(j)
		return
	}
	j.takes, j.expectedEnd = nil, never
	for i := range j.placements {
		j.takes = j.takes.plus(j.footprint.takenBy(&j.placements[i]).byKind())
	}
	if j.estimate > 0 {
		j.expectedEnd = min(sum(j.Since.UnixNano(), int64(j.estimate)), never-1)
	}
	switch j.State {
	case StatePreempted:
		m.preempted[j], j.expectedEnd = true, min(j.expectedEnd, j.Deadline.UnixNano())
	case StateDegraded:
		m.degraded[j] = true
	}
	m.byEnd.Add(j)
	m.fleet.add(j)
	j.queue.addRunning(j)
}

func (m *Machine) unindex(j *job) {
	if j.State == StateWaiting {
		m.removeWaiting(j)
		return
	}
	delete(m.preempted, j)
	delete(m.degraded, j)
	m.byEnd.Remove(j)
	m.fleet.remove(j)
	j.queue.removeRunning(j)
}

// start notes that a job has got its reservation.
func (m *Machine) start(j *job, placements []engine.Placement) {
	r := j.baseRecord(StatePlaced, m.now)
	waited := m.now.Sub(j.Since)
	m.enter(j, r, placements...)
	m.emit(j, Event{Kind: EventPlaced, Placements: placements, Waited: engine.Duration(waited)})
}

// waitAgain puts back a job whose reservation has ended. It keeps its place by age.
func (m *Machine) waitAgain(j *job, reason string) {
	j.orderTotal = unranked
	m.enter(j, j.baseRecord(StateWaiting, m.now))
	m.emit(j, Event{Kind: EventWaiting, Reason: reason})
}

// baseRecord has what lasts for the whole life of a request, and a new state.
func (j *job) baseRecord(state State, since time.Time) Record {
	return Record{
		ID: j.ID, State: state, Request: j.Request, Turn: j.Turn, Arrived: j.Arrived, Since: since,
		Preemptions: j.Preemptions, YieldedTo: j.YieldedTo,
	}
}

// release ends a job's reservation. The engine's event then takes the job to its fate.
func (m *Machine) release(j *job) {
	_ = m.engine.Release(j.ID) // it fails only if the reservation has just ended, which makes an event too
	m.catchUp(m.now)
	j.fate = 0
}
