package durable

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/engine"
	"github.com/berth-scheduler/berth/internal/input"
	"github.com/berth-scheduler/berth/internal/store"
)

// Start fills an empty engine from the store and the candidates file, and
// begins to write the engine's changes.
func (j *Journal) Start(e *berth.Scheduler, seeds []input.Description) error {
	j.engine = e
	stored, err := j.store.Load()
	if err != nil {
		return err
	}
	if err := j.restore(stored); err != nil {
		return fmt.Errorf("restoring the stored state: %w", err)
	}
	j.forget()
	for id := range stored.Reservations {
		if _, err := e.Reservation(id); err != nil { // its lease ran out meanwhile
			j.Note([]engine.Change{{RequestID: id}})
		}
	}
	if err := j.seed(seeds, stored); err != nil {
		return err
	}
	if b := j.take(); b != nil {
		if err := j.store.Write(b.Records); err != nil {
			return err
		}
		close(b.done)
	}
	j.running.Go(j.run)
	return nil
}

// restore gives the engine the state of some records.
func (j *Journal) restore(stored store.Records) error {
	var errs []error
	note := func(err error) {
		if !errors.Is(err, engine.ErrNotFound) {
			errs = append(errs, err)
		}
	}
	for id := range stored.Reservations {
		note(j.engine.Abort(id))
	}
	for _, id := range slices.Sorted(maps.Keys(stored.Candidates)) {
		if c := stored.Candidates[id]; c != nil {
			note(j.engine.Put(*c))
		} else {
			_, err := j.engine.Remove(id)
			note(err)
		}
	}
	for _, r := range stored.Reservations {
		if r != nil {
			errs = append(errs, j.engine.Restore(*r))
		}
	}
	return errors.Join(errs...)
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
			j.add(func(r store.Records) { r.Seeds[s.ID] = &digest })
		}
		if err := j.engine.SetMetrics(s.ID, metrics); err != nil && !errors.Is(err, engine.ErrNotFound) {
			return err
		}
	}
	for id := range unlisted { // so that it counts as new if it returns
		j.add(func(r store.Records) { r.Seeds[id] = nil })
	}
	return nil
}
