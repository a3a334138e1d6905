package host

import (
	"bytes"
	"context"
	"encoding/gob"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"strings"
	"sync/atomic"
	"time"

	"github.com/berth-scheduler/berth/host/internal/meter"
)

// Go can neither stop a goroutine nor cap its memory, but it can end a process.
// So a copy of the program rehearses each compile. The host then repeats work that
// is known to stay within the limits, and finds the machine code in the cache.

// compilerVariable, in the environment, marks a process that was started to rehearse.
const compilerVariable = "BERTH_COMPILER_PROCESS"

// How a rehearsal ends if it passes a limit. Go itself uses 2, for a crash.
const (
	exitOverTime   = 71
	exitOverMemory = 72
)

var rehearsing atomic.Bool

// UseCompilerProcess makes all hosts compile modules in child processes, which are
// ended when they pass [Limits.CompileTimeout] or [Limits.CompileMemory].
//
// Call it first in main. The child is the program itself, and there the call never
// returns. Without it, [Host.Load] still gives up on time, but the compiler's
// memory has no cap, and its work may go on in the background.
func UseCompilerProcess() {
	if os.Getenv(compilerVariable) == "" {
		rehearsing.Store(true)
		return
	}
	if err := serveRehearsal(os.Stdin); err != nil {
		fmt.Fprintf(os.Stderr, "%s is set, but standard input holds no module to compile: %v\n", compilerVariable, err)
		os.Exit(1)
	}
	os.Exit(0)
}

// A rehearsal is what the child reads from its standard input.
type rehearsal struct {
	Job    compileJob
	Binary []byte
	Dir    string
}

// rehearse returns an error unless a child gets to the end of the job, within its limits.
func (h *Host) rehearse(ctx context.Context, job compileJob, binary []byte, dir string) error {
	if !rehearsing.Load() {
		return nil
	}
	var stderr bytes.Buffer
	child, stdin, err := startCompiler(ctx, &stderr)
	if err != nil {
		// A deployment that forbids new processes must still be able to load its plugins.
		if ctx.Err() == nil {
			h.logger.Warn("the compiler's process could not be started, so this module is compiled with no cap on memory", "error", err)
		}
		return ctx.Err()
	}
	_ = gob.NewEncoder(stdin).Encode(rehearsal{job, binary, dir}) // a child that ends early says why
	err = child.Wait()
	switch status := child.ProcessState.ExitCode(); {
	case err == nil:
		return nil
	case status == exitOverTime:
		return fmt.Errorf("compiling takes over %v of processor time; %s compile_timeout", job.Time, compileAdvice)
	case status == exitOverMemory:
		return fmt.Errorf("compiling takes over %s of memory; %s compile_memory", formatPages(uint32(job.Memory/pageSize)), compileAdvice)
	}
	firstLine, _, _ := strings.Cut(stderr.String(), "\n")
	return fmt.Errorf("the compiler failed: %s", strings.TrimSuffix(err.Error()+": "+clip([]byte(firstLine)), ": "))
}

func startCompiler(ctx context.Context, stderr io.Writer) (child *exec.Cmd, stdin io.Writer, err error) {
	program := "/proc/self/exe" // it stays this very build, even after an upgrade has replaced the file
	if runtime.GOOS != "linux" {
		if program, err = os.Executable(); err != nil {
			return nil, nil, err
		}
	}
	child = exec.CommandContext(ctx, program)
	child.Args, child.Env, child.Stderr = []string{"berth-compiler"}, append(os.Environ(), compilerVariable+"=1"), stderr
	if stdin, err = child.StdinPipe(); err != nil {
		return nil, nil, err
	}
	return child, stdin, child.Start()
}

func serveRehearsal(stdin io.Reader) error {
	var r rehearsal
	if err := gob.NewDecoder(stdin).Decode(&r); err != nil {
		return err
	}
	debug.SetMemoryLimit(r.Job.Memory / 4 * 3) // so that garbage is collected before it counts
	go enforce(r.Job)
	go func() {
		_, _ = io.Copy(io.Discard, stdin) // the pipe closes when the parent dies
		os.Exit(1)
	}()
	// What is wrong with the module, the parent finds and reports when it repeats the work.
	if m, err := meter.Rewrite(r.Binary); err == nil {
		var code machineCode
		if code.build(context.Background(), m, r.Job.Pages, r.Dir) != nil && r.Dir != "" {
			_ = code.build(context.Background(), m, r.Job.Pages, "") // as the parent will, in case the folder is at fault
		}
	}
	return nil
}

// enforce ends the process once it has passed a limit.
func enforce(job compileJob) {
	memory := []metrics.Sample{{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}}
	for range time.Tick(2 * time.Millisecond) {
		if metrics.Read(memory); memory[0].Value.Uint64()-memory[1].Value.Uint64() > uint64(job.Memory) {
			os.Exit(exitOverMemory)
		}
		if processorTime() > job.Time {
			os.Exit(exitOverTime)
		}
	}
}
