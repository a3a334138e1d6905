// Package queue decides who waits, who goes next, and who must yield. docs/queues.md has the rules.
//
// A [Machine] is a state machine on top of an engine. It has no goroutine, clock or I/O, so a
// simulation runs the very code that a daemon runs. Its caller repeats three steps:
//
//  1. Give it input: [Machine.Submit], [Machine.Cancel], or any change to the engine, such as a release.
//  2. Call [Machine.Advance] with the present time. It places and preempts what it can.
//  3. Call [Machine.TakeStep] for the events to announce and the records to store.
//
// With no input, nothing happens before [Machine.NextDeadline]. Most programs leave all this to the root package's Queue.
package queue

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/berth-scheduler/berth/engine"
	"github.com/berth-scheduler/berth/queue/internal/ordered"
)

// ErrFull means that as many requests wait as may.
var ErrFull = errors.New("the queue is full")

// maxWaitingBytes bounds the memory of waiting requests, because one request may have a megabyte of spec.
const maxWaitingBytes = 1 << 30

// Options are for [New]. The zero value is ready.
type Options struct {
	// Saved is the state to go on from. The engine must already have the candidates and reservations that were stored with it.
	Saved Saved
	// Changed is called after each change to the engine, to say that [Machine.Advance] has work.
	// The engine is locked meanwhile, so the function must be quick, and must call neither the engine nor the machine.
	Changed func()
	// Place, if set, is called in place of the engine's Schedule for each real attempt to place a whole request.
	// It must pass the call on with the options. It lets the caller see those decisions.
	//
	// It may add to the request's labels and spec, and narrow its candidates. But the machine assumes that requests
	// that were submitted alike are refused alike, until [Machine.Reconsider] is called.
	Place func(context.Context, engine.Request, ...engine.Option) (engine.Decision, error)
	// Authority, if set, has the last word on what waits and what runs.
	Authority Authority
}

// A Machine keeps the requests of one engine that wait or run. It is for one goroutine at a time, but others may use the engine meanwhile.
type Machine struct {
	engine  *engine.Engine
	options Options
	config  Config
	now     time.Time

	inbox struct {
		sync.Mutex
		steps       [][]engine.Event
		metricsWere bool // set since the inbox was last emptied
	}
	unsubscribe func()

	fleet  fleet
	queues tree

	jobs     map[string]*job
	byID     ordered.List[*job]
	byEnd    ordered.List[*job] // those that have room
	lastTurn uint64
	// These are the jobs in each unusual state. A preemptor waits for its victims to leave.
	preemptors, preempted, degraded map[*job]bool
	outside                         outsiders

	shapes            map[digest]*shape
	classes           classes
	tenants           tenants
	hopeless          map[*shape]bool
	hopelessByMetrics map[*shape]bool      // those of them that other metrics may help
	failing           ordered.List[*shape] // by when they are tried again
	waitingBytes      int

	wake     wake
	promises []*promise // those of the last whole pass
	// forecastsHold is true while nothing has happened that could move those promises.
	forecastsHold bool
	published     bool // whether the engine has any promise
	// protectionEnds is the next time at which work may lose a protection that has stood in a preemptor's way.
	protectionEnds time.Time
	sweepAt        time.Time // zero unless a sweep is under way
	// trialReadMetrics is set if metrics may have made a search for victims fail.
	trialReadMetrics bool
	rankingCredit    int

	step        Step
	unannounced []*job // submitted since the last step
}

// New returns a machine that takes over the engine's queues and promises. It must be closed.
func New(e *engine.Engine, now time.Time, config Config, o Options) (*Machine, error) {
	m, state, err := newMachine(e, now, config, o)
	if err != nil {
		return nil, err
	}
	if err := m.restore(state, o.Saved); err != nil {
		m.Close()
		return nil, err
	}
	return m, nil
}

// newMachine returns a machine that knows the candidates and no request, and the engine's state from which it goes on.
func newMachine(e *engine.Engine, now time.Time, config Config, o Options) (*Machine, *engine.Snapshot, error) {
	m := &Machine{
		engine: e, now: now.UTC(), fleet: newFleet(e), step: Step{Seq: o.Saved.Seq},
		jobs:       map[string]*job{},
		byID:       ordered.NewList(func(a, b *job) int { return strings.Compare(a.ID, b.ID) }),
		byEnd:      ordered.NewList(soonestEndFirst),
		preemptors: map[*job]bool{}, preempted: map[*job]bool{}, degraded: map[*job]bool{},
		outside: outsiders{jobs: map[string]*job{}}, tenants: tenants{byKey: map[tenantKey]*tenant{}},
		shapes: map[digest]*shape{}, hopeless: map[*shape]bool{}, hopelessByMetrics: map[*shape]bool{}, failing: ordered.NewList(soonestRetryFirst),
	}
	m.setOptions(o)
	if err := m.configure(config); err != nil {
		return nil, nil, err
	}
	m.unsubscribe = e.Subscribe(m.receive, observedEvents...)
	state := e.Snapshot()
	m.inbox.Lock()
	m.inbox.steps = slices.DeleteFunc(m.inbox.steps, func(step []engine.Event) bool { return step[0].Seq <= state.Seq })
	m.inbox.Unlock()
	for _, id := range slices.Sorted(maps.Keys(state.Candidates)) {
		m.fleet.describe(new(state.Candidates[id]))
	}
	return m, state, nil
}

