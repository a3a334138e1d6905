package replica

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/berth-scheduler/berth/internal/state/etcd"
)

// answerGrace is how long a forwarded call goes on after its leader has lost its place. The answer may be on its way.
const answerGrace = 500 * time.Millisecond

// A leader is the replica that etcd names. It may be dead, or still be taking over.
type leader struct {
	id  etcd.ID
	url string
	// unreachable is set if it has kept its place, but hasn't answered this replica for long.
	unreachable error
	// calls ends a moment after the route has got another leader value, and with it the calls that were forwarded.
	calls    context.Context
	endCalls context.CancelFunc
}

func newLeader(id etcd.ID, url string, unreachable error) *leader {
	calls, endCalls := context.WithCancel(context.Background())
	return &leader{id, url, unreachable, calls, endCalls}
}

// A route says where calls go at one moment.
type route struct {
	term   *term   // nil unless this replica serves as the leader
	leader *leader // nil if none is known
	// isOther is set if the leader is another replica.
	isOther bool
	// withoutEtcd says why etcd cannot tell who leads, while that is so.
	withoutEtcd string
	// obstacle is what last kept this replica from leading, if anything did.
	obstacle string
	// changed is closed when any of this changes.
	changed chan struct{}
}

// unavailable returns why no call can be served on the route, or nil.
func (r route) unavailable() error {
	switch {
	case r.withoutEtcd != "":
		return unavailable("this replica cannot serve, and nothing has changed: " + r.withoutEtcd)
	case r.term == nil && !r.isOther && r.obstacle != "":
		return unavailable("no replica leads, and nothing has changed; this one could not: " + r.obstacle)
	case r.term == nil && !r.isOther && r.leader != nil:
		return unavailable("nothing has changed; the leader has this replica's address, so this one is taking over or was just restarted, or two have the same etcd.advertise")
	case r.term == nil && !r.isOther:
		return unavailable("no replica leads at the moment, and nothing has changed; try again")
	case r.term == nil && r.leader.unreachable != nil:
		return unavailable(fmt.Sprintf("this replica cannot reach the leader %s, and nothing has changed: %v", r.leader.url, r.leader.unreachable))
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
		time.AfterFunc(answerGrace, before.leader.endCalls)
	}
	if before != r.present {
		close(before.changed)
		r.present.changed = make(chan struct{})
	}
}

func (r *routes) setTerm(t *term) { r.change(func(present *route) { present.term = t }) }

func (r *routes) setObstacle(cause string) {
	r.change(func(present *route) { present.obstacle = cause })
}

func (r *routes) loseEtcd(err error) {
	r.change(func(present *route) { present.leader, present.isOther, present.withoutEtcd = nil, false, err.Error() })
}

// setLeader reports whether the leader is a new one. The URL is empty if there is none.
func (r *routes) setLeader(id etcd.ID, url string) (isNew bool) {
	r.change(func(present *route) {
		// A leader with this replica's own URL is this replica, or what it was before a restart.
		present.withoutEtcd, present.isOther = "", url != "" && url != r.self
		if url == "" {
			present.leader = nil
		} else if isNew = present.leader == nil || present.leader.id != id; isNew {
			present.leader = newLeader(id, url, nil)
		}
	})
	return isNew
}

// setUnreachable does nothing if the route has got another leader meanwhile.
func (r *routes) setUnreachable(l *leader, cause error) {
	r.change(func(present *route) {
		if present.leader == l {
			present.leader = newLeader(l.id, l.url, cause)
		}
	})
}
