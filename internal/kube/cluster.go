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
	"github.com/berth-scheduler/berth/internal/guard"
	"github.com/berth-scheduler/berth/internal/kube/events"
	"github.com/berth-scheduler/berth/internal/kube/extender"
	"github.com/berth-scheduler/berth/internal/kube/gang"
	"github.com/berth-scheduler/berth/internal/kube/mirror"
	"github.com/berth-scheduler/berth/internal/network"
)

// A Cluster is one replica's part in scheduling a cluster.
type Cluster struct {
	*Connection
	logger   hclog.Logger
	mirror   *mirror.Mirror
	recorder *events.Recorder
	gangs    *gang.Controller
	levels   atomic.Pointer[map[string][]string]
	leading  atomic.Bool
}

// NewCluster makes the nodes the scheduler's candidates, once it is run. It is to be closed.
func NewCluster(connection *Connection, s *berth.Scheduler, profiles map[string]berth.Profile, logger hclog.Logger) *Cluster {
	c := &Cluster{Connection: connection, logger: logger, recorder: events.New(connection.events)}
	c.mirror = mirror.New(s, mirror.Profiles{Pods: c.config.Profile, Gangs: c.config.GangProfile}, logger)
	c.gangs = &gang.Controller{
		Client: c.pods, Mirror: c.mirror, Events: c.recorder, Logger: logger, BindTimeout: c.config.BindTimeout,
		Levels: func(profile string) []string { return (*c.levels.Load())[profile] },
	}
	c.Reloaded(profiles)
	return c
}

// Reloaded tells of new profiles, under which the groups that wait may fit.
func (c *Cluster) Reloaded(profiles map[string]berth.Profile) {
	levels := map[string][]string{}
	for name, p := range profiles {
		levels[name] = network.Levels(cmp.Or(p.Picker, new(berth.Entry)).Config)
	}
	c.levels.Store(&levels)
	c.mirror.NoteRoom()
}

// Extender returns the handler for kube-scheduler's calls.
func (c *Cluster) Extender(access *guard.Access, responded func(verb string, status int)) http.Handler {
	return (&extender.Extender{Mirror: c.mirror, Events: c.recorder, Access: access, Logger: c.logger, Shortlist: c.config.Shortlist, Responded: responded}).Handler()
}

// Run follows the cluster, and places gangs whenever this replica leads, until the context ends.
func (c *Cluster) Run(ctx context.Context) {
	var following sync.WaitGroup
	following.Go(func() { c.mirror.Run(ctx, c.pods.RESTClient()) })
	if cache.WaitForCacheSync(ctx.Done(), c.mirror.Synced) {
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

// Ready returns why the replica cannot answer yet, if it cannot.
func (c *Cluster) Ready() error {
	if !c.mirror.Synced() {
		return errors.New("the cluster has not been read yet")
	}
	return nil
}

// Gangs reports whether this replica leads, how many groups wait for room, and how many it has placed and evicted.
func (c *Cluster) Gangs() (leading bool, waiting, placed, evicted int64) {
	waiting, placed, evicted = c.gangs.Counts()
	return c.leading.Load(), waiting, placed, evicted
}
