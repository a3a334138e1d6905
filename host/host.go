// Package host runs WebAssembly plugins in a sandbox.
//
// [Host.Load] turns a module into an [sdk.Plugin], the same kind of value that
// a natively linked plugin is. A guest has no files, network or environment,
// a deadline on every call, and caps on its memory, tables and stack.
package host

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/berth-scheduler/berth/abi"
	"github.com/berth-scheduler/berth/host/internal/meter"
	"github.com/berth-scheduler/berth/internal/diagnostics/lograte"
	"github.com/berth-scheduler/berth/internal/diagnostics/toslog"
	"github.com/berth-scheduler/berth/sdk"
)

// Defaults and bounds of the sandbox.
const (
	DefaultTimeout = 250 * time.Millisecond
	DefaultMemory  = 128 << 20
	MinMemory      = pageSize
	MaxMemory      = 2 << 30
	MaxModuleSize  = 64 << 20
)

const (
	pageSize         = 64 << 10
	minCompileMemory = 64 << 20
)

// Options configure a [Host]. The zero value caches and logs nothing.
type Options struct {
	// CacheDir keeps compiled code between runs. If it cannot be written, the
	// host says so once and runs without it.
	CacheDir string
	// Logger takes the host's own lines, and those of its guests.
	Logger hclog.Logger
	// Slog takes those lines if Logger is nil.
	Slog *slog.Logger
}

// Limits bound each instance of a plugin, and the compiling of its module.
// A zero field takes its default.
type Limits struct {
	// Timeout is the deadline of one call.
	Timeout time.Duration
	// Memory caps linear memory, in bytes. It rounds down to 64 KiB pages.
	Memory int64
	// CompileTimeout is the processor time that compiling may take, and a fifth of the
	// time on the clock. The default is 20 s, and 10 s more for each MiB of the module.
	CompileTimeout time.Duration
	// CompileMemory caps the compiler's memory, in bytes. It needs [UseCompilerProcess].
	// The default is 1 GiB, or 64 times the module's size if that is more.
	CompileMemory int64
}

// Or takes from other limits each field that is zero.
func (l Limits) Or(other Limits) Limits {
	return Limits{
		Timeout:        cmp.Or(l.Timeout, other.Timeout),
		Memory:         cmp.Or(l.Memory, other.Memory),
		CompileTimeout: cmp.Or(l.CompileTimeout, other.CompileTimeout),
		CompileMemory:  cmp.Or(l.CompileMemory, other.CompileMemory),
	}
}

// Validate returns an error unless each limit is 0 or within its bounds.
func (l Limits) Validate() error {
	var errs []error
	if l.Timeout < 0 {
		errs = append(errs, fmt.Errorf("timeout is %v; want more than 0", l.Timeout))
	}
	if l.Memory != 0 && (l.Memory < MinMemory || l.Memory > MaxMemory) {
		errs = append(errs, fmt.Errorf("memory is %d bytes; want from 64KiB to 2GiB", l.Memory))
	}
	if l.CompileTimeout < 0 {
		errs = append(errs, fmt.Errorf("compile_timeout is %v; want more than 0", l.CompileTimeout))
	}
	if l.CompileMemory != 0 && l.CompileMemory < minCompileMemory {
		errs = append(errs, fmt.Errorf("compile_memory is %d bytes; want at least 64MiB", l.CompileMemory))
	}
	return errors.Join(errs...)
}

// A Host loads modules. It is safe for concurrent use.
type Host struct {
	logger hclog.Logger
	cache  cache
	// meter is a field only so that a benchmark can measure what it costs.
	meter func([]byte) (*meter.Module, error)

	mu       sync.Mutex
	compiled map[codeKey]*code
}

var meterVersion = sync.OnceValue(meter.Version)

// New returns a host. It holds nothing until modules are loaded.
func New(o Options) *Host {
	if o.Logger == nil && o.Slog != nil {
		o.Logger = toslog.New(o.Slog)
	}
	logger := cmp.Or(o.Logger, hclog.NewNullLogger())
	return &Host{logger: logger, cache: cache{dir: o.CacheDir, meterVersion: meterVersion(), logger: logger}, meter: meter.Rewrite, compiled: map[codeKey]*code{}}
}

