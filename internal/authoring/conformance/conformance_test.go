package conformance_test

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/berth-scheduler/berth/engine"
	"github.com/berth-scheduler/berth/host"
	"github.com/berth-scheduler/berth/internal/authoring/conformance"
	"github.com/berth-scheduler/berth/internal/testkit/plugintest"
	"github.com/berth-scheduler/berth/sdk"
)

// scorer builds a module that runs the instructions in first, and then gives each candidate
// the value of the expression in score. The expression can use $i, the candidate's index, and
// $x, its value in the column. Column 1 is the capacity of cpu, and column 5 is the metric
// "cpu".
func scorer(t *testing.T, class string, column int, first, score string) []byte {
	return plugintest.Guest(t, fmt.Sprintf(`"hooks": ["score"], "class": %q`, class), fmt.Sprintf(`
		(import "wasi_snapshot_preview1" "random_get" (func $random (param i32 i32) (result i32)))
		(global $calls (mut i32) (i32.const 0))
		(data (i32.const 512) "cpu")
		(func (export "berth_score") (param $n i32) (result i32) (local $i i32) (local $x f64)
			(global.set $calls (i32.add (global.get $calls) (i32.const 1)))
			(drop (call $column (i32.const %d) (i32.const 512) (i32.const 3) (i32.const 1024) (i32.const 60000)))
			(local.set $x (f64.load (i32.const 1024)))
			%s
			(loop $each
				(local.set $x (f64.load offset=1024 (i32.mul (local.get $i) (i32.const 8))))
				(f64.store offset=1024 (i32.mul (local.get $i) (i32.const 8)) %s)
				(br_if $each (i32.lt_u (local.tee $i (i32.add (local.get $i) (i32.const 1))) (local.get $n))))
			(call $answer (i32.const 6) (i32.const 1024) (i32.mul (local.get $n) (i32.const 8))))`, column, first, score))
}

func failures(t *testing.T, binary []byte, o conformance.Options) map[string]string {
	o.Limits.Timeout = plugintest.Patience
	failed := map[string]string{}
	for _, r := range conformance.Run(t.Context(), host.New(host.Options{CacheDir: plugintest.CacheDir()}), binary, o) {
		if r.Outcome == conformance.Failed {
			failed[r.Check] = r.Detail
		}
	}
	return failed
}

func TestEachCheckCatchesItsFault(t *testing.T) {
	const x, half = "(local.get $x)", "(f64.const 0.5)"
	trapIf := func(condition string) string { return "(if " + condition + " (then (unreachable)))" }
	fraction := func(i32 string) string { return "(f64.div (f64.convert_i32_u " + i32 + ") (f64.const 4294967296))" }
	assert.Empty(t, failures(t, scorer(t, "pure", 5, "", x), conformance.Options{}))
	assert.Contains(t, failures(t, scorer(t, "pure", 5, "", x), conformance.Options{Config: []byte(`{"a": 1}`)})["configuration"], `unknown key "a"`)
	for _, c := range []struct {
		check, want string
		binary      []byte
	}{
		{"manifest and imports", "doesn't export berth_score", plugintest.Guest(t, `"hooks": ["score"]`, "")},
		{"one candidate", "score: trap", scorer(t, "pure", 5, trapIf("(i32.eq (local.get $n) (i32.const 1))"), x)},
		{"one candidate", "goes in --request", scorer(t, "pure", 5, "(return (i32.const 3))", x)},
		{"thousands of candidates", "score: trap", scorer(t, "pure", 5, trapIf("(i32.gt_u (local.get $n) (i32.const 1000))"), x)},
		{"missing columns", "score: trap", scorer(t, "pure", 5, trapIf("(f64.ne "+x+x+")"), x)},
		{"zero capacity", "score: trap", scorer(t, "pure", 1, trapIf("(f64.eq "+x+" (f64.const 0))"), half)},
		{"range", "raw scores run from 16 to 128", scorer(t, "pure", 1, "", x)},
		{"range", "with zero capacity, 100 scores are out of range: 100 are NaN or infinite", scorer(t, "pure", 1, "", "(f64.div (f64.const 1) "+x+")")},
		{"repeatability", "other results", scorer(t, "stateless", 5, "", fraction("(global.get $calls)"))},
		{"repeatability", "other results", scorer(t, "stateful", 5, "(drop (call $random (i32.const 600) (i32.const 4)))", fraction("(i32.load (i32.const 600))"))},
		{"purity", "in another order", scorer(t, "pure", 5, "", fraction("(local.get $i)"))},
		{"purity", "among 50 of the same", scorer(t, "pure", 5, "", fraction("(local.get $n)"))},
		{"purity", "it reads the time", scorer(t, "pure", 5, "(drop (call $request (i32.const 7) (i32.const 0) (i32.const 0) (i32.const 600) (i32.const 8)))", x)},
		{"purity", "take pure_filter out", plugintest.Guest(t, `"hooks": ["filter"], "pure_filter": true`, `(func (export "berth_filter") (param i32) (result i32)
			(drop (call $request (i32.const 7) (i32.const 0) (i32.const 0) (i32.const 600) (i32.const 8))) (i32.const 0))`)},
		{"steady memory", "it keeps growing", scorer(t, "pure", 5, "(drop (memory.grow (i32.eqz (i32.rem_u (global.get $calls) (i32.const 100)))))", x)},
		{"cost", "score: trap", scorer(t, "stateful", 5, trapIf("(i32.gt_u (global.get $calls) (i32.const 10))"), x)},
	} {
		assert.Contains(t, failures(t, c.binary, conformance.Options{})[c.check], c.want, c.check)
	}
}

func TestTheStockPluginsConform(t *testing.T) {
	request := engine.Request{Labels: map[string]string{"app": "web"}}
	assert.NoError(t, json.Unmarshal([]byte(`{"devices": {"gpu": 0.5}, "selector": {"zone": "a"}, "spread": {"by": "app", "over": "zone"},
		"affinity": {"preferred": [{"weight": 1, "term": [{"key": "zone", "operator": "In", "values": ["a"]}]}]},
		"claims": [{"name": "x", "first_available": [{"name": "big", "demand": {"h100": 20}}, {"name": "small", "demand": {"l4": 20}}]}]}`), &request.Spec))
	configs := map[string]string{"metric": `{"metric": "load"}`, "topology": `{"levels": ["rack", "host"]}`}
	for _, name := range plugintest.StockNames(t) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			assert.Empty(t, failures(t, plugintest.Stock(t, name), conformance.Options{Config: []byte(configs[name]), Request: request}))
		})
	}
}

func TestASampleRequestMayHaveRoles(t *testing.T) {
	request := engine.Request{Roles: []engine.Role{{Name: "leader", Count: 1}, {Name: "worker", Count: 2, Demand: engine.Resources{"gpu": sdk.Units(1)}}}}
	assert.Empty(t, failures(t, plugintest.Stock(t, "topology"), conformance.Options{Config: []byte(`{"levels": ["rack"]}`), Request: request}))
	placesNone := plugintest.Guest(t, `"hooks": ["pick"], "roles": true`, `(func (export "berth_pick") (param i32) (result i32) (i32.const 0))`)
	assert.Contains(t, failures(t, placesNone, conformance.Options{Request: request})["one candidate"], `placed 0 members of the role "leader"`)
}
