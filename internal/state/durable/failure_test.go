package durable_test

import (
	"errors"
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/engine"
	"github.com/berth-scheduler/berth/internal/state/durable"
	"github.com/berth-scheduler/berth/internal/state/store"
	"github.com/berth-scheduler/berth/internal/testkit/plugintest"
)

var errDisk = errors.New("no space left on device")

// A rig is a journal on a real store, whose writes a test can take over.
type rig struct {
	store.Store
	t       *testing.T
	engine  *berth.Scheduler
	journal *durable.Journal
	writer  atomic.Pointer[func(store.Records) error]
	elapsed atomic.Int64
}

func newRig(t *testing.T) *rig {
	disk, err := store.Open(t.TempDir(), hclog.NewNullLogger())
	require.NoError(t, err)
	r := &rig{Store: disk, t: t}
	r.engine, r.journal = start(t, r, berth.WithClock(func() time.Time { return time.Unix(1_800_000_000, r.elapsed.Load()) }))
	t.Cleanup(func() {
		r.journal.Close()
		assert.NoError(t, disk.Close())
	})
	require.NoError(t, r.put(berth.Candidate{ID: "a", Metrics: map[string]float64{"load": 0.5}}))
	return r
}

func (r *rig) Write(records store.Records) error {
	if writer := r.writer.Load(); writer != nil {
		return (*writer)(records)
	}
	return r.Store.Write(records)
}

func (r *rig) Load() (store.Records, error) {
	if r.writer.Load() != nil {
		return store.Records{}, errDisk
	}
	return r.Store.Load()
}

func (r *rig) writeWith(writer func(store.Records) error) { r.writer.Store(&writer) }
func (r *rig) fail()                                      { r.writeWith(func(store.Records) error { return errDisk }) }

func (r *rig) heal() {
	r.writer.Store(nil)
	require.Eventually(r.t, func() bool { return !r.journal.Failing() }, plugintest.Patience, time.Millisecond)
}

func (r *rig) put(c berth.Candidate) error {
	return r.journal.CommitCandidates(func() error { return r.engine.Put(c) })
}

func (r *rig) schedule(id string, ttl time.Duration, then func()) error {
	return r.journal.CommitRequest(id, func() error {
		_, err := r.engine.Schedule(r.t.Context(), berth.Request{ID: id, TTL: berth.Duration(ttl)})
		if then != nil {
			then()
		}
		return err
	})
}

func (r *rig) stored() store.Records {
	all, err := r.Store.Load()
	require.NoError(r.t, err)
	return all
}

func TestAnAnswerIsTrueOfItsOwnChangeAndNotOfALaterOne(t *testing.T) {
	r := newRig(t)
	smallStored, largeWriting, large := make(chan struct{}), make(chan struct{}), make(chan error)
	r.writeWith(func(records store.Records) error {
		if records.Reservations["small"] != nil {
			defer close(smallStored)
			return r.Store.Write(records)
		}
		if records.Candidates["large"] != nil {
			close(largeWriting)
		}
		return errDisk
	})
	require.NoError(t, r.schedule("small", 0, func() {
		<-smallStored
		go func() { large <- r.put(berth.Candidate{ID: "large"}) }()
		<-largeWriting
	}))
	require.ErrorIs(t, <-large, durable.ErrNotStored)
	assert.Contains(t, r.stored().Reservations, "small")
	assert.Len(t, r.engine.Reservations("", engine.Page{}), 1)
	assert.Len(t, r.engine.Candidates(engine.Page{}), 1)
}

func TestAStoreThatFailsForAMomentReadsTooRecoversByItself(t *testing.T) {
	r := newRig(t)
	r.fail()
	require.ErrorIs(t, r.schedule("refused", 0, nil), durable.ErrNotStored)
	r.heal()
	require.NoError(t, r.schedule("placed", 0, nil))
	assert.Len(t, r.stored().Reservations, 1)
	assert.Len(t, r.engine.Reservations("", engine.Page{}), 1)
}

func TestARemovalThatCannotBeStoredLeavesMetricsAndReservations(t *testing.T) {
	r := newRig(t)
	require.NoError(t, r.schedule("r", time.Hour, nil))
	candidates, reservations := r.engine.Candidates(engine.Page{}), r.engine.Reservations("", engine.Page{})
	require.NotEmpty(t, candidates[0].Metrics)
	r.fail()
	require.ErrorIs(t, r.journal.CommitCandidates(func() error { _, err := r.engine.Remove("a"); return err }), durable.ErrNotStored)
	assert.Equal(t, candidates, r.engine.Candidates(engine.Page{}))
	assert.Equal(t, reservations, r.engine.Reservations("", engine.Page{}))
}

