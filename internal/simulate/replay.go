package simulate

import (
	"bytes"
	"cmp"
	"container/heap"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/engine"
	"github.com/berth-scheduler/berth/internal/input/trace"
	"github.com/berth-scheduler/berth/queue"
)

// A replay is the trace under one profile of one configuration.
type replay struct {
	*Simulation
	name, profile string
	config        berth.Config
	scheduler     *berth.Scheduler
	machine       *queue.Machine // nil unless requests wait
	rival         *rival         // nil unless this is the first of several replays

	now        time.Duration
	ranking    engine.Ranking // of the last decision, if there is a rival
	arrived    int
	all        []*arrival          // in the order of their arrival, without repeats
	arrivals   map[string]*arrival // by id, the latest of each
	failed     []*arrival          // those whose decisions have just ended in an error
	departures departures
	fleet      *fleet
	gauge      *gauge
	tally      tally
	costs      costs
	events     bytes.Buffer
	lastEvent  uint64
}

// An arrival is a job in one replay.
type arrival struct {
	*trace.Job
	arrives, started, leaves time.Duration
	waited                   time.Duration   // in all
	departure                int             // its place among the departures
	refusal                  *engine.Refusal // the latest, if it has had to wait

	waits, runs bool
	// These tell of its past. placed is false again while it waits after a preemption.
	decided, queued, placed, everPlaced bool
}

func (s *Simulation) newReplay(name, profile string, config berth.Config) *replay {
	return &replay{Simulation: s, name: name, profile: profile, config: config, arrivals: map[string]*arrival{}, tally: newTally(), costs: costs{}}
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
		if err := r.openQueue(); err != nil {
			return Profile{}, err
		}
	}
	if err := r.play(ctx, step); err != nil {
		return Profile{}, err
	}
	r.giveUpWaiting(ctx)
	p := r.tally.profile(r.name)
	p.Plugins, p.Events = r.costs.of(r.scheduler.Plugins()), r.events.Bytes()
	if r.Queue {
		p.Backfill, p.LacksQueueing = cmp.Or(forReplay(r.config.Queueing).Backfill, queue.BackfillReserve), r.config.Queueing == nil
	}
	r.gauge.finish(&p)
	r.addDelays(&p)
	return p, nil
}

func (r *replay) play(ctx context.Context, step func()) error {
	events := r.trace.Events
	for i, e := range events {
		if err := r.passTime(ctx, e.At, isArrival(e)); err != nil {
			return err
		}
		if err := r.apply(ctx, e); err != nil {
			return err
		}
		// The queue sees all the requests of one instant before it places any. One that takes no time is gone before the next comes.
		withNext := isArrival(e) && i+1 < len(events) && isArrival(events[i+1]) && events[i+1].At == e.At && r.survey.timed() && (!e.Job.Leaves || e.Job.Stay > 0)
		if !withNext {
			if err := r.advance(ctx); err != nil {
				return err
			}
		}
		if isArrival(e) {
			step()
			if r.arrived == r.survey.requests {
				r.gauge.last = r.gauge.sample()
			}
		}
	}
	return r.playOut(ctx)
}

// playOut goes on after the trace's last event, until nothing more happens.
func (r *replay) playOut(ctx context.Context) error {
	err := r.passTime(ctx, r.survey.end, false)
	var ended *gauge // as it was, while only deadlines have passed that changed nothing
	for next, found := r.nextMoment(); err == nil && found; next, found = r.nextMoment() {
		lastEvent := r.lastEvent
		if ended == nil && len(r.departures) == 0 {
			ended = r.gauge.clone()
		}
		if err = r.passTime(ctx, next, false); r.lastEvent != lastEvent {
			ended = nil
		}
	}
	r.gauge = cmp.Or(ended, r.gauge)
	return err
}

func isArrival(e trace.Event) bool { return e.Job != nil && e.Job.Running == nil }

// nextMoment returns when a job next leaves, or the queue next has something to do.
func (r *replay) nextMoment() (next time.Duration, found bool) {
	if len(r.departures) > 0 {
		next, found = r.departures[0].leaves, true
	}
	if r.machine == nil || r.gauge.queued == 0 && !found {
		return next, found
	}
	// A deadline that is due now comes from requests that are still arriving.
	if deadline, has := r.machine.NextDeadline(); has && deadline.After(r.clock()) {
		if at := deadline.Sub(r.trace.Start); at <= endOfTime && (!found || at < next) {
			return at, true
		}
	}
	return next, found
}

