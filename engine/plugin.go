package engine

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"runtime"
	"runtime/debug"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/berth-scheduler/berth/abi"
	"github.com/berth-scheduler/berth/internal/diagnostics/spelling"
	"github.com/berth-scheduler/berth/sdk"
)

// A Plugin is a configured plugin and its pool of instances. It may stand in
// several roles, and outlive the profiles that use it.
type Plugin struct {
	name       string
	definition sdk.Plugin
	config     sdk.Config
	stateful   bool
	inbox      inbox
	impurity   atomic.Pointer[string] // the evidence that it is not as pure as it says
	// slots holds a token for each instance in use, and so bounds the pool.
	slots  chan struct{}
	closed chan struct{}
	close  sync.Once

	mu    sync.Mutex
	idle  []*sdk.Instance // the last used comes first, as its memory is warm
	ended int             // instances that have yet to be replaced

	health
}

// NewPlugin starts a plugin's first instance, which checks the configuration.
// The name stands for it in explanations and events.
func NewPlugin(ctx context.Context, name string, definition sdk.Plugin, config sdk.Config) (*Plugin, error) {
	if err := checkName(name); err != nil {
		return nil, fmt.Errorf("the plugin's name %w", err)
	}
	if definition.Start == nil {
		return nil, errors.New("the plugin cannot be started; make it with sdk.Define")
	}
	if err := definition.Manifest.Validate(); err != nil {
		return nil, err
	}
	// More instances than cores let calls pass a few that run into their deadline.
	instances := max(4, runtime.GOMAXPROCS(0))
	if definition.Manifest.Class == abi.Stateful {
		instances = 1
	}
	p := &Plugin{name: name, definition: definition, config: config, stateful: instances == 1, slots: make(chan struct{}, instances), closed: make(chan struct{})}
	first, err := p.start(ctx)
	if err != nil {
		return nil, err
	}
	if err := checkConfigKeys(config, definition.Manifest.ConfigKeys); err != nil {
		return nil, errors.Join(err, closeInstance(first))
	}
	p.idle = append(p.idle, first)
	return p, nil
}

func checkConfigKeys(config sdk.Config, declared []string) error {
	if declared == nil {
		return nil
	}
	var settings map[string]json.RawMessage
	if err := config.Decode(&settings); err != nil {
		return err
	}
	for _, key := range slices.Sorted(maps.Keys(settings)) {
		switch {
		case len(declared) == 0:
			return fmt.Errorf("config: unknown key %.100q; the plugin has no settings", key)
		case !slices.Contains(declared, key):
			return fmt.Errorf("config: unknown key %.100q; %s", key, spelling.Suggest(key, declared))
		}
	}
	return nil
}

// Name returns the name that the plugin was given.
func (p *Plugin) Name() string { return p.name }

// Manifest returns the plugin's manifest.
func (p *Plugin) Manifest() abi.Manifest { return p.definition.Manifest }

// CheckHook returns an error unless the plugin has the hook.
func (p *Plugin) CheckHook(hook abi.Hook) error {
	if m := p.Manifest(); !m.Has(hook) {
		return fmt.Errorf("the plugin has no %s hook; it has %v", hook, m.Hooks)
	}
	return nil
}

// Close waits for the calls under way, and ends every instance.
func (p *Plugin) Close() (err error) {
	p.close.Do(func() {
		close(p.closed)
		for range cap(p.slots) {
			p.slots <- struct{}{}
		}
		p.mu.Lock()
		defer p.mu.Unlock()
		for _, in := range p.idle {
			err = errors.Join(err, closeInstance(in))
		}
		p.idle = nil
		p.inbox.forget()
	})
	return err
}

func (p *Plugin) isClosed() bool {
	select {
	case <-p.closed:
		return true
	default:
		return false
	}
}

func (p *Plugin) start(ctx context.Context) (in *sdk.Instance, err error) {
	defer recoverFault(&err)
	if in, err = p.definition.Start(ctx, p.config); err != nil {
		return nil, errors.Join(err, closeInstance(in))
	}
	return in, nil
}

func closeInstance(in *sdk.Instance) (err error) {
	defer recoverFault(&err)
	if in == nil || in.Closer == nil {
		return nil
	}
	return in.Closer.Close()
}

// recoverFault turns a native plugin's panic into the trap that a guest's would be.
func recoverFault(err *error) {
	if r := recover(); r != nil {
		*err = &sdk.Fault{Kind: sdk.FaultTrap, Message: oneLine(fmt.Sprint("panic: ", r)), Stack: string(debug.Stack())}
	}
}

// enter waits until the pool has a slot free. It is undone by leave.
func (p *Plugin) enter(ctx context.Context) error {
	if p.tryEnter() {
		return nil
	}
	select {
	case p.slots <- struct{}{}:
		return nil
	case <-p.closed:
		return ErrClosed
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (p *Plugin) tryEnter() bool {
	select {
	case p.slots <- struct{}{}:
		return true
	default:
		return false
	}
}

func (p *Plugin) leave() { <-p.slots }

// take gives the holder of a slot an instance.
func (p *Plugin) take(ctx context.Context) (in *sdk.Instance, restarted bool, err error) {
	p.mu.Lock()
	if last := len(p.idle) - 1; last >= 0 {
		in, p.idle = p.idle[last], p.idle[:last]
		p.mu.Unlock()
		return in, false, nil
	}
	p.mu.Unlock()
	if in, err = p.start(ctx); err != nil {
		p.inbox.forget()
		return nil, false, err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if restarted = p.ended > 0; restarted {
		p.ended--
	}
	return in, restarted, nil
}

func (p *Plugin) giveBack(in *sdk.Instance) {
	p.mu.Lock()
	p.idle = append(p.idle, in)
	p.mu.Unlock()
}

func (p *Plugin) discard(in *sdk.Instance) {
	_ = closeInstance(in) // the failure that ended it is the one to report
	p.inbox.forget()
	p.mu.Lock()
	p.ended++
	p.mu.Unlock()
}
