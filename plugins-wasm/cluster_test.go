package plugins_test

import (
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/internal/testkit/plugintest"
)

func filterAndScorer(plugin string) string {
	return fmt.Sprintf("filters = [{ plugin = %q }]\nscorers = [{ plugin = %[1]q }]", plugin)
}

func TestPackingTellsLargeNodesApart(t *testing.T) {
	r := wasm.open(t, `scorers = [{ plugin = "most-allocated" }]`)
	r.over(`{"id": "first", "capacity": {"cpu": 128}, "used": {"cpu": 10.3}} {"id": "second", "capacity": {"cpu": 128}, "used": {"cpu": 11}}`)
	for i := range 100 {
		assert.Equal(t, map[string]int{"second": 1}, members(r.decide(fmt.Sprintf(`{"id": "%d", "demand": {"cpu": "100m"}}`, i), berth.DryRun())))
	}
}

func TestBalancedAllocation(t *testing.T) {
	const nodes = `{"id": "even", "capacity": {"a": 10, "b": 30, "c": 70}, "used": {"a": 1, "b": 3, "c": 7}}
		{"id": "skewed", "capacity": {"a": 10, "b": 10, "c": 10}, "used": {"a": 20, "c": 5}}
		{"id": "one", "capacity": {"a": 10}, "used": {"a": 3}} {"id": "none"}`
	for resources, skewed := range map[string]float64{"a = 1, b = 9": 0.5, "a = 1, b = 9, c = 0": 1 - math.Sqrt(0.5/3)} {
		r := wasm.open(t, `scorers = [{ plugin = "balanced-allocation", config = { resources = { `+resources+` } } }]`).over(nodes)
		assert.Equal(t, map[string]float64{"even": 1, "skewed": skewed, "one": 1, "none": 0}, r.totals(`{"id": "r"}`))
	}
}

func TestAffinity(t *testing.T) {
	r := wasm.open(t, filterAndScorer("affinity")).over(`{"id": "a8", "labels": {"zone": "a", "gen": "8"}}
		{"id": "b10", "labels": {"zone": "b", "gen": "10"}} {"id": "odd", "labels": {"gen": "new"}} {"id": "bare"}`)
	with := func(affinity string) string { return `{"id": "r", "spec": {"affinity": ` + affinity + `}}` }
	is := func(key, operator, values string) string {
		return fmt.Sprintf(`{"key": %q, "operator": %q, "values": [%s]}`, key, operator, values)
	}
	for terms, want := range map[string][]string{
		"[" + is("zone", "In", `"a", "z"`) + "]":                               {"a8"},
		"[" + is("zone", "NotIn", `"a"`) + "]":                                 {"b10", "bare", "odd"},
		"[" + is("zone", "Exists", "") + "]":                                   {"a8", "b10"},
		"[" + is("zone", "DoesNotExist", "") + "]":                             {"bare", "odd"},
		"[" + is("gen", "Gt", `"8"`) + "]":                                     {"b10"},
		"[" + is("gen", "Lt", `"9"`) + "]":                                     {"a8"},
		"[" + is("zone", "NotIn", `"a"`) + "," + is("gen", "Exists", "") + "]": {"b10", "odd"},
		"[" + is("zone", "In", `"a"`) + "],[" + is("gen", "In", `"new"`) + "]": {"a8", "odd"},
		"[]":                                   nil,
		"[],[" + is("zone", "In", `"b"`) + "]": {"b10"},
		"":                                     {"a8", "b10", "bare", "odd"},
	} {
		assert.Equal(t, want, slices.Sorted(maps.Keys(r.totals(with(`{"required": [`+terms+`]}`)))), terms)
	}
	assert.Equal(t, map[string]string{"a8": "gen is not above 8", "odd": "zone is missing", "bare": "zone is missing"},
		r.rejections(with(`{"required": [[`+is("zone", "Exists", "")+","+is("gen", "Gt", `"8"`)+`]]}`)))

	assert.Equal(t, map[string]float64{"a8": 1, "b10": 0.25, "odd": 0.25, "bare": 0}, r.totals(with(`{"preferred": [
		{"weight": 30, "term": [`+is("zone", "In", `"a"`)+`]}, {"weight": 10, "term": [`+is("gen", "Exists", "")+`]}, {"weight": 99, "term": []}]}`)))
	assert.Empty(t, r.decide(with(`{"preferred": [{"weight": 0, "term": [`+is("gen", "Exists", "")+`]}]}`), berth.Explain(), berth.DryRun()).Explain.Candidates[0].Scores)

	for affinity, want := range map[string]string{
		`{"requierd": []}`: `spec.affinity: unknown key "requierd"`,
		`{"required": [` + is("a", "In", `"b"`) + `]}`:               "spec.affinity.required: found object; want a list",
		`{"required": [[` + is("a", "Equals", `"b"`) + `]]}`:         `spec.affinity: required[0][0]: operator is "Equals"`,
		`{"required": [[` + is("a", "In", "") + `]]}`:                "operator In takes at least one value",
		`{"required": [[` + is("a", "Gt", `"1", "2"`) + `]]}`:        "operator Gt takes one whole number",
		`{"required": [[` + is("a", "Exists", `"1"`) + `]]}`:         "operator Exists takes no values",
		`{"preferred": [{"term": [` + is("a", "Exists", "") + `]}]}`: "preferred[0]: weight is missing",
	} {
		r.refusesSpec(`{"affinity": `+affinity+`}`, want)
	}
}

