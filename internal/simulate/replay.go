package simulate

import (
	"container/heap"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/engine"
	"github.com/berth-scheduler/berth/internal/input/trace"
)

// A replay is the trace under one profile.
type replay struct {
	*Simulation
	profile   string
	scheduler *berth.Scheduler
	rival     *rival // nil unless this is the first of several replays

	now        time.Duration
	ranking    engine.Ranking // of the last decision, if there is a rival
	arrived    int
	arrivals   map[string]*arrival // those that are placed or waiting
	departures departures
	queue      *queue // nil unless requests wait
	fleet      *fleet
	gauge      *gauge
	tally      tally
	costs      costs
}

// An arrival is a job in one replay.
type arrival struct {
	*trace.Job
	turn            int // its place in the order in which requests arrived
	arrives, leaves time.Duration
	refusal         *engine.Refusal // the latest, if it has had to wait
}

func (s *Simulation) newReplay(profile string) *replay {
	return &replay{Simulation: s, profile: profile, arrivals: map[string]*arrival{}, tally: newTally(), costs: costs{}}
}

func (r *replay) clock() time.Time { return r.trace.Start.Add(r.now) }

// endOfTime is the latest that a departure may be. Much later, the engine's clock would overflow.
const endOfTime = 160 * 365 * 24 * time.Hour

func leaving(job *trace.Job, placed time.Duration) time.Duration {
	return max(placed+min(job.Stay, endOfTime-placed), job.Until)
}

func (r *replay) run(ctx context.Context, step func()) (Profile, error) {
	r.fleet = newFleet(&r.survey, r.scheduler)
	r.gauge = newGauge(r.fleet)
	if r.Queue {
		r.queue = newQueue(r.fleet)
	}
	for _, e := range r.trace.Events {
		if err := r.passTime(ctx, e.At); err != nil {
			return Profile{}, err
		}
		if err := r.apply(ctx, e); err != nil {
			return Profile{}, err
		}
		if e.Job != nil && e.Job.Running == nil {
			step()
		}
	}
	err := r.passTime(ctx, r.survey.end)
	for err == nil && len(r.departures) > 0 {
		err = r.passTime(ctx, r.departures[0].leaves)
	}
	for _, v := range r.queue.waiting() {
		r.tally.refuse(v.ID, v.refusal.String(), v.refusal)
	}
	p := r.tally.profile(r.profile)
	p.Plugins = r.costs.of(r.scheduler.Plugins())
	r.gauge.finish(&p)
	return p, err
}

// passTime releases the jobs that end by a time, so that a job that arrives at that instant finds their room.
func (r *replay) passTime(ctx context.Context, until time.Duration) error {
	for len(r.departures) > 0 && r.departures[0].leaves <= until {
		r.setClock(r.departures[0].leaves)
		for len(r.departures) > 0 && r.departures[0].leaves <= r.now {
			v, _ := heap.Pop(&r.departures).(*arrival)
			delete(r.arrivals, v.ID)
			// It is gone already if all its candidates were removed.
			if err := r.inEach(func(s *berth.Scheduler) error { return s.Release(v.ID) }); err != nil && !errors.Is(err, berth.ErrNotFound) {
				return err
			}
		}
		r.retry(ctx)
	}
	r.setClock(until)
	return ctx.Err()
}

func (r *replay) setClock(to time.Duration) {
	r.now = to
	if r.survey.timed() {
		r.gauge.advance(to.Seconds())
	}
}

// inEach makes a change in the replay's scheduler and in the rival's, so that both have the same state.
func (r *replay) inEach(change func(*berth.Scheduler) error) error {
	err := change(r.scheduler)
	if r.rival != nil {
		err = errors.Join(err, change(r.rival.scheduler))
	}
	return err
}

func (r *replay) apply(ctx context.Context, e trace.Event) (err error) {
	switch {
	case e.Job != nil && e.Job.Running != nil:
		return r.restore(e.Job)
	case e.Job != nil:
		r.arrive(ctx, e.Job)
		return nil
	case e.Metrics != nil:
		err = r.inEach(func(s *berth.Scheduler) error { return setMetrics(s, e.Metrics) })
	case e.Remove != "":
		err = r.inEach(func(s *berth.Scheduler) error {
			_, err := s.Remove(e.Remove)
			return err
		})
	default:
		err = r.inEach(func(s *berth.Scheduler) error { return s.Put(e.Put...) })
	}
	r.retry(ctx)
	return err
}

