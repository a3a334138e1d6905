package e2e_test

import (
	"bytes"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-scheduler/berth/internal/testkit/loopback"
	"github.com/berth-scheduler/berth/internal/testkit/plugintest"
)

// startFromNothing runs berth init in an empty folder, and then types each command that it has printed.
// The binary is the one that the PATH in env leads to.
func startFromNothing(t *testing.T, env ...string) {
	dir, address := t.TempDir(), loopback.FreeAddress(t)
	env = append(env, "BERTH_SERVER=http://"+address, "BERTH_TOKEN_FILE=")
	printed := shell(t, dir, `berth init "my first"`, env...)
	var script strings.Builder
	for _, line := range regexp.MustCompile(`(?m)^  ((cd|berth) .*)$`).FindAllStringSubmatch(printed, -1) {
		script.WriteString(line[1])
		if line[1] == "berth serve" { // the one that stays in its terminal
			script.WriteString(" & until berth status >/dev/null 2>&1; do kill -0 $!; done")
		}
		script.WriteString("\n")
	}
	project := filepath.Join(dir, "my first")
	config, err := os.ReadFile(filepath.Join(project, "berth.toml"))
	require.NoError(t, err)
	write(t, project, "berth.toml", bytes.Replace(config, []byte("127.0.0.1:7070"), []byte(address), 1))

	output := shell(t, dir, script.String()+"berth plugin install spread && berth plugin inspect plugins/spread.wasm", env...)
	containsEach(t, output, "plugins/least-allocated.wasm", "4 placed, 0 unschedulable, 0 errors", "insufficient gpu", "plugins/spread.wasm: ")
	assert.Regexp(t, `(?m)^second +default +placed .* gpu-1`, output)
}

func berthIn(t *testing.T, dir string, args ...string) result {
	cmd := command(args...)
	cmd.Dir, cmd.Env = dir, buildingEnv(t)
	return finish(t, cmd, "")
}

func TestInitOverwritesNothing(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"berth.toml", "requests.jsonl", "plugins/aging.wasm", "plugins"} {
		dir := t.TempDir()
		own := write(t, dir, name, []byte("mine"))
		r := berthIn(t, dir, "init", ".")
		assert.Equal(t, 2, r.status)
		assert.Contains(t, r.stderr, name)
		kept, err := os.ReadFile(own)
		require.NoError(t, err)
		assert.Equal(t, "mine", string(kept))
		entries, err := os.ReadDir(dir)
		require.NoError(t, err)
		assert.Len(t, entries, 1, "nothing is written beside %s", name)
	}
}

func TestTheErrorForAMissingStockPluginHasTheCommandThatMendsIt(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	write(t, dir, "berth.toml", []byte("plugin_dir = \"it's mine\"\n[profiles.default]\nscorers = [{ plugin = 'least-allocated' }]"))
	_, advice, found := strings.Cut(berthIn(t, dir, "check").stderr, "get the file with: ")
	require.True(t, found)
	assert.Contains(t, shell(t, dir, advice+"berth check"), "it's mine/least-allocated.wasm")
}

func TestInstallReplacesAFileOnlyIfTold(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	own := write(t, dir, "plugins/random.wasm", []byte("mine"))
	r := berthIn(t, dir, "plugin", "install", "aging", "random")
	assert.Equal(t, 2, r.status)
	containsEach(t, r.stderr, "plugins/random.wasm exists", "--force")
	assert.NoFileExists(t, filepath.Join(dir, "plugins/aging.wasm"))

	require.Zero(t, berthIn(t, dir, "plugin", "install", "random", "--force").status)
	installed, err := os.ReadFile(own)
	require.NoError(t, err)
	assert.True(t, bytes.Equal(plugintest.Stock(t, "random"), installed), "it is the file that make builds")
	assert.Equal(t, "plugins/random.wasm: up to date\n", berthIn(t, dir, "plugin", "install", "random", "builtin:random", "random.wasm").stdout)
}

func TestInstallIgnoresTheUsersSettingsOfGo(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	workspace := write(t, dir, "go.work", []byte("go 1.26\n"))
	shell(t, dir, "berth plugin install random", "GOWORK="+workspace, "GO111MODULE=off", "GOFLAGS=-race")
	assert.FileExists(t, filepath.Join(dir, "plugins", "random.wasm"))
}

func TestInstallExplainsWhatItCannotDo(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	berthIn(t, dir, "plugin", "install", "sprad").failsInOneLine(t, 2, `did you mean "spread"?`)
	berthIn(t, dir, "plugin", "install", "../spread").failsInOneLine(t, 2, "there is no stock plugin")
	berthIn(t, dir, "plugin", "install", "127.0.0.1:1/spread:v1").failsInOneLine(t, 2, "berth plugin pull")
	berthIn(t, dir, "plugin", "install").failsInOneLine(t, 2, "--all")

	withoutGo := command("plugin", "install", "spread", "-o", filepath.Join(dir, "plugins"))
	withoutGo.Env = append(withoutGo.Env, "PATH=")
	finish(t, withoutGo, "").failsInOneLine(t, 1, "needs Go", "release archive")
	assert.NoDirExists(t, filepath.Join(dir, "plugins"))
}