func TestTaints(t *testing.T) {
	r := wasm.open(t, filterAndScorer("taints")).over(`{"id": "clean"} {"id": "gpu", "sets": {"taints": ["gpu=h100:NoSchedule"]}}
		{"id": "sick", "sets": {"taints": ["sick:NoExecute", "old:PreferNoSchedule"]}} {"id": "typo", "sets": {"taints": ["x:noschedule"]}}`)
	with := func(tolerations string) string { return `{"id": "r", "spec": {"tolerations": [` + tolerations + `]}}` }
	for tolerations, want := range map[string][]string{
		``:                                {"clean"},
		`{"key": "gpu", "value": "h100"}`: {"clean", "gpu"},
		`{"key": "gpu", "value": "l4"}`:   {"clean"},
		`{"key": "gpu", "operator": "Exists", "effect": "NoExecute"}`:      {"clean"},
		`{"key": "sick", "effect": "NoExecute", "tolerationSeconds": 300}`: {"clean", "sick"},
		`{"operator": "Exists", "effect": "NoSchedule"}`:                   {"clean", "gpu"},
		`{"operator": "Exists"}`:                                           {"clean", "gpu", "sick", "typo"},
	} {
		assert.Equal(t, want, slices.Sorted(maps.Keys(r.totals(with(tolerations)))), tolerations)
	}
	assert.Equal(t, "untolerated taint gpu=h100:NoSchedule", r.rejections(`{"id": "r"}`)["gpu"])
	r.refusesSpec(`{"tolerations": [{"operator": "Gt"}]}`, `spec.tolerations: [0]: operator is "Gt"`)
	r.refusesSpec(`{"tolerations": {"key": "gpu"}}`, "spec.tolerations: found object; want a list")

	r.over(`{"id": "0"} {"id": "1", "sets": {"taints": ["a:PreferNoSchedule"]}} {"id": "3", "sets": {"taints": ["a:PreferNoSchedule", "b:PreferNoSchedule", "c=d:PreferNoSchedule"]}}`)
	assert.InDeltaMapValues(t, map[string]float64{"0": 1, "1": 2.0 / 3, "3": 0}, r.totals(with("")), 1e-12)
	assert.Equal(t, map[string]float64{"0": 1, "1": 1, "3": 1}, r.totals(with(`{"operator": "Exists"}`)))
	assert.Equal(t, map[string]float64{"1": 0}, r.totals(`{"id": "r", "only": ["1"]}`))
}

