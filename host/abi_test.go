package host_test

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-scheduler/berth/abi"
	"github.com/berth-scheduler/berth/engine"
	"github.com/berth-scheduler/berth/host"
	"github.com/berth-scheduler/berth/internal/testkit/plugintest"
	"github.com/berth-scheduler/berth/internal/testkit/plugintest/probe"
	"github.com/berth-scheduler/berth/sdk"
)

func loadProbe(t *testing.T, o host.Options, limits host.Limits) *host.Module {
	o.CacheDir = plugintest.CacheDir()
	return load(t, host.New(o), plugintest.Go(t, "internal/testkit/plugintest/probe/wasm"), limits)
}

func gpu(milli int64) engine.Resources { return engine.Resources{"gpu": sdk.Milli(milli)} }

func TestEveryColumnFieldAndHookIsAlikeInBothBuilds(t *testing.T) {
	for name, definition := range map[string]sdk.Plugin{"native": probe.Plugin(), "wasm": loadProbe(t, host.Options{}, host.Limits{}).Plugin()} {
		t.Run(name, func(t *testing.T) {
			assert.Equal(t, abi.Hooks(), definition.Manifest.Hooks)
			p := start(t, definition, `{"greeting": "hello"}`)
			e := engine.New(engine.Options{Seed: new(uint64(1)), Now: func() time.Time { return time.Unix(1234, 0) }})
			require.NoError(t, e.SetProfiles(map[string]engine.Profile{"default": {
				Filters: []engine.Filter{{Plugin: p}}, Scorers: []engine.Scorer{{Plugin: p}}, Picker: engine.Picker{Plugin: p},
			}}))
			require.NoError(t, e.Put(
				engine.Candidate{ID: "z", Capacity: engine.Resources{"gpu": sdk.Units(2), "cpu": {}, "gpu/0": {}}, Used: gpu(500), Metrics: map[string]float64{"load": 0.5}},
				engine.Candidate{ID: "x", Capacity: gpu(4000), Labels: map[string]string{"zone": "c"}, Sets: map[string][]string{"tags": {"ssd", "arm", "ssd"}}},
				engine.Candidate{ID: "y", Capacity: gpu(8000), Labels: map[string]string{"zone": "b"}, Sets: map[string][]string{"tags": {"ssd"}}},
			))

			d, err := e.Schedule(t.Context(), engine.Request{ID: "gang", Count: 2, Demand: gpu(1000), Labels: map[string]string{"app": "web"}}, engine.Explain())
			require.NoError(t, err)
			extra := func(choice string) map[string]engine.Allocation {
				return map[string]engine.Allocation{"extra": {Choice: choice, Demand: gpu(250)}}
			}
			assert.Equal(t, []engine.Placement{{Candidate: "y", Count: 1, Score: 0.8, Allocations: extra("after 0")}, {Candidate: "y", Count: 1, Score: 0.8, Allocations: extra("after 1.25")}}, d.Placements)
			assert.Equal(t, []string{"x"}, d.Fallbacks)
			assert.Equal(t, engine.Score{Raw: new(8.0), Score: 0.8, Weight: 1}, d.Explain.Candidates[0].Scores["probe"])
			assert.Equal(t, engine.Verdict{ID: "z", RejectedBy: "probe", Reason: "no zone"}, d.Explain.Candidates[2])

			ask := func(mark string) string {
				request := engine.Request{ID: "ask", Count: 3, Demand: gpu(1500), Labels: map[string]string{"mark": mark}, Spec: map[string]json.RawMessage{"key": []byte(`[1]`)}}
				d, err := e.Schedule(t.Context(), request)
				require.ErrorIs(t, err, engine.ErrInvalid)
				return strings.TrimSpace(strings.TrimPrefix(d.Reason, "filter probe: "))
			}
			assert.Equal(t, "[z@ x@c+arm+ssd y@b+ssd] order [3 1 2] [0 2 1] unknown true gpu [2 4 8] [0.5 0 2.5] [2000 4000 8000] [500 0 2500] "+
				"load [0.5 NaN NaN] serial [1 2 3] room [1 2 3] members [0 0 2] [0 0 2]", ask("columns"))
			assert.Equal(t, "ask 3 [{gpu 1.5}] 1.5 0 false [1] true [gpu gpu/0] 1234 889", ask("request"))
			require.NoError(t, e.Abort("gang"))
			assert.Equal(t, "hello placed gang[3] [2]; released gang[3] [2] 4", ask("heard"))
		})
	}
}