// passTime releases the jobs that end by a time, so that a job that arrives at that instant finds their room.
// If one does arrive, the queue gives out that room only when it has seen the newcomer too.
func (r *replay) passTime(ctx context.Context, until time.Duration, jobArrives bool) error {
	for next, found := r.nextMoment(); found && next <= until; next, found = r.nextMoment() {
		r.setClock(next)
		for len(r.departures) > 0 && r.departures[0].leaves <= r.now {
			if err := r.depart(r.departures[0]); err != nil {
				return err
			}
		}
		if r.now == until && jobArrives && r.survey.timed() && r.machine != nil {
			break
		}
		if err := r.advance(ctx); err != nil {
			return err
		}
	}
	r.setClock(until)
	return ctx.Err()
}

func (r *replay) depart(v *arrival) error {
	r.stop(v)
	if err := r.scheduler.Release(v.ID); !errors.Is(err, berth.ErrNotFound) { // it is gone already if all its candidates were removed
		return err
	}
	return nil
}

func (r *replay) setClock(to time.Duration) {
	r.now = to
	if r.survey.timed() {
		r.gauge.advance(to.Seconds())
	}
}

// inEach makes a change to the candidates in the replay's scheduler and in the rival's, so that both have the same state.
func (r *replay) inEach(change func(*berth.Scheduler) error) error {
	r.rival.catchUp()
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
		err = r.inEach(func(s *berth.Scheduler) error { return s.Put(withoutTTL(e.Put)...) })
	}
	return err
}

// withoutTTL returns candidates that need not be heard from, because the trace says when one is lost.
func withoutTTL(candidates []berth.Candidate) []berth.Candidate {
	candidates = slices.Clone(candidates)
	for i := range candidates {
		candidates[i].TTL = 0
	}
	return candidates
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

// isLive reports whether an earlier try of a request is placed or waiting in this replay.
func (r *replay) isLive(id string) bool {
	v := r.arrivals[id]
	return v != nil && (v.waits || v.runs)
}

func (r *replay) restore(job *trace.Job) error {
	if r.isLive(job.ID) {
		return nil
	}
	if err := r.scheduler.Restore(berth.Reservation{Request: r.request(job, r.profile), Placements: job.Running}); err != nil {
		return fmt.Errorf("the trace is at odds with itself: %w", err)
	}
	r.arrivals[job.ID] = &arrival{Job: job}
	r.start(r.arrivals[job.ID], job.Running)
	return nil
}

func (r *replay) arrive(ctx context.Context, job *trace.Job) {
	r.arrived++
	if !r.survey.timed() {
		r.gauge.advance(float64(r.arrived))
	}
	if r.isLive(job.ID) {
		r.tally.repeats++
		return
	}
	v := &arrival{Job: job, arrives: r.now}
	r.arrivals[v.ID], r.all = v, append(r.all, v)
	if r.machine != nil {
		r.submit(v)
	} else if d, _ := r.decide(ctx, v); d.Status == berth.StatusPlaced { // the status tells of an error
		r.start(v, d.Placements)
	} else {
		r.tally.refuse(v.ID, d.Reason, d.Refusal)
	}
}

// decide runs a cycle, and has the rival run one too.
func (r *replay) decide(ctx context.Context, v *arrival, options ...engine.Option) (berth.Decision, error) {
	own := slices.Clip(options)
	if r.rival != nil {
		r.rival.catchUp()
		r.fleet.refresh()
		own = append(own, engine.RankInto(&r.ranking))
	}
	if r.tally.wantsExplanation(&v.Request) {
		own = append(own, berth.Explain())
	}
	d, err := r.scheduler.Schedule(ctx, r.request(v.Job, r.profile), own...)
	r.tally.noteSpec(&v.Request, d)
	// A retry that fails again is no new decision.
	if r.rival != nil && (!v.decided || d.Status != berth.StatusUnschedulable) {
		r.rival.compare(ctx, r.request(v.Job, r.rival.to.profile), options, d, r.fleet)
	}
	v.decided, v.refusal = true, d.Refusal
	return d, err
}

// start does what follows once the replay's own scheduler has reserved a job's placements.
func (r *replay) start(v *arrival, placements []berth.Placement) {
	if !v.everPlaced && v.Running == nil {
		r.tally.place(r.fleet, v, placements)
	}
	v.runs, v.placed, v.everPlaced, v.started = true, true, true, r.now
	if v.Leaves {
		v.leaves = leaving(v.Job, r.now)
		heap.Push(&r.departures, v)
	}
}

func (r *replay) stop(v *arrival) {
	v.runs = false
	if r.departures.has(v) {
		heap.Remove(&r.departures, v.departure)
	}
}
