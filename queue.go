package berth

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/berth-scheduler/berth/engine"
	"github.com/berth-scheduler/berth/queue"
)

// A Queue lets requests wait for room. It runs a [queue.Machine] on the scheduler's clock, in a goroutine
// of its own, and follows the scheduler's reloads. It is safe for concurrent use, and closes with its scheduler.
type Queue struct {
	scheduler *Scheduler
	engine    *engine.Engine
	now       func() time.Time
	open      context.Context
	endOpen   context.CancelFunc
	wake      chan struct{}
	ran       sync.WaitGroup
	outbox    outbox

	mu      sync.Mutex
	machine *queue.Machine
	paused  bool
	driven  bool // only [DrivenQueue.Drive] advances the machine
}

// QueueOptions are for a program that stores the queue's state. The zero value keeps it in memory only.
type QueueOptions struct {
	// Saved is the state to go on from. Restore the candidates and the reservations first.
	Saved queue.Saved
	// Events may have the last events of that state, oldest first, so that readers can go on from any of them.
	// Those before a gap in their numbers are left out.
	Events []queue.Event
	// Journal is given each step in order, with its number. It must be quick, and may call only [Queue.Confirm].
	// No event is given out, and no call returns, before the step that it rests on is confirmed.
	// A queue with a journal places nothing until [Queue.Resume] is called.
	Journal func(number uint64, step queue.Step)
}

// OpenQueue starts the scheduler's queue. The error is [ErrConflict] if one is already open.
func (s *Scheduler) OpenQueue(o QueueOptions) (*Queue, error) {
	s.queueing.Lock()
	defer s.queueing.Unlock()
	return s.startQueue(o, s.newMachine)
}

func (s *Scheduler) startQueue(o QueueOptions, machine func(queue.Options) (*queue.Machine, error)) (_ *Queue, err error) {
	q := &Queue{scheduler: s, engine: s.engine, now: s.now, wake: make(chan struct{}, 1), paused: o.Journal != nil}
	q.outbox.init(o)
	if q.machine, err = machine(queue.Options{Saved: o.Saved, Changed: q.signal}); err != nil {
		return nil, err
	}
	q.open, q.endOpen = context.WithCancel(s.open)
	s.queue = q
	q.flush()
	q.ran.Go(q.run)
	return q, nil
}

// Close ends the queue, and forgets the requests that wait. Calls under way get [ErrClosed].
// The reservations stay, and the scheduler can then open another queue.
func (q *Queue) Close() {
	q.endOpen() // first, because a reload may have the lock while it waits for the journal
	s := q.scheduler
	s.queueing.Lock()
	defer s.queueing.Unlock()
	if s.queue == q {
		s.closeQueue()
	}
}

func (s *Scheduler) closeQueue() {
	if s.queue != nil {
		s.queue.close()
		s.queue, s.hasMachine = nil, false
	}
}

// NewMachine is [Scheduler.OpenQueue] for a caller that drives the machine itself, as a simulation does.
// The machine does not follow reloads.
func (s *Scheduler) NewMachine(o queue.Options) (*queue.Machine, error) {
	s.queueing.Lock()
	defer s.queueing.Unlock()
	return s.newMachine(o)
}

func (s *Scheduler) newMachine(o queue.Options) (*queue.Machine, error) {
	if err := s.checkNoQueue(); err != nil {
		return nil, err
	}
	m, err := queue.New(s.engine, s.now(), s.queueRules, o)
	s.hasMachine = err == nil
	return m, err
}

func (s *Scheduler) checkNoQueue() error {
	if s.open.Err() != nil {
		return ErrClosed
	}
	if s.hasMachine || s.standby != nil {
		return fmt.Errorf("%w: the scheduler already has a queue", ErrConflict)
	}
	return nil
}

// Submit adds a request to its queue, and places it at once if its turn has come. It is safe to retry:
// the same request again changes nothing. The error may be [ErrInvalid], [ErrConflict] or [queue.ErrFull].
func (q *Queue) Submit(ctx context.Context, r Request) (status queue.Status, err error) {
	warnings, err := q.checkSpec(ctx, r)
	if err != nil {
		return status, err
	}
	err = q.change(ctx, func() error {
		if err := q.machine.Submit(q.now(), r); err != nil {
			return err
		}
		q.advance()
		status, err = q.machine.Status(q.now(), r.ID)
		return err
	})
	status.Warnings = warnings
	return status, err
}

// checkSpec returns an error if a plugin finds a request malformed. It asks in an empty fleet, because in a full one no plugin sees the request.
func (q *Queue) checkSpec(ctx context.Context, r Request) (warnings []string, err error) {
	if len(r.Spec) == 0 && !slices.ContainsFunc(r.Roles, func(role Role) bool { return len(role.Spec) > 0 }) {
		return nil, nil
	}
	d, err := q.engine.Schedule(ctx, r, engine.WhatIf(engine.Overlay{WithoutAny: true}), engine.Keeping(engine.Promises{}))
	if errors.Is(err, ErrInvalid) {
		return nil, err
	}
	return d.Warnings, nil
}

// Yield frees the room of a preempted request, which then waits again. The error is [ErrConflict] if the request is not preempted.
func (q *Queue) Yield(ctx context.Context, id string) error {
	return q.change(ctx, func() error {
		defer q.advance()
		return q.machine.Yield(q.now(), id)
	})
}