func documentedExample(t *testing.T) string {
	page, err := os.ReadFile("../docs/abi.md")
	require.NoError(t, err)
	return string(regexp.MustCompile("(?s)```wat\n(.*?)```").FindSubmatch(page)[1])
}

func requireIdlestWins(t *testing.T, binary []byte) {
	r := run(t, binary, host.Limits{})
	for i := range 20_000 { // more than its first page holds
		require.NoError(t, r.Put(engine.Candidate{ID: fmt.Sprint(i), Metrics: map[string]float64{"load": 0.25 + float64((i+1)%20_000)/40_000}}))
	}
	d, err := r.Schedule(t.Context(), engine.Request{ID: "r"})
	require.NoError(t, err)
	assert.Equal(t, []engine.Placement{{Candidate: "19999", Count: 1, Score: 0.75}}, d.Placements)
}

func TestTheDocumentedExampleRuns(t *testing.T) {
	requireIdlestWins(t, plugintest.Assemble(t, documentedExample(t)))
}

func TestTheDocumentedExampleAssemblesWithWabt(t *testing.T) {
	cmd := exec.CommandContext(t.Context(), plugintest.Tool(t, "wat2wasm"), "-", "-o", filepath.Join(t.TempDir(), "idlest.wasm"))
	cmd.Stdin = strings.NewReader(documentedExample(t))
	output, err := cmd.CombinedOutput()
	require.NoError(t, err, string(output))
	binary, err := host.ReadFile(cmd.Args[3])
	require.NoError(t, err)
	requireIdlestWins(t, binary)
}

func TestWhatTheHostDoesNotKnowIsUnsupportedAndWhatDoesNotFitIsMeasured(t *testing.T) {
	expect := func(want int, call string) string {
		return fmt.Sprintf("(if (i32.ne (i32.const %d) (call %s)) (then (unreachable)))\n", want, call)
	}
	const noName, noRoom = " (i32.const 0) (i32.const 0)", " (i32.const 1024) (i32.const 1)"
	r := run(t, plugintest.Misbehaving(t,
		expect(-1, "$column (i32.const 99)"+noName+noRoom)+
			expect(-1, "$request (i32.const 99)"+noName+noRoom)+
			expect(-1, "$answer (i32.const 99)"+noName)+
			expect(-2, "$request (i32.const 6)"+noName+noRoom)+
			expect(-2, "$request (i32.const 10)"+noName+noRoom)+
			expect(16, "$column (i32.const 1)"+noName+noRoom)+
			expect(8, "$column (i32.const 8)"+noName+noRoom)+
			expect(12, "$column (i32.const 10)"+noName+noRoom)+
			expect(6, "$request (i32.const 1)"+noName+noRoom)+
			"(if (i32.load (i32.const 1024)) (then (unreachable)))", ""), host.Limits{})
	require.NoError(t, r.marked(""))
}

func TestAGoGuestsFailuresAreExplained(t *testing.T) {
	var log recordedLog
	r := newRig(t, loadProbe(t, host.Options{Logger: log.logger()}, host.Limits{Memory: 32 << 20, Timeout: 10 * time.Second}), engine.Observer{})

	fault := requireFault(t, r.marked("panic"), sdk.FaultTrap)
	assert.Equal(t, "panic: runtime error: index out of range [0] with length 0", fault.Message)
	assert.Contains(t, fault.Stack, "probe.explode")
	assert.Contains(t, log.take(), "probe.explode")
	assert.Equal(t, "exited with status 3", requireFault(t, r.marked("exit"), sdk.FaultExit).Message)
	assert.Equal(t, "memory limit of 32MiB exceeded", requireFault(t, r.marked("hoard"), sdk.FaultMemory).Message)
	assert.Equal(t, "an error of its own", requireFault(t, r.marked("other"), sdk.FaultError).Message)
	require.EqualError(t, r.marked("snoop"), "filter probe: read failed: true; environment: []")

	log.take()
	require.NoError(t, r.marked("talk"))
	logged := log.take()
	assert.Contains(t, logged, `[INFO]  plugin says: plugin=guest text="to standard output"`)
	assert.Contains(t, logged, `[WARN]  plugin says: plugin=guest text="to the  [31mlog"`)
}

