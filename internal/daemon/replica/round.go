package replica

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/berth-scheduler/berth/internal/state/durable"
	"github.com/berth-scheduler/berth/internal/state/etcd"
)

// A replica that has lost its place begins again after the short pause. The long one is
// for a fault that will not pass by itself, such as a state that it cannot read.
const shortPause, longPause = 100 * time.Millisecond, 5 * time.Second

// A link is one connection to etcd, with the copy that has been read through it.
type link struct {
	client *etcd.Client
	copy   *warmCopy
	tail   *etcd.Tail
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

func (r *Replica) runRound() {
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
