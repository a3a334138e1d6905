package gang

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-scheduler/berth/internal/kube/events"
	"github.com/berth-scheduler/berth/internal/kube/mirror"
	"github.com/berth-scheduler/berth/internal/kube/objects"
)

// writesAtOnce hides the API server's latency; the client's rate limit still applies.
const writesAtOnce = 8

// settleTime lets the pods that passed the extender just before a plan was made show
// as bound. If one has taken the plan's room, the plan can then still be withdrawn.
const settleTime = time.Second

// release pins the seated pods that are still gated, and lifts their gates.
func (c *Controller) release(ctx context.Context, r *roster, since map[stage]time.Time) {
	byPlanner := map[types.UID][]mirror.GroupPod{}
	for _, p := range r.seated {
		if objects.Gated(p.Pod) {
			byPlanner[p.Planner.UID] = append(byPlanner[p.Planner.UID], p)
		}
	}
	for planner, gated := range byPlanner {
		key := stage{pod: planner}
		if _, resting := c.tried.Get(key); resting {
			continue
		}
		var err error
		if why := c.withdrawal(r, gated); why != nil {
			c.Logger.Info("a plan is withdrawn before any pin", "group", r.String(), "why", why)
			err = c.patch(ctx, gated[0].Planner, newPatch(gated[0].Planner).annotate(nil))
		} else if time.Since(since[stage{gated[0].UID, true, true}]) >= settleTime {
			err = c.pinAll(ctx, r, gated)
		}
		if c.behind = c.behind || err != nil; err != nil && !apierrors.IsConflict(err) && ctx.Err() == nil {
			c.tried.Set(key, nil, retryAfter/3)
			c.fail(r, "pinning", err, gated[0].Pod)
		}
	}
}

// withdrawal says why a plan should be made anew, if it should and still can: once
// a pod of it is pinned, it can only be carried through.
func (c *Controller) withdrawal(r *roster, gated []mirror.GroupPod) error {
	plan := gated[0].Plan
	released := func(p mirror.GroupPod) bool {
		_, seated := plan.Seats[p.UID]
		return seated && !objects.Gated(p.Pod)
	}
	if slices.ContainsFunc(r.Pods, released) {
		return nil
	}
	if len(gated) < len(plan.Seats) {
		return errors.New("one of its pods is gone")
	}
	if r.Broken != nil && !slices.ContainsFunc(r.seated, isPinnedAndUnbound) {
		return r.Broken
	}
	nodes, objection := c.Mirror.Nodes(), objections(gated[0].Pod)
	for _, seat := range plan.Seats {
		if node := nodes[seat.Node]; node == nil || objection(node) != "" {
			return fmt.Errorf("the node %s is no longer eligible", seat.Node)
		}
	}
	return nil
}

// Where another pod of the group is so, the broken hold may be that one's, which a new plan would not mend.
func isPinnedAndUnbound(p mirror.GroupPod) bool {
	return !objects.Gated(p.Pod) && p.Spec.NodeName == ""
}

// pinAll starts with one pod alone, so that what refuses a pin stops the group before any of it runs.
func (c *Controller) pinAll(ctx context.Context, r *roster, gated []mirror.GroupPod) error {
	if err := c.pin(ctx, gated[0]); err != nil {
		return err
	}
	var writes errgroup.Group
	writes.SetLimit(writesAtOnce)
	for _, p := range gated[1:] {
		writes.Go(func() error { return c.pin(ctx, p) })
	}
	if err := writes.Wait(); err != nil {
		return err
	}
	pods := make([]*corev1.Pod, len(gated))
	for i, p := range gated {
		pods[i] = p.Pod
	}
	c.Events.Tell(events.GroupPlaced, fmt.Sprintf("the group %s is placed, and this pod pinned to its node", r.Name), pods...)
	return nil
}

func (c *Controller) pin(ctx context.Context, p mirror.GroupPod) error {
	change := newPatch(p.Pod).release(p.Pod, seatOf(p).Node)
	if p.Planner.UID != p.UID { // so that it keeps its seat when the pod with the whole plan is gone
		own := objects.Plan{Size: p.Plan.Size, Seats: map[types.UID]objects.Seat{p.UID: seatOf(p)}}
		change = change.annotate(new(own.Annotation()))
	}
	return c.patch(ctx, p.Pod, change)
}