func setMetrics(s *berth.Scheduler, m *trace.Metrics) error {
	if !m.Whole {
		return s.SetMetrics(m.Candidate, m.Values)
	}
	c, err := s.Candidate(m.Candidate)
	if err != nil {
		return err
	}
	c.Metrics = m.Values
	return s.Put(c.Candidate)
}

// request returns a job's request without a lease, because the trace says when each job leaves.
func (r *replay) request(job *trace.Job, profile string) berth.Request {
	request := job.Request
	request.TTL = 0
	if !keepsProfile(job, r.Profiles[0]) {
		request.Profile = profile
	}
	return request
}

func (r *replay) restore(job *trace.Job) error {
	if r.arrivals[job.ID] != nil { // an earlier try of the same request was placed or queued in this replay
		return nil
	}
	if err := r.scheduler.Restore(berth.Reservation{Request: r.request(job, r.profile), Placements: job.Running}); err != nil {
		return fmt.Errorf("the trace is at odds with itself: %w", err)
	}
	r.settle(&arrival{Job: job}, job.Running)
	return nil
}

func (r *replay) arrive(ctx context.Context, job *trace.Job) {
	v := &arrival{Job: job, turn: r.arrived, arrives: r.now}
	r.arrived++
	if !r.survey.timed() {
		r.gauge.advance(float64(r.arrived))
	}
	if r.arrivals[job.ID] != nil {
		r.tally.repeats++
	} else if !r.decide(ctx, v) {
		r.arrivals[v.ID] = v
		r.queue.add(v)
		r.gauge.queued++
	}
	if r.arrived == r.survey.requests {
		r.gauge.last = r.gauge.sample()
	}
}

// retry gives the waiting requests a chance at what has changed.
func (r *replay) retry(ctx context.Context) {
	changed := r.fleet.refresh()
	if r.gauge.queued > 0 {
		r.gauge.queued -= r.queue.retry(changed, func(v *arrival) bool { return ctx.Err() == nil && r.decide(ctx, v) })
	}
}

// decide returns false if the request is to wait.
func (r *replay) decide(ctx context.Context, v *arrival) (done bool) {
	var options []engine.Option
	if r.rival != nil {
		options = append(options, engine.RankInto(&r.ranking))
	}
	if r.tally.wantsExplanation(&v.Request) {
		options = append(options, berth.Explain())
	}
	d, _ := r.scheduler.Schedule(ctx, r.request(v.Job, r.profile), options...) // the status tells of an error
	r.tally.noteSpec(&v.Request, d)
	retried := v.refusal != nil
	// A retry that fails again is no new decision.
	if r.rival != nil && (!retried || d.Status != berth.StatusUnschedulable) {
		r.rival.compare(ctx, r.request(v.Job, r.rival.to.profile), d, r.fleet)
	}
	switch {
	case d.Status == berth.StatusPlaced:
		r.tally.place(r.fleet, v, d.Placements, r.now-v.arrives, retried)
		r.settle(v, d.Placements)
	case d.Status == berth.StatusUnschedulable && r.queue != nil:
		v.refusal = d.Refusal
		return false
	default:
		r.tally.refuse(v.ID, d.Reason, d.Refusal)
		delete(r.arrivals, v.ID)
	}
	return true
}

// settle does what follows once the replay's own scheduler has reserved a job's placements.
func (r *replay) settle(v *arrival, placements []berth.Placement) {
	r.arrivals[v.ID] = v
	r.fleet.refresh()
	if r.rival != nil {
		_ = r.rival.scheduler.Restore(berth.Reservation{Request: r.request(v.Job, r.rival.to.profile), Placements: placements}) // it cannot fail, because both schedulers have the same state
	}
	if v.Leaves {
		v.leaves = leaving(v.Job, r.now)
		heap.Push(&r.departures, v)
	}
}