// Cancel ends a request for good. It withdraws one that waits, and releases one that has room.
func (q *Queue) Cancel(ctx context.Context, id string) error {
	return q.change(ctx, func() error {
		defer q.advance()
		return q.machine.Cancel(q.now(), id)
	})
}

// Status tells of a request. The error is [ErrNotFound] once it has ended.
func (q *Queue) Status(ctx context.Context, id string) (status queue.Status, err error) {
	err = q.read(ctx, func() error {
		status, err = q.machine.Explain(ctx, q.now(), id)
		return err
	})
	return status, err
}

// storedStatus is [Queue.Status] with the reason of the request's latest try, so it runs no cycle.
func (q *Queue) storedStatus(ctx context.Context, id string) (status queue.Status, err error) {
	err = q.read(ctx, func() error {
		status, err = q.machine.Status(q.now(), id)
		return err
	})
	return status, err
}

// Wait returns the status of a request as soon as it is no longer waiting, or else the context's error.
func (q *Queue) Wait(ctx context.Context, id string) (status queue.Status, err error) {
	for {
		changed, stop := q.outbox.watch(id)
		status, err = q.storedStatus(ctx, id)
		if err != nil || status.State != queue.StateWaiting {
			stop()
			return status, err
		}
		err = q.await(ctx, changed)
		stop()
		if err != nil {
			return status, err
		}
	}
}

// List tells of a page of the requests that match a filter, sorted by id. A reason is that of the request's latest try.
func (q *Queue) List(ctx context.Context, f queue.Filter, page Page) (statuses []queue.Status, err error) {
	err = q.read(ctx, func() error {
		statuses, err = q.machine.List(q.now(), f, page)
		return err
	})
	return statuses, err
}

// Waiting tells of the requests that wait in one queue, in order. See [queue.Machine.Waiting].
func (q *Queue) Waiting(ctx context.Context, name string, after, limit int) (statuses []queue.Status, err error) {
	err = q.read(ctx, func() error {
		statuses, err = q.machine.Waiting(q.now(), name, after, limit)
		return err
	})
	return statuses, err
}

// Explain decides a request again, as a dry run with an explanation, and returns its status too.
// It uses the present state, but without the request's own reservation and without any promise.
// A plugin that fails is no error here. The decision tells of it.
func (q *Queue) Explain(ctx context.Context, id string) (status queue.Status, d Decision, err error) {
	if status, err = q.storedStatus(ctx, id); err != nil {
		return status, d, err
	}
	d, _ = q.engine.Schedule(ctx, status.Request, engine.WhatIf(engine.Overlay{Without: []string{id}}), engine.Keeping(engine.Promises{}), engine.Explain())
	return status, d, ctx.Err()
}

// IsWaiting reports whether a request waits under an id.
func (q *Queue) IsWaiting(id string) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.machine.IsWaiting(id)
}

// QueueOf returns the queue of the request that waits or has room under an id, if there is one.
// Unlike [Queue.Status], it doesn't wait for the journal to confirm what it saw.
func (q *Queue) QueueOf(id string) (name string, found bool) {
	_, _ = q.locked(func() error { // a queue that is closed has no requests
		name, found = q.machine.QueueOf(q.now(), id)
		return nil
	})
	return name, found
}

// StoredQueueOf is QueueOf that waits for the journal, so its answer cannot be taken back. The error is [ErrNotFound] if there is no such request.
func (q *Queue) StoredQueueOf(ctx context.Context, id string) (name string, err error) {
	status, err := q.storedStatus(ctx, id)
	return cmp.Or(status.Queue, engine.DefaultQueue), err
}

// Queues tells of each queue, sorted by name.
func (q *Queue) Queues() []queue.Summary {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.machine.Queues(q.now())
}

// Events returns the next events after the one with a number, and waits if there are none yet. The events must not be changed.
// The error is [ErrGone] if that point is no longer kept, or has never been reached.
func (q *Queue) Events(ctx context.Context, after uint64) ([]queue.Event, error) {
	for {
		events, more, err := q.outbox.eventsAfter(after)
		if len(events) > 0 || err != nil {
			return events, err
		}
		if err := q.await(ctx, more); err != nil {
			return nil, err
		}
	}
}

// LastEvent returns the number of the latest event.
func (q *Queue) LastEvent() uint64 { return q.outbox.lastEvent() }

// Sync takes in the scheduler's latest changes now, and gives them to the journal. The queue's goroutine would do so a moment later.
func (q *Queue) Sync() {
	_, _ = q.locked(func() error { q.advance(); return nil }) // a queue that is closed has nothing to take in
}

// Confirm tells the queue that the journal has stored all steps up to the one with a number.
func (q *Queue) Confirm(number uint64) { q.outbox.confirm(number) }

// Revert takes back all steps that are not confirmed, as [queue.Machine.Revert] does. The calls that wait for them get the cause.
// The step that takes them back goes to the function, and not to the journal. The queue then places nothing until [Queue.Resume].
func (q *Queue) Revert(cause error, journal func(number uint64, step queue.Step)) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.paused = true
	q.flush()
	_ = q.machine.Revert(q.now(), q.outbox.fail(cause)...) // the steps are its own, and its configuration is the one that it has
	q.outbox.postReversal(q.machine.TakeStep(q.now()), journal)
}

// Resume lets the queue place requests, and gives owners a fair time after the pause. See [queue.Machine.Resume].
func (q *Queue) Resume() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.paused = false
	q.machine.Resume(q.now())
	q.signal()
}
