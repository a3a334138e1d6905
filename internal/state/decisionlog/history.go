package decisionlog

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/internal/input/trace"
)

// A history turns records into the events of a trace. A release becomes the length of time that its
// request ran. So under a policy that places the request earlier or later, it runs for just as long.
type history struct {
	trace.Trace
	now        time.Duration
	candidates map[string]bool
	lives      map[string]*life
	ended      map[string]bool
	// unlisted is set while a whole state is being read. It has what existed before, and that state has not listed yet.
	unlisted *unlisted
}

type unlisted struct{ candidates, held map[string]bool }

// A life is every request that came under one id, up to the release of that id.
type life struct {
	id       string // in the trace
	jobs     []*trace.Job
	held     bool
	placedAt time.Duration
}

func newHistory() *history {
	return &history{Trace: trace.Trace{Log: new(trace.Log)}, candidates: map[string]bool{}, lives: map[string]*life{}, ended: map[string]bool{}}
}

func (h *history) emit(e trace.Event) {
	e.At = h.now
	h.Events = append(h.Events, e)
}

func (h *history) noteGap(lost int) {
	h.Log.Gaps++
	h.Log.Lost += lost
}

func (h *history) add(r record) error {
	const longest = 100 * 365 * 24 * time.Hour
	if h.Start.IsZero() {
		h.Start = r.Time
		if r.Event != kindStart {
			return errors.New(`a decision log begins with the event "start"; give the whole file`)
		}
	}
	if r.Time.Year() < 2000 || r.Time.Year() > 2100 || r.Time.Sub(h.Start) > longest {
		return errors.New("time is missing, or outside this century")
	}
	h.now = max(h.now, r.Time.Sub(h.Start)) // a clock may be set back between two runs
	switch r.Event {
	case kindStart:
		h.beginState()
	case kindReady:
		h.endState()
	case kindCandidate:
		return h.put(r.Candidate)
	case kindMetrics:
		return h.setMetrics(r)
	case kindRemove:
		h.remove(r.ID)
	case kindHeld, kindPlaced, kindRefused:
		return h.ask(r)
	case kindRelease:
		h.release(r.ID)
	case kindGap:
		h.noteGap(max(r.Lost, 0))
	default:
		return fmt.Errorf("the event %.40q is unknown", r.Event)
	}
	return nil
}

func (h *history) beginState() {
	h.unlisted = &unlisted{maps.Clone(h.candidates), map[string]bool{}}
	for id, l := range h.lives {
		if l.held {
			h.unlisted.held[id] = true
		}
	}
}

func (h *history) endState() {
	if h.unlisted == nil {
		return
	}
	for id := range h.unlisted.held {
		h.release(id)
	}
	for _, id := range slices.Sorted(maps.Keys(h.unlisted.candidates)) {
		h.remove(id)
	}
	h.unlisted = nil
}

func (h *history) put(c *berth.Candidate) error {
	if c == nil {
		return errors.New("candidate is missing")
	}
	h.candidates[c.ID] = true
	if h.unlisted != nil {
		delete(h.unlisted.candidates, c.ID)
		if c.Metrics == nil {
			c.Metrics = map[string]float64{}
		}
	}
	h.emit(trace.Event{Put: []berth.Candidate{*c}})
	return c.Validate()
}

func (h *history) setMetrics(r record) error {
	values := make(map[string]float64, len(r.Metrics))
	for name, value := range r.Metrics {
		values[name] = math.NaN()
		if value != nil {
			values[name] = *value
		}
	}
	if h.candidates[r.ID] {
		h.emit(trace.Event{Metrics: &trace.Metrics{Candidate: r.ID, Values: values, Whole: r.Whole}})
	}
	return (&berth.Candidate{ID: r.ID, Metrics: values}).Validate()
}

func (h *history) remove(id string) {
	if h.candidates[id] {
		delete(h.candidates, id)
		h.emit(trace.Event{Remove: id})
	}
}

func (h *history) ask(r record) error {
	if r.Request == nil {
		return errors.New("request is missing")
	}
	id := r.Request.ID
	l := h.lives[id]
	if l == nil {
		l = &life{id: id}
		h.lives[id] = l
		if h.ended[id] { // under another policy, the earlier request of this id may still be running
			l.id = fmt.Sprintf("%.200s#%d", id, len(h.Events))
		}
	}
	if h.unlisted != nil {
		delete(h.unlisted.held, id)
	}
	if l.held { // a renewal, or the loss of some members
		return nil
	}
	job := &trace.Job{Request: *r.Request}
	job.ID = l.id
	switch r.Event {
	case kindHeld:
		job.Running = slices.DeleteFunc(r.Placements, func(p berth.Placement) bool { return !h.candidates[p.Candidate] })
		if len(job.Running) == 0 {
			return nil
		}
	case kindPlaced:
		h.Log.Placed++
	default:
		h.Log.Refused++
	}
	l.jobs, l.held, l.placedAt = append(l.jobs, job), r.Event != kindRefused, h.now
	h.emit(trace.Event{Job: job})
	return r.Request.Validate()
}

func (h *history) release(id string) {
	l := h.lives[id]
	if l == nil || !l.held {
		return
	}
	for _, job := range l.jobs {
		job.Leaves, job.Stay, job.Until = true, h.now-l.placedAt, h.now
	}
	delete(h.lives, id)
	h.ended[id] = true
}

func (h *history) finish() trace.Trace {
	for _, l := range h.lives {
		if !l.held && len(l.jobs) > 0 {
			h.Log.Endless++
		}
	}
	return h.Trace
}
