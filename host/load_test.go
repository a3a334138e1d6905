package host_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/host"
	"github.com/berth-scheduler/berth/internal/testkit/plugintest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const passingFilter = `(func (export "berth_filter") (param i32) (result i32) (i32.const 0))`

func TestALoadErrorNamesTheFileWhatWasFoundAndWhatIsWanted(t *testing.T) {
	guest := func(fields string) []byte { return plugintest.Guest(t, `"hooks": ["filter"]`, fields) }
	manifest := func(text string) []byte { return plugintest.Assemble(t, plugintest.GuestText(text, passingFilter)) }
	program, err := plugintest.Build("plugins-wasm/metric/wasm")
	require.NoError(t, err)
	for want, binary := range map[string][]byte{
		`the manifest gives no ABI version; want "abi": 1`:                               manifest(`{"name": "x", "hooks": ["filter"]}`),
		"the module gives no ABI version, as it doesn't export berth_manifest; want":     plugintest.Assemble(t, "(module)"),
		"the manifest gives ABI version 2; this Berth speaks version 1":                  manifest(`{"abi": 2, "hooks": 7}`),
		`manifest: hook "bind" is unknown`:                                               manifest(`{"abi": 1, "name": "x", "hooks": ["filter", "bind"]}`),
		`imports "env.socket", which Berth doesn't provide; want imports from berth and`: guest(`(import "env" "socket" (func))`),
		`imports "berth.scan", which ABI version 1 doesn't have; want any of answer,`:    guest(`(import "berth" "scan" (func))`),
		`imports "berth:meter.tick", which Berth doesn't provide`:                        guest(`(import "berth:meter" "tick" (func))`),
		`imports "berth.text" as (i64) -> (); want (i32, i32, i32, i32, i32, i32) -> `:   guest(`(import "berth" "text" (func (param i64)))`),
		"exports berth_filter as () -> (); want (i32) -> (i32)":                          guest(`(func (export "berth_filter"))`),
		"the manifest lists the filter hook, but the module doesn't export berth_filter": guest(""),
		"it exports _start; want a library, which for Go means -buildmode=c-shared":      program,
		"not a WebAssembly module":                                                       []byte("#!/bin/sh"),
		"the module is cut short":                                                        program[:len(program)/2],
		"the module is invalid":                                                          guest(passingFilter + "(func (i32.add))"),
		"starting: trap: unreachable":                                                    guest(passingFilter + "(func $s (unreachable)) (start $s)"),
		"starting: call stack exhausted":                                                 guest(passingFilter + "(func $s (call $s)) (start $s)"),
		"starting: deadline of 2s exceeded":                                              guest(passingFilter + `(func (export "_initialize") ` + spin + ")"),
		"starts with 256MiB of memory, over its limit of 128MiB":                         plugintest.Assemble(t, strings.Replace(plugintest.GuestText("{}", ""), `"memory") 1`, `"memory") 4096`, 1)),
		"the module is over the limit of 64 MiB":                                         make([]byte, host.MaxModuleSize+1),
	} {
		dir := t.TempDir()
		require.NoError(t, os.WriteFile(filepath.Join(dir, "bad.wasm"), binary, 0o600))
		_, err := berth.New(t.Context(), berth.Config{PluginDir: dir, CacheDir: dir, Profiles: map[string]berth.Profile{"p": {Filters: []berth.Entry{{Plugin: "bad"}}}}})
		assert.ErrorContains(t, err, want)
		assert.ErrorContains(t, err, filepath.Join(dir, "bad.wasm")+": ")
	}
}

func TestUnknownManifestKeysAreIgnored(t *testing.T) {
	require.NoError(t, run(t, plugintest.Guest(t, `"hooks": ["filter"], "later": {"x": 1}`, passingFilter), host.Limits{}).plain())
}

func TestCompiledCodeIsCachedAndADamagedEntryIsCompiledAfresh(t *testing.T) {
	var log recordedLog
	dir, binary := t.TempDir(), plugintest.Misbehaving(t, "", "")
	startAgain := func() string {
		m := load(t, host.New(host.Options{CacheDir: dir, Logger: log.logger()}), binary, host.Limits{})
		require.NoError(t, newRig(t, m, berth.Observer{}).plain())
		return log.take()
	}
	assert.Contains(t, startAgain(), "] compiled:")
	assert.Contains(t, startAgain(), "loaded compiled code")
	for name, damage := range map[string]func([]byte) []byte{
		"truncated":   func(code []byte) []byte { return code[:len(code)/2] },
		"flipped bit": func(code []byte) []byte { code[len(code)/8] ^= 0x40; return code },
	} {
		files, err := filepath.Glob(filepath.Join(dir, "*", "*", "*"))
		require.NoError(t, err)
		require.Len(t, files, 1)
		code, err := os.ReadFile(files[0])
		require.NoError(t, err)
		require.NoError(t, os.WriteFile(files[0], damage(code), 0o600))
		assert.Contains(t, startAgain(), "] compiled:", name)
		assert.Contains(t, startAgain(), "loaded compiled code", name)
	}
}

