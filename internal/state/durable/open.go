package durable

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/engine"
	"github.com/berth-scheduler/berth/internal/input"
	"github.com/berth-scheduler/berth/internal/state/store"
	"github.com/berth-scheduler/berth/queue"
)

// Restore fills an empty scheduler from the store and the candidates file, and opens its queue. The
// leases and the queue are paused until [Journal.Start], because no owner can be heard before then.
func (j *Journal) Restore(e *berth.Scheduler, seeds []input.Description, logger hclog.Logger) error {
	j.engine = e
	e.PauseLeases()
	stored, err := j.store.Load()
	if err != nil {
		return err
	}
	if err := j.restore(stored, logger); errors.Is(err, errQueueGone) {
		return err
	} else if err != nil {
		return fmt.Errorf("the stored state is not sound (%w); restore it from a backup", err)
	}
	saved := queue.Saved{Records: stored.Requests, Seq: *cmp.Or(stored.Counters[store.LastEvent], new(uint64))}
	if j.queue, err = e.OpenQueue(berth.QueueOptions{Saved: saved, Journal: j.note}); err != nil {
		return err
	}
	if err := j.seed(seeds, stored); err != nil {
		return err
	}
	j.queue.Sync()
	if b := j.take(); b != nil {
		if err := j.store.Write(b.Records); err != nil {
			return err
		}
		j.confirm()
	}
	return nil
}

var errQueueGone = errors.New("put the queue back, without children, until its work has ended")

func (j *Journal) restore(stored store.Records, logger hclog.Logger) error {
	for _, id := range slices.Sorted(maps.Keys(stored.Candidates)) {
		if err := j.engine.Put(*stored.Candidates[id]); err != nil {
			return err
		}
	}
	for _, id := range slices.Sorted(maps.Keys(stored.Reservations)) {
		r := stored.Reservations[id]
		err := j.engine.Restore(*r)
		switch {
		case errors.Is(err, engine.ErrNotFound) && !r.Expires.IsZero() && r.Expires.Before(time.Now()):
			// Berth's first version could fail to store the end of a lease, and then store the removal of its candidate.
			logger.Warn("dropped a lease that has run out, because its candidate is gone", "request", id)
			j.noteRelease(id)
		case errors.Is(err, engine.ErrInvalid) && r.Request.Validate() == nil && r.Request.Queue != "":
			return fmt.Errorf("%w; it has running work, so %w", err, errQueueGone)
		case err != nil:
			return err
		}
	}
	return nil
}

func (j *Journal) noteRelease(id string) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.open().Reservations[id] = nil
}

// seed applies the entries of the candidates file that are new or were edited.
// One that is as it was leaves alone what has been done through the API since.
func (j *Journal) seed(seeds []input.Description, stored store.Records) error {
	unlisted := maps.Clone(stored.Seeds)
	for _, s := range seeds {
		delete(unlisted, s.ID)
		metrics := s.Metrics
		s.Metrics = nil
		spelled, err := json.Marshal(s)
		if err != nil {
			return err
		}
		digest := fmt.Sprintf("%x", sha256.Sum256(spelled))
		if before := stored.Seeds[s.ID]; before == nil || *before != digest {
			if present := stored.Candidates[s.ID]; present != nil && !s.SetsCordon {
				s.Cordoned = present.Cordoned
			}
			if err := j.engine.Put(s.Candidate); err != nil {
				return err
			}
			j.noteSeed(s.ID, &digest)
		}
		if err := j.engine.SetMetrics(s.ID, metrics); err != nil && !errors.Is(err, engine.ErrNotFound) {
			return err
		}
	}
	for id := range unlisted { // so that it counts as new if it returns
		j.noteSeed(id, nil)
	}
	return nil
}
