package engine_test

import (
	"encoding/json"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-scheduler/berth/engine"
	"github.com/berth-scheduler/berth/sdk"
)

func TestAmountsAreExact(t *testing.T) {
	r := setUp(t, engine.Profile{}, engine.Candidate{ID: "a", Capacity: engine.Resources{"cpu": sdk.Milli(400)}, Used: engine.Resources{"cpu": sdk.Milli(100)}})
	for i := range 4 {
		d := r.decide(engine.Request{ID: fmt.Sprint(i), Demand: engine.Resources{"cpu": sdk.Milli(100), "gpu": sdk.Units(0)}})
		assert.Equal(t, i < 3, d.Status == engine.StatusPlaced)
	}
}

func TestTheSameRequestAgainReservesNothingMore(t *testing.T) {
	r := setUp(t, engine.Profile{}, node("a", 4), node("b", 4))
	first := engine.Request{ID: "r", Demand: gpus(1), Spec: map[string]json.RawMessage{"k": []byte(`{"a": 1, "b": 2}`)}}
	placed := r.place(first).Placements
	respelled := engine.Request{ID: "r", Profile: "default", Count: 1, Demand: engine.Resources{"gpu": sdk.Milli(1000), "cpu": {}}, Spec: map[string]json.RawMessage{"k": []byte(`{"b":2,"a":1}`)}}
	assert.Equal(t, placed, r.place(respelled).Placements)
	assert.Equal(t, 1, r.state("a").Members+r.state("b").Members)

	first.Demand["gpu"] = sdk.Units(2) // the reservation has its own copy
	_, err := r.Schedule(t.Context(), first)
	require.ErrorIs(t, err, engine.ErrConflict)
	r.place(first, engine.DryRun())
	require.NoError(t, r.Release("r"))
	require.ErrorIs(t, r.Release("r"), engine.ErrNotFound)
	r.place(first)
}

func TestALeaseThatRanOutCannotBeRenewed(t *testing.T) {
	var c clock
	r := newRig(t, engine.Options{Now: c.now}, engine.Profile{}, node("a", 1))
	leased := job("first", 1, 1)
	leased.TTL = engine.Duration(30 * time.Second)
	r.place(leased)

	c.advance(29 * time.Second)
	renewed, err := r.Renew("first", 0)
	require.NoError(t, err)
	assert.Equal(t, c.now().Add(30*time.Second).UTC(), renewed.Expires)
	c.advance(29 * time.Second)
	assert.Equal(t, engine.StatusUnschedulable, r.decide(job("second", 1, 1)).Status)

	c.advance(time.Second)
	r.place(job("second", 1, 1))
	_, err = r.Renew("first", time.Minute)
	require.ErrorIs(t, err, engine.ErrNotFound)
}

func TestAPartialReleaseIsAllOrNothing(t *testing.T) {
	r := setUp(t, engine.Profile{}, node("a", 2), node("b", 1))
	r.place(job("r", 3, 1))
	err := r.ReleasePart("r", engine.Placement{Candidate: "a", Count: 1}, engine.Placement{Candidate: "b", Count: 2})
	require.ErrorIs(t, err, engine.ErrInvalid)
	require.ErrorIs(t, r.ReleasePart("r", engine.Placement{Candidate: "a", Count: -1}), engine.ErrInvalid)
	assert.Equal(t, 2, r.state("a").Members)

	require.NoError(t, r.ReleasePart("r", engine.Placement{Candidate: "a", Count: 2}))
	assert.Empty(t, r.Reservations("a", engine.Page{}))
	require.NoError(t, r.ReleasePart("r", engine.Placement{Candidate: "b", Count: 1}))
	_, err = r.Reservation("r")
	require.ErrorIs(t, err, engine.ErrNotFound)
}

func TestShrinkingEvictsNothingAndRemovingNamesTheRequests(t *testing.T) {
	r := setUp(t, engine.Profile{}, node("a", 2), node("b", 1))
	r.place(job("gang", 3, 1))
	r.place(engine.Request{ID: "free", Only: []string{"a"}})
	require.NoError(t, r.Put(node("a", 1)))
	assert.Equal(t, gpus(2), r.state("a").Reserved)

	requests, err := r.Remove("a")
	require.NoError(t, err)
	assert.Equal(t, []string{"free", "gang"}, requests)
	assert.Equal(t, []engine.Reservation{{Request: job("gang", 3, 1), Placements: []engine.Placement{{Candidate: "b", Count: 1}}}}, r.Reservations("", engine.Page{}))
	assert.Contains(t, r.place(job("gang", 3, 1)).Warnings[0], "only 1 of the 3 members are still reserved")
	require.NoError(t, r.Put(node("a", 2)))
	assert.Equal(t, engine.CandidateState{Candidate: node("a", 2), Reserved: engine.Resources{}}, r.state("a"))
}

