// Package gang places groups of gated pods, whole or not at all.
//
// All that it knows comes from the pods, through the mirror, so any replica can
// take over at any step. A group's steps are: wait until it is complete; record
// a plan on one pod; pin each pod and lift its gate; and evict them all if one
// stays unbound. After each write it waits for the mirror to show it, so the
// next plan is made beside the holds of the last.
package gang

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"
	"k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/apimachinery/pkg/util/wait"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/berth-scheduler/berth/internal/kube/events"
	"github.com/berth-scheduler/berth/internal/kube/mirror"
)

// A Controller places gangs while its replica leads.
type Controller struct {
	Client      typedcorev1.CoreV1Interface
	Mirror      *mirror.Mirror
	Events      *events.Recorder
	Logger      hclog.Logger
	BindTimeout time.Duration
	// Levels gives the labels of a profile's topology, widest first, if it has any.
	Levels func(profile string) []string

	// behind is set while the mirror may lack a write, ours or the last leader's.
	behind  bool
	since   map[stage]time.Time
	tried   *cache.Expiring // by order, the mirror's room when it didn't fit
	volumes *cache.Expiring

	waiting, placed, evicted atomic.Int64
}

// Counts returns the groups that wait for room now, and those placed and evicted so far.
func (c *Controller) Counts() (waiting, placed, evicted int64) {
	return c.waiting.Load(), c.placed.Load(), c.evicted.Load()
}

// Run works until the context ends.
func (c *Controller) Run(ctx context.Context) {
	const leastPause, longestPause = 20 * time.Millisecond, 500 * time.Millisecond
	c.behind, c.since, c.tried, c.volumes = true, nil, cache.NewExpiring(), cache.NewExpiring()
	defer c.waiting.Store(0)
	tick := time.NewTicker(longestPause)
	defer tick.Stop()
	for ctx.Err() == nil {
		began := time.Now()
		if err := c.pass(ctx); err != nil && ctx.Err() == nil {
			c.Logger.Warn("gangs are held up", "error", err)
		}
		// In a busy cluster there is always a change, and the extender needs the processor too.
		select {
		case <-ctx.Done():
		case <-time.After(min(max(time.Since(began), leastPause), longestPause)):
		}
		select {
		case <-ctx.Done():
		case <-c.Mirror.Changed():
		case <-tick.C:
		}
	}
}

func (c *Controller) pass(ctx context.Context) error {
	if err := c.catchUp(ctx); err != nil {
		return err
	}
	var queue []*order
	since := map[stage]time.Time{}
	for _, group := range c.Mirror.Unsettled() {
		r := c.newRoster(group)
		orders := c.orders(ctx, r)
		if late := c.overdue(r, since); late != nil && c.evict(ctx, r, late) {
			continue
		}
		c.release(ctx, r, since)
		queue = append(queue, orders...)
	}
	c.since = since
	return c.placeAll(ctx, queue)
}

func poll(ctx context.Context, done func() bool) error {
	const every, patience = 2 * time.Millisecond, 5 * time.Second
	return wait.PollUntilContextTimeout(ctx, every, patience, true, func(context.Context) (bool, error) { return done(), nil })
}