func TestNothingIsAcknowledgedWhileAWriteIsInDoubt(t *testing.T) {
	r := newRig(t)
	r.writeWith(func(records store.Records) error { return errors.Join(r.Store.Write(records), store.ErrInDoubt) })
	require.ErrorIs(t, r.put(berth.Candidate{ID: "b"}), store.ErrInDoubt)
	require.ErrorContains(t, r.put(berth.Candidate{ID: "b"}), "the store is still failing")
	assert.True(t, r.journal.Failing())
	r.heal()
	assert.NotContains(t, r.stored().Candidates, "b")
	require.NoError(t, r.put(berth.Candidate{ID: "b"}))
}

func TestALeaseDoesNotEndWhileItsRenewalCannotBeStored(t *testing.T) {
	r := newRig(t)
	require.NoError(t, r.schedule("r", time.Minute, nil))
	renew := func() error {
		return r.journal.CommitRequest("r", func() error { _, err := r.engine.Renew("r", 0); return err })
	}
	r.fail()
	require.ErrorIs(t, renew(), durable.ErrNotStored)
	r.elapsed.Add(int64(time.Hour))
	r.engine.Expire()
	r.heal()
	require.NoError(t, renew())
	r.elapsed.Add(int64(time.Minute))
	assert.ErrorIs(t, renew(), berth.ErrNotFound)
}

func TestACallThatWaitsWhileItsSubjectIsTakenBackGetsAnAnswer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		var calls sync.WaitGroup
		failWrite, endOther := make(chan struct{}), make(chan struct{})
		r.writeWith(func(store.Records) error { r.writer.Store(nil); <-failWrite; return errDisk })
		calls.Go(func() { assert.ErrorIs(t, r.schedule("job", 0, nil), durable.ErrNotStored) })
		synctest.Wait()
		calls.Go(func() { _ = r.journal.CommitRequest("other", func() error { <-endOther; return nil }) })
		synctest.Wait()
		close(failWrite) // the other call now holds up the taking back, and that holds up the release
		yield()
		calls.Go(func() {
			// If it gets in before the taking back after all, it is taken back too.
			err := r.journal.CommitRequest("job", func() error { return r.engine.Release("job") })
			assert.True(t, errors.Is(err, berth.ErrNotFound) || errors.Is(err, durable.ErrNotStored), err)
		})
		yield()
		close(endOther)
		calls.Wait()
		assert.Empty(t, r.engine.Reservations("", engine.Page{}))
	})
}

// yield lets other goroutines run up to a mutex, which synctest cannot wait for.
func yield() {
	for range 10_000 {
		runtime.Gosched()
	}
}

func TestADiskThatFailsAgainAndAgainDoesNotKeepADeadHoldersLease(t *testing.T) {
	r := newRig(t)
	require.NoError(t, r.schedule("dead", time.Minute, nil))
	alive := func() bool { _, err := r.engine.Reservation("dead"); return err == nil }
	outage := func(before, length time.Duration) {
		r.elapsed.Add(int64(before))
		r.fail()
		require.ErrorIs(t, r.put(berth.Candidate{ID: "b"}), durable.ErrNotStored)
		r.elapsed.Add(int64(length))
		r.writer.Store(nil)
		require.NoError(t, r.put(berth.Candidate{ID: fmt.Sprint(r.elapsed.Load())}))
	}
	outage(50*time.Second, time.Hour)
	outage(50*time.Second, time.Hour)
	r.elapsed.Add(int64(9 * time.Second))
	assert.True(t, alive(), "it has had 59 seconds in which to renew")
	r.elapsed.Add(int64(time.Second))
	assert.False(t, alive())
}

func TestALeaseThatRanOutOnACandidateThatIsGoneIsDropped(t *testing.T) {
	disk, err := store.Open(t.TempDir(), hclog.NewNullLogger())
	require.NoError(t, err)
	defer disk.Close()
	records := store.NewRecords()
	records.Reservations["dead"] = &berth.Reservation{
		Request: berth.Request{ID: "dead"}, Placements: []berth.Placement{{Candidate: "gone", Count: 1}}, Expires: time.Now().Add(-time.Hour),
	}
	require.NoError(t, disk.Write(records))
	_, j := start(t, disk)
	j.Close()
	stored, err := disk.Load()
	require.NoError(t, err)
	assert.Empty(t, stored.Reservations)
}

func TestNoEventIsGivenOutWhileTheDiskFails(t *testing.T) {
	r := newRig(t)
	require.NoError(t, r.schedule("lease", time.Second, nil))
	r.fail()
	r.elapsed.Store(int64(2 * time.Second))
	r.engine.Expire()
	r.journal.Queue().Sync()
	require.ErrorIs(t, r.put(berth.Candidate{ID: "b"}), durable.ErrNotStored)
	_ = r.put(berth.Candidate{ID: "a", Metrics: map[string]float64{"load": 0.7}}) // it fails only if it meets a probe of the disk
	assert.Equal(t, *r.stored().Counters[store.LastEvent], r.journal.Queue().LastEvent())
}
