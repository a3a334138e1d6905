package queue_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/engine"
	"github.com/berth-scheduler/berth/internal/testkit/plugintest"
	"github.com/berth-scheduler/berth/queue"
)

// withPlugins begins a configuration whose plugin_dir has some stock plugins, and two that misbehave.
func withPlugins(t *testing.T, stock ...string) string {
	dir := plugintest.Dir(t, stock...)
	for name, body := range map[string]string{"traps": "(unreachable)", "spins": "(loop $again (br $again)) (i32.const 0)"} {
		hooks := fmt.Sprintf(`(func (export "berth_score") (param i32) (result i32) %[1]s) (func (export "berth_filter") (param i32) (result i32) %[1]s)`, body)
		require.NoError(t, os.WriteFile(filepath.Join(dir, name+".wasm"), plugintest.Guest(t, `"hooks": ["filter", "score"]`, hooks), 0o600))
	}
	return fmt.Sprintf("plugin_dir = %q\n[queueing]\n", dir)
}

func TestOrderPluginsRankRequestsOfOnePriority(t *testing.T) {
	const byAge = "runs 0, urgent 10, long 3010, short 4010, wide 4020"
	for order, want := range map[string]string{
		``:                     byAge,
		`{ plugin = "aging" }`: "runs 0, urgent 10, short 3010, wide 3020, long 3120",
		`{ plugin = "metric", config = { metric = "members" }, normalize = "max" }`: "runs 0, urgent 10, wide 3010, long 3110, short 4110",
		`{ plugin = "traps" }`: byAge,
		`{ plugin = "aging" }, { plugin = "spins", on_error = "fail" }`: byAge,
		`{ plugin = "aging" }, { plugin = "traps" }`:                    "runs 0, urgent 10, short 3010, wide 3020, long 3120",
	} {
		w := newWorld(t, withPlugins(t, "aging", "metric")+"order = ["+order+"]", node("n", 2))
		w.submit(gpus("runs", 2).lasting(10), gpus("long", 2).lasting(1000), gpus("short", 2).lasting(10))
		w.submit(gpus("wide", 1).times(2).lasting(100), gpus("urgent", 2).lasting(3000).priority(1))
		assert.Equal(t, want, w.runToEnd().starts(), order)
		w.close()
	}
}

func TestPluginsProtectAndChooseVictims(t *testing.T) {
	for plugins, want := range map[string]string{
		``: "newest 10",
		`victims = [{ plugin = "metric", config = { metric = "ran" }, normalize = "max" }]`:     "oldest 10",
		`victims = [{ plugin = "traps" }]`:                                                      "newest 10",
		`protect = [{ plugin = "label-selector", config = { selector = { tier = "batch" } } }]`: "middle 10",
		`protect = [{ plugin = "traps" }]`:                                                      "",
		`protect = [{ plugin = "spins" }]`:                                                      "",
	} {
		w := newWorld(t, withPlugins(t, "label-selector", "metric")+plugins+"\n"+takesLower, node("n", 3))
		w.submit(gpus("oldest", 1)).at(1).submit(gpus("middle", 1).labelled("tier", "batch")).at(2).submit(gpus("newest", 1).lasting(100))
		w.at(10).submit(gpus("urgent", 1).priority(1)).at(200)
		assert.Equal(t, want, w.victims(), plugins)
		assert.Equal(t, queue.StatePlaced, w.status("urgent").State, "the queue goes on")
		w.close()
	}
}

func TestAPolicySeesEachRequestAsARow(t *testing.T) {
	seen := map[string][]engine.Candidate{}
	recording := func(name string) queue.Policy {
		return func(_ context.Context, r engine.Request, rows []engine.Candidate) ([]float64, error) {
			seen[name+" for "+r.ID] = rows
			return make([]float64, len(rows)), nil
		}
	}
	w := newWorld(t, "", node("n", 4))
	require.NoError(t, w.Configure(w.now, queue.Config{
		Queues: parse(t, takesLower).Queues, Order: recording("order"), Protect: recording("protect"),
	}))
	w.submit(gpus("low", 2).times(2).priority(-1).labelled("team", "a").estimated(60))
	w.at(7).submit(gpus("high", 3)).at(9).submit(gpus("later", 4).priority(-2))

	gpu := berth.Resources{"gpu": berth.Units(4)}
	assert.Equal(t, []engine.Candidate{{
		ID: "low", Labels: map[string]string{"team": "a"}, Capacity: gpu,
		Metrics: map[string]float64{"priority": -1, "members": 2, "estimate": 60, "ran": 7, "preemptions": 0},
	}}, seen["protect for high"])
	assert.Equal(t, []engine.Candidate{
		{ID: "low", Labels: map[string]string{"team": "a"}, Capacity: gpu, Metrics: map[string]float64{"priority": -1, "members": 2, "estimate": 60, "waited": 9, "preemptions": 1}},
		{ID: "later", Capacity: gpu, Metrics: map[string]float64{"priority": -2, "members": 1, "waited": 0, "preemptions": 0}},
	}, seen["order for order"])
}

func TestALongQueueIsRankedOnlyNowAndThen(t *testing.T) {
	rows := 0
	w := newWorld(t, "", node("n", 1))
	require.NoError(t, w.Configure(w.now, queue.Config{Order: func(_ context.Context, _ engine.Request, batch []engine.Candidate) ([]float64, error) {
		rows += len(batch)
		return make([]float64, len(batch)), nil
	}}))
	const submissions = 2000
	for i := range submissions {
		w.submit(gpus(fmt.Sprint(i), 1))
	}
	assert.InDelta(t, 200, rows/submissions, 56, "rows that are ranked for each submission")
}
