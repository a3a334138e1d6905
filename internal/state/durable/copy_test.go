package durable_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/internal/state/durable"
	"github.com/berth-scheduler/berth/internal/state/store"
	"github.com/berth-scheduler/berth/internal/testkit/plugintest"
)

// followed is a real store that hands each write to a copy. Once it is deposed, it refuses all writes.
type followed struct {
	store.Store
	copy    *durable.Copy
	deposed atomic.Bool
}

func (f *followed) Write(r store.Records) error {
	if f.deposed.Load() {
		return errors.New("deposed")
	}
	return errors.Join(f.Store.Write(r), f.copy.Apply(r))
}

func TestTwoSchedulersTakeTurnsOnOneStore(t *testing.T) {
	disk, err := store.Open(t.TempDir(), hclog.NewNullLogger())
	require.NoError(t, err)
	defer disk.Close()
	fill := func(s *berth.Scheduler) *durable.Copy {
		stored, err := disk.Load()
		require.NoError(t, err)
		c := durable.NewCopy(s)
		require.NoError(t, c.Replace(stored))
		return c
	}
	var leader, follower *berth.Scheduler
	for _, s := range []**berth.Scheduler{&leader, &follower} {
		*s, err = berth.New(t.Context(), berth.Config{Profiles: map[string]berth.Profile{"default": {}}})
		require.NoError(t, err)
		defer (*s).Close()
	}
	random, state := rand.New(rand.NewPCG(plugintest.Seed(t), 0)), fill(leader)
	for range 6 {
		shared := &followed{Store: disk, copy: fill(follower)}
		j, err := durable.Open(state, durable.Options{Store: shared, Shared: true, Written: func(durable.Write) {}, Logger: hclog.NewNullLogger()})
		require.NoError(t, err)
		j.Start()
		for range 60 {
			require.NotErrorIs(t, changeAtRandom(t, random, leader, j), durable.ErrNotStored)
		}
		require.NoError(t, j.ConfirmRead())
		want, got := leader.Snapshot(), follower.Snapshot()
		assert.Equal(t, want.Reservations, got.Reservations)
		for id, c := range want.Candidates {
			c.Metrics = nil
			want.Candidates[id] = c
		}
		assert.Equal(t, want.Candidates, got.Candidates)

		// From now on the leader confirms nothing, not even that a call has changed nothing.
		shared.deposed.Store(true)
		require.ErrorIs(t, j.CommitRequest("none", func() error { return leader.Release("none") }), durable.ErrUnconfirmed)
		require.ErrorIs(t, j.CommitQueued("none", func() error { return j.Queue().Cancel(t.Context(), "none") }), durable.ErrUnconfirmed)
		require.ErrorIs(t, j.ConfirmRead(), durable.ErrUnconfirmed)
		j.Close()
		require.ErrorIs(t, j.CommitCandidates(func() error { return errors.New("it was called") }), durable.ErrNotStored)
		require.NoError(t, leader.Put(berth.Candidate{ID: "never stored"}))
		leader, follower, state = follower, leader, shared.copy
	}
}

func changeAtRandom(t *testing.T, random *rand.Rand, s *berth.Scheduler, j *durable.Journal) error {
	node, id := fmt.Sprint("n", random.IntN(4)), fmt.Sprint("r", random.IntN(8))
	request := berth.Request{ID: id, Count: 1 + random.IntN(3), Demand: berth.Resources{"slots": berth.Units(1)}, TTL: berth.Duration(random.IntN(2)) * berth.Duration(time.Hour)}
	switch random.IntN(8) {
	case 0, 1:
		return j.CommitCandidates(func() error {
			return s.Put(berth.Candidate{ID: node, Capacity: berth.Resources{"slots": berth.Units(random.Int64N(4))}, Metrics: map[string]float64{"load": 1}})
		})
	case 2:
		return j.CommitCandidates(func() error { _, err := s.Remove(node); return err })
	case 3:
		return j.CommitRequest(id, func() error { _, err := s.Schedule(t.Context(), request); return err })
	case 4:
		return j.CommitQueued(request.ID, func() error { _, err := j.Queue().Submit(t.Context(), request); return err })
	case 5:
		return j.CommitRequest(id, func() error { _, err := s.Renew(id, time.Duration(1+random.IntN(3))*time.Hour); return err })
	case 6:
		return j.CommitRequest(id, func() error { return s.ReleasePart(id, berth.Placement{Candidate: node, Count: 1}) })
	}
	return j.CommitQueued(id, func() error { return j.Queue().Cancel(t.Context(), id) })
}
