// Package pool runs the instances of one plugin. It starts them as they are needed,
// replaces those that fail, tracks the plugin's health, and queues the notices that a
// stateful plugin has yet to hear. It knows nothing of candidates or requests.
package pool

import (
	"cmp"
	"context"
	"errors"
	"runtime"
	"sync"

	"github.com/berth-scheduler/berth/abi"
	"github.com/berth-scheduler/berth/sdk"
)

// ErrClosed is the error for using a pool that has been closed.
var ErrClosed = errors.New("the scheduler is closed")

// A Pool is safe for concurrent use.
type Pool struct {
	definition sdk.Plugin
	config     sdk.Config
	shortlist  int

	// slots has a token for each caller that may use an instance now, and so bounds the pool.
	slots     chan struct{}
	closed    chan struct{}
	closeOnce sync.Once

	mu        sync.Mutex
	idle      []*sdk.Instance // the last one is taken first, as its memory is warm
	toReplace int             // instances that have ended, and that no new one has replaced yet

	health health
	inbox  inbox
}

// New starts a plugin's first instance, which checks the configuration.
func New(ctx context.Context, definition sdk.Plugin, config sdk.Config) (*Pool, error) {
	// With more instances than cores, calls can pass a few that run into their deadline.
	instances := max(4, runtime.GOMAXPROCS(0))
	if definition.Manifest.Class == abi.Stateful {
		instances = 1
	}
	p := &Pool{definition: definition, config: config, slots: make(chan struct{}, instances), closed: make(chan struct{})}
	first, err := p.start(ctx)
	if err != nil {
		return nil, err
	}
	p.idle, p.shortlist = append(p.idle, first), *cmp.Or(first.Shortlist, &definition.Manifest.Shortlist)
	return p, nil
}

// Shortlist returns how many of the best candidates the plugin needs as a picker, with its settings. 0 stands for all.
func (p *Pool) Shortlist() int { return p.shortlist }

// Close waits for the calls under way, and ends every instance.
func (p *Pool) Close() (err error) {
	p.closeOnce.Do(func() {
		close(p.closed)
		for range cap(p.slots) {
			p.slots <- struct{}{}
		}
		for in := p.takeIdle(); in != nil; in = p.takeIdle() {
			err = errors.Join(err, closeInstance(in))
		}
		p.inbox.forget()
	})
	return err
}

// Closed reports whether Close has been called.
func (p *Pool) Closed() bool {
	select {
	case <-p.closed:
		return true
	default:
		return false
	}
}

// A Slot is permission to call the plugin. It is valid only inside the function that it was given to.
type Slot struct{ pool *Pool }

// Use waits until a slot is free, and calls a function with it.
// It fails only if the context ends first, or the pool is closed.
func (p *Pool) Use(ctx context.Context, use func(Slot)) error {
	select {
	case p.slots <- struct{}{}: // a select with one case is much faster
	default:
		select {
		case p.slots <- struct{}{}:
		case <-p.closed:
			return ErrClosed
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	defer func() { <-p.slots }()
	use(Slot{p})
	return nil
}

func (p *Pool) tryUse(use func(Slot)) (used bool) {
	select {
	case p.slots <- struct{}{}:
		defer func() { <-p.slots }()
		use(Slot{p})
		return true
	default:
		return false
	}
}

func (p *Pool) start(ctx context.Context) (in *sdk.Instance, err error) {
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

// take returns an idle instance, or starts one. Restarted means that it replaces one that has ended.
func (p *Pool) take(ctx context.Context) (in *sdk.Instance, restarted bool, err error) {
	if in = p.takeIdle(); in != nil {
		return in, false, nil
	}
	if in, err = p.start(ctx); err != nil {
		p.inbox.forget()
		return nil, false, err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.toReplace == 0 {
		return in, false, nil
	}
	p.toReplace--
	return in, true, nil
}

func (p *Pool) takeIdle() (in *sdk.Instance) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if last := len(p.idle) - 1; last >= 0 {
		in, p.idle = p.idle[last], p.idle[:last]
	}
	return in
}

func (p *Pool) giveBack(in *sdk.Instance) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.idle = append(p.idle, in)
}

func (p *Pool) discard(in *sdk.Instance) {
	_ = closeInstance(in) // the failure that ended it is the one to report
	p.inbox.forget()
	p.mu.Lock()
	defer p.mu.Unlock()
	p.toReplace++
}
