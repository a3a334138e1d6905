package berth

import (
	"context"
	"slices"

	"github.com/berth-scheduler/berth/engine"
	"github.com/berth-scheduler/berth/queue"
)

// A DrivenQueue is a queue for work of which another system keeps the record, such as the gangs of a Kubernetes cluster.
// It does nothing by itself. Its program calls [DrivenQueue.Drive], and anyone may read it as a [Queue].
type DrivenQueue struct {
	*Queue
	// Engine is a [Scheduler.Sibling], so what the queue plans stays apart from the scheduler's own candidates and reservations.
	Engine *engine.Engine
}

// OpenDrivenQueue is [Scheduler.OpenQueue] under an authority. The filters are the rules of the authority's
// system, and go before those of every profile. Requests may carry specs that only they read, so no profile is strict.
func (s *Scheduler) OpenDrivenQueue(authority queue.Authority, filters ...*engine.Plugin) (*DrivenQueue, error) {
	s.changing.Lock()
	defer s.changing.Unlock()
	s.queueing.Lock()
	defer s.queueing.Unlock()
	if err := s.checkNoQueue(); err != nil {
		return nil, err
	}
	e, first := s.addSibling(), make([]engine.Filter, len(filters))
	for i, plugin := range filters {
		first[i].Plugin = plugin
	}
	s.firstFilters = map[*engine.Engine][]engine.Filter{e: first}
	if err := s.configure(context.Background(), e, s.running.Load()); err != nil {
		return nil, err
	}
	machine, err := queue.New(e, s.now(), s.queueRules, queue.Options{Authority: authority})
	if err != nil {
		return nil, err
	}
	q := &Queue{scheduler: s, engine: e, now: s.now, machine: machine, driven: true}
	q.outbox.init(QueueOptions{})
	q.open, q.endOpen = context.WithCancel(s.open)
	s.queue, s.hasMachine = q, true
	return &DrivenQueue{q, e}, nil
}

// Drive calls a function that has the machine to itself. The function must leave [queue.Machine.TakeStep] to the queue.
func (q *DrivenQueue) Drive(use func(*queue.Machine) error) error {
	_, err := q.locked(func() error { return use(q.machine) })
	return err
}

// profilesFor returns the profiles as one of the scheduler's engines has them.
func (s *Scheduler) profilesFor(e *engine.Engine, profiles map[string]engine.Profile) map[string]engine.Profile {
	first, driven := s.firstFilters[e]
	if !driven {
		return profiles
	}
	own := make(map[string]engine.Profile, len(profiles))
	for name, p := range profiles {
		p.Filters, p.StrictSpec = slices.Concat(first, p.Filters), false
		if p.Shadow != nil {
			p.Shadow = new(*p.Shadow)
			p.Shadow.Profile.Filters, p.Shadow.Profile.StrictSpec = slices.Concat(first, p.Shadow.Profile.Filters), false
		}
		own[name] = p
	}
	return own
}
