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
	rival     *rival // nil but for the first of several

	now        time.Duration
	ranking    engine.Ranking // of the last decision, if there is a rival or a queue
	arrived    int
	visits     map[string]*visit // those that are placed or waiting
	departures departures
	queue      *queue // nil unless requests wait
	ledger     *ledger
	gauge      *gauge
	tally      tally
	costs      costs
}

// A visit is a job in one replay.
type visit struct {
	*trace.Job
	turn            int // among the requests
	arrives, leaves time.Duration
	charges         []charge
	// refusal is the latest, and byLoad whether a filter looked at the load for it.
	refusal string
	byLoad  bool
}

func (s *Simulation) newReplay(profile string) *replay {
	l := newLedger(&s.survey)
	return &replay{Simulation: s, profile: profile, visits: map[string]*visit{}, ledger: l, gauge: newGauge(l), tally: newTally(), costs: costs{}}
}

func (r *replay) clock() time.Time { return r.trace.Start.Add(r.now) }

// endOfTime is as far as a queue can push a departure, and the engine's clock still count.
const endOfTime = 160 * 365 * 24 * time.Hour

func leaving(job *trace.Job, placed time.Duration) time.Duration {
	return max(placed+min(job.Stay, endOfTime-placed), job.Until)
}

func (r *replay) run(ctx context.Context, step func()) (Profile, error) {
	if r.Queue {
		r.queue = newQueue(r.ledger, r.scheduler.Plugins())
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
	for _, v := range r.queue.left() {
		r.tally.refuse(v.ID, berth.StatusUnschedulable, v.refusal)
	}
	p := r.tally.profile(r.profile)
	p.Plugins = r.costs.of(r.scheduler.Plugins())
	r.gauge.finish(&p)
	return p, err
}

// passTime lets all leave whose time is up, so that what arrives at that instant finds their room.
func (r *replay) passTime(ctx context.Context, until time.Duration) error {
	for len(r.departures) > 0 && r.departures[0].leaves <= until {
		r.setClock(r.departures[0].leaves)
		var freed []*account
		for len(r.departures) > 0 && r.departures[0].leaves <= r.now {
			v, _ := heap.Pop(&r.departures).(*visit)
			delete(r.visits, v.ID)
			for _, c := range v.charges {
				r.ledger.apply(c, -1)
				freed = append(freed, c.account)
			}
			// It is gone already if all its candidates were removed.
			if err := r.inEach(func(s *berth.Scheduler) error { return s.Release(v.ID) }); err != nil && !errors.Is(err, berth.ErrNotFound) {
				return err
			}
		}
		r.retry(ctx, freed)
	}
	r.setClock(until)
	return ctx.Err()
}

func (r *replay) setClock(to time.Duration) {
	if r.now = to; r.survey.timed() {
		r.gauge.advance(to.Seconds())
	}
}

// inEach keeps the rival's state the same as the replay's own.
func (r *replay) inEach(change func(*berth.Scheduler) error) error {
	err := change(r.scheduler)
	if r.rival != nil {
		err = errors.Join(err, change(r.rival.scheduler))
	}
	return err
}

func (r *replay) apply(ctx context.Context, e trace.Event) (err error) {
	var changed []*account
	switch {
	case e.Job != nil && e.Job.Running != nil:
		return r.restore(e.Job)
	case e.Job != nil:
		r.arrive(ctx, e.Job)
		return nil
	case e.Metrics != nil:
		changed = append(changed, r.ledger.byID[e.Metrics.Candidate])
		err = r.inEach(func(s *berth.Scheduler) error { return setMetrics(s, e.Metrics) })
	case e.Remove != "":
		r.ledger.remove(e.Remove)
		err = r.inEach(func(s *berth.Scheduler) error {
			_, err := s.Remove(e.Remove)
			return err
		})
	default:
		for _, c := range e.Put {
			changed = append(changed, r.ledger.put(c))
		}
		err = r.inEach(func(s *berth.Scheduler) error { return s.Put(e.Put...) })
	}
	r.ledger.described++
	r.retry(ctx, changed)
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

// request has no lease: the trace says when each leaves.
func (r *replay) request(job *trace.Job, profile string) berth.Request {
	request := job.Request
	if request.TTL = 0; !keepsProfile(job, r.Profiles[0]) {
		request.Profile = profile
	}
	return request
}

func (r *replay) restore(job *trace.Job) error {
	if r.visits[job.ID] != nil { // an earlier try of it fared otherwise here
		return nil
	}
	if err := r.scheduler.Restore(berth.Reservation{Request: r.request(job, r.profile), Placements: job.Running}); err != nil {
		return fmt.Errorf("the trace is at odds with itself: %w", err)
	}
	r.settle(&visit{Job: job}, job.Running)
	return nil
}

func (r *replay) arrive(ctx context.Context, job *trace.Job) {
	v := &visit{Job: job, turn: r.arrived, arrives: r.now}
	if r.arrived++; !r.survey.timed() {
		r.gauge.advance(float64(r.arrived))
	}
	if r.visits[job.ID] != nil {
		r.tally.repeats++
	} else if !r.decide(ctx, v) {
		r.visits[v.ID] = v
		r.queue.add(v)
		r.gauge.queued++
	}
	if r.arrived == r.survey.requests {
		r.gauge.last = r.gauge.sample()
	}
}

func (r *replay) retry(ctx context.Context, changed []*account) {
	if r.gauge.queued > 0 {
		r.gauge.queued -= r.queue.retry(changed, func(v *visit) bool { return ctx.Err() == nil && r.decide(ctx, v) })
	}
}

// decide returns false if the request is to wait.
func (r *replay) decide(ctx context.Context, v *visit) (done bool) {
	var options []engine.Option
	if r.rival != nil || r.queue != nil {
		options = append(options, engine.RankInto(&r.ranking))
	}
	if r.tally.wantsExplanation(&v.Request) {
		options = append(options, berth.Explain())
	}
	d, _ := r.scheduler.Schedule(ctx, r.request(v.Job, r.profile), options...) // the status tells of an error
	r.tally.noteSpec(&v.Request, d)
	retried := v.refusal != ""
	// A retry that fails again is no new decision.
	if r.rival != nil && (!retried || d.Status != berth.StatusUnschedulable) {
		r.rival.compare(ctx, r.request(v.Job, r.rival.to.profile), d, r.ledger)
	}
	switch {
	case d.Status == berth.StatusPlaced:
		r.tally.place(r.ledger, v, d.Placements, r.now-v.arrives, retried)
		r.settle(v, d.Placements)
	case d.Status == berth.StatusUnschedulable && r.queue != nil:
		v.refusal, v.byLoad = d.Reason, r.ranking.FilteredByLoad()
		return false
	default:
		r.tally.refuse(v.ID, d.Status, d.Reason)
		delete(r.visits, v.ID)
	}
	return true
}

// settle follows up placements that the replay's own scheduler holds.
func (r *replay) settle(v *visit, placements []berth.Placement) {
	r.visits[v.ID], v.charges = v, r.ledger.book(&v.Request, placements)
	if r.rival != nil {
		_ = r.rival.scheduler.Restore(berth.Reservation{Request: r.request(v.Job, r.rival.to.profile), Placements: placements}) // its twin has taken them
	}
	if v.Leaves {
		v.leaves = leaving(v.Job, r.now)
		heap.Push(&r.departures, v)
	}
}