func TestSpread(t *testing.T) {
	const nodes = `{"id": "a1", "labels": {"zone": "a"}, "capacity": {"cpu": 1}} {"id": "a2", "labels": {"zone": "a"}, "capacity": {"cpu": 9}}
		{"id": "b1", "labels": {"zone": "b"}, "capacity": {"cpu": 9}} {"id": "nowhere", "capacity": {"cpu": 9}}`
	of := func(id, app string, count int, spread string) string {
		return fmt.Sprintf(`{"id": %q, "count": %d, "demand": {"cpu": 1}, "labels": {"app": %q}, "spec": {"spread": {"by": "app"%s}}}`, id, count, app, spread)
	}
	const zones, twoPerZone = `, "over": "zone"`, `, "over": "zone", "max_per_domain": 2`
	r := wasm.open(t, filterAndScorer("spread")).over(nodes)
	assert.Equal(t, map[string]int{"a1": 1, "a2": 2, "b1": 2, "nowhere": 2}, members(r.decide(of("each", "web", 7, ""), berth.DryRun())))

	r.decide(`{"id": "fills a1", "demand": {"cpu": 1}, "labels": {"app": "web"}, "only": ["a1"]}`)
	r.decide(`{"id": "another app", "count": 3, "labels": {"app": "db"}, "only": ["b1"]}`)
	totals, reasons := r.evaluate(of("r", "web", 1, zones))
	assert.Equal(t, map[string]float64{"a2": 0, "b1": 1}, totals)
	assert.Equal(t, "zone is missing", reasons["nowhere"])
	assert.Equal(t, map[string]int{"a2": 1, "b1": 2}, members(r.decide(of("rest", "web", 3, twoPerZone))))
	assert.Equal(t, "0 of 4 candidates fit: 2 zone at its maximum of 2 for app=web, 1 insufficient cpu, 1 zone is missing", r.decide(of("more", "web", 1, twoPerZone)).Reason)

	r.refusesSpec(`{"spread": {"over": "zone"}}`, "spec.spread: by is missing")
	r.refusesSpec(`{"spread": {"by": "app"}}`, `spec.spread: by is "app", but the request has no such label`)
	r.refusesSpec(`{"spread": {"by": "app", "max_per_domain": 0}}`, "spec.spread: max_per_domain is 0")

	assert.Zero(t, wasm.open(t, `scorers = [{ plugin = "spread" }]`).over(nodes).totals(of("r", "web", 1, zones))["nowhere"])
}

func TestResourceScorersGiveTheSameBitsInBothFormsOfTheirFormulas(t *testing.T) {
	random := rand.New(rand.NewPCG(plugintest.Seed(t), 0))
	var candidates []berth.Candidate
	for i := range 1100 {
		amounts := func(least int64) berth.Resources {
			return berth.Resources{"cpu": berth.Milli(least + random.Int64N(9000)), "memory": berth.Milli(least + random.Int64N(1<<40))}
		}
		candidates = append(candidates, berth.Candidate{ID: fmt.Sprint(i), Capacity: amounts(1), Used: amounts(0)})
	}
	const config = `config = { resources = { cpu = 3, memory = 0.7 } }`
	r := wasm.open(t, `scorers = [{ plugin = "least-allocated", `+config+` }, { plugin = "most-allocated", `+config+` }, { plugin = "balanced-allocation", `+config+` }]`).with(candidates...)
	complete, err := r.Evaluate(t.Context(), berth.Request{ID: "r"})
	require.NoError(t, err)
	require.NoError(t, r.Put(berth.Candidate{ID: "bare"}))
	withBare, err := r.Evaluate(t.Context(), berth.Request{ID: "r", Labels: map[string]string{"another": "shape"}})
	require.NoError(t, err)
	assert.Equal(t, complete.Candidates, withBare.Candidates[:len(candidates)])
	assert.Equal(t, new(0.0), withBare.Candidates[len(candidates)].Total)
}
