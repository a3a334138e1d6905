// Package durable keeps an engine and a store in step.
//
// A change is made in the engine first, and acknowledged once the store has it.
// Changes that arrive during one write go together into the next. If a write
// fails, the engine is put back to what the store holds, so a failure changes nothing.
package durable

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/engine"
	"github.com/berth-scheduler/berth/internal/store"
)

// ErrNotStored is the kind of error of a change that could not be made durable.
var ErrNotStored = errors.New("the change could not be stored")

// retryEvery is how often a store that failed is tried, if no change comes to do so.
const retryEvery = time.Second

// A Journal takes an engine's changes to a store.
type Journal struct {
	store   store.Store
	engine  *berth.Scheduler
	written func(Write)

	// changing is held for reading while the engine is changed, and for writing
	// while it is put back.
	changing sync.RWMutex
	diverged error // if set, the engine could not be put back, and takes no more changes

	mu            sync.Mutex
	next, writing *batch
	wake, stop    chan struct{}
	running       sync.WaitGroup
	failing       atomic.Bool
}

// A Write tells of one commit to the store.
type Write struct {
	Records  int
	Duration time.Duration
	Err      error
}

type batch struct {
	store.Records
	done chan struct{}
	err  error
}

// New returns a journal, to be given to an engine and then started.
func New(s store.Store, written func(Write)) *Journal {
	return &Journal{store: s, written: written, wake: make(chan struct{}, 1), stop: make(chan struct{})}
}

// Note is the engine's journal function.
func (j *Journal) Note(changes []engine.Change) {
	j.add(func(r store.Records) {
		for _, c := range changes {
			if c.CandidateID != "" {
				r.Candidates[c.CandidateID] = c.Candidate
			} else {
				r.Reservations[c.RequestID] = c.Reservation
			}
		}
	})
}

func (j *Journal) add(fill func(store.Records)) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.next == nil {
		j.next = &batch{Records: store.NewRecords(), done: make(chan struct{})}
		select {
		case j.wake <- struct{}{}:
		default:
		}
	}
	fill(j.next.Records)
}

// Commit runs a change to the engine, and returns once that and all before it
// are durable. It waits even if nothing changed, or the change was refused: what
// the caller saw may be another's change that is not yet stored.
func (j *Journal) Commit(change func() error) error {
	b, err := j.apply(change)
	if b != nil {
		if <-b.done; b.err != nil {
			return fmt.Errorf("%w: %w", ErrNotStored, b.err)
		}
	}
	return err
}

func (j *Journal) apply(change func() error) (*batch, error) {
	j.changing.RLock()
	defer j.changing.RUnlock()
	if j.diverged != nil {
		return nil, fmt.Errorf("%w: %w; restart the daemon", ErrNotStored, j.diverged)
	}
	err := change()
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.next != nil {
		return j.next, err
	}
	return j.writing, err
}

// Failing reports whether the last write failed.
func (j *Journal) Failing() bool { return j.failing.Load() }

// Close writes what is left. No Commit may be under way or follow.
func (j *Journal) Close() {
	close(j.stop)
	j.running.Wait()
}

func (j *Journal) run() {
	retry := time.NewTicker(retryEvery)
	defer retry.Stop()
	for {
		select {
		case <-j.wake:
			j.write()
		case <-retry.C:
			if j.Failing() && j.diverged == nil {
				j.probe()
			}
		case <-j.stop:
			j.write()
			return
		}
	}
}

// probe writes enough to need room, as an empty commit succeeds on a full disk.
func (j *Journal) probe() {
	const key, size = "\xffprobe", 256 << 10 // no candidate has that id
	for _, value := range []*string{new(strings.Repeat("x", size)), nil} {
		j.add(func(r store.Records) { r.Seeds[key] = value })
		if j.write(); j.Failing() {
			return
		}
	}
}

// take makes the next batch the one being written.
func (j *Journal) take() *batch {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.writing, j.next = j.next, nil
	return j.writing
}

func (j *Journal) write() {
	b := j.take()
	if b == nil {
		return
	}
	began := time.Now()
	if b.err = j.diverged; b.err == nil {
		b.err = j.store.Write(b.Records)
	}
	j.failing.Store(b.err != nil)
	j.written(Write{len(b.Candidates) + len(b.Reservations), time.Since(began), b.err})
	if b.err != nil {
		j.rollBack(b)
	}
	close(b.done)
}

// rollBack undoes a batch, and the changes made since, which may rest on it.
func (j *Journal) rollBack(failed *batch) {
	j.changing.Lock()
	defer j.changing.Unlock()
	if later := j.take(); later != nil {
		maps.Copy(failed.Candidates, later.Candidates)
		maps.Copy(failed.Reservations, later.Reservations)
		later.err = failed.err
		defer close(later.done)
	}
	stored, err := j.store.Read(failed.Records)
	if errors.Is(failed.err, store.ErrInDoubt) {
		err = failed.err
	}
	if err == nil {
		err = j.restore(stored)
	}
	j.diverged = cmp.Or(j.diverged, err)
	j.forget()
}

// forget drops the changes that only brought the engine to what the store holds.
func (j *Journal) forget() {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.next, j.writing = nil, nil
}
