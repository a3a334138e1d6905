package e2e_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-scheduler/berth/internal/testkit/loopback"
	"github.com/berth-scheduler/berth/internal/testkit/plugintest"
)

// shell runs a script in a folder, with berth on the PATH and no way to fetch a module.
func shell(t *testing.T, dir, script string, env ...string) string {
	t.Helper()
	cmd := exec.Command("bash", "-e", "-c", "trap 'kill $(jobs -p) 2>/dev/null || true' EXIT\n"+script)
	cmd.Dir, cmd.Env = dir, append(buildingEnv(t), "PATH="+filepath.Dir(binary)+":"+os.Getenv("PATH"))
	cmd.Env = append(cmd.Env, env...)
	output, err := cmd.CombinedOutput()
	require.NoError(t, err, string(output))
	return string(output)
}

func shellBlocks(t *testing.T, path string) (script string) {
	page, err := os.ReadFile(path)
	require.NoError(t, err)
	for _, block := range regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllSubmatch(page, -1) {
		script += string(block[1])
	}
	return script
}

func TestEveryNewPluginWorksAsItsREADMESays(t *testing.T) {
	for _, language := range []string{"go", "rust", "c"} {
		for _, kind := range []string{"filter", "scorer", "picker"} {
			t.Run(language+"/"+kind, func(t *testing.T) {
				t.Parallel()
				plugintest.NeedToolchain(t, language)
				dir := filepath.Join(t.TempDir(), "my projects", "My.first-1")
				require.Zero(t, run(t, "", "plugin", "new", dir, "--lang", language, "--kind", kind).status)
				script := shellBlocks(t, filepath.Join(dir, "README.md")) + map[string]string{
					"go":   "go vet && test -z \"$(gofmt -l .)\"",
					"rust": "test -z \"$CI\" || cargo clippy --all-targets -- -D warnings",
				}[language]
				output := shell(t, dir, script)
				assert.Contains(t, output, "2 placed, 0 unschedulable, 0 errors")
				assert.NotContains(t, output, "warning")
			})
		}
	}
}

func TestTheCommandsOfTheGuideWork(t *testing.T) {
	t.Parallel()
	plugintest.Tool(t, "curl")
	free := loopback.FreeAddress(t)
	// Only the port differs from the page.
	script := strings.NewReplacer("localhost:7070", free,
		"berth serve", fmt.Sprintf(`sed -i.old 's/^candidates =/listen = "%s"\ncandidates =/' berth.toml; berth serve`, free),
	).Replace(shellBlocks(t, "../docs/writing-plugins.md"))
	output, shown := shell(t, t.TempDir(), script), regexp.MustCompile(`(?m)^# (\{.*)`).FindAllStringSubmatch(script, -1)
	require.Len(t, shown, 2)
	for _, answer := range shown {
		assert.Contains(t, output, answer[1])
	}
}

func TestNewNeverOverwrites(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "mine")
	write(t, dir, "requests.jsonl", []byte("mine"))
	r := run(t, "", "plugin", "new", dir)
	assert.Equal(t, 2, r.status)
	assert.Contains(t, r.stderr, "requests.jsonl exists, and nothing was written")
	files, err := os.ReadDir(dir)
	require.NoError(t, err)
	assert.Len(t, files, 1)
	assert.Contains(t, run(t, "", "plugin", "new", filepath.Join(dir, `a "b"`)).stderr, "want letters, digits and dashes")
}

func TestAFailedBuildLeavesTheOldFileAndAMissingToolchainIsExplained(t *testing.T) {
	dir := t.TempDir()
	out := write(t, dir, "old.wasm", []byte("old"))
	write(t, dir, "go.mod", []byte("module broken\n"))
	for source, want := range map[string]string{"package main\nfunc main() { oops }": "undefined: oops", "package main\nfunc main() {}": "compiles, but is no plugin"} {
		write(t, dir, "main.go", []byte(source))
		assert.Contains(t, shell(t, dir, "! berth plugin build . -o old.wasm"), want)
	}
	kept, err := os.ReadFile(out)
	require.NoError(t, err)
	assert.Equal(t, "old", string(kept))

	for file, want := range map[string]string{"a.go": "go.dev/dl", "Cargo.toml": "rustup target add", "a.c": "apt-get install clang lld", "a.py": "holds no plugin"} {
		assert.Contains(t, shell(t, filepath.Dir(write(t, t.TempDir(), file, nil)), "! PATH= "+binary+" plugin build ."), want)
	}
}

func TestPluginTestShowsAPanicAndTakesSettings(t *testing.T) {
	probe := write(t, t.TempDir(), "probe.wasm", plugintest.Go(t, "internal/testkit/plugintest/probe/wasm"))
	r := run(t, "", "plugin", "test", probe, "--config", `{ greeting = "hi" }`, "--request", `{"id": "r", "labels": {"mark": "panic"}}`)
	assert.Equal(t, 1, r.status)
	assert.Regexp(t, `(?s)ok +configuration.*FAIL +one candidate +filter: panic: runtime error: index out of range.*probe\.explode`, r.stdout)
	for _, config := range []string{`{"greting": 1}`, `greting = 1`, write(t, t.TempDir(), "config.json", []byte("\ufeff{\"greting\": 1}\r\n"))} {
		assert.Regexp(t, `FAIL +configuration +config: unknown key "greting"`, run(t, "", "plugin", "test", probe, "--config", config).stdout)
	}
}

func TestPluginTestSaysWhenNothingWasTestedAndReadsARequestFromAFile(t *testing.T) {
	dir := t.TempDir()
	wasm := write(t, dir, "shy.wasm", plugintest.Guest(t, `"hooks": ["filter"]`, `(func (export "berth_filter") (param i32) (result i32) (i32.eqz (call $marked)))`))
	file := write(t, dir, "request.json", []byte("\ufeff{\"id\": \"r\",\r\n \"labels\": {\"mark\": \"x\"}}\r\n"))
	r := run(t, "", "plugin", "test", wasm, "--request", file)
	assert.Zero(t, r.status, r.stderr)
	assert.NotContains(t, r.stdout, "abstained")
	assert.NotContains(t, r.stdout, "sample request")

	r = run(t, "", "plugin", "test", wasm, "--request", `{"id": "r", "spec": {"selectr": 1}}`)
	assert.Contains(t, r.stdout, `reads the spec key "selectr"`)
	r = run(t, "", "plugin", "test", wasm, "--request", write(t, dir, "requests.jsonl", []byte("{\"id\": \"a\"}\n{\"id\": \"b\"}\n")))
	assert.Contains(t, r.stderr, "it holds 2 requests; give one")

	r = run(t, "", "plugin", "test", write(t, dir, "silent.wasm", plugintest.Guest(t, `"hooks": ["filter"]`, `(func (export "berth_filter") (param i32) (result i32) (i32.const 1))`)))
	assert.Contains(t, r.stdout, "nothing was tested, because the plugin abstained every time")
	assert.NotRegexp(t, `ok +one candidate`, r.stdout)
}
