package engine_test

import (
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-scheduler/berth/engine"
	"github.com/berth-scheduler/berth/internal/testkit/plugintest"
	"github.com/berth-scheduler/berth/sdk"
)

func TestAnExchangeIsCheckedAsAWhole(t *testing.T) {
	on := func(id string, gpu int64, candidate string) []engine.Reservation {
		return []engine.Reservation{reserved(job(id, 1, gpu), candidate)}
	}
	old := []string{"old"}
	late, choosy := on("new", 1, "a"), on("new", 1, "a")
	late[0].Expires, choosy[0].Request.Exclude = time.Unix(1, 0), []string{"a"}
	for name, c := range map[string]struct {
		exchange engine.Exchange
		want     error
	}{
		"the room that it frees can be taken":     {engine.Exchange{Release: old, Reserve: on("new", 8, "a")}, nil},
		"an id that it frees can be used":         {engine.Exchange{Release: old, Reserve: on("old", 8, "a")}, nil},
		"a candidate that it adds can be used":    {engine.Exchange{Put: []engine.Candidate{node("b", 1)}, Reserve: on("new", 1, "b")}, nil},
		"running work heeds no capacity":          {engine.Exchange{Restore: on("new", 9, "a")}, nil},
		"running work heeds no cordon":            {engine.Exchange{Restore: on("new", 1, "cordoned")}, nil},
		"new work needs room":                     {engine.Exchange{Release: old, Reserve: on("new", 9, "a")}, engine.ErrNoRoom},
		"new work shares the room":                {engine.Exchange{Release: old, Reserve: append(on("x", 5, "a"), on("y", 5, "a")...)}, engine.ErrNoRoom},
		"running work comes before new work":      {engine.Exchange{Restore: on("x", 2, "a"), Reserve: on("y", 2, "a")}, engine.ErrNoRoom},
		"a candidate's new capacity counts":       {engine.Exchange{Put: []engine.Candidate{node("a", 6)}, Reserve: on("new", 1, "a")}, engine.ErrNoRoom},
		"new work heeds a cordon":                 {engine.Exchange{Release: old, Reserve: on("new", 1, "cordoned")}, engine.ErrNoRoom},
		"a victim that is as expected can go":     {engine.Exchange{Expect: on("old", 6, "a"), Release: old}, nil},
		"a victim must be where it was":           {engine.Exchange{Expect: on("old", 6, "cordoned"), Release: old}, engine.ErrConflict},
		"a victim must be the same request":       {engine.Exchange{Expect: on("old", 5, "a"), Release: old}, engine.ErrConflict},
		"new work is placed whole":                {engine.Exchange{Release: old, Reserve: []engine.Reservation{reserved(job("new", 2, 1), "a")}}, engine.ErrInvalid},
		"new work goes where its request allows":  {engine.Exchange{Release: old, Reserve: choosy}, engine.ErrInvalid},
		"new work has a lease that still runs":    {engine.Exchange{Release: old, Reserve: late}, engine.ErrInvalid},
		"a victim must still be there":            {engine.Exchange{Release: []string{"old", "gone"}}, engine.ErrNotFound},
		"a candidate must still be there":         {engine.Exchange{Release: old, Reserve: on("new", 1, "gone")}, engine.ErrNotFound},
		"an id must be free":                      {engine.Exchange{Put: []engine.Candidate{node("b", 1)}, Reserve: on("old", 1, "a")}, engine.ErrConflict},
		"a request is released only once":         {engine.Exchange{Release: []string{"old", "old"}}, engine.ErrInvalid},
		"a request gets only one reservation":     {engine.Exchange{Restore: on("x", 1, "a"), Reserve: on("x", 1, "a")}, engine.ErrInvalid},
		"an invalid candidate stops all the rest": {engine.Exchange{Put: bare(""), Release: old}, engine.ErrInvalid},
	} {
		r := setUp(t, engine.Profile{}, node("a", 8), engine.Candidate{ID: "cordoned", Capacity: gpus(8), Cordoned: true})
		require.NoError(t, r.Restore(on("old", 6, "a")[0]))
		before := r.Snapshot()
		assert.ErrorIs(t, r.Exchange(c.exchange), c.want, name)
		assert.Equal(t, c.want != nil, assert.ObjectsAreEqual(before, r.Snapshot()), name)
	}
}

