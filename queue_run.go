package berth

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/berth-scheduler/berth/queue"
)

// This file drives a queue's machine: from the queue's own goroutine, and from the calls that change it.

// longestTurn is how long the machine goes on placing requests before it lets calls in.
const longestTurn = 10 * time.Millisecond

func (q *Queue) signal() {
	select {
	case q.wake <- struct{}{}:
	default:
	}
}

func (q *Queue) run() {
	timer := time.NewTimer(0)
	defer timer.Stop()
	for {
		select {
		case <-q.open.Done():
			return
		case <-q.wake:
		case <-timer.C:
		}
		q.engine.Expire()
		if next, found := q.turn(); found {
			timer.Reset(next.Sub(q.now()))
		} else {
			timer.Stop()
		}
	}
}

// turn returns when there is next something to do, if nothing changes before then.
func (q *Queue) turn() (next time.Time, found bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.advance()
	q.flush()
	if !q.paused {
		next, found = q.machine.NextDeadline()
	}
	if expiry, expires := q.engine.NextExpiry(); expires && (!found || expiry.Before(next)) {
		return expiry, true
	}
	return next, found
}

// advance doesn't use a caller's context, because it works for all requests.
func (q *Queue) advance() {
	if !q.paused && !q.driven {
		began := time.Now()
		_ = q.machine.Advance(q.open, q.now(), func() bool { return time.Since(began) > longestTurn }) // it fails only when the scheduler closes
	}
}

func (q *Queue) flush() {
	if step := q.machine.TakeStep(q.now()); !step.IsEmpty() {
		q.outbox.post(step)
	}
}

// locked calls a function on the machine. It returns the latest step, which the function's result may rest on, unless that is confirmed.
func (q *Queue) locked(use func() error) (*pendingStep, error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.open.Err() != nil {
		return nil, ErrClosed
	}
	err := use()
	q.flush()
	if _, found := q.machine.NextDeadline(); found {
		q.signal()
	}
	return q.outbox.latest(), err
}

// change returns once what the function did is confirmed. If it is taken back, so is its result.
func (q *Queue) change(ctx context.Context, do func() error) error {
	pending, err := q.locked(do)
	if pending == nil {
		return err
	}
	if err := q.await(ctx, pending.done); err != nil {
		return err
	}
	if pending.err != nil {
		return pending.err
	}
	return err
}

// read returns once what the function saw is confirmed. If that is taken back, it calls the function again.
func (q *Queue) read(ctx context.Context, look func() error) error {
	for {
		pending, err := q.locked(look)
		if pending == nil {
			return err
		}
		if err := q.await(ctx, pending.done); err != nil {
			return err
		}
		if pending.err == nil {
			return err
		}
	}
}

func (q *Queue) await(ctx context.Context, done <-chan struct{}) error {
	select {
	case <-done:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	case <-q.open.Done():
		return ErrClosed
	}
}

// A workKeeper is a machine or a standby.
type workKeeper interface {
	WaitingProfiles() []string
	CheckConfig(queue.Config) error
}

// checkKeepsWork refuses a configuration that lacks a profile or a queue that requests need.
func checkKeepsWork(keeper workKeeper, rules queue.Config, profiles map[string]Profile) error {
	for _, name := range keeper.WaitingProfiles() {
		if _, kept := profiles[name]; !kept {
			return fmt.Errorf("waiting requests need the profile %.100q, so it cannot be removed; wait for them or cancel them, and then reload again", name)
		}
	}
	return keeper.CheckConfig(rules)
}

// checkQueueRules is for a caller that holds queueing. A queue that is being closed counts as none.
func (s *Scheduler) checkQueueRules(rules queue.Config, profiles map[string]Profile) error {
	if s.standby != nil {
		return checkKeepsWork(s.standby.standby, rules, profiles)
	}
	if q := s.queue; q != nil {
		// It goes by what is stored, because a queue that has just become empty gets its work back if a write fails.
		if err := q.read(context.Background(), func() error { return checkKeepsWork(q.machine, rules, profiles) }); !errors.Is(err, ErrClosed) {
			return err
		}
	}
	return nil
}

// setQueueRules fails if work has entered a queue since [Scheduler.checkQueueRules].
func (s *Scheduler) setQueueRules(rules queue.Config) error {
	if s.standby != nil {
		return s.standby.standby.Configure(rules)
	}
	if q := s.queue; q != nil {
		_, err := q.locked(func() error { return q.machine.Configure(q.now(), rules) })
		if err == nil && q.driven { // the scheduler's own engine must know the queues too, for dry runs
			return s.engine.SetQueues(rules.Limits())
		} else if !errors.Is(err, ErrClosed) {
			return err
		}
	}
	return s.engine.SetQueues(rules.Limits())
}

func (q *Queue) close() {
	q.ran.Wait()
	q.mu.Lock()
	defer q.mu.Unlock()
	q.machine.Close()
}
