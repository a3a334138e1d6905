package engine_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/berth-scheduler/berth/engine"
	"github.com/berth-scheduler/berth/internal/testkit/plugintest"
	"github.com/berth-scheduler/berth/sdk"
)

// anyStep adds to step all other ways to change an engine, but for Revert.
func anyStep(r rig, c *clock, intN func(int) int) {
	size := intN(6)
	candidate, request := fmt.Sprint("c", size), fmt.Sprint("r", intN(12))
	metrics := map[string]float64{fmt.Sprint("m", intN(2)): []float64{nan, 1, 2}[intN(3)]}
	switch intN(16) {
	case 0:
		_ = r.SetMetrics(candidate, metrics)
	case 1:
		_ = r.Put(engine.Candidate{ID: candidate, Capacity: gpus(int64(size)), Metrics: metrics})
	case 2:
		_ = r.SetCordoned(candidate, intN(2) == 0)
	case 3:
		_, _ = r.Renew(request, time.Duration(intN(3))*time.Second)
	case 4:
		_ = r.Abort(request)
	case 5:
		r.PauseLeases()
	case 6:
		r.ResumeLeases()
	case 7:
		_ = r.Exchange(engine.Exchange{Release: []string{request}, Reserve: []engine.Reservation{reserved(job(fmt.Sprint("r", intN(12)), 1, 1), candidate)}})
	default:
		step(r, c, intN)
	}
}

// requireSameState compares a snapshot with what the engine's lists give.
func requireSameState(t require.TestingT, r rig, s *engine.Snapshot) {
	candidates, reservations := map[string]engine.Candidate{}, map[string]engine.Reservation{}
	for _, c := range r.Candidates(engine.Page{}) {
		candidates[c.ID] = c.Candidate
	}
	for _, res := range r.Reservations("", engine.Page{}) {
		reservations[res.Request.ID] = res
	}
	require.Equal(t, candidates, s.Candidates)
	require.Equal(t, reservations, s.Reservations)
}

func TestASnapshotAndTheLaterEventsGiveTheLiveState(t *testing.T) {
	plugintest.Check(t, func(t *rapid.T) {
		var c clock
		r := twoProfiles(t, &c)
		intN := func(n int) int { return rapid.IntRange(0, n-1).Draw(t, "choice") }
		watcher := r.Watch(1 << 30)
		defer watcher.Close()
		for range intN(40) {
			anyStep(r, &c, intN)
		}
		state := r.Snapshot()
		var latest []engine.Event
		r.Subscribe(func(step []engine.Event) { latest = append(latest, step...) })
		for range 40 {
			latest = nil
			anyStep(r, &c, intN)
			if intN(8) == 0 {
				require.NoError(t, r.Revert(latest...))
			}
			r.Expire()
			events, _ := watcher.Take()
			text, err := json.Marshal(events) // so a reader in another process can follow too
			require.NoError(t, err)
			var decoded []engine.Event
			require.NoError(t, json.Unmarshal(text, &decoded))
			state.Apply(decoded...)
			requireSameState(t, r, state)
		}
	})
}

func TestReadersThatJoinAmongWritersMissNothing(t *testing.T) {
	for seed := range plugintest.Seeds(t, 20) {
		var c clock
		r := twoProfiles(t, &c)
		var watchers [6]*engine.Watcher
		var states [6]*engine.Snapshot
		atOnce(len(watchers), func(worker int) {
			random := rand.New(rand.NewPCG(seed, uint64(worker)))
			for i := range 120 {
				if i == 20*worker {
					watchers[worker] = r.Watch(1 << 30)
					states[worker] = r.Snapshot()
				}
				anyStep(r, &c, random.IntN)
			}
		})
		last := r.Snapshot().Seq
		for i, w := range watchers {
			events, _ := w.Take()
			for k, e := range events {
				require.Equal(t, last-uint64(len(events)-1-k), e.Seq, "the numbers have no gap")
			}
			states[i].Apply(events...)
			requireSameState(t, r, states[i])
		}
	}
}

