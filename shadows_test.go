package berth_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/engine"
	"github.com/berth-scheduler/berth/internal/testkit/plugintest"
	"github.com/berth-scheduler/berth/queue"
)

// noAuthority stands for a system that has nothing to say.
type noAuthority struct{}

func (noAuthority) Gaps(string) []queue.Gap { return nil }
func (noAuthority) Lasts(string) bool       { return false }
func (noAuthority) Decides() bool           { return true }

func TestTheShadowsOfAllEnginesAreReportedTogether(t *testing.T) {
	r := startRollout(t, rolloutProfile)
	gateway, err := r.Sibling()
	require.NoError(t, err)
	r.write("second.wasm", plugintest.Preferring(t, 1))
	r.configure(rolloutProfile + "shadow = 'next'\n[profiles.next]\npicker = { plugin = 'second' }")
	gangs, err := r.OpenDrivenQueue(noAuthority{})
	require.NoError(t, err)

	_, err = r.Schedule(t.Context(), berth.Request{ID: "own"})
	require.NoError(t, err)
	for id, e := range map[string]*engine.Engine{"gateway": gateway, "gangs": gangs.Engine} {
		require.NoError(t, e.Put(berth.Candidate{ID: id + "-0"}, berth.Candidate{ID: id + "-1"}))
		_, err = e.Schedule(t.Context(), berth.Request{ID: id})
		require.NoError(t, err)
	}

	require.Eventually(t, func() bool { return r.Shadows()[0].Different == 3 }, plugintest.Patience, time.Millisecond)
	picks := map[string]string{}
	for _, example := range r.Shadows()[0].Examples {
		picks[example.Request] = example.Shadow.Placements[0].Candidate
	}
	assert.Equal(t, map[string]string{"own": "1", "gateway": "gateway-1", "gangs": "gangs-1"}, picks)
}
