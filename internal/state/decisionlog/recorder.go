package decisionlog

import (
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/engine"
)

const (
	// maxPendingBytes bounds the events that wait for the disk.
	maxPendingBytes = 64 << 20
	flushEvery      = 50 * time.Millisecond
)

// A Recorder writes a scheduler's events to a file. No decision ever waits for
// the disk: events that the recorder cannot keep up with are dropped and counted.
type Recorder struct {
	file    file
	events  *engine.Watcher
	stop    chan struct{}
	writing sync.WaitGroup
	lost    atomic.Int64
}

// New returns a recorder that has not been started.
func New(path string, maxSize int64, logger hclog.Logger) *Recorder {
	r := &Recorder{stop: make(chan struct{})}
	r.file = file{path: path, maxSize: maxSize, logger: logger, lost: &r.lost}
	return r
}

// Start writes the scheduler's state, and then each event until the recorder is closed.
func (r *Recorder) Start(s *berth.Scheduler) error {
	// A state that has outgrown the log must not keep the daemon from starting.
	if err := r.follow(s, maxPendingBytes); errors.Is(err, errTooSmall) {
		r.file.report(err)
	} else if err != nil {
		r.events.Close()
		return err
	}
	r.writing.Go(r.keepWriting)
	return nil
}

// StartInBackground is [Recorder.Start] for a caller that cannot wait for a large state to be written. An error is only logged.
func (r *Recorder) StartInBackground(s *berth.Scheduler) {
	r.watch(s, maxPendingBytes)
	r.writing.Go(func() {
		r.file.report(r.file.catchUp())
		r.keepWriting()
	})
}

func (r *Recorder) keepWriting() {
	tick := time.NewTicker(flushEvery)
	defer tick.Stop()
	for stopping := false; !stopping; {
		select {
		case <-tick.C:
		case <-r.stop:
			stopping = true
		}
		r.file.write(r.events.Take())
	}
}

func (r *Recorder) watch(s *berth.Scheduler, pendingBytes int) {
	r.events = s.Watch(pendingBytes, recordedEvents...)
	r.file.scheduler, r.file.now = s, time.Now().UTC()
}

func (r *Recorder) follow(s *berth.Scheduler, pendingBytes int) error {
	r.watch(s, pendingBytes)
	return r.file.catchUp()
}

// Close writes what is left.
func (r *Recorder) Close() error {
	r.events.Close()
	close(r.stop)
	r.writing.Wait()
	return r.file.close()
}

// Lost counts the records that were dropped.
func (r *Recorder) Lost() int64 { return r.lost.Load() }

// Check reports why a log could not be written at a path. It makes the file if there is none.
func Check(path string) error {
	f := file{path: path}
	return errors.Join(f.open(), f.close())
}
