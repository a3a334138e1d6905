//go:build compat

package e2e_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-scheduler/berth/abi"
	"github.com/berth-scheduler/berth/internal/testkit/plugintest"
)

func TestCompatReleasedExamplesLoadAndDecideAlike(t *testing.T) {
	eachRelease(t, func(t *testing.T, released build) {
		configs, err := filepath.Glob(released.path("examples", "*", "berth.toml"))
		require.NoError(t, err)
		require.NotEmpty(t, configs)
		for _, config := range configs {
			dir := filepath.Dir(config)
			if filepath.Base(dir) == "kubernetes" {
				continue // it names the files of a pod, and is run in the test of a plan
			}
			today.succeed(t, "check", "-c", config)
			if _, err := os.Stat(filepath.Join(dir, "requests.jsonl")); err == nil {
				args := []string{"schedule", "-c", config, "--candidates", filepath.Join(dir, "candidates.jsonl"), "--requests", filepath.Join(dir, "requests.jsonl"), "--seed", "1", "--json"}
				text, err := os.ReadFile(config)
				require.NoError(t, err)
				args = append(args, "--profile", regexp.MustCompile(`\[profiles\.(\w+)`).FindStringSubmatch(string(text))[1])
				assertKept(t, config, released.succeed(t, args...), today.succeed(t, args...))
			}
		}
	})
}

// variedWorld writes candidates and requests with something for each stock plugin, and returns the flags that name them.
func variedWorld(t *testing.T) []string {
	var candidates, requests strings.Builder
	random, dir := rand.New(rand.NewPCG(plugintest.Seed(t), 0)), t.TempDir()
	for i := range 80 { // enough for the result cache
		fmt.Fprintf(&candidates, `{"id": "n%d", "labels": {"zone": "%c", "rack": "r%d", "host": "n%[1]d"}, `+
			`"capacity": {"cpu": %[4]d, "memory": "256Gi", "h100": %d, "l4": 4}, "used": {"cpu": "%dm"}, "sets": {"active_adapters": ["m%d"], "taints": [%s]}, `+
			`"metrics": {"load": %.3f, "error_rate": %.3f, "queue_depth": %d, "kv_cache_usage": %.3f, "max_adapters": 2}}`+"\n",
			i, 'a'+i%3, i/8, 32<<random.IntN(3), random.IntN(3), random.IntN(20_000), random.IntN(3), []string{"", "", `"spot=yes:NoSchedule"`, `"old=yes:PreferNoSchedule"`}[random.IntN(4)],
			random.Float64(), random.Float64()/10, random.IntN(9), random.Float64())
	}
	for i := range 8 {
		fmt.Fprintf(&requests, `{"id": "r%d", "count": %d, "demand": {"cpu": %d, "memory": "8Gi"}, "labels": {"app": "web", "model": "m1", "session": "s%d"}, "spec": {`+
			`"selector": {"zone": ["a", "b"]}, "spread": {"by": "app", "over": "zone"}, "prefix": "0123456789abcdef%016[1]x", `+
			`"affinity": {"preferred": [{"weight": 1, "term": [{"key": "zone", "operator": "In", "values": ["a"]}]}]}, "topology": {"mode": "preferred", "level": "rack"}, `+
			`"claims": [{"name": "x", "first_available": [{"name": "big", "demand": {"h100": 2}}, {"name": "small", "demand": {"l4": 1}}]}]}}`+"\n",
			i, 1+i%3, 1+random.IntN(2), i%2)
	}
	return []string{"--candidates", write(t, dir, "candidates.jsonl", []byte(candidates.String())), "--requests", write(t, dir, "requests.jsonl", []byte(requests.String()))}
}

