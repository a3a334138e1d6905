package simulate

import (
	"context"
	"encoding/json"
	"time"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/engine"
	"github.com/berth-scheduler/berth/queue"
)

// This file drives the queue's machine for a replay, and acts on its events as the owners of the requests would.

// forReplay returns the [queueing] of a replay. A victim leaves at once, and any number of requests may wait.
func forReplay(q *berth.QueueingConfig) *berth.QueueingConfig {
	own := berth.QueueingConfig{Backfill: queue.BackfillAny} // as in the first release, which had no such table
	if q != nil {
		own = *q
	}
	own.Grace, own.MaxWaiting = -1, -1
	return &own
}

func (r *replay) openQueue() (err error) {
	r.machine, err = r.scheduler.NewMachine(queue.Options{Place: func(ctx context.Context, request berth.Request, options ...engine.Option) (berth.Decision, error) {
		v := r.arrivals[request.ID]
		d, err := r.decide(ctx, v, options...)
		if d.Status == berth.StatusError && ctx.Err() == nil {
			r.tally.refuse(v.ID, d.Reason, nil)
			r.failed = append(r.failed, v)
		}
		return d, err
	}})
	r.gauge.queues = func() []queue.Summary { return r.machine.Queues(r.clock()) }
	return err
}

func (r *replay) submit(v *arrival) {
	if err := r.machine.Submit(r.clock(), r.request(v.Job, r.profile)); err != nil {
		r.tally.refuse(v.ID, err.Error(), nil)
		return
	}
	r.setWaiting(v, true)
}

func (r *replay) setWaiting(v *arrival, waits bool) {
	if waits && !v.waits {
		r.gauge.queued++
	} else if v.waits && !waits {
		r.gauge.queued--
	}
	v.waits = waits
}

// advance lets the queue do all that it can at the present time. A request whose decision fails is given up, and not tried again.
func (r *replay) advance(ctx context.Context) error {
	defer r.fleet.refresh()
	if r.machine == nil {
		return nil
	}
	for again := true; again; {
		if err := r.machine.Advance(ctx, r.clock(), func() bool { return len(r.failed) > 0 }); err != nil {
			return err
		}
		again = len(r.failed) > 0
		for _, v := range r.failed {
			_ = r.machine.Cancel(r.clock(), v.ID) // it may have failed twice
			r.setWaiting(v, false)
		}
		r.failed = nil
	}
	step := r.machine.TakeStep(r.clock())
	for _, e := range step.Events {
		if v := r.arrivals[e.Request]; v != nil {
			r.hear(ctx, v, e)
		}
		r.record(e)
	}
	for _, e := range step.Events { // a preemptor is said to wait, but is placed at the same instant
		if v := r.arrivals[e.Request]; v != nil && v.waits {
			v.queued = true
		}
	}
	r.lastEvent = step.Seq
	return nil
}

func (r *replay) hear(ctx context.Context, v *arrival, e queue.Event) {
	switch e.Kind {
	case queue.EventPlaced:
		if v.Running == nil {
			r.setWaiting(v, false)
			v.waited += time.Duration(e.Waited)
			r.start(v, e.Placements)
		}
	case queue.EventPreempted:
		r.tally.preempt(v, r.now-v.started)
	case queue.EventReleased:
		if v.Running != nil { // work that was never submitted ends when it is preempted
			r.stop(v)
		}
	case queue.EventWaiting:
		r.stop(v)
		r.setWaiting(v, true)
		v.placed = false
		if !v.decided { // the queue knew the answer, but the report and the rival need a decision
			_, _ = r.decide(ctx, v, berth.DryRun(), engine.Keeping(engine.Promises{}))
		}
	}
}

// An event is a line of the file that --events names.
type event struct {
	queue.Event
	Profile string  `json:"profile"`
	At      float64 `json:"at"`
}

func (r *replay) record(e queue.Event) {
	if r.Events {
		encoder := json.NewEncoder(&r.events)
		encoder.SetEscapeHTML(false)
		at := r.trace.Origin + r.now
		_ = encoder.Encode(event{e, r.name, float64(at.Microseconds()) / 1e6}) // a buffer takes all
	}
}

// giveUpWaiting counts the requests that still wait when nothing more will happen.
func (r *replay) giveUpWaiting(ctx context.Context) {
	for _, v := range r.all {
		if v.waits && v.refusal == nil {
			d, _ := r.scheduler.Schedule(ctx, r.request(v.Job, r.profile), berth.DryRun(), engine.Keeping(engine.Promises{}))
			v.refusal = d.Refusal
		}
		switch {
		case !v.waits:
		case v.refusal != nil:
			r.tally.refuse(v.ID, v.refusal.String(), v.refusal)
		default:
			status, _ := r.machine.Status(r.clock(), v.ID) // it waits, so it is there
			r.tally.unschedulable++
			r.tally.countReason(withoutDetails(status.Reason), v.ID, status.Reason)
		}
	}
}
