package engine_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/berth-scheduler/berth/engine"
	"github.com/berth-scheduler/berth/internal/testkit/plugintest"
)

func TestRevertingEventsLeavesAllAsItWas(t *testing.T) {
	plugintest.Check(t, func(t *rapid.T) {
		var still, ignored clock // no lease ends, as that cannot be taken back
		var events []engine.Event
		r := newRig(t, engine.Options{Now: still.now}, engine.Profile{})
		require.NoError(t, r.SetProfiles(map[string]engine.Profile{"default": {}, "reckless": reckless(t)}))
		intN := func(n int) int { return rapid.IntRange(0, n-1).Draw(t, "choice") }
		for range 30 {
			step(r, &ignored, intN)
			_ = r.SetMetrics("c3", map[string]float64{"load": float64(intN(9))})
		}
		candidates, reservations := r.Candidates(engine.Page{}), r.Reservations("", engine.Page{})
		r.Subscribe(func(step []engine.Event) { events = append(events, step...) })
		for range 1 + intN(20) {
			step(r, &ignored, intN)
			_, _ = r.Renew("r1", time.Duration(1+intN(5))*time.Minute)
			_ = r.SetCordoned("c2", intN(2) == 1)
		}
		require.NoError(t, r.Revert(events...))
		require.Equal(t, candidates, r.Candidates(engine.Page{}))
		require.Equal(t, reservations, r.Reservations("", engine.Page{}))
		requireSoundBooks(t, r)
	})
}

func TestAfterAPauseEachHolderHasAFairTimeToRenew(t *testing.T) {
	var c clock
	r := newRig(t, engine.Options{Now: c.now}, engine.Profile{}, bare("a")...)
	for id, ttl := range map[string]time.Duration{"ran out": time.Minute, "nearly out": 61 * time.Minute, "ample": 10 * time.Hour, "renewed": time.Second} {
		r.place(engine.Request{ID: id, TTL: engine.Duration(ttl)})
	}
	_, err := r.Renew("renewed", 5*time.Minute)
	require.NoError(t, err)
	r.PauseLeases()
	c.advance(time.Hour)
	require.NoError(t, r.Restore(engine.Reservation{
		Request: engine.Request{ID: "restored", TTL: engine.Duration(2 * time.Minute)}, Placements: []engine.Placement{{Candidate: "a", Count: 1}}, Expires: c.now().Add(-time.Hour),
	}))
	r.ResumeLeases()

	left := map[string]time.Duration{}
	for _, res := range r.Reservations("", engine.Page{}) {
		left[res.Request.ID] = res.Expires.Sub(c.now())
	}
	assert.Equal(t, map[string]time.Duration{
		"ran out": time.Minute, "nearly out": 61 * time.Minute, "ample": 9 * time.Hour, "renewed": 5 * time.Minute, "restored": 2 * time.Minute,
	}, left)
	c.advance(time.Minute)
	assert.Len(t, r.Reservations("", engine.Page{}), 4, "a holder that stays silent still loses its lease")
}

func TestRevertingAReleaseKeepsTheTimeThatAPauseGaveTheLease(t *testing.T) {
	var c clock
	r := newRig(t, engine.Options{Now: c.now}, engine.Profile{}, bare("a")...)
	r.place(engine.Request{ID: "gang", Count: 2, TTL: engine.Duration(time.Minute)})
	var events []engine.Event
	r.Subscribe(func(step []engine.Event) { events = append(events, step...) })
	r.PauseLeases()
	require.NoError(t, r.ReleasePart("gang", engine.Placement{Candidate: "a", Count: 1}))
	c.advance(time.Hour)
	r.ResumeLeases()
	require.NoError(t, r.Revert(events...))
	assert.Equal(t, 2, r.state("a").Members)
}
