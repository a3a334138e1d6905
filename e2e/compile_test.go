package e2e_test

import (
	"os"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-scheduler/berth/internal/testkit/plugintest"
)

func TestCompilingHasADeadlineAndACapOnMemory(t *testing.T) {
	for want, c := range map[string]struct {
		limits string
		module []byte
	}{
		"compiling takes over 500ms of processor time": {"compile_timeout = '500ms'", plugintest.SlowToCompile(t, 50_000)},
		"compiling takes over 128MiB of memory":        {"compile_memory = '128MiB'", plugintest.LargeToCompile(t, 100_000)},
	} {
		dir := t.TempDir()
		write(t, dir, "plugins/hostile.wasm", c.module)
		r := run(t, "", "check", "-c", write(t, dir, "berth.toml", []byte("[limits]\n"+c.limits+"\n[profiles.default]\nfilters = [{ plugin = 'hostile' }]")))
		assert.Equal(t, 2, r.status)
		assert.Contains(t, r.stderr, "hostile.wasm: "+want)
	}
}

// The deadline is far beyond the test's patience, so whatever waited for the compiler would fail.
func TestNothingWaitsForAModuleThatCompilesForEver(t *testing.T) {
	dir, good, hostile := t.TempDir(), plugintest.Misbehaving(t, "", ""), plugintest.SlowToCompile(t, 100_000)
	const oldToken, newToken = "the-old-token-of-this-test", "the-new-token-of-this-test"
	write(t, dir, "token", []byte(oldToken))
	write(t, dir, "plugins/filter.wasm", good)
	write(t, dir, "berth.toml", []byte(anyPort+"token_file = 'token'\n[limits]\ncompile_timeout = '1h'\n[profiles.default]\nfilters = [{ plugin = 'filter' }]"))
	d := serveIn(t, dir)
	d.header.Set("Authorization", "Bearer "+oldToken)
	d.ok("PUT /v1/candidates/a", "{}")
	swapIn := func(module []byte, compiling float64) {
		require.NoError(t, os.Rename(write(t, dir, "draft", module), dir+"/plugins/filter.wasm"))
		d.eventually(func() bool { return d.metric("berth_reload_in_progress") == compiling })
	}

	swapIn(hostile, 1)
	assert.Equal(t, "a", d.picked())
	write(t, dir, "token", []byte(newToken))
	d.eventually(func() bool { return d.try("GET /v1/plugins", "").status == 401 })
	d.header.Set("Authorization", "Bearer "+newToken)
	assert.Equal(t, 1.0, d.metric("berth_reload_in_progress"))

	waiting := make(chan answer)
	go func() { waiting <- d.try("POST /v1/reload", "") }()
	swapIn(good, 0)
	assert.Equal(t, 200, (<-waiting).status, "the caller gets the outcome of the newer files")
	assert.Equal(t, 1.0, d.metric("berth_last_reload_successful"))

	swapIn(hostile, 1)
	assert.Zero(t, d.stop(syscall.SIGTERM))
}
