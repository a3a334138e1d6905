package engine_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-scheduler/berth/engine"
)

func in(queue string, r engine.Request) engine.Request {
	r.Queue = queue
	return r
}

func TestDecisionsAtOnceNeverPassALimit(t *testing.T) {
	r := setUp(t, engine.Profile{}, node("a", 100), node("b", 100))
	require.NoError(t, r.SetQueues(map[string]engine.Queue{"lab": {Limit: gpus(10)}, "q0": {Parent: "lab", Limit: gpus(3)}, "q1": {Parent: "lab"}}))
	atOnce(64, func(i int) { r.decide(in(fmt.Sprint("q", i%2), job(fmt.Sprint(i), 1, 1))) })
	assert.Equal(t, gpus(10), r.Use("lab"))
	assert.LessOrEqual(t, r.Use("q0")["gpu"].Milli(), int64(3000))

	refusal := r.decide(in("q1", job("more", 1, 1))).Refusal
	assert.Equal(t, []any{engine.RejectedByLimit, "lab", "gpu"}, []any{refusal.Causes[0].By, refusal.Causes[0].Queue, refusal.Causes[0].Resource})
	require.ErrorIs(t, r.SetQueues(nil), engine.ErrConflict)
}

func TestAPromiseKeepsOnlyTheFreeRoomThatItNeeds(t *testing.T) {
	c := new(clock)
	r := newRig(t, engine.Options{Now: c.now}, engine.Profile{}, node("a", 7))
	r.place(job("runs", 1, 4))
	promises, err := engine.Promises{}.With(engine.Promise{
		Reservation: engine.Reservation{Request: job("waits", 1, 6), Placements: []engine.Placement{{Candidate: "a", Count: 1}}},
		After:       []string{"runs"}, At: c.now().Add(time.Minute),
	})
	require.NoError(t, err)
	r.SetPromises(promises)
	fits := func(gpu int64, estimate time.Duration, options ...engine.Option) bool {
		request := job("other", 1, gpu)
		request.Estimate = engine.Duration(estimate)
		return r.decide(request, append(options, engine.DryRun())...).Status == engine.StatusPlaced
	}
	assert.True(t, fits(1, 0))
	assert.False(t, fits(2, 0))
	assert.True(t, fits(3, time.Minute))
	assert.False(t, fits(3, time.Minute+1))
	assert.True(t, fits(3, 0, engine.Keeping(engine.Promises{})))
}

func TestACandidateIsLostOnlyWhileItCouldHaveBeenHeard(t *testing.T) {
	c, mortal := new(clock), node("a", 4)
	mortal.TTL = engine.Duration(10 * time.Second)
	r := newRig(t, engine.Options{Now: c.now}, engine.Profile{}, mortal)
	r.place(job("runs", 1, 1))

	r.PauseLeases()
	c.advance(time.Hour)
	r.ResumeLeases()
	c.advance(9 * time.Second)
	assert.False(t, r.state("a").Lost)

	r.KeepAlive("a", "unknown")
	c.advance(9 * time.Second)
	assert.False(t, r.state("a").Lost)

	c.advance(time.Second)
	r.KeepAlive("a")
	assert.True(t, r.state("a").Lost)
	_, err := r.Reservation("runs")
	require.ErrorIs(t, err, engine.ErrNotFound)
	assert.Equal(t, engine.RejectedByTTL, r.decide(job("next", 1, 1)).Refusal.Causes[0].By)

	require.NoError(t, r.SetMetrics("a", nil))
	r.place(job("next", 1, 1))
}

func TestAReservationGrowsOnlyByMembersLikeItsOwn(t *testing.T) {
	r := setUp(t, engine.Profile{}, node("a", 4), node("b", 4))
	r.place(job("gang", 2, 4))
	_, err := r.Remove("a")
	require.NoError(t, err)
	require.NoError(t, r.Put(node("c", 4)))

	_, err = r.Schedule(t.Context(), job("gang", 1, 3), engine.Growing())
	require.Error(t, err)
	r.place(job("gang", 1, 4), engine.Growing())
	whole, err := r.Reservation("gang")
	require.NoError(t, err)
	assert.Equal(t, map[string]int{"b": 1, "c": 1}, counts(whole.Placements))
	assert.Equal(t, gpus(8), r.Use(engine.DefaultQueue))
}
