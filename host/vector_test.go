package host_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-scheduler/berth/engine"
	"github.com/berth-scheduler/berth/host"
	"github.com/berth-scheduler/berth/internal/testkit/plugintest"
	"github.com/berth-scheduler/berth/internal/testkit/plugintest/vectors"
	"github.com/berth-scheduler/berth/sdk"
)

func bothBuildsOfVectors(t *testing.T, candidates []engine.Candidate) (builds []*engine.Engine) {
	guest := load(t, host.New(host.Options{CacheDir: plugintest.CacheDir()}), plugintest.Go(t, "internal/testkit/plugintest/vectors/wasm"), host.Limits{Timeout: plugintest.Patience})
	for _, definition := range []sdk.Plugin{vectors.Plugin(), guest.Plugin()} {
		e := engine.New(engine.Options{})
		require.NoError(t, e.SetProfiles(map[string]engine.Profile{"default": engine.Alone(start(t, definition, ""))}))
		require.NoError(t, e.Put(candidates...))
		builds = append(builds, e)
	}
	return builds
}

// rawScores spells the scores of some candidates, in their order.
func rawScores(t *testing.T, e *engine.Engine, op string, only []string) string {
	var ranking engine.Ranking
	require.NoError(t, e.Rank(t.Context(), engine.Request{ID: "r", Labels: map[string]string{"op": op}, Only: only}, &ranking))
	var spelled []string
	for _, id := range only {
		v, _ := ranking.Verdict(id)
		if spelled = append(spelled, "-"); v.Scores["vectors"].Raw != nil {
			spelled[len(spelled)-1] = fmt.Sprint(*v.Scores["vectors"].Raw)
		}
	}
	return strings.Join(spelled, " ")
}

func TestEachVectorOperationHasItsDocumentedResult(t *testing.T) {
	var candidates []engine.Candidate
	ids := []string{"a", "b", "c", "d"}
	for i, metrics := range []map[string]float64{{"x": 4, "y": 2}, {"x": -9, "y": -9}, {"y": 0.5}, {"x": 1, "y": 8}} {
		candidates = append(candidates, engine.Candidate{ID: ids[i], Metrics: metrics, Labels: map[string]string{"zone": "qqpr"[i : i+1]}})
	}
	for _, e := range bothBuildsOfVectors(t, candidates) {
		for op, want := range map[string]string{
			"bounds": "2 -1 - 1", "unary": "4 -6 - 9", "less": "2 0 0 1", "at most": "2 -9 0 1", "known": "4 0 0.5 1",
			"reduce": "-9 4 1.5 0", "runs": "0 2 3 4", "sum runs": "-7 0.5 8 0", "count": "2 0 0 0", "look up": "9 7 6 7", "order": "2 1 0 3",
		} {
			assert.Equal(t, want, rawScores(t, e, op, ids), op)
		}
		_, err := e.Evaluate(t.Context(), engine.Request{ID: "r", Labels: map[string]string{"op": "short"}})
		assert.ErrorContains(t, err, "an input of the formula is shorter than the result")
	}
}

// The operations and the sizes change at random, and often stay the same, so the guest's orders are both met and missed.
func TestAGuestGetsTheSameBitsAsTheNativeBuild(t *testing.T) {
	random := rand.New(rand.NewPCG(plugintest.Seed(t), 0))
	var candidates []engine.Candidate
	var ids []string
	for i := range 1200 {
		c := engine.Candidate{ID: fmt.Sprint(i), Labels: map[string]string{"zone": fmt.Sprint(random.IntN(4))}, Metrics: map[string]float64{"y": random.NormFloat64() * 1e3}}
		if random.IntN(9) > 0 {
			c.Metrics["x"] = random.NormFloat64()
		}
		candidates, ids = append(candidates, c), append(ids, c.ID)
	}
	builds := bothBuildsOfVectors(t, candidates)
	ops := append(slices.Sorted(maps.Keys(vectors.Formulas)), "reduce", "runs", "sum runs", "count", "look up", "order")
	op, n := ops[0], 1
	for range 400 {
		if random.IntN(3) == 0 {
			op = ops[random.IntN(len(ops))]
		}
		if random.IntN(3) == 0 {
			n = 1 + random.IntN([]int{20, 20, 1000}[random.IntN(3)])
		}
		only := ids[random.IntN(200):][:n]
		require.Equal(t, rawScores(t, builds[0], op, only), rawScores(t, builds[1], op, only), "%s on %d", op, n)
	}
}

