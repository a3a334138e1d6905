package daemon

import (
	"context"
	"errors"
	"reflect"
	"sync"

	"github.com/berth-scheduler/berth/internal/daemon/api"
)

// A reloader runs one reload at a time. If the files change while a reload is running, that
// reload is cancelled, so that the new files don't wait for outdated ones to load.
type reloader struct {
	mu               sync.Mutex
	running, waiting *reloadAttempt
	wake             chan struct{}
}

// A reloadAttempt is one reload. Any number of callers may wait for it.
type reloadAttempt struct {
	fileSnapshot
	cause     string
	supersede context.CancelCauseFunc

	done      chan struct{}
	successor *reloadAttempt // the attempt that superseded this one, if any
	outcome   api.Reload
	err       error
}

var errSuperseded = errors.New("the files changed again")

// request reads the files immediately, and returns the attempt that will apply them. Requests
// that arrive before that attempt starts all share it.
func (r *reloader) request(cause string, read func() fileSnapshot) *reloadAttempt {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.waiting == nil {
		r.waiting = &reloadAttempt{done: make(chan struct{})}
	}
	r.waiting.fileSnapshot, r.waiting.cause = read(), cause
	// Cancel the running reload only if the files have changed. Otherwise frequent signals
	// could keep any reload from finishing.
	if r.running != nil && !reflect.DeepEqual(r.running.pluginInputs, r.waiting.pluginInputs) {
		r.running.supersede(errSuperseded)
	}
	select {
	case r.wake <- struct{}{}:
	default:
	}
	return r.waiting
}

// run applies attempts until the context ends.
func (r *reloader) run(ctx context.Context, apply func(context.Context, *reloadAttempt)) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-r.wake:
			r.applyWaiting(ctx, apply)
		}
	}
}

func (r *reloader) applyWaiting(ctx context.Context, apply func(context.Context, *reloadAttempt)) {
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
	r.running = nil
	if errors.Is(a.err, errSuperseded) {
		a.successor = r.waiting
	}
	close(a.done)
}

// wait returns the outcome of the attempt, or of the one that took its place.
func (a *reloadAttempt) wait(stopping <-chan struct{}) (api.Reload, error) {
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
