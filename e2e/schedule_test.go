package e2e_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/internal/testkit/plugintest"
)

func TestTheDemoPrintsWhatTheREADMEShows(t *testing.T) {
	r := run(t, "", example("cluster", "", "--seed", "1")...)
	require.Equal(t, result{stdout: r.stdout}, r)
	table, summary, _ := strings.Cut(r.stdout, "\n\n")
	assert.Regexp(t, `^6 requests in \S+: 5 placed, 1 unschedulable, 0 errors\n$`, summary)
	readme, err := os.ReadFile("../README.md")
	require.NoError(t, err)
	assert.Contains(t, string(readme), table)
}

func TestExplainShowsWhyTheWinnerWon(t *testing.T) {
	r := run(t, `{"id": "job", "demand": {"cpu": 12}}`, example("cluster", "-", "--explain", "--profile", "thrifty")...)
	assert.Equal(t, `job: placed: large-b; else large-a
  CANDIDATE  TOTAL  least-allocated ×1  price ×2
  large-b    0.875  0.625               1.000 (raw 1.1)
  large-a    0.816  0.484               0.981 (raw 1.2)
  gpu-b      0.083  0.250               0.000 (raw 6.5)
  large-b beats large-a by 0.0592: least-allocated +0.0469, price +0.0123
  1 rejected by capacity: insufficient cpu`, strings.Split(r.stdout, "\n\n")[0])
}

func TestJSONHasTheDocumentedShape(t *testing.T) {
	r := run(t, `{"id": "a", "demand": {"gpu": 1}} {"id": "b", "demand": {"gpu": 4}} {"id": "c", "profile": "gold"}`, example("cluster", "-", "--json")...)
	assert.Equal(t, result{`{"request":"a","status":"placed","placements":[{"candidate":"gpu-b","count":1,"score":0.75}]}
{"request":"b","status":"unschedulable","reason":"0 of 4 candidates fit: 4 insufficient gpu"}
{"request":"c","status":"error","reason":"there is no profile \"gold\"; the profiles are: default, thrifty"}
`, "berth: 1 of 3 decisions ended in an error\n", 1}, r)
}

func TestADryRunReservesNothingAndASeedRepeats(t *testing.T) {
	var requests string
	for i := range 50 {
		requests += fmt.Sprintf(`{"id": "%d", "demand": {"cpu": 32}} {"id": "tie %[1]d"}`, i)
	}
	seeded := func(seed string) result {
		return run(t, requests, example("cluster", "-", "--json", "--dry-run", "--seed", seed)...)
	}
	first := seeded("0")
	for _, d := range first.decisions(t) {
		assert.Equal(t, berth.StatusPlaced, d.Status)
	}
	assert.Equal(t, first, seeded("0"))
	assert.NotEqual(t, first, seeded("1"))
}

func TestUsersTextCannotDriveTheTerminal(t *testing.T) {
	r := run(t, `{"id": "a\u001b[2J\tb", "spec": {"selector": {"zone": "\u001b[2J"}}}`, example("cluster", "-")...)
	assert.Contains(t, r.stdout, `"a\x1b[2J\tb"  unschedulable`)
	assert.NotContains(t, r.stdout, "\x1b")
}

func TestBadUsageAndInputExitWith2AndPrintNoDecision(t *testing.T) {
	for want, args := range map[string][]string{
		"standard input:2: count is 0":        example("cluster", "-"),
		"open missing.jsonl: no such file":    example("cluster", "missing.jsonl"),
		"read docs: is a directory":           example("cluster", "docs"),
		"only one of --candidates and":        example("cluster", "-", "--candidates", "-"),
		"both --candidates FILE and":          {"schedule"},
		"unknown flag: --jsno; see berth sch": {"schedule", "--jsno"},
		`unknown command "shedule"`:           {"shedule"},
		`unknown command "lst"`:               {"plugin", "lst"},
		"open berth.toml: no such file":       {"check"},
		"go.mod: not a WebAssembly module":    {"plugin", "inspect", "go.mod"},
	} {
		r := run(t, `{"id": "fine"}`+"\n"+`{"id": "r", "count": 0}`, args...)
		assert.Equal(t, result{stderr: r.stderr, status: 2}, r)
		assert.Contains(t, r.stderr, want)
	}
}

