package host

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"time"

	"github.com/tetratelabs/wazero"
	"github.com/tetratelabs/wazero/api"
	"github.com/tetratelabs/wazero/experimental"

	"github.com/berth-scheduler/berth/abi"
	"github.com/berth-scheduler/berth/host/internal/meter"
	"github.com/berth-scheduler/berth/sdk"
)

const (
	// startTimeout is the least that start-up code and configure get: a Go
	// guest needs 10 ms to start, however quick its calls are meant to be.
	startTimeout = 2 * time.Second
	// yieldEvery is how often a running guest lets the garbage collector and
	// other goroutines in. Compiled code cannot be preempted.
	yieldEvery = 500 * time.Microsecond
	// longestRun is how far that stretches for a guest that then waits long for its turn.
	longestRun = 5 * time.Millisecond
	// ownShare is the part of its timeout, as one in so many, for which a call
	// must itself have run to be stopped. An overloaded host is not its fault.
	ownShare = 10
	// cancelGrace is how long a call runs on after its context ends. Most are
	// done by then, which is cheaper than replacing the instance.
	cancelGrace = 5 * time.Millisecond
	// hostCallsPerTick charges for host calls, each of which does bounded work.
	hostCallsPerTick = 16
)

// An instance is a running guest. It takes one call at a time.
type instance struct {
	owner   *Module
	module  api.Module
	retains bool // it keeps the code alive
	// self carries the instance to the functions that the guest imports.
	self   context.Context
	stack  api.MutableGlobal
	growth api.MutableGlobal
	hooks  hookFunctions
	size   int64 // of the memory, as last added to the owner's
	output output
	params [1]uint64
	buffer []byte

	memory   api.Memory
	imported hostCall
	// names has the names that the guest has passed. recentNames spares most of them the map's hashing.
	names       map[string]string
	recentNames [32]string
	evaluator   *evaluator
	work        int // that imported functions have done since the last tick

	hasTray  bool
	trayAt   uint32
	lastHook abi.Hook

	call
}

// A call is what the imported functions need of the call under way.
type call struct {
	ctx     context.Context
	hook    abi.Hook   // empty while starting and giving the manifest
	source  abi.Source // nil outside a batch
	n       int
	config  sdk.Config
	timeout time.Duration
	// began is the time of the first tick, so that a short call never reads the clock.
	began, resumed   time.Time
	waited, lastWait time.Duration // for its turn, after yielding
	hostCalls        int
	aborted          error
	// These are for a guest with a tray.
	orderSource                 abi.OrderSource
	columnsServed, fieldsServed int
	answers
}

type instanceKey struct{}

func (m *Module) instantiate(ctx context.Context) (*instance, error) {
	in := &instance{owner: m, names: map[string]string{}}
	in.self = context.WithValue(context.Background(), instanceKey{}, in)
	in.call = m.startCall(ctx)
	memory, err := reserveMemory(int(m.code.key.pages) * pageSize)
	if err != nil {
		return nil, fmt.Errorf("reserving the instance's memory: %w", err)
	}
	starting := experimental.WithMemoryAllocator(in.self, experimental.MemoryAllocatorFunc(func(_, _ uint64) experimental.LinearMemory { return memory }))
	module, err := m.code.runtime.InstantiateModule(starting, m.code.compiled, wazero.NewModuleConfig().WithName("").WithStartFunctions())
	if err != nil {
		memory.Free()
		return nil, fmt.Errorf("starting: %w", in.explain(err))
	}
	in.bind(module)
	if _, exported := m.code.exports[initializeExport]; exported {
		if err := in.run(module.ExportedFunction(initializeExport)); err != nil {
			return nil, errors.Join(fmt.Errorf("starting: %w", err), in.Close())
		}
	}
	return in, nil
}

// bind is first called by the tick at the guest's first instruction, because a
// start section that traps leaves no module to ask for the cause.
func (in *instance) bind(module api.Module) {
	in.module, in.memory = module, module.Memory()
	in.stack, _ = module.ExportedGlobal(meter.StackExport).(api.MutableGlobal)
	in.growth, _ = module.ExportedGlobal(meter.GrowthExport).(api.MutableGlobal)
}

func (m *Module) startCall(ctx context.Context) call {
	return call{ctx: ctx, timeout: max(m.timeout, startTimeout)}
}

func (m *Module) readManifest(ctx context.Context) (abi.Manifest, error) {
	in, err := m.instantiate(ctx)
	if err != nil {
		return abi.Manifest{}, err
	}
	in.call = m.startCall(ctx)
	if err := in.invoke(in.module.ExportedFunction(abi.ManifestExport)); err != nil {
		return abi.Manifest{}, errors.Join(fmt.Errorf("%s: %w", abi.ManifestExport, err), in.Close())
	}
	if in.manifest == nil {
		err := fmt.Errorf("%s gave no manifest, and so no ABI version; want it to answer with one for version %d", abi.ManifestExport, abi.Version)
		return abi.Manifest{}, errors.Join(err, in.Close())
	}
	in.account(0)
	m.code.spare.Store(in)
	return abi.ParseManifest(in.manifest)
}

