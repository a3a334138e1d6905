package durable

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"

	"github.com/hashicorp/go-hclog"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/engine"
	"github.com/berth-scheduler/berth/internal/input"
	"github.com/berth-scheduler/berth/internal/state/store"
	"github.com/berth-scheduler/berth/queue"
)

// Options are for [Open].
type Options struct {
	Store store.Store
	// Shared is set for a store that another replica can take over. Nothing is then answered
	// until a write, which may be empty, has shown that the store is still this daemon's.
	Shared bool
	// Events has the last events of the stored state, if they are known.
	Events []queue.Event
	// Seeds has the entries of the candidates file.
	Seeds   []input.Description
	Written func(Write)
	Logger  hclog.Logger
}

// Open takes over the scheduler of a copy, which must have all that the store has. It applies the candidates file,
// and opens the queue. The leases and the queue are paused until [Journal.Start], because no owner can be heard before then.
func Open(c *Copy, o Options) (_ *Journal, err error) {
	j := &Journal{
		store: o.Store, shared: o.Shared, engine: c.scheduler, written: o.Written,
		claims: map[subject]*claim{}, wake: make(chan struct{}, 1), stop: make(chan struct{}),
	}
	for _, id := range c.dropOrphanedLeases() {
		o.Logger.Warn("dropped a lease that has run out, because its candidate is gone", "request", id)
		j.noteRelease(id)
	}
	if err := c.Check(); err != nil {
		return nil, err
	}
	saved := queue.Saved{Seq: c.rest.LastEvent()}
	if j.queue, err = c.standby.TakeOver(berth.QueueOptions{Saved: saved, Events: o.Events, Journal: j.note}); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			j.queue.Close()
		}
	}()
	if err := j.seed(o.Seeds, c.rest.Seeds); err != nil {
		return nil, err
	}
	j.queue.Sync()
	if b := j.take(); b != nil {
		if err := j.store.Write(b.Records); err != nil {
			return nil, err
		}
		j.confirm()
	}
	return j, nil
}

func (j *Journal) noteRelease(id string) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.open().Reservations[id] = nil
}

// seed applies the entries of the candidates file that are new or were edited.
// One that is as it was leaves alone what has been done through the API since.
func (j *Journal) seed(seeds []input.Description, stored map[string]*string) error {
	unlisted := maps.Clone(stored)
	for _, s := range seeds {
		delete(unlisted, s.ID)
		metrics := s.Metrics
		s.Metrics = nil
		spelled, err := json.Marshal(s)
		if err != nil {
			return err
		}
		digest := fmt.Sprintf("%x", sha256.Sum256(spelled))
		if before := stored[s.ID]; before == nil || *before != digest {
			if present, err := j.engine.Candidate(s.ID); err == nil && !s.SetsCordon {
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
