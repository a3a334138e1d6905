package decisionlog

import (
	"errors"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/engine"
)

const (
	// maxPending bounds what waits for the disk, at a KiB or so to a record.
	maxPending = 1 << 16
	flushEvery = 50 * time.Millisecond
)

// A Recorder takes records without ever waiting for the disk: what it cannot keep up
// with, it drops and counts. A nil Recorder records nothing.
type Recorder struct {
	file    file
	stop    chan struct{}
	writing sync.WaitGroup
	lost    atomic.Int64

	mu      sync.Mutex
	started bool
	pending []record
	weight  int
	dropped int // since the last of pending
	last    time.Time
}

// New returns a recorder, to be given to an engine and then started.
func New(path string, maxSize int64, logger hclog.Logger) *Recorder {
	r := &Recorder{stop: make(chan struct{})}
	r.file = file{path: path, maxSize: maxSize, logger: logger, lost: &r.lost}
	return r
}

// Start writes the scheduler's state, and then each change until it is closed.
func (r *Recorder) Start(s *berth.Scheduler) error {
	r.mu.Lock()
	r.started, r.file.scheduler, r.file.now = true, s, r.stamp()
	r.mu.Unlock()
	// A state that has outgrown the log must not keep the daemon from starting.
	if err := r.file.catchUp(); errors.Is(err, errTooSmall) {
		r.file.report(err)
	} else if err != nil {
		return err
	}
	r.writing.Go(func() {
		tick := time.NewTicker(flushEvery)
		defer tick.Stop()
		for stopping := false; !stopping; {
			select {
			case <-tick.C:
			case <-r.stop:
				stopping = true
			}
			r.file.write(r.take())
		}
	})
	return nil
}

// Close writes what is left.
func (r *Recorder) Close() error {
	close(r.stop)
	r.writing.Wait()
	return r.file.close()
}

// Lost counts the records that were dropped.
func (r *Recorder) Lost() int64 { return r.lost.Load() }

// Note is an engine's journal function.
func (r *Recorder) Note(changes []engine.Change) {
	if r == nil {
		return
	}
	for _, c := range changes {
		switch {
		case c.Candidate != nil:
			r.add(record{Event: kindCandidate, Candidate: c.Candidate}, 0)
		case c.CandidateID != "":
			r.add(record{Event: kindRemove, ID: c.CandidateID}, 0)
		case c.Reservation != nil:
			r.add(record{Event: kindPlaced, Request: &c.Reservation.Request, Placements: c.Reservation.Placements}, specSize(&c.Reservation.Request))
		default:
			r.add(record{Event: kindRelease, ID: c.RequestID}, 0)
		}
	}
}

// Refused records a request that was not placed, of which the journal says nothing.
func (r *Recorder) Refused(request berth.Request, reason string) {
	if r != nil {
		r.add(record{Event: kindRefused, Request: &request, Reason: reason}, specSize(&request))
	}
}

// Metrics records a candidate's new metrics, of which NaN deletes one, and if whole also those left out.
func (r *Recorder) Metrics(id string, metrics map[string]float64, whole bool) {
	if r == nil {
		return
	}
	values := make(map[string]*float64, len(metrics))
	for name, value := range metrics {
		if values[name] = nil; !math.IsNaN(value) {
			values[name] = &value
		}
	}
	r.add(record{Event: kindMetrics, ID: id, Metrics: values, Whole: whole}, 64*len(values))
}

func specSize(request *berth.Request) (bytes int) {
	for _, value := range request.Spec {
		bytes += len(value)
	}
	return bytes + 32*(len(request.Only)+len(request.Exclude)+len(request.Labels))
}

func (r *Recorder) add(rec record, extraBytes int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case !r.started:
	case r.weight >= maxPending:
		r.dropped++
	default:
		rec.Time = r.stamp()
		r.pending, r.weight = append(r.pending, rec), r.weight+1+extraBytes>>10
	}
}

// stamp never repeats or goes back, so that times alone give the order.
func (r *Recorder) stamp() time.Time {
	if now := time.Now().UTC(); now.After(r.last) {
		r.last = now
	} else {
		r.last = r.last.Add(time.Nanosecond)
	}
	return r.last
}

func (r *Recorder) take() (records []record, dropped int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	records, dropped = r.pending, r.dropped
	r.pending, r.weight, r.dropped = nil, 0, 0
	return records, dropped
}
