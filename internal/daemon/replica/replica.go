// Package replica makes one daemon a part of several that serve as one. docs/replicas.md says what is promised.
//
// A replica goes round in a circle. It connects to etcd, reads the whole state, and gets in line. It follows
// the leader's writes until its turn comes, and then leads. Whatever goes wrong, it gives up its place
// and begins again. So it never has to work out which part of its memory is still right.
package replica

import (
	"context"
	"errors"
	"fmt"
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

// A replica that has lost its place begins again after the short pause. The long one is
// for a fault that will not pass by itself, such as a state that it cannot read.
const shortPause, longPause = 100 * time.Millisecond, 5 * time.Second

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

	// Only the goroutine of the circle uses these.
	link     *link   // nil without a connection
	held     etcd.ID // the membership that has yet to be left, or 0
	hadState bool    // set once etcd is known to have held a state
	reported string  // the last error that was logged
}

// A link is one connection to etcd, with the copy that has been read through it.
type link struct {
	client *etcd.Client
	copy   *warmCopy
	tail   *etcd.Tail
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
			r.goRound()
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

func (r *Replica) connect(ctx context.Context) error {
	client, err := etcd.Connect(ctx, r.options.Config)
	if err != nil {
		return err
	}
	// To go on with no state would give away the room of all work that is running.
	if r.hadState && !client.HasState() {
		return errors.Join(fmt.Errorf("the state under the prefix %q has vanished; import a backup, or restart the replicas to begin with no state", r.options.Config.Prefix), client.Close())
	}
	r.hadState = client.HasState()
	warm := &warmCopy{copy: durable.NewCopy(r.options.Scheduler)}
	r.link = &link{client, warm, client.Tail(warm)}
	return nil
}

func (r *Replica) disconnect() {
	if r.link != nil {
		_ = r.link.client.Close() // nothing is lost with a connection
		r.link = nil
	}
}

func (r *Replica) goRound() {
	if r.link == nil {
		if err := r.connect(r.running); err != nil {
			r.routes.loseEtcd(err)
			r.pauseAfter(err)
			return
		}
	}
	defer r.disconnect()
	client := r.link.client
	defer inBackground(r.open, func(ctx context.Context) { client.Observe(ctx, r.observe) })()

	err := r.takePart()
	r.canLead.Store(false)
	leaveErr := r.leave() // if this fails, the next round tries again
	if r.running.Err() == nil {
		r.pauseAfter(err)
		return
	}
	if leaveErr != nil {
		r.logger.Warn("could not give up its place, so the other replicas must wait for its lease", "error", leaveErr)
	}
	r.markResigned()
	<-r.open.Done() // the roster is still needed, to forward calls
}

// takePart follows, and then leads. It returns when the replica resigns, or must begin again.
func (r *Replica) takePart() error {
	if err := r.leave(); err != nil { // an earlier place would hold up the line until its lease ends
		return err
	}
	// The copy is warm before the replica gets in line, so that a cold one never wins.
	if err := r.link.tail.CatchUp(r.running); err != nil {
		return err
	}
	membership, err := r.link.client.Join(r.running)
	if err != nil {
		return err
	}
	r.held, r.hadState = membership.ID(), true
	defer inBackground(r.running, func(ctx context.Context) { r.peers.publish(ctx, membership) })()
	victory, err := r.follow(membership)
	if err != nil {
		return err
	}
	return r.lead(membership, victory)
}

func (r *Replica) leave() error {
	if r.held == 0 {
		return nil
	}
	err := r.link.client.Leave(r.open, r.held)
	if err == nil {
		r.held = 0
	}
	return err
}

func (r *Replica) observe(roster etcd.Roster, err error) {
	if err != nil {
		r.routes.loseEtcd(err)
		return
	}
	if r.routes.setLeader(roster.Leader, roster.LeaderURL) && roster.LeaderURL != "" {
		r.logger.Info("there is a new leader", "leader", roster.LeaderURL)
	}
	r.peers.compare(roster.Members)
}

func (r *Replica) pauseAfter(err error) {
	if r.running.Err() != nil {
		return
	}
	r.report(err)
	r.routes.setObstacle(err.Error())
	pause := longPause
	if isPassing(err) {
		pause = shortPause
	}
	select {
	case <-r.running.Done():
	case <-time.After(pause):
	}
}

func isPassing(err error) bool {
	return errors.Is(err, etcd.ErrUnreachable) || errors.Is(err, etcd.ErrDeposed) || errors.Is(err, etcd.ErrLeaseEnded)
}

// report logs an error once, however often it repeats.
func (r *Replica) report(err error) {
	kind := err.Error()
	if errors.Is(err, etcd.ErrUnreachable) { // its details change with the member that was tried
		kind = etcd.ErrUnreachable.Error()
	}
	if kind == r.reported {
		return
	}
	r.reported = kind
	switch {
	case errors.Is(err, etcd.ErrUnreachable):
		r.logger.Warn("this replica keeps trying to reach etcd; if etcd is up, check endpoints, and for TLS also https://, ca and tls_cert", "error", err)
	case isPassing(err):
		r.logger.Warn("this replica has lost its place, and joins again", "error", err)
	default:
		r.logger.Error("this replica cannot lead, and keeps trying to join", "error", err)
	}
}

// inBackground runs a function until the context ends or stop is called. Stop waits for it.
func inBackground(ctx context.Context, run func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	running.Go(func() { run(ctx) })
	return func() {
		cancel()
		running.Wait()
	}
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
