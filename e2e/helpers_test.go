package e2e_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/internal/testkit/plugintest"
)

var binary = filepath.Join(plugintest.Root(), "bin", "berth")

// daemonBinary has the race detector if the tests do.
var daemonBinary = binary

// TestMain builds what the README has users build.
func TestMain(m *testing.M) {
	builds := []*exec.Cmd{exec.Command("make", "build")}
	if info, _ := debug.ReadBuildInfo(); slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		daemonBinary += "-race"
		builds = append(builds, exec.Command("go", "build", "-race", "-o", daemonBinary, "./cmd/berth"))
	}
	for _, build := range builds {
		build.Dir = plugintest.Root()
		if output, err := build.CombinedOutput(); err != nil {
			fmt.Fprintf(os.Stderr, "%v: %v\n%s", build, err, output)
			os.Exit(1)
		}
	}
	os.Exit(m.Run())
}

type result struct {
	stdout, stderr string
	status         int
}

// command runs berth from the root of the repository, with the tests' compile cache.
func command(args ...string) *exec.Cmd {
	cmd := exec.Command(binary, args...)
	cmd.Dir, cmd.Env = plugintest.Root(), append(os.Environ(), "XDG_CACHE_HOME="+filepath.Dir(plugintest.CacheDir()))
	return cmd
}

// buildingEnv is the environment of [command], for a program that runs Go. Go has no network in it, and keeps its usual cache.
func buildingEnv(t testing.TB) []string {
	goCache, err := exec.Command("go", "env", "GOCACHE").Output()
	require.NoError(t, err)
	return append(command().Env, "GOPROXY=off", "GOCACHE="+strings.TrimSpace(string(goCache)))
}

func run(t testing.TB, stdin string, args ...string) result {
	t.Helper()
	return finish(t, command(args...), stdin)
}

func finish(t testing.TB, cmd *exec.Cmd, stdin string) result {
	t.Helper()
	var stdout, stderr bytes.Buffer
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(stdin), &stdout, &stderr
	require.NoError(t, cmd.Start())
	_ = cmd.Wait()
	return result{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

func (r result) decisions(t *testing.T) (decisions []berth.Decision) {
	t.Helper()
	for line := range strings.Lines(r.stdout) {
		var d berth.Decision
		require.NoError(t, json.Unmarshal([]byte(line), &d))
		decisions = append(decisions, d)
	}
	return decisions
}

// example gives the arguments that schedule requests over one of the examples.
func example(name, requests string, more ...string) []string {
	dir := filepath.Join("examples", name)
	if requests == "" {
		requests = filepath.Join(dir, "requests.jsonl")
	}
	return append([]string{"schedule", "-c", filepath.Join(dir, "berth.toml"), "--candidates", filepath.Join(dir, "candidates.jsonl"), "--requests", requests}, more...)
}

func write(t testing.TB, dir, name string, content []byte) string {
	t.Helper()
	path := filepath.Join(dir, name)
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
	require.NoError(t, os.WriteFile(path, content, 0o600))
	return path
}
