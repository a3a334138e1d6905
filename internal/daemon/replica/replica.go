// Package replica makes one daemon a part of several that serve as one. docs/replicas.md says what is promised.
//
// A replica works in rounds. It connects to etcd, reads the whole state, and gets in line. It follows
// the leader's writes until its turn comes, and then leads. Whatever goes wrong, it gives up its place
// and begins a new round. So it never has to work out which part of its memory is still right.
package replica

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/internal/daemon/api"
	"github.com/berth-scheduler/berth/internal/daemon/metrics"
	"github.com/berth-scheduler/berth/internal/state/durable"
	"github.com/berth-scheduler/berth/internal/state/etcd"
	"github.com/berth-scheduler/berth/internal/state/store"
	"github.com/berth-scheduler/berth/queue"
)

// lingerFor is how long a leader keeps its port open after it has handed over. The others need a
// moment to hear of that, and a call that they sent to a port that was just closing would be in doubt.
const lingerFor = time.Second

// Options are for [Start].
type Options struct {
	Config    *berth.EtcdConfig
	Scheduler *berth.Scheduler
	Digests   Digests
	Logger    hclog.Logger
	// TakeOver starts all that only the leader runs, from a copy and the last events. Stop ends it.
	TakeOver func(*durable.Copy, store.Store, []queue.Event) (journal *durable.Journal, stop func() error, err error)
}

// A Replica is this daemon among the others.
type Replica struct {
	options   Options
	logger    hclog.Logger
	routes    routes
	forwarder *forwarder
	peers     peers

	// running ends when the replica resigns. It then still forwards calls, until open ends too.
	running, open       context.Context
	endRunning, endOpen context.CancelFunc
	resigned            chan struct{}
	markResigned        func()
	tasks               sync.WaitGroup

	canLead atomic.Bool
	terms   atomic.Int64

	// Only the goroutine of the rounds uses these.
	link     *link   // nil without a connection
	held     etcd.ID // the membership that has yet to be left, or 0
	hadState bool    // set once etcd is known to have held a state
	reported string  // the last error that was logged
}

// Check reads the files that the settings name, and connects to nothing.
func Check(config *berth.EtcdConfig) error {
	_, err := newForwarder(config)
	return errors.Join(etcd.Check(config), err)
}

// Start reads the state, and writes nothing. It fails if etcd refuses the replica, or has data that it cannot use.
// It succeeds if etcd doesn't answer, because machines may start in any order.
func Start(ctx context.Context, o Options) (r *Replica, err error) {
	r = &Replica{options: o, logger: o.Logger, resigned: make(chan struct{})}
	r.markResigned = sync.OnceFunc(func() { close(r.resigned) })
	r.routes.init(o.Config.Advertise)
	r.peers.init(o.Config.Advertise, o.Digests, o.Logger)
	if r.forwarder, err = newForwarder(o.Config); err != nil {
		return nil, err
	}
	if err = r.connect(ctx); err == nil {
		err = r.link.tail.CatchUp(ctx)
	}
	if err != nil && !errors.Is(err, etcd.ErrUnreachable) {
		r.disconnect()
		return nil, err
	} else if err != nil {
		r.routes.loseEtcd(err)
		r.report(err)
	}
	r.open, r.endOpen = context.WithCancel(context.Background())
	r.running, r.endRunning = context.WithCancel(r.open)
	return r, nil
}

// Join gets in line, in the background. Call it once the daemon can take calls.
func (r *Replica) Join() {
	r.tasks.Go(func() { r.keepInTouch(r.open) })
	r.tasks.Go(func() {
		defer r.markResigned()
		for r.running.Err() == nil {
			r.runRound()
		}
	})
}

// Resign returns once the replica has handed over, or has left the line. It goes on forwarding calls.
func (r *Replica) Resign() {
	led := r.routes.now().term != nil
	replicas, _ := r.peers.count()
	r.endRunning()
	<-r.resigned
	if led && replicas > 1 {
		time.Sleep(lingerFor)
	}
}

// Close ends the connections.
func (r *Replica) Close() error {
	r.endOpen()
	r.tasks.Wait()
	r.disconnect()
	r.forwarder.close()
	return nil
}

// Ready returns why the replica could not serve a call now, if it could not.
func (r *Replica) Ready() error { return r.routes.now().unavailable() }

// SetDigests tells the other replicas of a reload.
func (r *Replica) SetDigests(d Digests) { r.peers.setDigests(d) }

// Cluster says who leads, as far as this replica knows.
func (r *Replica) Cluster() api.Cluster {
	cluster := api.Cluster{Self: r.options.Config.Advertise, Replicas: r.peers.list()}
	if now := r.routes.now(); now.term != nil {
		cluster.Leader = cluster.Self
	} else if now.leader != nil && now.leader.url != cluster.Self {
		cluster.Leader = now.leader.url
	}
	return cluster
}

// Gauges returns the replica's metrics.
func (r *Replica) Gauges() metrics.Replica {
	replicas, differing := r.peers.count()
	return metrics.Replica{
		Leads: r.routes.now().term != nil, CanLead: r.canLead.Load(), Terms: r.terms.Load(), Replicas: replicas, Differing: differing,
	}
}
