// Package gang places groups of gated pods, whole or not at all.
//
// All that it knows comes from the pods, through the mirror, so any replica can
// take over at any step. A group's steps are: wait until it is complete; record
// a plan on one pod; pin each pod and lift its gate; and evict them all if one
// stays unbound. After each write it waits for the mirror to show it, so the
// next plan is made beside the holds of the last.
//
// The methods of [Controller] read the mirror and call the API server. What to do
// is decided by plain functions, which are given the pods, the nodes and the time.
package gang

import (
	"context"
	"maps"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"
	"k8s.io/apimachinery/pkg/types"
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

	// mirrorMayLag is set while the mirror may lack a write, ours or the last leader's.
	mirrorMayLag bool
	// stageStarts is when each unbound pod reached its stage, as of the last pass.
	stageStarts map[stage]time.Time

	// These keep a failed step from being repeated at once.
	failedOrders    *cache.Expiring // by order.key; the value is Mirror.RoomVersion at the time
	failedEvictions *cache.Expiring // by the UID of the overdue pod
	failedReleases  *cache.Expiring // by the UID of the pod that carries the plan

	// checkedClaims has the results of readClaim, by the claim's name.
	checkedClaims *cache.Expiring

	waiting, placed, evicted atomic.Int64
}

// Counts returns the groups that wait for room now, and those placed and evicted so far.
func (c *Controller) Counts() (waiting, placed, evicted int64) {
	return c.waiting.Load(), c.placed.Load(), c.evicted.Load()
}

// Run works until the context ends.
func (c *Controller) Run(ctx context.Context) {
	const leastPause, longestPause = 20 * time.Millisecond, 500 * time.Millisecond
	c.mirrorMayLag, c.stageStarts, c.checkedClaims = true, nil, cache.NewExpiring()
	c.failedOrders, c.failedEvictions, c.failedReleases = cache.NewExpiring(), cache.NewExpiring(), cache.NewExpiring()
	defer c.waiting.Store(0)
	tick := time.NewTicker(longestPause)
	defer tick.Stop()
	for ctx.Err() == nil {
		began := time.Now()
		err := c.pass(ctx)
		if err != nil && ctx.Err() == nil {
			c.Logger.Warn("gangs are held up", "error", err)
		}
		// A busy cluster always has a change. The pause leaves processor time for the extender.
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

// pass takes each group that has an unbound pod one step further.
func (c *Controller) pass(ctx context.Context) error {
	if err := c.catchUp(ctx); err != nil {
		return err
	}
	var queue []*order
	stageStarts := map[stage]time.Time{}
	checkClaim := func(name types.NamespacedName) error { return c.checkClaim(ctx, name) }
	for _, group := range c.Mirror.Unsettled() {
		r, unreadable := newRoster(group, c.Mirror.Profiles().Gangs)
		c.tell(unreadable...)
		found := findOrders(r, environment{time.Now(), c.Levels, checkClaim})
		c.tell(found.notices...)

		starts, late := overdue(r, found.replacements, c.stageStarts, time.Now(), c.BindTimeout)
		maps.Copy(stageStarts, starts)
		if late != nil && c.mayEvict(late) {
			c.evict(ctx, r, late)
			continue
		}
		c.release(ctx, r, starts)
		queue = append(queue, found.orders...)
	}
	c.stageStarts = stageStarts
	return c.placeAll(ctx, queue)
}

func (c *Controller) tell(notices ...notice) {
	for _, n := range notices {
		c.Events.Tell(n.reason, n.message, n.pods...)
	}
}

func poll(ctx context.Context, done func() bool) error {
	const every, timeout = 2 * time.Millisecond, 5 * time.Second
	return wait.PollUntilContextTimeout(ctx, every, timeout, true, func(context.Context) (bool, error) { return done(), nil })
}
