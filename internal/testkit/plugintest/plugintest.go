// Package plugintest builds the real .wasm files that tests run.
package plugintest

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/berth-scheduler/berth/internal/testkit/wat"
)

// Root returns the root of the repository.
func Root() string { return root }

// root is found before any test changes its folder. The path of this source would not do, because -trimpath removes it.
var root = func() string {
	dir, _ := os.Getwd() // go test has just entered it
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "plugins-wasm")); err == nil {
			break
		}
	}
	return dir
}()

// CacheDir is a compile cache that all tests share, from run to run: a Go guest
// takes over a second to compile, and ten times that under the race detector.
func CacheDir() string { return filepath.Join(Root(), "bin", "cache", "berth") }

// Dir returns a plugin_dir that holds the stock plugins named.
func Dir(t testing.TB, names ...string) string {
	t.Helper()
	dir := t.TempDir()
	for _, name := range names {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name+".wasm"), Stock(t, name), 0o600))
	}
	return dir
}

// StockNames lists the stock plugins.
func StockNames(t testing.TB) (names []string) {
	t.Helper()
	mains, err := filepath.Glob(filepath.Join(Root(), "plugins-wasm", "*", "wasm"))
	require.NoError(t, err)
	for _, main := range mains {
		names = append(names, filepath.Base(filepath.Dir(main)))
	}
	return names
}

// Stock returns the WebAssembly build of a stock plugin.
func Stock(t testing.TB, name string) []byte {
	t.Helper()
	return Go(t, "plugins-wasm/"+name+"/wasm")
}

var built sync.Map

// Go builds a main package, named from the root, as a guest.
func Go(t testing.TB, pkg string) []byte {
	t.Helper()
	once, _ := built.LoadOrStore(pkg, sync.OnceValues(func() ([]byte, error) { return Build(pkg, "-buildmode=c-shared") }))
	build, _ := once.(func() ([]byte, error))
	binary, err := build()
	require.NoError(t, err)
	return binary
}

// Build compiles a main package for WebAssembly, with the flags given.
func Build(pkg string, flags ...string) ([]byte, error) {
	dir, err := os.MkdirTemp("", "berth-guest")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	out := filepath.Join(dir, "guest.wasm")
	cmd := exec.Command("go", append(append([]string{"build", "-trimpath", "-buildvcs=false", "-o", out}, flags...), "./"+pkg)...)
	cmd.Dir, cmd.Env = Root(), append(os.Environ(), "GOOS=wasip1", "GOARCH=wasm")
	if output, err := cmd.CombinedOutput(); err != nil {
		return nil, fmt.Errorf("building %s: %w\n%s", pkg, err, output)
	}
	return os.ReadFile(out)
}

// Assemble turns a module's text into its binary form.
func Assemble(t testing.TB, text string) []byte {
	t.Helper()
	binary, err := wat.Assemble(text)
	require.NoError(t, err)
	return binary
}

// Guest assembles a plugin from the keys of its manifest, such as
// `"hooks": ["score"]`, and its own fields. It imports the host's functions
// under their names, and has a page of memory that is free from address 1024.
func Guest(t testing.TB, manifest, fields string) []byte {
	t.Helper()
	return Assemble(t, GuestText(`{"abi": 1, "name": "guest", `+manifest+`}`, fields))
}

// GuestText is the text that [Guest] assembles, for a whole manifest. Its
// function $marked reports whether the request has the label "mark".
func GuestText(manifest, fields string) string {
	var imports, own strings.Builder
	for line := range strings.Lines(fields) {
		if strings.HasPrefix(strings.TrimSpace(line), "(import") {
			imports.WriteString(line)
		} else {
			own.WriteString(line)
		}
	}
	return fmt.Sprintf(`(module %s
		(import "berth" "column" (func $column (param i32 i32 i32 i32 i32) (result i32)))
		(import "berth" "request" (func $request (param i32 i32 i32 i32 i32) (result i32)))
		(import "berth" "answer" (func $answer (param i32 i32 i32) (result i32)))
		(import "berth" "log" (func $log (param i32 i32 i32)))
		(memory (export "memory") 1)
		(data (i32.const 0) "mark" %s)
		(func (export "berth_manifest") (result i32) (call $answer (i32.const 1) (i32.const 4) (i32.const %d)))
		(func $marked (result i32)
			(i32.ge_s (call $request (i32.const 5) (i32.const 0) (i32.const 4) (i32.const 0) (i32.const 0)) (i32.const 0)))
		%s)`, imports.String(), strconv.Quote(manifest), len(manifest), own.String())
}

// Misbehaving assembles a filter that passes every candidate, and runs the
// instructions first if the request has the label "mark".
func Misbehaving(t testing.TB, instructions, fields string) []byte {
	t.Helper()
	return Guest(t, `"hooks": ["filter"]`, fields+`
		(func $filter (export "berth_filter") (param $n i32) (result i32) (local $i i32)
			(if (call $marked) (then `+instructions+`))
			(i32.const 0))`)
}

// Tool finds a program that is not part of Go. Without it the test is skipped,
// but in CI it fails.
func Tool(t testing.TB, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	need(t, err)
	return path
}

// Patience is a timeout for tests that are not about deadlines, which a busy
// machine must not fail.
const Patience = time.Minute

// Preferring assembles a picker that always takes the candidate at an index.
func Preferring(t testing.TB, index int) []byte {
	t.Helper()
	return Guest(t, `"hooks": ["pick"]`, fmt.Sprintf(`(func (export "berth_pick") (param i32) (result i32)
		(i32.store (i32.const 1024) (i32.const %d)) (i32.store (i32.const 1028) (i32.const 1))
		(call $answer (i32.const 7) (i32.const 1024) (i32.const 8)))`, index))
}