// assertSameDecisions runs one released .wasm file in each role that it has a hook for, under both hosts.
func assertSameDecisions(t *testing.T, released build, wasm string, world []string) {
	name := strings.TrimSuffix(filepath.Base(wasm), ".wasm")
	inspected := released.succeed(t, "plugin", "inspect", "--json", wasm)
	assertKept(t, "the manifest", inspected, today.succeed(t, "plugin", "inspect", "--json", wasm))

	settings := map[string]string{"metric": `metric = "load"`, "topology": `levels = ["rack", "host"]`}
	config := fmt.Sprintf("plugin_dir = %q\n[limits]\ntimeout = '1m'\n", filepath.Dir(wasm))
	for hook, table := range map[abi.Hook]string{abi.HookFilter: "[[profiles.default.filters]]", abi.HookScore: "[[profiles.default.scorers]]", abi.HookPick: "[profiles.default.picker]"} {
		if parse[abi.Manifest](t, inspected).Has(hook) {
			config += fmt.Sprintf("%s\nplugin = %q\nconfig = { %s }\n", table, name, settings[name])
		}
	}
	args := append([]string{"schedule", "-c", write(t, t.TempDir(), "berth.toml", []byte(config)), "--seed", "1", "--json", "--explain"}, world...)
	decisions := released.succeed(t, args...)
	assert.Contains(t, decisions, `"status":"placed"`)
	if parse[abi.Manifest](t, inspected).Has(abi.HookScore) {
		assert.Contains(t, decisions, `"raw":`, "the scorer has an opinion, or nothing is compared")
	}
	assertKept(t, "the decisions", decisions, today.succeed(t, args...))
}

func TestCompatReleasedPluginsGiveTheSameScores(t *testing.T) {
	world := variedWorld(t)
	eachRelease(t, func(t *testing.T, released build) {
		stock, err := filepath.Glob(released.path("bin", "plugins", "*.wasm"))
		require.NoError(t, err)
		require.NotEmpty(t, stock)
		for _, wasm := range stock {
			t.Run(filepath.Base(wasm), func(t *testing.T) {
				t.Parallel()
				assertSameDecisions(t, released, wasm, world)
			})
		}
		for _, language := range []string{"go", "rust", "c"} {
			for _, kind := range []string{"filter", "scorer", "picker"} {
				t.Run(language+" "+kind, func(t *testing.T) {
					t.Parallel()
					plugintest.NeedToolchain(t, language)
					dir := filepath.Join(t.TempDir(), kind)
					released.succeed(t, "plugin", "new", dir, "--lang", language, "--kind", kind)
					released.succeed(t, "plugin", "build", dir, "-o", dir+".wasm")
					assertSameDecisions(t, released, dir+".wasm", world)
				})
			}
		}
	})
}

func TestCompatTheFirstReleaseRefusesAPluginThatNeedsLaterImports(t *testing.T) {
	eachRelease(t, func(t *testing.T, released build) {
		wasm := write(t, t.TempDir(), "least-allocated.wasm", plugintest.Stock(t, "least-allocated"))
		output, err := exec.Command(released.path("bin", "berth"), "plugin", "inspect", wasm).CombinedOutput()
		if err != nil {
			assert.Regexp(t, `the module imports "berth\.\w+", which ABI version 1 doesn't have`, string(output))
		} else {
			assert.FileExists(t, released.path("abi", "tray.go"), "a release without the imports has loaded the plugin")
		}
	})
}

func TestCompatReleasedPluginsWorkOnRoles(t *testing.T) {
	eachRelease(t, func(t *testing.T, released build) {
		dir := t.TempDir()
		config := write(t, dir, "berth.toml", fmt.Appendf(nil, `plugin_dir = %q
			limits.timeout = "1m"
			[profiles.default]
			filters = [{ plugin = "label-selector" }, { plugin = "spread" }]
			scorers = [{ plugin = "least-allocated" }]
			picker = { plugin = "builtin:topology", config = { levels = ["rack"] } }`, released.path("bin", "plugins")))
		candidates := write(t, dir, "candidates.jsonl", []byte(`
			{"id": "small", "labels": {"rack": "1", "disk": "ssd"}, "capacity": {"cpu": 8, "gpu": 8}}
			{"id": "ssd", "labels": {"rack": "2", "disk": "ssd"}, "capacity": {"cpu": 8, "gpu": 8}}
			{"id": "other", "labels": {"rack": "2"}, "capacity": {"cpu": 8, "gpu": 1}}`))
		requests := write(t, dir, "requests.jsonl", []byte(`{"id": "led", "labels": {"app": "x"},
			"spec": {"topology": {"mode": "required", "level": "rack"}, "spread": {"by": "app", "max_per_domain": 2}},
			"roles": [{"name": "leader", "count": 1, "demand": {"cpu": 1}, "spec": {"selector": {"disk": "ssd"}}}, {"name": "worker", "count": 2, "demand": {"gpu": 1}}]}`))
		table := today.succeed(t, "schedule", "-c", config, "--candidates", candidates, "--requests", requests)
		assert.Contains(t, table, "ssd as leader, other as worker, ssd as worker")
	})
}
