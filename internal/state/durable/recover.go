package durable

import (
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
)

// Restore fills an empty engine from the store and the candidates file. Its leases
// are paused until [Journal.Start], because no holder can renew before then.
func (j *Journal) Restore(e *berth.Scheduler, seeds []input.Description, logger hclog.Logger) error {
	j.engine = e
	e.PauseLeases()
	stored, err := j.store.Load()
	if err != nil {
		return err
	}
	if err := j.restore(stored, logger); err != nil {
		return fmt.Errorf("the stored state is not sound (%w); restore it from a backup", err)
	}
	e.Subscribe(j.note, journaled...)
	if err := j.seed(seeds, stored); err != nil {
		return err
	}
	defer j.clearWriting()
	if b := j.take(); b != nil {
		return j.store.Write(b.Records)
	}
	return nil
}

func (j *Journal) restore(stored store.Records, logger hclog.Logger) error {
	for _, id := range slices.Sorted(maps.Keys(stored.Candidates)) {
		if err := j.engine.Put(*stored.Candidates[id]); err != nil {
			return err
		}
	}
	for _, id := range slices.Sorted(maps.Keys(stored.Reservations)) {
		r := stored.Reservations[id]
		err := j.engine.Restore(*r)
		// Berth's first version could fail to store the end of a lease, and then store the removal of its candidate.
		if errors.Is(err, engine.ErrNotFound) && !r.Expires.IsZero() && r.Expires.Before(time.Now()) {
			logger.Warn("dropped a lease that has run out, because its candidate is gone", "request", id)
			j.noteRelease(id)
		} else if err != nil {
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