const newImports = `
	(import "berth" "evaluate" (func $evaluate (param i32 i32 i32 i32 i32) (result i32)))
	(import "berth" "vector" (func $vector (param i32 i32 i32 i32 i32 i32 i32 i32) (result i32)))
	(import "berth" "parse" (func $parse (param i32 i32 i32 i32) (result i32)))
	(import "berth" "tray" (func $tray (param i32) (result i32)))
`

func calling(function string, arguments ...int) string {
	text := "(drop (call $" + function
	for _, a := range arguments {
		text += fmt.Sprintf(" (i32.const %d)", a)
	}
	return text + "))"
}

func storing(address int, words ...int) (text string) {
	for i, word := range words {
		text += fmt.Sprintf("(i32.store (i32.const %d) (i32.const %d))", address+4*i, word)
	}
	return text
}

func TestBadArgumentsOfTheHostsOperationsEndTheInstance(t *testing.T) {
	const code, inputs, columns, end = 1024, 2048, 3072, 65536
	oneColumn := storing(code, 1, 0) + storing(inputs, columns, 0, 1, 0)
	for want, instructions := range map[string]string{
		"leaves 0 results":            calling("evaluate", code, 0, inputs, 4096, 1),
		"unknown opcode 0":            calling("evaluate", code, 1, inputs, 4096, 1),
		"needs 1 columns":             storing(code, 1, 0) + calling("evaluate", code, 1, inputs, 4096, 1),
		"shorter than the result":     oneColumn + calling("evaluate", code, 1, inputs, 4096, 1),
		"16 bytes at address 65528":   oneColumn + storing(columns, end-8, 0, 2, 0) + calling("evaluate", code, 1, inputs, 4096, 1),
		"address or length is over":   oneColumn + storing(columns, 0, 0, 0, 1<<29) + calling("evaluate", code, 1, inputs, 4096, 1),
		"34359738360 bytes":           oneColumn + calling("evaluate", code, 1, inputs, 4096, -1),
		"a buffer of under 8 bytes":   calling("vector", 3, 4096, 7, code, 8, 0, 0, 0),
		"a buffer of under 12 bytes":  calling("vector", 5, 4096, 8, code, 12, 0, 0, 0),
		"a table of 0 bytes":          calling("vector", 7, 4096, 8, code, 8, 0, 0, 0),
		"in ascending order":          storing(inputs, 1, 0) + calling("vector", 4, 4096, 8, code, 8, inputs, 8, 0),
		"and within the values":       storing(inputs, 0, 3) + calling("vector", 6, 4096, 64, code, 8, inputs, 8, 0),
		"a row must have at least":    calling("vector", 8, 4096, 0, code, 0, 0, 0, 0),
		"9 bytes at address 65528":    calling("parse", code, 1, end-8, 9),
		"bytes at address 65528, out": calling("tray", end-8),
	} {
		r := run(t, plugintest.Misbehaving(t, instructions, newImports), host.Limits{})
		assert.Contains(t, requireFault(t, r.marked(""), sdk.FaultMalformed).Message, want)
		assert.NoError(t, r.plain())
	}
}