func (m *Machine) setOptions(o Options) {
	o.Saved = Saved{}
	if o.Place == nil {
		o.Place = m.engine.Schedule
	}
	m.inbox.Lock() // receive reads Changed
	defer m.inbox.Unlock()
	m.options = o
}

// Close stops following the engine, and withdraws the machine's promises.
func (m *Machine) Close() {
	m.unsubscribe()
	m.engine.SetPromises(engine.Promises{})
}

// Submit adds a request to its queue. The next [Machine.Advance] tries to place it.
//
// The same request again changes nothing. Another request under an id that is in use gets [engine.ErrConflict].
func (m *Machine) Submit(now time.Time, r engine.Request) error {
	m.catchUp(now)
	if j := m.jobs[r.ID]; j != nil {
		if err := r.Validate(); err != nil {
			return err
		}
		if present := m.requestOf(j); !present.SameAs(&r) {
			return failure(engine.ErrConflict, "a different request is %s under the id %.100q; cancel it, or use another id", j.State, r.ID)
		}
		return nil
	}
	if err := m.engine.Check(r); err != nil {
		return err
	}
	key, size := m.shapeKey(&r)
	if s := m.shapes[key]; s != nil && errors.Is(s.failure, engine.ErrInvalid) {
		return s.failure
	}
	if err := m.checkRoomToWait(size); err != nil {
		return err
	}
	m.lastTurn++
	j := m.newJob(&r)
	j.unannounced, m.unannounced = true, append(m.unannounced, j)
	m.enter(j, Record{ID: r.ID, State: StateWaiting, Request: new(r.Clone()), Turn: m.lastTurn, Arrived: m.now, Since: m.now})
	return nil
}

func (m *Machine) checkRoomToWait(bytes int) error {
	if most := m.config.MaxWaiting; most > 0 && m.queues.root.waiting >= most {
		return failure(ErrFull, "%d requests are waiting, and max_waiting is %d; try again later", m.queues.root.waiting, most)
	} else if most > 0 && m.waitingBytes+bytes > maxWaitingBytes {
		return failure(ErrFull, "the waiting requests take %d GiB, which is the limit; try again later", maxWaitingBytes>>30)
	}
	return nil
}

// Cancel ends a request for good. It withdraws one that waits, and releases one that has room.
func (m *Machine) Cancel(now time.Time, id string) error {
	m.catchUp(now)
	j := m.jobs[id]
	if j == nil {
		return noRequest(id)
	}
	if j.State == StateWaiting {
		if !j.unannounced {
			m.emit(j, Event{Kind: EventWithdrawn})
		}
		m.end(j)
		return nil
	}
	j.fate = fateCancelled
	m.release(j)
	if m.jobs[id] == j { // its owner released it at this very moment, so it waits again
		return m.Cancel(now, id)
	}
	return nil
}

// Yield frees the room of a preempted request, which then waits again. In any other state it fails
// with [engine.ErrConflict]. So an owner that is late, or calls twice, cannot end a request that has been placed again.
func (m *Machine) Yield(now time.Time, id string) error {
	m.catchUp(now)
	j := m.jobs[id]
	if j == nil {
		return noRequest(id)
	}
	if j.State != StatePreempted {
		return failure(engine.ErrConflict, "the request %.100q is %s, and not preempted; nothing has changed", id, j.State)
	}
	m.release(j)
	return nil
}

// Reconsider makes the machine forget which candidates have rejected which requests. It is for a change that
// the engine has no event for, such as new plugins, or a change in how [Options.Place] narrows the candidates.
func (m *Machine) Reconsider(now time.Time) {
	m.catchUp(now)
	m.fleet.version++
	for _, n := range m.fleet.nodes {
		m.wake.addNode(n)
	}
	for s := range m.hopeless {
		m.revive(s)
	}
	m.wake.add(wakeOnRelease | wakeForVictims)
	m.forecastsHold = false
}

