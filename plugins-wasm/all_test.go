package plugins_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/abi"
	"github.com/berth-scheduler/berth/internal/testkit/plugintest"
)

// required holds the settings that a plugin cannot do without.
var required = map[string]string{"metric": `metric = "load"`, "topology": `levels = ["zone", "host"], use_scores = true`}

// alone is a profile with one plugin in every role that it has a hook for.
func alone(m abi.Manifest, config string) (profile string) {
	entry := fmt.Sprintf(`{ plugin = %q, config = { %s } }`, m.Name, strings.Trim(required[m.Name]+","+config, ","))
	for hook, format := range map[abi.Hook]string{abi.HookFilter: "filters = [%s]\n", abi.HookScore: "scorers = [%s]\n", abi.HookPick: "picker = %s\n"} {
		if m.Has(hook) {
			profile += fmt.Sprintf(format, entry)
		}
	}
	return profile
}

func TestEveryFolderIsABuiltin(t *testing.T) {
	var builtins []string
	for _, p := range berth.Builtins() {
		builtins = append(builtins, p.Manifest.Name)
	}
	assert.ElementsMatch(t, plugintest.StockNames(t), builtins)
}

func TestEveryPlugin(t *testing.T) {
	for _, p := range berth.Builtins() {
		t.Run(p.Manifest.Name, func(t *testing.T) {
			t.Parallel()
			guest, linked := wasm.open(t, alone(p.Manifest, "")), native.open(t, alone(p.Manifest, ""))
			t.Run("decides with nothing to go on", func(t *testing.T) {
				for _, candidates := range []string{``, `{"id": "a"}`, `{"id": "a", "capacity": {"cpu": 0}, "used": {"cpu": 1}} {"id": "b"}`} {
					for _, request := range []string{`{"id": "r"}`, `{"id": "r", "count": 2, "demand": {"cpu": 0}, "spec": {}}`} {
						d := rig{guest.Scheduler, t}.over(candidates).decide(request, berth.DryRun())
						assert.NotEqual(t, berth.StatusError, d.Status, d.Reason)
					}
				}
			})
			t.Run("refuses an unknown setting", func(t *testing.T) {
				_, err := native.load(t, alone(p.Manifest, "wieght = 3"))
				assert.ErrorContains(t, err, `config: unknown key "wieght"`)
			})
			t.Run("does without encoding/json", func(t *testing.T) {
				assert.False(t, bytes.Contains(plugintest.Stock(t, p.Manifest.Name), []byte("encoding/json.(*decodeState)")))
			})
			t.Run("decides alike in both builds", func(t *testing.T) {
				plugintest.Check(t, func(t *rapid.T) { compareBuilds(t, rig{guest.Scheduler, t}, rig{linked.Scheduler, t}) })
			})
		})
	}
}

var specs = []string{
	`{}`,
	`{"devices": {"gpu": 0.3}, "prefix": "00000000000000a100000000000000b2", "selector": {"zone": ["a", "b"]}, "tolerations": [{"key": "spot"}], "spread": {"by": "app"}, "topology": {"mode": "preferred", "level": "host"},
	  "affinity": {"preferred": [{"weight": 0.3, "term": [{"key": "host", "operator": "Gt", "values": ["3"]}]}, {"weight": 7, "term": [{"key": "zone", "operator": "Exists"}]}]}}`,
	`{"devices": {"gpu": 1}, "tolerations": [{"operator": "Exists", "effect": "NoSchedule"}], "spread": {"by": "app", "over": "zone", "max_per_domain": 3}, "topology": {"mode": "required", "level": "zone"},
	  "affinity": {"required": [[{"key": "zone", "operator": "NotIn", "values": ["a"]}]]},
	  "claims": [{"name": "x", "first_available": [{"name": "gpu", "demand": {"gpu": 3}}, {"name": "cpu", "demand": {"cpu": 20}}]}]}`,
}

func compareBuilds(t *rapid.T, guest, linked rig) {
	amount := func(most int64) berth.Amount { return berth.Milli(rapid.Int64Range(0, most).Draw(t, "amount")) }
	text := func(choices ...string) string { return rapid.SampledFrom(choices).Draw(t, "text") }
	var candidates []berth.Candidate
	for i := range rapid.IntRange(1, 12).Draw(t, "candidates") {
		candidates = append(candidates, berth.Candidate{
			ID:       fmt.Sprint("c", i),
			Labels:   map[string]string{text("zone", "zone", "other"): text("a", "b", "c"), "host": fmt.Sprint(i)},
			Capacity: berth.Resources{"cpu": amount(64_000), "memory": amount(1 << 50), "gpu": amount(8000), "gpu/0": amount(2000), "gpu/1": amount(2000)},
			Used:     berth.Resources{"cpu": amount(8000)},
			Metrics:  map[string]float64{text("load", "load", "other"): rapid.Float64Range(-1, 2).Draw(t, "load"), "queue_depth": float64(i % 3), "kv_cache_usage": 0.1 * float64(i), "max_adapters": 2},
			Sets:     map[string][]string{"active_adapters": {text("sql", "x")}, "waiting_adapters": {text("sql", "y")}, "taints": {text("spot:PreferNoSchedule", "gpu=yes:NoSchedule", "old:PreferNoSchedule")}},
		})
	}
	guest.with(candidates...)
	linked.with(candidates...)
	for i := range 5 {
		request := berth.Request{
			ID: fmt.Sprint(i), Count: rapid.IntRange(1, 4).Draw(t, "count"), Labels: map[string]string{"app": text("web", "db"), "model": "sql", "session": text("1", "2")},
			Demand: berth.Resources{"cpu": amount(4000), "memory": amount(1 << 40)},
		}
		require.NoError(t, json.Unmarshal([]byte(text(specs...)), &request.Spec))
		want, _ := linked.Schedule(t.Context(), request, berth.Explain())
		got, _ := guest.Schedule(t.Context(), request, berth.Explain())
		require.NotEqual(t, berth.StatusError, want.Status, want.Reason)
		if want.Refusal != nil && got.Refusal != nil {
			got.Refusal.Seq = want.Refusal.Seq // it counts the changes to each scheduler, and other tests make some
		}
		require.Equal(t, want, got)
	}
}
