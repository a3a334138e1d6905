package berth_test

import (
	"os"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/internal/testkit/plugintest"
	"github.com/berth-scheduler/berth/internal/testkit/plugintest/probe"
)

func TestAReloadKeepsWhatIsUnchanged(t *testing.T) {
	stateful := probe.Plugin()
	config := func(greeting string, preferred int, weight float64) berth.Config {
		return berth.Config{CacheDir: plugintest.CacheDir(), Profiles: map[string]berth.Profile{"default": {
			Filters: []berth.Entry{{Native: &stateful, Config: []byte(`{"greeting": "` + greeting + `"}`)}},
			Scorers: []berth.Entry{{Native: &stateful, Weight: &weight}},
			Picker:  &berth.Entry{Name: "picker", Wasm: plugintest.Preferring(t, preferred)},
		}}}
	}
	s, err := berth.New(t.Context(), config("one", 0, 1))
	require.NoError(t, err)
	defer s.Close()
	for _, id := range []string{"a", "b"} {
		require.NoError(t, s.Put(berth.Candidate{ID: id, Labels: map[string]string{"zone": "a"}, Capacity: berth.Resources{"gpu": berth.Units(9)}}))
	}
	place := func(id string) string {
		d, err := s.Schedule(t.Context(), berth.Request{ID: id})
		require.NoError(t, err)
		return d.Placements[0].Candidate
	}
	remembered := func() string {
		d, _ := s.Schedule(t.Context(), berth.Request{ID: "ask", Labels: map[string]string{"mark": "heard"}})
		return d.Reason
	}
	assert.Equal(t, "a", place("x"))

	reloaded, err := s.Reconfigure(t.Context(), config("one", 1, 2))
	require.NoError(t, err)
	assert.Equal(t, []string{"default/picker"}, reloaded.Started)
	assert.Equal(t, "b", place("y"))
	assert.Equal(t, "filter probe: one placed x[1] [1]; placed y[2] [1]", remembered())

	_, err = s.Reconfigure(t.Context(), config("two", 0, -1))
	require.ErrorContains(t, err, "weight is -1")
	assert.Equal(t, "b", place("z"))

	_, err = s.Reconfigure(t.Context(), config("two", 1, 2))
	require.NoError(t, err)
	require.NoError(t, s.Release("x"))
	assert.Equal(t, "filter probe: two placed x[1] [1]; placed y[2] [1]; placed z[2] [1]; released x[1] [1] 1", remembered(), "a new instance first hears of what lives")
}

func TestReloadReadsTheFilesAgain(t *testing.T) {
	s, err := open(t, "[profiles.a]\nfilters = [{ plugin = 'both' }]")
	require.NoError(t, err)
	require.NoError(t, os.WriteFile("berth.toml", []byte("[server]\nlisten = 'localhost:1'\n[profiles.a]\nfilters = [{ plugin = 'both' }]\n[profiles.b]"), 0o600))
	reloaded, err := s.Reload(t.Context())
	require.NoError(t, err)
	assert.Equal(t, berth.Reloaded{Started: []string{"b/max-score"}, NeedsRestart: []string{"cache_dir", "server.listen"}}, reloaded)

	require.NoError(t, os.WriteFile("berth.toml", nil, 0o600))
	_, err = s.Reload(t.Context())
	require.ErrorContains(t, err, "berth.toml: profiles: there is none")
	assert.Len(t, s.Plugins(), 3)
}

func TestMemoryAndGoroutinesLevelOffOverManyReloads(t *testing.T) {
	s, err := open(t, "[profiles.a]\npicker = { plugin = 'builtin:random' }")
	require.NoError(t, err)
	require.NoError(t, os.WriteFile("berth.toml", []byte("[profiles.a]\nfilters = [{ plugin = 'both' }]\npicker = { plugin = 'changing' }"), 0o600))
	reloadMany := func(from, to int) (heap uint64, mapped int64) {
		for i := from; i < to; i++ {
			binary := plugintest.Preferring(t, i)
			if i%3 == 0 {
				binary = plugintest.Misbehaving(t, "", "") // loads, and is then found to be no picker
			}
			require.NoError(t, os.WriteFile("plugins/changing.wasm", binary, 0o600))
			_, err := s.Reload(t.Context())
			require.Equal(t, i%3 == 0, err != nil, err)
		}
		var stats runtime.MemStats
		runtime.GC()
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return stats.HeapAlloc, plugintest.VirtualMemory(t)
	}
	heap, mapped := reloadMany(0, 100)
	goroutines := runtime.NumGoroutine()
	laterHeap, laterMapped := reloadMany(100, 500)
	assert.Less(t, laterHeap, heap+1<<20)
	assert.Less(t, laterMapped, mapped+512<<20)
	assert.LessOrEqual(t, runtime.NumGoroutine(), goroutines)
}
