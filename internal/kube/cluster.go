// Package kube puts Berth beside a stock kube-scheduler. Its folders have the
// parts: the mirror of the cluster, the extender, and the placing of gangs.
package kube

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"sync"
	"sync/atomic"

	"github.com/hashicorp/go-hclog"
	"k8s.io/client-go/tools/cache"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/engine"
	"github.com/berth-scheduler/berth/internal/guard"
	"github.com/berth-scheduler/berth/internal/kube/events"
	"github.com/berth-scheduler/berth/internal/kube/extender"
	"github.com/berth-scheduler/berth/internal/kube/gang"
	"github.com/berth-scheduler/berth/internal/kube/mirror"
)

// A Cluster is one replica's part in scheduling a cluster.
type Cluster struct {
	*Connection
	logger   hclog.Logger
	mirror   *mirror.Mirror
	recorder *events.Recorder
	gangs    *gang.Controller
	contact  contact
	leading  atomic.Bool
}

// NewCluster makes the nodes the scheduler's candidates, once it is run. It takes the scheduler's queue, and is to be closed.
func NewCluster(ctx context.Context, connection *Connection, s *berth.Scheduler, config berth.Config, logger hclog.Logger) (_ *Cluster, err error) {
	c := &Cluster{Connection: connection, logger: logger, recorder: events.New(connection.events)}
	c.mirror = mirror.New(s, mirror.Profiles{Pods: c.config.Profile, Gangs: c.config.GangProfile}, logger)
	c.gangs, err = gang.New(ctx, gang.Options{
		Scheduler: s, Client: c.pods, Policy: c.policy, Mirror: c.mirror, Events: c.recorder, Logger: logger, BindTimeout: c.config.BindTimeout,
	})
	if err != nil {
		return nil, errors.Join(err, c.Close())
	}
	c.Reloaded(config)
	return c, nil
}

// Reloaded tells of new profiles and queues, under which the gangs that wait are tried again.
func (c *Cluster) Reloaded(config berth.Config) {
	c.gangs.Configure(config)
	hasChildren := map[string]bool{}
	for _, q := range config.Queues {
		hasChildren[q.Parent] = true
	}
	for name, q := range config.Queues {
		if len(q.Namespaces) == 0 && !hasChildren[name] && name != engine.DefaultQueue {
			c.logger.Warn("no pod can use a queue, as it lists no namespaces", "queue", name)
		}
	}
}

// Queue has the cluster's gangs. It is only for reading.
func (c *Cluster) Queue() *berth.Queue { return c.gangs.Queue() }

// Extender returns the handler for kube-scheduler's calls.
func (c *Cluster) Extender(access *guard.Access, decided func(engine.DecisionEvent), responded func(verb string, status int)) http.Handler {
	e := &extender.Extender{
		Mirror: c.mirror, Events: c.recorder, Access: access, Logger: c.logger,
		Shortlist: c.config.Shortlist, Ignored: c.ignored(), Decided: decided, Responded: responded,
	}
	return e.Handler()
}

func (c *Cluster) ignored() []string { return *cmp.Or(c.config.IgnoredResources, new([]string)) }

// Run follows the cluster, and places gangs whenever this replica leads, until the context ends.
func (c *Cluster) Run(ctx context.Context) {
	var following sync.WaitGroup
	following.Go(func() { c.mirror.Run(ctx, c.pods.RESTClient(), c.ignored()) })
	following.Go(func() { c.contact.keep(ctx, c.policy.RESTClient(), c.logger) })
	if cache.WaitForCacheSync(ctx.Done(), c.mirror.Synced) {
		following.Go(func() { c.gangs.Run(ctx) })
		for ctx.Err() == nil {
			c.campaign(ctx)
		}
	}
	following.Wait()
}

// Close stops the writing of Events.
func (c *Cluster) Close() error {
	c.recorder.Close()
	return nil
}

// Ready returns why the replica's answers cannot be trusted, if they cannot.
func (c *Cluster) Ready() error {
	if !c.mirror.Synced() || !c.gangs.HasRead() {
		return errors.New("the cluster has not been read yet")
	}
	return c.contact.check()
}

// A State is what a replica's metrics tell.
type State struct {
	Leading, Connected bool
	gang.Counts
}

// State returns the present one.
func (c *Cluster) State() State {
	return State{c.leading.Load(), c.contact.check() == nil, c.gangs.Counts()}
}