// A Module is a loaded plugin.
type Module struct {
	host    *Host
	code    *code
	timeout time.Duration
	log     *lograte.Log
	memory  atomic.Int64
	closed  sync.Once
}

// ReadFile reads a module, and refuses one over [MaxModuleSize] unread.
func ReadFile(path string) ([]byte, error) {
	switch info, err := os.Stat(path); {
	case err != nil:
		return nil, fmt.Errorf("%w; want the path of a .wasm file", err)
	case !info.Mode().IsRegular():
		return nil, fmt.Errorf("%s is not a regular file; want the path of a .wasm file", path)
	case info.Size() > MaxModuleSize:
		return nil, fmt.Errorf("%s: %w", path, errTooLarge)
	}
	return os.ReadFile(path)
}

var errTooLarge = fmt.Errorf("the module is over the limit of %d MiB", MaxModuleSize>>20)

// Load checks, meters and compiles a module, and reads its manifest. The name
// stands for the plugin in the log. Loads of the same bytes share their code.
// It returns as soon as the context ends, even in the middle of compiling.
func (h *Host) Load(ctx context.Context, name string, binary []byte, limits Limits) (*Module, error) {
	if len(binary) > MaxModuleSize {
		return nil, errTooLarge
	}
	if err := limits.Validate(); err != nil {
		return nil, err
	}
	limits = limits.Or(Limits{Timeout: DefaultTimeout, Memory: DefaultMemory})
	job := newCompileJob(len(binary), limits)
	m := &Module{
		host:    h,
		code:    h.retain(codeKey{sha256.Sum256(binary), job.Pages}),
		timeout: limits.Timeout,
		log:     lograte.New(h.logger.With("plugin", name)),
	}
	if err := m.prepare(ctx, binary, job); err != nil {
		return nil, errors.Join(err, m.Close())
	}
	return m, nil
}

// Plugin returns the plugin. Each instance that it starts has a memory of its own.
func (m *Module) Plugin() sdk.Plugin { return sdk.Plugin{Manifest: m.code.manifest, Start: m.start} }

// Digest returns the SHA-256 of the module's bytes, in hexadecimal.
func (m *Module) Digest() string { return hex.EncodeToString(m.code.key.digest[:]) }

// Memory returns the bytes of linear memory that the module's instances hold.
func (m *Module) Memory() int64 { return m.memory.Load() }

// Close frees the module's code, as soon as its instances are closed too.
func (m *Module) Close() (err error) {
	m.closed.Do(func() { err = m.host.release(m.code) })
	return err
}

// The memory limit belongs to a runtime, so it is part of what loads share.
type codeKey struct {
	digest [sha256.Size]byte
	pages  uint32
}

// code is what the loads of one module share.
type code struct {
	key   codeKey
	users int // guarded by the host's mutex

	preparing chan struct{} // its one token is held by the load that prepares the code
	ready     bool
	machineCode
	manifest abi.Manifest
	// spare is the instance that gave the manifest, kept for the first start.
	spare atomic.Pointer[instance]
}

func (h *Host) retain(key codeKey) *code {
	h.mu.Lock()
	defer h.mu.Unlock()
	c := h.compiled[key]
	if c == nil {
		c = &code{key: key, preparing: make(chan struct{}, 1)}
		h.compiled[key] = c
	}
	c.users++
	return c
}

// retainLoaded adds a user to code that still has one.
func (h *Host) retainLoaded(c *code) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	if c.users > 0 {
		c.users++
	}
	return c.users > 0
}

func (h *Host) release(c *code) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if c.users--; c.users > 0 {
		return nil
	}
	delete(h.compiled, c.key)
	return c.close()
}

func (m *Module) prepare(ctx context.Context, binary []byte, job compileJob) error {
	c := m.code
	select {
	case c.preparing <- struct{}{}:
		defer func() { <-c.preparing }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if c.ready {
		return nil
	}
	compiled, err := m.host.compile(ctx, c.key, binary, job)
	if err != nil {
		return err
	}
	c.machineCode = *compiled
	if c.manifest, err = m.readManifest(ctx); err == nil {
		err = checkHooks(c.exports, c.manifest)
	}
	if err != nil {
		return errors.Join(err, c.close())
	}
	c.ready = true
	return nil
}

func (c *code) close() error {
	c.spare.Store(nil)
	return c.machineCode.close()
}
