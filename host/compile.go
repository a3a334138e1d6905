package host

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync"
	"time"

	"github.com/tetratelabs/wazero"
	"github.com/tetratelabs/wazero/api"
	"github.com/tetratelabs/wazero/experimental"

	"github.com/berth-scheduler/berth/host/internal/meter"
)

// A compileJob is what compiling a module needs besides its bytes.
type compileJob struct {
	Pages  uint32        // the limit on an instance's memory
	Time   time.Duration // on the processor
	Memory int64
}

// clockFactor is how many times its processor time a job may take on the clock,
// so that a busy machine doesn't get a sound module refused.
const clockFactor = 5

func newCompileJob(size int, limits Limits) compileJob {
	const leastTime, timePerMiB = 20 * time.Second, 10 * time.Second
	const leastMemory, memoryPerByte = 1 << 30, 64
	return compileJob{
		Pages:  uint32(limits.Memory / pageSize),
		Time:   min(cmp.Or(limits.CompileTimeout, leastTime+timePerMiB*time.Duration(size>>20)), 24*time.Hour),
		Memory: cmp.Or(limits.CompileMemory, max(leastMemory, memoryPerByte*int64(size))),
	}
}

const compileAdvice = "build the module with optimization, or raise"

// compile returns a module's machine code, or gives up when its time or the context ends.
//
// Nothing can stop wazero in the middle of a function, so the work has a goroutine
// that may outlive the call. That goroutine frees what nobody waits for.
func (h *Host) compile(ctx context.Context, key codeKey, binary []byte, job compileJob) (*machineCode, error) {
	type outcome struct {
		code *machineCode
		err  error
	}
	limited, cancel := context.WithTimeout(ctx, clockFactor*job.Time)
	defer cancel()
	done := make(chan outcome)
	go func() {
		code := new(machineCode)
		err := h.cache.compile(key.digest, steps{
			rehearse: func(dir string) error { return h.rehearse(limited, job, binary, dir) },
			rewrite:  func() (*meter.Module, error) { return h.meter(binary) },
			build:    func(m *meter.Module, dir string) error { return code.build(limited, m, job.Pages, dir) },
		})
		if err != nil {
			err = errors.Join(err, code.close())
		}
		select {
		case done <- outcome{code, err}:
		case <-limited.Done():
			_ = code.close() // there is nobody to tell
		}
	}()
	select {
	case o := <-done:
		if o.err == nil || limited.Err() == nil {
			return o.code, o.err
		}
	case <-limited.Done():
	}
	return nil, cmp.Or(ctx.Err(), fmt.Errorf("compiling did not finish within %v, which is %d times its limit of processor time; %s compile_timeout", clockFactor*job.Time, clockFactor, compileAdvice))
}

// machineCode is a compiled module with a runtime of its own.
type machineCode struct {
	exports  map[string]meter.Signature
	runtime  wazero.Runtime
	cache    wazero.CompilationCache
	compiled wazero.CompiledModule
}

// wazero's first runtime writes a global of its own with no lock, so it must not be one of several.
var firstRuntime = sync.OnceValue(func() error { return wazero.NewRuntime(context.Background()).Close(context.Background()) })

// build replaces whatever an earlier attempt left. If dir is set, wazero
// reads the machine code from there, or writes it there.
func (c *machineCode) build(ctx context.Context, m *meter.Module, pages uint32, dir string) (err error) {
	defer func() {
		if r := recover(); r != nil {
			err = fmt.Errorf("the compiler failed: %v", r)
		}
	}()
	if err := errors.Join(ctx.Err(), checkShape(m, pages), firstRuntime(), c.close()); err != nil {
		return err
	}
	config := wazero.NewRuntimeConfig().WithCoreFeatures(api.CoreFeaturesV2).WithMemoryLimitPages(pages)
	if dir != "" {
		if c.cache, err = wazero.NewCompilationCacheWithDir(dir); err != nil {
			return err
		}
		config = config.WithCompilationCache(c.cache)
	}
	c.exports, c.runtime = m.Exports, wazero.NewRuntimeWithConfig(ctx, config)
	c.compiled, err = c.runtime.CompileModule(experimental.WithCompilationWorkers(ctx, runtime.GOMAXPROCS(0)), m.Binary)
	if err != nil {
		return fmt.Errorf("the module is invalid: %w", err)
	}
	return provideImports(ctx, c.runtime)
}

// close frees each part by itself: with a cache, closing the runtime leaves the code.
func (c *machineCode) close() error {
	var errs []error
	for _, part := range []api.Closer{c.compiled, c.runtime, c.cache} {
		if part != nil {
			errs = append(errs, part.Close(context.Background()))
		}
	}
	*c = machineCode{}
	return errors.Join(errs...)
}
