package daemon

import (
	"context"
	"errors"
	"reflect"
	"sync"

	"github.com/berth-scheduler/berth/internal/daemon/api"
)

// A reloader applies one configuration at a time, and lets no new one wait for an
// old one: the loading of files that have changed since is given up.
type reloader struct {
	mu               sync.Mutex
	running, waiting *attempt
	wake             chan struct{}
}

// An attempt is one reload, on which any number of callers may wait.
type attempt struct {
	reading
	cause     string
	supersede context.CancelCauseFunc

	done      chan struct{}
	successor *attempt // if set, its outcome counts
	outcome   api.Reload
	err       error
}

var errSuperseded = errors.New("the files changed again")

// ask reads the files at once, and returns the attempt that will apply them.
func (r *reloader) ask(cause string, read func() reading) *attempt {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.waiting == nil {
		r.waiting = &attempt{done: make(chan struct{})}
	}
	r.waiting.reading, r.waiting.cause = read(), cause
	// Files that are the same may load on. Otherwise frequent signals would keep any reload from ending.
	if r.running != nil && !reflect.DeepEqual(r.running.sources, r.waiting.sources) {
		r.running.supersede(errSuperseded)
	}
	select {
	case r.wake <- struct{}{}:
	default:
	}
	return r.waiting
}

// run applies attempts until the context ends.
func (r *reloader) run(ctx context.Context, apply func(context.Context, *attempt)) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-r.wake:
			r.applyWaiting(ctx, apply)
		}
	}
}

func (r *reloader) applyWaiting(ctx context.Context, apply func(context.Context, *attempt)) {
	ctx, supersede := context.WithCancelCause(ctx)
	defer supersede(nil)
	r.mu.Lock()
	a := r.waiting
	if a != nil {
		r.running, r.waiting, a.supersede = a, nil, supersede
	}
	r.mu.Unlock()
	if a == nil {
		return
	}
	apply(ctx, a)
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.running = nil; errors.Is(a.err, errSuperseded) {
		a.successor = r.waiting
	}
	close(a.done)
}

// wait returns the outcome of the attempt, or of the one that took its place.
func (a *attempt) wait(stopping <-chan struct{}) (api.Reload, error) {
	for ; ; a = a.successor {
		select {
		case <-stopping:
			return api.Reload{}, api.ErrStopping
		case <-a.done:
		}
		if a.successor == nil {
			return a.outcome, a.err
		}
	}
}