// Advance does all that has become possible: it passes deadlines, repairs gangs, places and preempts.
//
// If enough is not nil, it is asked after each thing that was done. Once it returns true, Advance
// leaves the rest for the next call, and [Machine.NextDeadline] returns the present time. So does an error,
// which comes from the context or from a closed engine.
func (m *Machine) Advance(ctx context.Context, now time.Time, enough func() bool) error {
	m.catchUp(now)
	m.passDeadlines()
	if m.wake.due {
		m.rankIfAffordable(ctx)
	}
	for m.wake.due {
		outcome, err := m.runPass(ctx, enough)
		m.publishPromises()
		if err != nil || outcome == passYielded {
			return err
		}
		m.passDeadlines() // without a grace, the victims of this very pass are due
		if m.wake.due && enough != nil && enough() {
			break
		}
	}
	return nil
}

// NextDeadline returns when [Machine.Advance] next has work, if no input comes first. It returns false if that is never.
func (m *Machine) NextDeadline() (next time.Time, found bool) {
	if m.wake.due {
		return m.now, true
	}
	consider := func(t time.Time) {
		if !t.IsZero() && (next.IsZero() || t.Before(next)) {
			next = t
		}
	}
	consider(m.protectionEnds)
	consider(m.sweepAt)
	if s := m.nextToRetry(); s != nil {
		consider(s.retryAt)
	}
	for _, jobs := range m.withDeadlines() {
		for j := range jobs {
			consider(j.Deadline)
		}
	}
	return next, !next.IsZero()
}

// withDeadlines returns the jobs that lose their room at their deadlines. Under an authority none does.
func (m *Machine) withDeadlines() (sets [2]map[*job]bool) {
	if m.options.Authority == nil {
		sets = [...]map[*job]bool{m.preempted, m.degraded}
	}
	return sets
}

func (m *Machine) passDeadlines() {
	for _, jobs := range m.withDeadlines() {
		due := map[*job]bool{}
		for j := range jobs {
			if !j.Deadline.After(m.now) {
				due[j] = true
			}
		}
		for _, j := range inOrder(due) {
			if jobs[j] {
				j.fate = fateWaitsAgain
				m.release(j)
			}
		}
	}
	for s := m.nextToRetry(); s != nil && !s.retryAt.After(m.now); s = m.nextToRetry() {
		m.retry(s)
	}
	if !m.protectionEnds.IsZero() && !m.protectionEnds.After(m.now) {
		m.protectionEnds = time.Time{}
		m.wake.add(wakeForVictims)
	}
	if !m.sweepAt.IsZero() && !m.sweepAt.After(m.now) {
		m.sweepAt = time.Time{}
		m.wake.add(wakeForSweep)
	}
}

// Resume is for after an outage, in which owners could hear nothing. It moves each deadline
// that has less than half of its time left to a whole grace, or a whole repair timeout, from now.
func (m *Machine) Resume(now time.Time) {
	m.catchUp(now)
	extend := func(jobs map[*job]bool, whole time.Duration) {
		for _, j := range inOrder(jobs) {
			if j.Deadline.Before(m.now.Add(whole / 2)) {
				m.amend(j, func(r *Record) { r.Deadline = m.now.Add(whole) })
			}
		}
	}
	extend(m.preempted, m.config.Grace)
	extend(m.degraded, m.config.RepairTimeout)
}

// TakeStep returns all that has happened since it was last called, the engine's latest changes included.
func (m *Machine) TakeStep(now time.Time) Step {
	m.catchUp(now)
	for _, j := range m.unannounced {
		m.announce(j)
	}
	step := m.step
	m.step, m.unannounced = Step{Seq: step.Seq}, nil
	return step
}

// announce tells that a new request waits. That is put off, so that a request that is placed at once has only that event.
func (m *Machine) announce(j *job) {
	if j.unannounced {
		m.emit(j, Event{Kind: EventWaiting})
	}
}

// emit numbers an event. The job is nil for an event that is about no request.
func (m *Machine) emit(j *job, e Event) {
	if j != nil {
		j.unannounced = false
		e.Request, e.Queue = j.ID, j.queue.name
	}
	m.step.Seq++
	e.Seq, e.Time = m.step.Seq, m.now
	m.step.Events = append(m.step.Events, e)
}

type kindError struct {
	kind    error
	message string
}

func (e *kindError) Error() string { return e.message }
func (e *kindError) Unwrap() error { return e.kind }

func failure(kind error, format string, args ...any) error {
	return &kindError{kind, fmt.Sprintf(format, args...)}
}

func noRequest(id string) error {
	return failure(engine.ErrNotFound, "there is no request %.100q; it may have ended", id)
}