func TestTheHostsOperationsKeepToTheDeadline(t *testing.T) {
	const mebibyte = 1 << 20
	grow := "(drop (memory.grow (i32.const 1024)))"
	fill := func(address, step, count int, store string) string {
		return fmt.Sprintf(`(local.set $i (i32.const %d)) (loop $fill %s (local.set $i (i32.add (local.get $i) (i32.const %d))) (br_if $fill (i32.lt_u (local.get $i) (i32.const %d))))`,
			address, store, step, address+step*count)
	}
	for name, instructions := range map[string]string{
		// 60,000 square roots of each of four million numbers.
		"one long formula": grow + storing(mebibyte, 3, 0) + fill(mebibyte+8, 8, 60_000, "(i32.store (local.get $i) (i32.const 12))") +
			storing(2048+48, 1024, 0, 1, 0) + calling("evaluate", mebibyte, 60_001, 2048, 2*mebibyte, 4*mebibyte),
		"endless sums":    grow + "(loop $again " + calling("vector", 3, 1024, 8, mebibyte, 60*mebibyte, 0, 0, 0) + " (br $again))",
		"endless parsing": "(loop $again " + calling("parse", 4, 10, 1024, 1024) + " (br $again))",
	} {
		t.Run(name, func(t *testing.T) {
			r := run(t, plugintest.Misbehaving(t, instructions, newImports), host.Limits{Timeout: 50 * time.Millisecond})
			requireFault(t, r.marked(""), sdk.FaultDeadline)
		})
	}
}

// trayGuest is a scorer that orders the metric "mark" into a buffer, and leaves what is at address 4096 as its answer.
func trayGuest(t *testing.T, buffer, answer int) []byte {
	const tray, answerAt = 2048, 2048 + 400
	return plugintest.Guest(t, `"hooks": ["configure", "score"]`, newImports+`
		(func (export "berth_configure") (result i32) (call $tray (i32.const 2048)))
		(func (export "berth_score") (param i32) (result i32) `+storing(tray, 1)+storing(tray+8, 5, 0, 4, buffer, 16)+storing(answerAt, answer, 4096, 16)+` (i32.const 0))`)
}

func TestTheHostFillsATrayAheadOfTheNextCall(t *testing.T) {
	r := run(t, trayGuest(t, 4096, 6), host.Limits{})
	require.NoError(t, r.SetMetrics("b", map[string]float64{"mark": 0.25}))
	var best []float64
	for range 3 { // the first call is not served, because nothing of its hook came before it
		d, err := r.Schedule(t.Context(), engine.Request{ID: "r"}, engine.DryRun())
		require.NoError(t, err)
		best = append(best, d.Placements[0].Score)
	}
	assert.Equal(t, []float64{0, 0.25, 0.25}, best)
}

func TestABadTrayEndsTheInstance(t *testing.T) {
	r := run(t, trayGuest(t, 65530, 6), host.Limits{})
	require.NoError(t, r.plain())
	assert.Contains(t, requireFault(t, r.plain(), sdk.FaultMalformed).Message, "16 bytes at address 65530")
	assert.NoError(t, r.plain())

	r = run(t, trayGuest(t, 4096, 7), host.Limits{})
	assert.Contains(t, requireFault(t, r.plain(), sdk.FaultMalformed).Message, "answer 7, which belongs to another hook")
}

func TestAnOrderThatGoesUnusedDoesNotCountAsRead(t *testing.T) {
	guest := load(t, host.New(host.Options{CacheDir: plugintest.CacheDir()}), plugintest.Go(t, "internal/testkit/plugintest/vectors/wasm"), host.Limits{Timeout: plugintest.Patience}).Plugin()
	guest.Manifest.Class = sdk.Pure
	asked := 0
	e := engine.New(engine.Options{Observer: engine.Observer{Called: func(e engine.CallEvent) { asked += e.Candidates }}})
	require.NoError(t, e.SetProfiles(map[string]engine.Profile{"default": engine.Alone(start(t, guest, ""))}))
	for i := range 200 {
		require.NoError(t, e.Put(engine.Candidate{ID: fmt.Sprint(i)}))
	}
	for i := range 22 { // the last is no spot check
		asked = 0
		_, err := e.Schedule(t.Context(), engine.Request{ID: "r", Labels: map[string]string{"op": []string{"uncacheable", "known"}[i%2]}}, engine.DryRun())
		require.NoError(t, err)
	}
	assert.Zero(t, asked)
}