func TestNewWorkInAnExchangeGetsItsLease(t *testing.T) {
	var c clock
	r := newRig(t, engine.Options{Now: c.now}, engine.Profile{}, bare("a")...)
	require.NoError(t, r.Exchange(engine.Exchange{Reserve: []engine.Reservation{reserved(engine.Request{ID: "r", TTL: engine.Duration(time.Minute)}, "a")}}))
	res, err := r.Reservation("r")
	require.NoError(t, err)
	assert.Equal(t, time.Minute, res.Expires.Sub(c.now()))
}

// The fleet is full, and each exchange replaces two reservations by two others on the same room.
// So if any half of an exchange could be seen, a reader would see room, or an intruder would get it.
func TestAnExchangeIsAllOrNothingUnderConcurrentWriters(t *testing.T) {
	const slots = 6
	var made, refused atomic.Int64
	for seed := range plugintest.Seeds(t, 10) {
		r := setUp(t, engine.Profile{}, node("a", slots/2), node("b", slots/2))
		for i := range slots {
			r.place(job(fmt.Sprint("first", i), 1, 1))
		}
		stop := r.Subscribe(func(step []engine.Event) { assert.Len(t, step, 4) }, engine.EventPlaced, engine.EventReleased)
		atOnce(8, func(worker int) {
			random := rand.New(rand.NewPCG(seed, uint64(worker)))
			for i := range 200 {
				live := r.Reservations("", engine.Page{})
				assert.Len(t, live, slots)
				assert.Equal(t, engine.StatusUnschedulable, r.decide(job("intruder", 1, 1)).Status)

				var x engine.Exchange
				for _, k := range random.Perm(len(live))[:2] {
					x.Release = append(x.Release, live[k].Request.ID)
					x.Reserve = append(x.Reserve, reserved(job(fmt.Sprint(worker, "-", i, "-", k), 1, 1), live[k].Placements[0].Candidate))
				}
				if random.IntN(4) == 0 {
					x.Reserve[1].Request.Demand = gpus(2)
				}
				if err := r.Exchange(x); err == nil {
					made.Add(1)
				} else {
					refused.Add(1)
					_, lookup := r.Reservation(x.Reserve[0].Request.ID)
					assert.ErrorIs(t, lookup, engine.ErrNotFound)
				}
			}
		})
		stop()
		requireSoundBooks(t, r)
	}
	assert.Positive(t, made.Load())
	assert.Positive(t, refused.Load())
}

func TestOutsideWorkCountsAsUsedAndStaysExactPastTheLargestAmount(t *testing.T) {
	r := setUp(t, engine.Profile{}, engine.Candidate{ID: "a", Capacity: gpus(8), Used: gpus(1)})
	for id, amount := range map[string]sdk.Amount{"small": sdk.Units(2), "huge": sdk.Milli(sdk.MaxMilli), "also huge": sdk.Milli(sdk.MaxMilli)} {
		res := reserved(engine.Request{ID: id, Demand: engine.Resources{"gpu": amount}}, "a")
		res.Outside = true
		require.NoError(t, r.Restore(res))
	}
	assert.Equal(t, sdk.Milli(sdk.MaxMilli), r.state("a").Used["gpu"])
	assert.Equal(t, engine.StatusUnschedulable, r.decide(job("r", 1, 1)).Status)

	require.NoError(t, r.Exchange(engine.Exchange{Release: []string{"huge", "also huge"}}))
	r.place(job("r", 1, 5))
	assert.Equal(t, [2]engine.Resources{gpus(3), gpus(5)}, [2]engine.Resources{r.state("a").Used, r.state("a").Reserved})
}