func TestCheckReportsAllThatIsWrong(t *testing.T) {
	dir := t.TempDir()
	write(t, dir, "plugins/broken.wasm", []byte("\x00asm\x01\x00\x00\x00\x01\x7f"))
	r := run(t, "", "check", "-c", write(t, dir, "berth.toml", []byte(`[profiles.a]
		filters = [{ plugin = "missing" }, { plugin = "broken" }]
		scorers = [{ plugin = "builtin:metric", wieght = 1, config = { metrik = "x" } }]`)))
	assert.Equal(t, 2, r.status)
	assert.Regexp(t, `^.*wieght: unknown key.*\n.*missing.wasm does not exist.*\n.*broken.wasm: the module is cut short.*\n.*unknown key "metrik"; want metric\n$`, r.stderr)
}

func TestEveryExampleConfigurationIsValid(t *testing.T) {
	configs, err := filepath.Glob(filepath.Join(plugintest.Root(), "examples", "*", "berth.toml"))
	require.NoError(t, err)
	require.NotEmpty(t, configs)
	for _, config := range configs {
		if filepath.Base(filepath.Dir(config)) == "kubernetes" {
			continue // its paths are the container's; make e2e-kubernetes runs it
		}
		r := run(t, "", "check", "-c", config)
		assert.Equal(t, result{stdout: r.stdout}, r)
		assert.Contains(t, r.stdout, "is valid")
	}
}

func TestPluginsCanBeInspectedAndListed(t *testing.T) {
	assert.Regexp(t, `(?s)^name +least-allocated\n.*hooks +configure, score\nclass +pure\nrange +0 to 1\n.*sha256 +[0-9a-f]{64}\n$`,
		run(t, "", "plugin", "inspect", "bin/plugins/least-allocated.wasm").stdout)

	dir := t.TempDir()
	write(t, dir, "plugins/renamed.wasm", plugintest.Misbehaving(t, "", ""))
	write(t, dir, "plugins/broken.wasm", nil)
	listed := run(t, "", "plugin", "list", "-c", write(t, dir, "berth.toml", nil)).stdout
	for _, want := range []string{`renamed +- +filter`, `broken +- +- +cannot be loaded`, `builtin:max-score +1\.0\.0 +pick +Picks`} {
		assert.Regexp(t, "(?m)^"+want, listed)
	}
	assert.Contains(t, run(t, "", "version").stdout, "ABI version 1")
}

func TestTheGPUClusterExample(t *testing.T) {
	r := run(t, "", example("gpu-cluster", "", "--seed", "1")...)
	require.Equal(t, result{stdout: r.stdout}, r)
	for _, row := range []string{
		`api +placed .* cpu-2, cpu-3`,
		`too-wide +unschedulable .* no rack holds 24 members; the largest, b1/r2, holds 16`,
		`pretrain +placed .* h1 ×8, h2 ×4, h3 ×8, h4 ×8`,
		`finetune +placed .* h6 as leader, h5 ×8 as worker, h6 as worker`,
		`embedder +placed .* t4-2 \[0.5 of gpu/1\]`,
		`transcoder +placed .* t4-1 \[gpu/0 gpu/1\]`,
		`notebook-1 +placed .* h6 \[gpu: big\]`,
		`notebook-2 +placed .* l4-1 \[gpu: small\]`,
	} {
		assert.Regexp(t, "(?m)^"+row+"$", r.stdout)
	}
}

func TestExplainNamesASpecKeyThatNoPluginReads(t *testing.T) {
	r := run(t, `{"id": "a", "spec": {"selecter": {"zone": "z"}, "selector": {}}}`, example("cluster", "-", "--explain")...)
	assert.Contains(t, r.stdout, "picker chose by its own rule\n  spec.selecter had no effect: no plugin of the profile reads it\n\n")
}

func TestARepeatedFileFlagSaysWhichFileIsNotRead(t *testing.T) {
	r := run(t, `{"id": "a"}`, example("cluster", "", "--requests", "-", "--json")...)
	assert.Len(t, r.decisions(t), 1)
	assert.Contains(t, r.stderr, "--requests is given more than once and takes one file, so examples/cluster/requests.jsonl is not read")
}
