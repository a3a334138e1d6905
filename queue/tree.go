package queue

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/berth-scheduler/berth/engine"
	"github.com/berth-scheduler/berth/queue/internal/ordered"
)

// A tree is the queues. Its root has no name and no settings.
type tree struct {
	root   *queueNode
	byName map[string]*queueNode
	leaves []*queueNode // sorted by name
}

// A queueNode is one queue. Only a leaf has jobs.
type queueNode struct {
	name string
	Settings
	engine   *engine.Engine
	parent   *queueNode
	children []*queueNode
	// guaranteed is the quota, or the sum of what the children are guaranteed if that is more.
	guaranteed amounts

	// These include the queues below.
	waiting, running int
	used             amounts // as the engine last gave it
	usedIsKnown      bool
	// limitHeldBack is set if a request has been passed over because of this queue's limit.
	limitHeldBack bool

	inOrder ordered.List[*job] // all that wait
	line    line               // the shapes that a pass may try
	jobs    map[*job]bool      // all that have room
	// byPriority has what those take.
	byPriority map[int]*priorityUse
	sweep      sweep
}

type priorityUse struct {
	jobs  int
	takes amounts
}

// Configure replaces the machine's rules, and makes an [EventReloaded]. If it fails, nothing changes.
// It fails with [engine.ErrConflict] if a queue that has work would be gone, or get children.
func (m *Machine) Configure(now time.Time, config Config) error {
	m.catchUp(now)
	if err := m.configure(config); err != nil {
		return err
	}
	m.emit(nil, Event{Kind: EventReloaded})
	return nil
}

// CheckConfig returns the error that [Machine.Configure] would return now.
func (m *Machine) CheckConfig(config Config) error {
	if err := config.Validate(); err != nil {
		return err
	}
	hasChildren := map[string]bool{}
	for _, s := range config.Queues {
		hasChildren[s.Parent] = true
	}
	for _, q := range m.queues.leaves {
		_, kept := config.Queues[q.name]
		if gone := !kept && q.name != engine.DefaultQueue; (gone || hasChildren[q.name]) && q.waiting+q.running > 0 {
			return failure(engine.ErrConflict, "the queue %.100q has %d waiting and %d running, so it cannot be removed or given children; wait for that work or cancel it, and then reload again", q.name, q.waiting, q.running)
		}
	}
	return nil
}

func (m *Machine) configure(config Config) error {
	if err := m.CheckConfig(config); err != nil {
		return err
	}
	if err := m.engine.SetQueues(config.Limits()); err != nil {
		return err
	}
	jobs := slices.Collect(m.byID.All())
	slices.SortFunc(jobs, func(a, b *job) int { return cmp.Compare(a.Turn, b.Turn) })
	// Each job is indexed afresh. That also forgets what was learned of it under the old plugins.
	for _, j := range slices.Backward(jobs) {
		m.unindex(j)
	}
	m.config, m.queues = config, newTree(m.engine, config.Queues)
	for _, j := range jobs {
		j.queue, j.orderTotal = m.queues.byName[j.queue.name], unranked
		if j.State == StateWaiting { // its profile may have gained or lost the allocator of devices
			j.footprint = m.footprintOf(j.Request)
		}
		m.index(j)
	}
	m.promises, m.forecastsHold, m.rankingCredit = nil, false, len(jobs)
	m.wake, m.sweepAt = wake{}, time.Time{}
	m.wake.add(wakeAlways | wakeForVictims)
	return nil
}

func newTree(e *engine.Engine, settings map[string]Settings) tree {
	t := tree{root: new(queueNode), byName: map[string]*queueNode{engine.DefaultQueue: {name: engine.DefaultQueue, engine: e}}}
	for name, s := range settings {
		s.Quota, s.Limit, s.Preempt = maps.Clone(s.Quota), maps.Clone(s.Limit), slices.Clone(s.Preempt)
		t.byName[name] = &queueNode{name: name, Settings: s, engine: e}
	}
	names := slices.Sorted(maps.Keys(t.byName))
	for _, name := range names {
		q := t.byName[name]
		q.Weight, q.parent = cmp.Or(q.Weight, 1), cmp.Or(t.byName[q.Parent], t.root)
		q.parent.children = append(q.parent.children, q)
	}
	for _, name := range names {
		if q := t.byName[name]; len(q.children) == 0 {
			q.inOrder = ordered.NewList(nextFirst)
			q.jobs, q.byPriority = map[*job]bool{}, map[int]*priorityUse{}
			t.leaves = append(t.leaves, q)
		}
	}
	t.root.sumGuarantees()
	return t
}

func (q *queueNode) sumGuarantees() amounts {
	for _, child := range q.children {
		q.guaranteed = q.guaranteed.plus(child.sumGuarantees())
	}
	q.guaranteed = q.guaranteed.most(amountsOf(q.Quota))
	return q.guaranteed
}

// of returns a request's queue. A request that ended just before a reload removed its queue may name one that is gone.
func (t *tree) of(r *engine.Request) *queueNode {
	if q := t.byName[r.Queue]; q != nil && len(q.children) == 0 {
		return q
	}
	return t.byName[engine.DefaultQueue]
}

// contains reports whether another queue is this one, or lies below it.
func (q *queueNode) contains(other *queueNode) bool {
	for other != nil && other != q {
		other = other.parent
	}
	return other == q
}

func (q *queueNode) countWaiting(change int) {
	for ; q != nil; q = q.parent {
		q.waiting += change
	}
}

func (q *queueNode) countRunning(change int) {
	for ; q != nil; q = q.parent {
		q.running, q.usedIsKnown = q.running+change, false
	}
}

func (q *queueNode) addRunning(j *job) {
	use := cmp.Or(q.byPriority[j.priority], new(priorityUse))
	use.jobs, use.takes = use.jobs+1, use.takes.plus(j.takes)
	q.jobs[j], q.byPriority[j.priority] = true, use
	q.countRunning(+1)
}

func (q *queueNode) removeRunning(j *job) {
	use := q.byPriority[j.priority]
	use.jobs, use.takes = use.jobs-1, use.takes.minus(j.takes)
	if use.jobs == 0 {
		delete(q.byPriority, j.priority)
	}
	delete(q.jobs, j)
	q.countRunning(-1)
}