func TestEachEventGivesItsCause(t *testing.T) {
	var c clock
	failing := plugin(t, "f", filterFunc(func(b *sdk.Batch, _ *sdk.Verdicts) error {
		if b.Request().ID() == "cursed" {
			return errors.New("no")
		}
		return nil
	}))
	r := newRig(t, engine.Options{Now: c.now}, filters(failing), node("a", 9))
	var told []string
	stop := r.Subscribe(func(step []engine.Event) {
		for _, e := range step {
			told = append(told, fmt.Sprint(e.Kind, " ", e.RequestID, e.CandidateID, " ", counts(e.Placements)["a"]))
			assert.Equal(t, c.now().UTC(), e.Time)
		}
	})
	r.place(job("gang", 3, 1))
	r.place(job("gang", 3, 1)) // a repeat, a conflict, a dry run and an invalid request change nothing
	r.decide(job("gang", 2, 1))
	r.decide(job("dry", 1, 99), engine.DryRun())
	r.decide(job("", 1, 1))
	r.decide(job("large", 1, 99))
	r.decide(job("cursed", 1, 1))
	require.NoError(t, r.ReleasePart("gang", engine.Placement{Candidate: "a", Count: 1}))
	require.NoError(t, r.Restore(reserved(job("old", 1, 1), "a")))
	require.NoError(t, r.Abort("old"))
	r.place(engine.Request{ID: "leased", TTL: engine.Duration(time.Second)})
	_, err := r.Renew("leased", 0)
	require.NoError(t, err)
	c.advance(time.Second)
	_, err = r.Remove("a")
	require.NoError(t, err)
	stop()
	require.NoError(t, r.Put(node("unheard", 1)))

	assert.Equal(t, []string{
		"placed gang 3", "refused large 0", "failed cursed 0", "released gang 1", "restored old 1", "aborted old 1",
		"placed leased 1", "renewed leased 0", "expired leased 1", "lost gang 2", "removed a 0",
	}, told)
}

func TestASubscriberCannotChangeWhatOthersSee(t *testing.T) {
	r := setUp(t, engine.Profile{}, node("a", 9))
	r.Subscribe(func(step []engine.Event) { clear(step[0].Reservation.Request.Demand) })
	watcher := r.Watch(1 << 20)
	r.place(job("r", 1, 2))
	events, _ := watcher.Take()
	assert.Equal(t, gpus(2), events[0].Reservation.Request.Demand)
	assert.Equal(t, gpus(2), r.Snapshot().Reservations["r"].Request.Demand)
}

func TestAWatcherThatFallsBehindCountsWhatItMisses(t *testing.T) {
	r := setUp(t, engine.Profile{})
	watcher := r.Watch(1, engine.EventDescribed)
	require.NoError(t, r.Put(bare("a", "b")...))
	require.NoError(t, r.Put(bare("c", "d", "e")...))
	r.place(engine.Request{ID: "of another kind"})
	events, missed, err := watcher.Next(t.Context())
	require.NoError(t, err)
	assert.Equal(t, [2]int{2, 3}, [2]int{len(events), missed}, "a step is kept whole")

	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	_, _, err = watcher.Next(cancelled)
	require.ErrorIs(t, err, context.Canceled)

	go func() { assert.NoError(t, r.Put(bare("f")...)) }()
	events, missed, err = watcher.Next(t.Context())
	require.NoError(t, err)
	assert.Equal(t, [2]int{1, 0}, [2]int{len(events), missed})

	go watcher.Close()
	_, _, err = watcher.Next(t.Context())
	require.ErrorIs(t, err, engine.ErrClosed)

	watcher = r.Watch(0)
	go r.Close()
	_, _, err = watcher.Next(t.Context())
	require.ErrorIs(t, err, engine.ErrClosed)
}

func TestAWatcherKeepsNothingOfAReservationThatHasEnded(t *testing.T) {
	r := setUp(t, engine.Profile{}, bare("a")...)
	watcher := r.Watch(1<<20, engine.EventReleased)
	heap := func() uint64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return stats.HeapAlloc
	}
	spec, before := map[string]json.RawMessage{"large": json.RawMessage(`"` + strings.Repeat("x", 500_000) + `"`)}, heap()
	for range 40 {
		r.place(engine.Request{ID: "r", Spec: spec})
		require.NoError(t, r.Release("r"))
	}
	assert.Less(t, heap(), before+5<<20, "all 40 specs would take 20 MB")
	events, _ := watcher.Take()
	assert.Len(t, events, 40)
	assert.ErrorIs(t, r.Revert(events...), engine.ErrInvalid)
}