func TestRestoreBooksRunningWorkWhateverHasChanged(t *testing.T) {
	var c clock
	before := newRig(t, engine.Options{Now: c.now}, filters(plugin(t, "devices", passAll, firstFreeDevice)), withDevices("a", 1, 1))
	before.place(engine.Request{ID: "r", Count: 2, TTL: engine.Duration(time.Minute)})
	saved, err := before.Reservation("r")
	require.NoError(t, err)

	after := newRig(t, engine.Options{Now: c.now}, engine.Profile{})
	require.ErrorIs(t, after.Restore(saved), engine.ErrNotFound)
	require.NoError(t, after.Put(engine.Candidate{ID: "a", Cordoned: true}))
	require.NoError(t, after.Restore(saved))
	require.ErrorIs(t, after.Restore(saved), engine.ErrConflict)
	assert.Equal(t, []engine.Reservation{saved}, after.Reservations("a", engine.Page{}))
	assert.Equal(t, before.state("a").Reserved, after.state("a").Reserved)

	c.advance(time.Minute)
	require.NoError(t, after.Restore(saved))
	assert.Zero(t, after.state("a").Members)

	huge := engine.Reservation{Request: job("huge", 2, 1<<53), Placements: []engine.Placement{{Candidate: "a", Count: 2}}}
	require.ErrorIs(t, after.Restore(huge), engine.ErrInvalid)
}

func TestARestoredLeaseTellsNoPlugin(t *testing.T) {
	var c clock
	heard := 0
	listener := plugin(t, "cache", passAll, listenFunc(func(*sdk.Batch, sdk.Cause) error { heard++; return nil }))
	r := newRig(t, engine.Options{Now: c.now}, filters(listener), node("a", 1))
	r.place(job("r", 1, 1))
	stored, err := r.Reservation("r")
	require.NoError(t, err)
	stored.Expires, stored.RenewedFor = c.now().Add(time.Minute).UTC(), engine.Duration(time.Hour)
	require.NoError(t, r.RestoreLease(stored))
	assert.Equal(t, []engine.Reservation{stored}, r.Reservations("", engine.Page{}))
	r.place(job("dry", 1, 0), engine.DryRun()) // a plugin has heard all before it is asked
	assert.Equal(t, 1, heard)

	c.advance(time.Minute)
	require.ErrorIs(t, r.RestoreLease(stored), engine.ErrNotFound)
}

func TestAStatefulPluginHearsOfPlacementsAndReleasesWithTheirCause(t *testing.T) {
	var c clock
	var heard []string
	listener := plugin(t, "cache", passAll, listenFunc(func(b *sdk.Batch, cause sdk.Cause) error {
		heard = append(heard, fmt.Sprint(b.Request().ID(), ids(b), b.Affected(), cause))
		return nil
	}))
	r := newRig(t, engine.Options{Now: c.now}, filters(listener), node("a", 2), node("b", 1))
	r.place(job("dry", 1, 1), engine.DryRun())
	r.place(job("gang", 3, 1))
	r.place(job("gang", 3, 1))
	require.NoError(t, r.ReleasePart("gang", engine.Placement{Candidate: "a", Count: 1}))
	_, err := r.Remove("b")
	require.NoError(t, err)
	require.NoError(t, r.Abort("gang"))
	r.place(engine.Request{ID: "lease", TTL: 1})
	c.advance(1)
	r.Expire()
	assert.Equal(t, []string{"gang[a b] [2 1] 0", "gang[a] [1] 1", "gang[b] [1] 3", "gang[a] [1] 4", "lease[a] [1] 0", "lease[a] [1] 2"}, heard)
}

func TestPagesCoverAListOnce(t *testing.T) {
	r := setUp(t, engine.Profile{})
	var want, got []string
	for i := range 100 {
		want = append(want, fmt.Sprintf("%03d", i))
		require.NoError(t, r.Put(engine.Candidate{ID: fmt.Sprintf("%03d", i*37%100)}))
	}
	for page := (engine.Page{Limit: 7}); ; page.After = got[len(got)-1] {
		states := r.Candidates(page)
		if len(states) == 0 {
			break
		}
		require.LessOrEqual(t, len(states), 7)
		for _, s := range states {
			got = append(got, s.ID)
		}
	}
	assert.Equal(t, want, got)
}

func TestPutIsAllOrNothing(t *testing.T) {
	r := setUp(t, engine.Profile{})
	require.EqualError(t, r.Put(node("a", 1), node("b", -1)), `candidate "b": capacity["gpu"] is out of range; want an amount from 0 to 8Pi`)
	assert.Empty(t, r.Candidates(engine.Page{}))
}

func TestARenewalNeverLeavesALeaseAsItWas(t *testing.T) {
	r := setUp(t, engine.Profile{}, bare("a")...)
	r.place(engine.Request{ID: "r"})
	_, err := r.Renew("r", time.Hour)
	require.NoError(t, err)
	_, err = r.Renew("r", 0)
	require.ErrorIs(t, err, engine.ErrInvalid)
}
