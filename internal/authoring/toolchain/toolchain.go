// Package toolchain compiles a plugin's source with its language's own tools.
package toolchain

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/berth-scheduler/berth/host"
)

const rustTarget = "wasm32-unknown-unknown"

// A Toolchain builds one language.
type Toolchain struct {
	Language string
	// Env is added to the compiler's environment.
	Env []string
	// isSource reports whether a file's name shows that its folder is written in this
	// language.
	isSource    func(file string) bool
	installed   func(ctx context.Context, dir string) bool
	installHelp string
	build       func(j buildJob) (module string, err error)
}

// All lists the toolchains in the order in which [For] tries them. C is last, because a Go or
// Rust project may also contain C files.
var All = []Toolchain{
	{
		Language:    "go",
		isSource:    func(file string) bool { return filepath.Ext(file) == ".go" },
		installed:   func(context.Context, string) bool { return onPath("go") },
		installHelp: "Go is not installed; get 1.26 or later from https://go.dev/dl",
		build:       buildGo,
	},
	{
		Language:  "rust",
		isSource:  func(file string) bool { return file == "Cargo.toml" },
		installed: hasRustTarget,
		installHelp: "Rust with its target " + rustTarget + " is not installed; get Rust from https://rustup.rs, and run: rustup target add " + rustTarget +
			" (conda-forge's packages are rust and rust-std-" + rustTarget + ")",
		build: buildRust,
	},
	{
		Language:    "c",
		isSource:    isCSource,
		installed:   hasWasmLinker,
		installHelp: "clang and lld are not both installed; run: apt-get install clang lld, or on macOS: brew install llvm lld, and put them on the PATH",
		build:       buildC,
	},
}

func onPath(program string) bool {
	_, err := exec.LookPath(program)
	return err == nil
}

// ask returns what a program prints, or nothing if it fails.
func outputOf(ctx context.Context, dir, program string, args ...string) string {
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir = dir
	output, _ := cmd.Output()
	return strings.TrimSpace(string(output))
}

func hasRustTarget(ctx context.Context, dir string) bool {
	_, err := os.Stat(outputOf(ctx, dir, "rustc", "--print", "target-libdir", "--target", rustTarget))
	return err == nil && onPath("cargo")
}

func hasWasmLinker(ctx context.Context, dir string) bool {
	return onPath(outputOf(ctx, dir, "clang", "--target=wasm32", "-print-prog-name=wasm-ld"))
}

func isCSource(file string) bool {
	return filepath.Ext(file) == ".c" && !strings.HasSuffix(file, "_test.c")
}

func fileNames(dir string) (names []string, err error) {
	entries, err := os.ReadDir(dir)
	for _, e := range entries {
		names = append(names, e.Name())
	}
	return names, err
}

// For returns the toolchain for the source code in dir.
func For(dir string) (Toolchain, error) {
	names, err := fileNames(dir)
	if err != nil {
		return Toolchain{}, err
	}
	for _, t := range All {
		if slices.ContainsFunc(names, t.isSource) {
			return t, nil
		}
	}
	return Toolchain{}, fmt.Errorf("%s holds no plugin: want .go files, a Cargo.toml or .c files; berth plugin new makes one", dir)
}

// Check returns an error with installation instructions if the toolchain is missing.
func (t Toolchain) Check(ctx context.Context, dir string) error {
	if !t.installed(ctx, dir) {
		return errors.New(t.installHelp)
	}
	return nil
}

// Build compiles the source code in dir, and returns the module's bytes. The compiler's
// messages go to log.
func (t Toolchain) Build(ctx context.Context, dir string, log io.Writer) ([]byte, error) {
	scratch, err := os.MkdirTemp("", "berth-build")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(scratch)
	module, err := t.build(buildJob{ctx, dir, filepath.Join(scratch, "plugin.wasm"), t.Env, log})
	if err != nil {
		return nil, fmt.Errorf("building %s: %w", dir, err)
	}
	return host.ReadFile(module)
}

type buildJob struct {
	ctx      context.Context
	dir, out string
	env      []string
	log      io.Writer
}

func (j buildJob) command(program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(j.ctx, program, args...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = j.dir, j.log, j.log
	cmd.Env = append(cmd.Environ(), j.env...)
	return cmd
}

func buildGo(j buildJob) (string, error) {
	cmd := j.command("go", "build", "-buildmode=c-shared", "-trimpath", "-buildvcs=false", "-o", j.out, ".")
	cmd.Env = append(cmd.Environ(), "GOOS=wasip1", "GOARCH=wasm")
	return j.out, cmd.Run()
}

func buildRust(j buildJob) (module string, err error) {
	// The linker demangles function names, so that a panic's stack trace is readable.
	const flags = `target.` + rustTarget + `.rustflags = ["-Ctarget-feature=+simd128", "-Clink-arg=--demangle"]`
	var messages bytes.Buffer
	cmd := j.command("cargo", "build", "--release", "--target", rustTarget, "--config", flags, "--message-format=json-render-diagnostics")
	cmd.Stdout = &messages
	if err := cmd.Run(); err != nil {
		return "", err
	}
	for line := range bytes.Lines(messages.Bytes()) {
		var artifact struct{ Filenames []string }
		_ = json.Unmarshal(line, &artifact) // a build script may print anything
		if i := slices.IndexFunc(artifact.Filenames, func(name string) bool { return filepath.Ext(name) == ".wasm" }); i >= 0 {
			module = artifact.Filenames[i]
		}
	}
	if module == "" {
		return "", errors.New(`cargo made no .wasm file; want crate-type = ["cdylib"] under [lib] in Cargo.toml`)
	}
	return module, nil
}

func buildC(j buildJob) (string, error) {
	// The stack goes first in memory, so that an overflow traps instead of overwriting data.
	args := []string{
		"--target=wasm32", "-O3", "-msimd128", "-mbulk-memory", "-ffreestanding", "-nostdlib", "-Wall",
		"-Wl,--no-entry,--stack-first,-z,stack-size=262144", "-o", j.out,
	}
	names, err := fileNames(j.dir)
	for _, name := range names {
		if isCSource(name) {
			args = append(args, "./"+name) // "./" keeps a name that starts with "-" from being read as a flag
		}
	}
	if err != nil {
		return "", err
	}
	return j.out, j.command("clang", args...).Run()
}
