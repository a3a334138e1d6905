// Package durable keeps a scheduler, its queue and a store in step.
//
// A change is made in the engine first, and acknowledged once the store has it.
// Changes that arrive during one write go together into the next. If a write
// fails, the engine takes its changes back, so a failure changes nothing.
package durable

import (
	"cmp"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/engine"
	"github.com/berth-scheduler/berth/internal/state/store"
	"github.com/berth-scheduler/berth/queue"
)

// ErrNotStored is the kind of error of a change that could not be made durable.
var ErrNotStored = errors.New("the change could not be stored")

var (
	errStillFailing = fmt.Errorf("%w: the store is still failing, and nothing has changed; try again", ErrNotStored)
	errClosed       = fmt.Errorf("%w: this daemon has given up the store; try again", ErrNotStored)
)

// A Journal takes an engine's changes to a store.
type Journal struct {
	store   store.Store
	shared  bool
	engine  *berth.Scheduler
	queue   *berth.Queue
	written func(Write)

	// changing is held for reading while the engine is changed, and for writing
	// while changes are taken back or the journal is closed.
	changing sync.RWMutex
	closed   bool
	// inDoubt is set while the store may hold changes that were taken back.
	inDoubt atomic.Bool
	failing atomic.Bool
	// owed holds what the store lacks since a write failed. Only the writer uses it.
	owed *changeSet
	// owedStep is the number of the step that took back the last failed write.
	owedStep uint64

	mu            sync.Mutex
	next, writing *changeSet
	claims        map[subject]*claim
	// The change sets are numbered as their writes begin. These are the numbers of the last that began, and of the last that was stored.
	begun, stored uint64

	wake, stop chan struct{}
	running    sync.WaitGroup
}

// A Write tells of one commit to the store.
type Write struct {
	Records  int
	Duration time.Duration
	Err      error
}

// A subject is what a call changes: the reservation of one request, or candidates.
type subject struct {
	request    string
	candidates bool
}

// A claim lets one call at a time change a subject. That is how the journal
// knows which call the engine's events belong to. It also keeps two calls from giving one id to two requests.
type claim struct {
	released  chan struct{}
	changed   bool
	changeSet *changeSet // the one that has the change, or nil if it needs no write
}

// Queue returns the scheduler's queue, which [Open] has opened.
func (j *Journal) Queue() *berth.Queue { return j.queue }

// note takes one step of the queue, which includes the engine's changes.
func (j *Journal) note(number uint64, step queue.Step) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if step.NeedsStoring() {
		j.open().note(&step)
	}
	// New metrics alone cost no write. They are still taken back if the changes before them are.
	b := j.latest()
	if b == nil {
		j.queue.Confirm(number)
	} else {
		b.lastStep = number
	}
	for _, events := range step.Changes {
		// The last event tells whose change it is. Leases that have run out come before the call's
		// own changes, and the reservations on a candidate come before its removal.
		last := events[len(events)-1]
		if c := j.claims[subject{request: last.RequestID, candidates: last.CandidateID != ""}]; c != nil && last.Kind != engine.EventExpired {
			c.changed, c.changeSet = true, b
		}
	}
}

// open returns the change set that takes new changes. The caller holds mu.
func (j *Journal) open() *changeSet {
	if j.next == nil {
		j.next = newChangeSet()
		select {
		case j.wake <- struct{}{}:
		default:
		}
	}
	return j.next
}

// latest returns the last change set that is not yet stored, if any. The caller holds mu.
func (j *Journal) latest() *changeSet { return cmp.Or(j.next, j.writing) }

// CommitRequest runs one operation on the reservation of a request, and returns
// once it is durable. If the error is [ErrNotStored], that operation was taken back.
//
// It waits even if nothing changed, or if the change was refused, because what the
// caller saw may be another caller's change that is not yet stored.
func (j *Journal) CommitRequest(id string, change func() error) error {
	return j.commit(subject{request: id}, change)
}

// CommitCandidates is [Journal.CommitRequest] for an operation on candidates. No
// other such operation runs meanwhile, so the function may read them first.
func (j *Journal) CommitCandidates(change func() error) error {
	return j.commit(subject{candidates: true}, change)
}

// CommitQueued is [Journal.CommitRequest] for a call of the queue, which itself waits until its change is stored.
// No other commit under the id runs meanwhile, so the function may read the request first.
func (j *Journal) CommitQueued(id string, change func() error) (err error) {
	j.withClaim(subject{request: id}, func(*claim) { err = j.commitQueued(change) })
	return err
}

func (j *Journal) commitQueued(change func() error) error {
	if j.inDoubt.Load() {
		return errStillFailing
	}
	earlier := j.writesBegun()
	err := change()
	if failed, ok := errors.AsType[failedWrite](err); ok {
		return failed.await()
	}
	return cmp.Or(j.confirmAfter(earlier), err)
}

// A failedWrite is what the queue's callers get if their steps are taken back. Whether the write is in doubt is known only later.
type failedWrite struct{ *changeSet }

func (failedWrite) Error() string { return ErrNotStored.Error() }

func (j *Journal) commit(s subject, change func() error) (err error) {
	var b *changeSet
	earlier := j.writesBegun()
	j.withClaim(s, func(c *claim) { b, err = j.apply(c, change) })
	if errors.Is(err, ErrNotStored) {
		return err
	}
	if b != nil {
		if err := b.await(); err != nil {
			return err
		}
	}
	return cmp.Or(j.confirmAfter(earlier), err)
}

// apply makes a change, and returns the change set on which the answer depends.
func (j *Journal) apply(c *claim, change func() error) (*changeSet, error) {
	j.changing.RLock()
	defer j.changing.RUnlock()
	if j.closed {
		return nil, errClosed
	}
	if j.inDoubt.Load() {
		return nil, errStillFailing
	}
	j.mu.Lock()
	c.changed = false // any events while the call waited came from taking back a failed write
	j.mu.Unlock()
	err := change()
	j.queue.Sync()
	j.mu.Lock()
	defer j.mu.Unlock()
	if c.changed {
		return c.changeSet, err
	}
	return j.latest(), err
}

// withClaim waits until no other call has a claim on a subject, and calls a function with its own.
func (j *Journal) withClaim(s subject, use func(*claim)) {
	own := &claim{released: make(chan struct{})}
	for {
		j.mu.Lock()
		other := j.claims[s]
		if other == nil {
			j.claims[s] = own
		}
		j.mu.Unlock()
		if other == nil {
			break
		}
		<-other.released
	}
	defer func() {
		j.mu.Lock()
		defer j.mu.Unlock()
		delete(j.claims, s)
		close(own.released)
	}()
	use(own)
}

// Failing reports whether the last write failed.
func (j *Journal) Failing() bool { return j.failing.Load() }
