package durable_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/engine"
	"github.com/berth-scheduler/berth/internal/state/durable"
	"github.com/berth-scheduler/berth/internal/state/store"
	"github.com/berth-scheduler/berth/internal/testkit/plugintest"
	"github.com/berth-scheduler/berth/queue"
)

// flaky is a real store whose every third write fails.
type flaky struct {
	store.Store
	writes atomic.Int64
}

func (f *flaky) Write(r store.Records) error {
	if f.writes.Add(1)%3 == 0 {
		time.Sleep(time.Millisecond) // so that later changes pile up behind it
		return errors.New("no space left on device")
	}
	return f.Store.Write(r)
}

func start(t *testing.T, s store.Store, options ...berth.Option) (*berth.Scheduler, *durable.Journal) {
	e, err := berth.New(t.Context(), berth.Config{
		Profiles: map[string]berth.Profile{"default": {}},
		Queues:   map[string]queue.Settings{"default": {Preempt: []queue.Preempt{queue.PreemptLowerPriority}}},
	}, options...)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, e.Close()) })
	stored, err := s.Load()
	require.NoError(t, err)
	state := durable.NewCopy(e)
	require.NoError(t, state.Replace(stored))
	j, err := durable.Open(state, durable.Options{Store: s, Written: func(durable.Write) {}, Logger: hclog.NewNullLogger()})
	require.NoError(t, err)
	j.Start()
	return e, j
}

func TestAFailedWriteChangesNothingAndAnAcknowledgedOneStays(t *testing.T) {
	disk, err := store.Open(t.TempDir(), hclog.NewNullLogger())
	require.NoError(t, err)
	defer disk.Close()
	e, j := start(t, &flaky{Store: disk})
	one := berth.Resources{"slots": berth.Units(1)}

	// Workers compete for the room of a shared candidate, and each comes and goes with one of its own.
	var workers sync.WaitGroup
	var failures atomic.Int64
	seed := plugintest.Seed(t)
	for worker := range 8 {
		workers.Go(func() {
			id, random, holding := fmt.Sprint(worker), rand.New(rand.NewPCG(uint64(worker), seed)), false
			for range 100 {
				var change func() error
				after := holding
				kind, commit := random.IntN(4), j.CommitCandidates
				if kind >= 2 {
					commit = func(change func() error) error { return j.CommitRequest(id, change) }
				}
				switch kind {
				case 0:
					change = func() error {
						return e.Put(berth.Candidate{ID: "shared", Capacity: one}, berth.Candidate{ID: id, Capacity: one})
					}
				case 1:
					change = func() error {
						requests, _ := e.Remove(id)
						after = holding && len(requests) == 0
						return nil
					}
				case 2:
					change, after = func() error { _ = e.Release(id); return nil }, false
				default:
					change = func() error {
						d, err := e.Schedule(t.Context(), berth.Request{ID: id, Demand: one, Only: []string{id, "shared"}})
						after = d.Status == berth.StatusPlaced
						return err
					}
				}
				if err := commit(change); err == nil {
					holding = after
				} else if failures.Add(1); !assert.ErrorIs(t, err, durable.ErrNotStored) {
					return
				}
				stored, err := disk.Load()
				assert.NoError(t, err)
				assert.Equal(t, holding, stored.Reservations[id] != nil)
			}
		})
	}
	workers.Wait()
	j.Close()
	assert.Positive(t, failures.Load())

	restarted, j := start(t, disk)
	defer j.Close()
	assert.Equal(t, e.Candidates(engine.Page{}), restarted.Candidates(engine.Page{}))
	assert.Equal(t, e.Reservations("", engine.Page{}), restarted.Reservations("", engine.Page{}))
	for _, c := range restarted.Candidates(engine.Page{}) {
		assert.LessOrEqual(t, c.Members, 1)
	}
}

func TestAFailedWriteLeavesTheQueueAsItIsStored(t *testing.T) {
	disk, err := store.Open(t.TempDir(), hclog.NewNullLogger())
	require.NoError(t, err)
	defer disk.Close()
	e, j := start(t, &flaky{Store: disk})
	q, one := j.Queue(), berth.Resources{"slots": berth.Units(1)}
	require.NoError(t, j.CommitCandidates(func() error {
		return e.Put(berth.Candidate{ID: "shared", Capacity: berth.Resources{"slots": berth.Units(3)}})
	}))

	var workers sync.WaitGroup
	seed := plugintest.Seed(t)
	for worker := range 8 {
		workers.Go(func() {
			id, random, exists := fmt.Sprint(worker), rand.New(rand.NewPCG(uint64(worker), seed)), false
			for range 60 {
				err := j.CommitQueued(id, func() error {
					if exists {
						return q.Cancel(t.Context(), id)
					}
					_, err := q.Submit(t.Context(), berth.Request{ID: id, Demand: one, Priority: random.IntN(3)})
					return err
				})
				if err == nil {
					exists = !exists
				} else if !assert.ErrorIs(t, err, durable.ErrNotStored) {
					return
				}
				stored, err := disk.Load()
				assert.NoError(t, err)
				assert.Equal(t, exists, stored.Requests[id] != nil)
			}
		})
	}
	workers.Wait()
	j.Close()

	// The events, which tell only of what was stored, add up to the stored state.
	told := map[string]queue.State{}
	for seq := uint64(0); seq < q.LastEvent(); {
		events, err := q.Events(t.Context(), seq)
		require.NoError(t, err)
		for _, e := range events {
			seq++
			require.Equal(t, seq, e.Seq)
			if told[e.Request] = queue.State(e.Kind); e.Kind == queue.EventReleased || e.Kind == queue.EventWithdrawn {
				delete(told, e.Request)
			}
		}
	}
	stored, err := disk.Load()
	require.NoError(t, err)
	assert.Equal(t, q.LastEvent(), *stored.Counters[store.LastEvent])
	assert.Len(t, stored.Requests, len(told))
	for id, record := range stored.Requests {
		assert.Equal(t, told[id], record.State)
		assert.Equal(t, record.State != queue.StateWaiting, stored.Reservations[id] != nil)
	}
}
