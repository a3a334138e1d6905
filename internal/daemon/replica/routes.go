package replica

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/berth-scheduler/berth/internal/daemon/api"
	"github.com/berth-scheduler/berth/internal/state/etcd"
)

const (
	// holdFor is how long a call waits for a leader. That hides a handover from clients, and leaves them a prompt 503 if none comes.
	holdFor = 2 * time.Second
	// answerGrace is how long a forwarded call goes on after its leader has lost its place. The answer may be on its way.
	answerGrace = 250 * time.Millisecond
	retryEvery  = 100 * time.Millisecond
)

// A leader is the replica that etcd names. It may be dead, or still be taking over.
type leader struct {
	id  etcd.ID
	url string
	// leads ends a moment after another is named.
	leads  context.Context
	depose context.CancelFunc
}

// A route says where calls go at one moment.
type route struct {
	term   *term   // nil unless this replica serves as the leader
	leader *leader // nil if none is known
	// isOther is set if the leader is another replica.
	isOther bool
	// etcdErr is set while etcd cannot say who leads.
	etcdErr error
	// changed is closed when any of this changes.
	changed chan struct{}
}

// unavailable returns why no call can be served on the route, or nil.
func (r route) unavailable() error {
	switch {
	case r.etcdErr != nil:
		return unavailable("this replica cannot tell who leads, and nothing has changed: " + r.etcdErr.Error())
	case r.term == nil && !r.isOther:
		return unavailable("no replica leads at the moment, and nothing has changed; try again")
	}
	return nil
}

// routes keeps the present route.
type routes struct {
	self string

	mu      sync.Mutex
	present route
}

func (r *routes) init(self string) { r.self, r.present.changed = self, make(chan struct{}) }

func (r *routes) now() route {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.present
}

// enter is now for a call. If the route has a term, the call is counted in it.
func (r *routes) enter() route {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.present.term != nil {
		r.present.term.calls.Add(1)
	}
	return r.present
}

// change calls a function on the route, and wakes the calls that wait if it has changed anything.
func (r *routes) change(edit func(*route)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	before := r.present
	edit(&r.present)
	if before.leader != nil && before.leader != r.present.leader {
		time.AfterFunc(answerGrace, before.leader.depose)
	}
	if before != r.present {
		close(before.changed)
		r.present.changed = make(chan struct{})
	}
}

func (r *routes) setTerm(t *term) { r.change(func(present *route) { present.term = t }) }

func (r *routes) loseEtcd(err error) {
	r.change(func(present *route) { present.leader, present.isOther, present.etcdErr = nil, false, err })
}

// setLeader reports whether the leader is a new one. The URL is empty if there is none.
func (r *routes) setLeader(id etcd.ID, url string) (isNew bool) {
	r.change(func(present *route) {
		// A leader with this replica's own URL is this replica, or what it was before a restart.
		present.etcdErr, present.isOther = nil, url != "" && url != r.self
		if url == "" {
			present.leader = nil
		} else if isNew = present.leader == nil || present.leader.id != id; isNew {
			leads, depose := context.WithCancel(context.Background())
			present.leader = &leader{id, url, leads, depose}
		}
	})
	return isNew
}

// awaitSuccessor returns once this replica has seen that a membership doesn't lead. By then
// the others have seen it too, and send no call to a port that is about to close.
func (r *routes) awaitSuccessor(id etcd.ID) {
	for timeout := time.After(time.Second); ; {
		now := r.now()
		if now.leader == nil || now.leader.id != id {
			return
		}
		select {
		case <-now.changed:
		case <-timeout:
			return
		}
	}
}

// Serve answers a call if this replica leads, and forwards it if another does. Between two leaders, it holds the call for a moment.
func (r *Replica) Serve(c api.LeaderCall) error {
	for began := time.Now(); ; {
		now := r.routes.enter()
		if now.term != nil {
			return now.term.serve(c)
		}
		err := now.unavailable()
		switch {
		case wasForwarded(c.Request) && (now.isOther || now.etcdErr != nil): // the sender tries again, so no call goes in a circle
			return decline(c.Writer)
		case now.etcdErr != nil:
			return err
		case now.isOther:
			if err = r.forward(c, now.leader); !errors.Is(err, errNotTaken) {
				return err
			}
		}
		if time.Since(began) >= holdFor {
			return unavailable(err.Error())
		}
		select {
		case <-now.changed:
		case <-time.After(retryEvery):
		case <-c.Request.Context().Done():
			return c.Request.Context().Err()
		}
	}
}

func (r *Replica) forward(c api.LeaderCall, to *leader) error {
	ctx, cancel := context.WithCancelCause(c.Request.Context())
	defer cancel(nil)
	defer context.AfterFunc(to.leads, func() { cancel(errors.New("it has lost its place")) })()
	if c.Waits {
		defer context.AfterFunc(r.running, func() { cancel(api.ErrStopping) })()
	}
	return r.forwarder.forward(ctx, c, to.url)
}