func TestOldCacheEntriesArePrunedAndNothingElse(t *testing.T) {
	dir, longAgo := t.TempDir(), time.Now().AddDate(0, -2, 0)
	stale, foreign := filepath.Join(dir, strings.Repeat("ab", 32)), filepath.Join(dir, "photos")
	for _, path := range []string{stale, foreign} {
		require.NoError(t, os.Mkdir(path, 0o700))
		require.NoError(t, os.Chtimes(path, longAgo, longAgo))
	}
	load(t, host.New(host.Options{CacheDir: dir}), plugintest.Misbehaving(t, "", ""), host.Limits{})
	assert.NoDirExists(t, stale)
	assert.DirExists(t, foreign)
}

func TestACacheThatCannotBeWrittenIsDoneWithout(t *testing.T) {
	var log recordedLog
	h := host.New(host.Options{CacheDir: filepath.Join(os.DevNull, "cache"), Logger: log.logger()})
	for _, instructions := range []string{"", "(nop)"} {
		require.NoError(t, newRig(t, load(t, h, plugintest.Misbehaving(t, instructions, ""), host.Limits{}), berth.Observer{}).plain())
	}
	assert.Equal(t, 1, strings.Count(log.take(), "running without the compile cache"))
}

func TestClosingOneLoadOfAFileLeavesTheOther(t *testing.T) {
	h, binary := host.New(host.Options{CacheDir: t.TempDir()}), plugintest.Misbehaving(t, "(unreachable)", "")
	for _, limits := range []host.Limits{{}, {Memory: 1 << 20}} {
		first, second := load(t, h, binary, host.Limits{}), load(t, h, binary, limits)
		require.NoError(t, first.Close())
		runtime.GC()
		r := newRig(t, second, berth.Observer{})
		require.Error(t, r.marked(""))
		require.NoError(t, r.plain(), "a new instance still starts")
	}
}

func TestMemoryLevelsOffOverManyLoads(t *testing.T) {
	h := host.New(host.Options{CacheDir: t.TempDir()})
	loadMany := func(from, to int) int64 {
		for i := from; i < to; i++ {
			fields := fmt.Sprintf(`%s (data (i32.const 1024) "%020000d") %s`, passingFilter, i, []string{"", "(func (i32.add))", "(func $s (unreachable)) (start $s)"}[i%3])
			m, err := h.Load(t.Context(), "guest", plugintest.Guest(t, `"hooks": ["filter"]`, fields), host.Limits{})
			require.Equal(t, i%3 > 0, err != nil, err)
			if err == nil {
				require.NoError(t, m.Close())
			}
		}
		var stats runtime.MemStats
		runtime.GC()
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	heap, mapped := loadMany(0, 100), plugintest.VirtualMemory(t)
	assert.Less(t, loadMany(100, 500), heap+1<<20, "400 modules kept would take 8 MB")
	assert.Less(t, plugintest.VirtualMemory(t), mapped+4*host.DefaultMemory)
}

func TestAnInstanceOutlivesItsModule(t *testing.T) {
	r := run(t, plugintest.Misbehaving(t, "(unreachable)", ""), host.Limits{})
	require.NoError(t, r.module.Close())
	require.NoError(t, r.plain())
	require.Error(t, r.marked(""))
	require.EqualError(t, r.plain(), "filter guest: the module has been closed")
}

// With no compiler process, the work goes on in the background. It must end by itself.
func TestALoadGivesUpOnTimeWithoutWaitingForTheCompiler(t *testing.T) {
	h, slow := host.New(host.Options{}), plugintest.SlowToCompile(t, 1500)
	_, err := h.Load(t.Context(), "guest", slow, host.Limits{CompileTimeout: time.Millisecond})
	require.ErrorContains(t, err, "compiling did not finish within 5ms")

	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Millisecond)
	defer cancel()
	_, err = h.Load(ctx, "guest", slow, host.Limits{})
	require.ErrorIs(t, err, context.DeadlineExceeded)
	require.NoError(t, newRig(t, load(t, h, slow, host.Limits{}), berth.Observer{}).plain(), "with time, the same module loads")
	assert.Eventually(t, func() bool {
		stacks := make([]byte, 1<<20)
		return !strings.Contains(string(stacks[:runtime.Stack(stacks, true)]), "host.(*Host).compile")
	}, plugintest.Patience, 10*time.Millisecond)
}
