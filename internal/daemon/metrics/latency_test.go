package metrics

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-scheduler/berth/abi"
	"github.com/berth-scheduler/berth/engine"
)

func TestLatenciesAreReadFromTheHistogram(t *testing.T) {
	m, plugin := New(), engine.PluginRef{Profile: "default", Plugin: "spread"}
	call := func(hook abi.Hook, times int, took time.Duration) {
		for range times {
			m.Observer().Called(engine.CallEvent{PluginRef: plugin, Hook: hook, Duration: took})
		}
	}
	call("score", 98, 10*time.Microsecond)
	call("score", 2, time.Millisecond)
	call("filter", 1, time.Minute)

	hooks := m.Latencies()[plugin]
	require.Len(t, hooks, 2)
	assert.Equal(t, Latency{Hook: "filter", Calls: 1, Mean: 60}, hooks[0], "a minute is above every bucket")
	assert.EqualValues(t, 100, hooks[1].Calls)
	assert.InEpsilonSlice(t, []float64{29.8e-6, 16e-6, 1024e-6}, []float64{hooks[1].Mean, hooks[1].MedianAtMost, hooks[1].P99AtMost}, 1e-9)
}