func (m *Module) start(ctx context.Context, config sdk.Config) (_ *sdk.Instance, err error) {
	if !m.host.retainLoaded(m.code) {
		return nil, errors.New("the module has been closed")
	}
	in := m.code.spare.Swap(nil)
	if in == nil {
		if in, err = m.instantiate(ctx); err != nil {
			return nil, errors.Join(err, m.host.release(m.code))
		}
	}
	in.owner, in.retains = m, true
	in.call = m.startCall(ctx)
	if m.code.manifest.Has(abi.HookConfigure) {
		in.hook, in.config = abi.HookConfigure, config
		err = in.invoke(in.module.ExportedFunction(abi.HookConfigure.Export()))
	} else if err = config.Read(); err != nil && len(m.code.manifest.ConfigKeys) > 0 {
		err = fmt.Errorf("%w; the manifest has config_keys, but its hooks lack configure", err)
	}
	if err != nil {
		return nil, errors.Join(err, in.Close())
	}
	in.account(int64(in.memory.Size()))
	return in.bindHooks(), nil
}

// Close ends the instance.
func (in *instance) Close() error {
	in.account(0)
	err := in.module.Close(context.Background())
	if in.retains {
		in.retains = false
		err = errors.Join(err, in.owner.host.release(in.owner.code))
	}
	return err
}

func (in *instance) account(size int64) {
	if size != in.size {
		in.owner.memory.Add(size - in.size)
		in.size = size
	}
}

// run calls a function of the guest, and leaves its result in params.
func (in *instance) run(function api.Function) error {
	if in.stack != nil {
		in.stack.Set(meter.StackBudget)
		in.growth.Set(0)
	}
	in.params[0] = uint64(in.n)
	if err := function.CallWithStack(in.self, in.params[:]); err != nil {
		return in.explain(err)
	}
	in.output.flush(in.owner.log)
	in.account(int64(in.memory.Size()))
	return nil
}

func (in *instance) runWithTray(function api.Function) error {
	if !in.hasTray || in.source == nil {
		return in.run(function)
	}
	if err := in.besideGuest((*hostCall).serveOrders); err != nil {
		return err
	}
	if err := in.run(function); err != nil {
		return err
	}
	return in.besideGuest((*hostCall).takeFromTray)
}

// invoke runs a function that returns a status.
func (in *instance) invoke(function api.Function) error {
	if err := in.runWithTray(function); err != nil {
		return err
	}
	switch status := abi.Status(in.params[0]); status {
	case abi.StatusOK:
		return nil
	case abi.StatusAbstain:
		return sdk.ErrAbstain
	case abi.StatusRefuse:
		return sdk.Refuse("%s", cmp.Or(in.message, "refused"))
	case abi.StatusBadRequest:
		return sdk.BadRequest("%s", cmp.Or(in.message, "bad request"))
	case abi.StatusFailed:
		return errors.New(cmp.Or(in.message, "failed"))
	default:
		return malformed("returned status %d; want 0 to %d", int32(status), abi.StatusFailed)
	}
}

func malformed(format string, args ...any) error {
	return &sdk.Fault{Kind: sdk.FaultMalformed, Message: fmt.Sprintf(format, args...)}
}

// abort ends the call from inside an imported function; wazero recovers the panic.
func (in *instance) abort(err error) {
	in.aborted = err
	panic(err)
}

// tick runs whenever the guest has spent its fuel.
func (in *instance) tick() {
	now := time.Now()
	if in.began.IsZero() {
		in.began, in.resumed = now, now
	}
	elapsed := now.Sub(in.began)
	running := elapsed - in.waited
	if elapsed > in.timeout && running > in.timeout/ownShare {
		in.abort(&sdk.Fault{Kind: sdk.FaultDeadline, Message: fmt.Sprintf("deadline of %v exceeded", in.timeout)})
	}
	if running > cancelGrace && in.ctx.Err() != nil {
		in.abort(in.ctx.Err())
	}
	if now.Sub(in.resumed) > min(max(in.lastWait, yieldEvery), longestRun) {
		runtime.Gosched()
		in.resumed = time.Now()
		in.lastWait = in.resumed.Sub(now)
		in.waited += in.lastWait
	}
}

// explain says why a call ended abruptly: wazero knows only that it trapped.
func (in *instance) explain(trap error) error {
	summary, wasmStack, _ := strings.Cut(trap.Error(), "\nwasm stack trace:\n")
	lastWords, guestStack := in.output.crash(in.owner.log)
	if _, cause, ok := strings.Cut(summary, "wasm error: "); ok {
		summary = cause
	}
	fault := &sdk.Fault{Kind: sdk.FaultTrap, Message: "trap: " + summary}
	switch {
	case in.aborted != nil && !errors.As(in.aborted, &fault):
		return in.aborted
	case in.stack != nil && int32(in.stack.Get()) < 0:
		fault.Kind, fault.Message = sdk.FaultStack, "call stack exhausted"
	case in.growth != nil && int32(in.growth.Get()) < 0 && (fault.Kind == sdk.FaultTrap || fault.Kind == sdk.FaultExit):
		fault.Kind, fault.Message = sdk.FaultMemory, fmt.Sprintf("memory limit of %s exceeded", formatPages(in.owner.code.key.pages))
	case lastWords != "":
		fault.Kind, fault.Message = sdk.FaultTrap, lastWords
	}
	fault.Stack = printable(cmp.Or(guestStack, wasmStack), "\n\t")
	fault.Logged = true
	in.owner.log.Fault("plugin instance ended", fault)
	return fault
}