func TestAGuestCannotSleep(t *testing.T) {
	r := newRig(t, loadProbe(t, host.Options{}, host.Limits{Timeout: 50 * time.Millisecond}), engine.Observer{})
	assert.Equal(t, "deadline of 50ms exceeded", requireFault(t, r.marked("sleep"), sdk.FaultDeadline).Message)
}

func TestAllocationsDoNotGrowWithTheCandidates(t *testing.T) {
	h := host.New(host.Options{CacheDir: plugintest.CacheDir()})
	allocations := func(candidates int) float64 {
		e, least := cluster(t, h, candidates), 1e9
		// The race detector drops a quarter of the buffers that go back to a pool, so few decisions lose none.
		for range 400 {
			least = min(least, testing.AllocsPerRun(1, func() { decide(t, e, 0) }))
		}
		return least
	}
	assert.Equal(t, int(allocations(50)), int(allocations(5000)))
}

func TestAStartSectionRunsOnceBeforeInitialize(t *testing.T) {
	// Each step appends its digit to the number at address 1024.
	const steps = `
		(func $step (param $digit i32)
			(i32.store (i32.const 1024) (i32.add (i32.mul (i32.load (i32.const 1024)) (i32.const 10)) (local.get $digit))))
		(func $start
			(call $log (i32.const 1) (i32.const 0) (i32.const 4))
			(if (i32.ne (i32.const -2) (call $request (i32.const 1) (i32.const 0) (i32.const 0) (i32.const 0) (i32.const 0))) (then (unreachable)))
			(call $step (i32.const 1)))
		(start $start)`
	for want, fields := range map[int]string{1: steps, 12: steps + `(func (export "_initialize") (call $step (i32.const 2)))`} {
		var log recordedLog
		guest := plugintest.Misbehaving(t, fmt.Sprintf("(if (i32.ne (i32.load (i32.const 1024)) (i32.const %d)) (then (unreachable)))", want), fields)
		r := newRig(t, load(t, host.New(host.Options{Logger: log.logger()}), guest, host.Limits{}), engine.Observer{})
		assert.NoError(t, r.marked(""))
		assert.Contains(t, log.take(), "mark")
	}
}

func TestReleasedReadsTheWholeRequestWhenOnlySomeMembersLeave(t *testing.T) {
	// The hook released reads the fields, and the filter traps unless it has seen these values.
	var reads, checks string
	for i, field := range []struct {
		kind  abi.Field
		value uint64
	}{
		{abi.FieldID, 'r'},
		{abi.FieldCount, 3},
		{abi.FieldDemand, 1500},
		{abi.FieldLabel, 'x'},
		{abi.FieldSpec, '7'},
	} {
		at := 2048 + 8*i
		reads += fmt.Sprintf("(drop (call $request (i32.const %d) (i32.const 1024) (i32.const 3) (i32.const %d) (i32.const 8)))", field.kind, at)
		checks += fmt.Sprintf("(if (i32.ne (i32.load (i32.const %d)) (i32.const %d)) (then (unreachable)))", at, field.value)
	}
	r := run(t, plugintest.Guest(t, `"hooks": ["filter", "released"], "class": "stateful"`, `
		(data (i32.const 1024) "gpu")
		(func (export "berth_released") (param i32) (result i32) `+reads+` (i32.const 0))
		(func (export "berth_filter") (param i32) (result i32) (if (call $marked) (then `+checks+`)) (i32.const 0))`), host.Limits{})
	require.NoError(t, r.Put(engine.Candidate{ID: "a", Capacity: gpu(8000)}))
	_, err := r.Schedule(t.Context(), engine.Request{
		ID: "r", Count: 3, Demand: gpu(1500), Labels: map[string]string{"gpu": "x"}, Spec: map[string]json.RawMessage{"gpu": []byte("7")},
	})
	require.NoError(t, err)
	require.NoError(t, r.ReleasePart("r", engine.Placement{Candidate: "a", Count: 1}))
	assert.NoError(t, r.marked(""))
}
