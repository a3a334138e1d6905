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

// writesAtOnce is how many of a group's pods are written in parallel. The client's rate limit still applies.
const writesAtOnce = 8

// settleTime is the wait between recording a plan and pinning its pods. An ordinary pod may have
// passed the extender just before the plan was made, and taken its room. The wait lets that
// pod show as bound while the plan can still be withdrawn.
const settleTime = time.Second

// A planStep is what to do next with a plan that still has gated pods.
type planStep int

const (
	stepWait planStep = iota
	stepWithdraw
	stepPin
)

// release pins the seated pods that are still gated, and lifts their gates.
func (c *Controller) release(ctx context.Context, r *roster, stageStarts map[stage]time.Time) {
	for planner, gated := range gatedByPlanner(r) {
		if _, failed := c.failedReleases.Get(planner); failed {
			continue
		}
		waited := time.Since(stageStarts[stage{pod: gated[0].UID, seated: true, gated: true}])
		var err error
		switch step, why := nextStep(r, gated, c.Mirror.Nodes(), waited); step {
		case stepWithdraw:
			c.Logger.Info("a plan is withdrawn before any pin", "group", r.String(), "why", why)
			err = c.patch(ctx, gated[0].Planner, newPatch(gated[0].Planner).annotate(nil))
		case stepPin:
			err = c.pinAll(ctx, r, gated)
		}
		if err == nil {
			continue
		}
		c.mirrorMayLag = true
		if !apierrors.IsConflict(err) && ctx.Err() == nil {
			c.failedReleases.Set(planner, nil, retryAfter/3)
			c.fail(r, "pinning", err, gated[0].Pod)
		}
	}
}

// gatedByPlanner returns the seated pods that are still gated, by the UID of the pod that carries their plan.
func gatedByPlanner(r *roster) map[types.UID][]mirror.GroupPod {
	gated := map[types.UID][]mirror.GroupPod{}
	for _, p := range r.seated {
		if objects.Gated(p.Pod) {
			gated[p.Planner.UID] = append(gated[p.Planner.UID], p)
		}
	}
	return gated
}

// nextStep decides for the gated pods of one plan, which have had their seats for the time waited.
// It gives a reason with stepWithdraw.
func nextStep(r *roster, gated []mirror.GroupPod, nodes map[string]*corev1.Node, waited time.Duration) (planStep, error) {
	if why := whyWithdraw(r, gated, nodes); why != nil {
		return stepWithdraw, why
	}
	if waited < settleTime {
		return stepWait, nil
	}
	return stepPin, nil
}

// whyWithdraw says why a plan should be made anew, or returns nil.
// Once one of its pods is pinned, a plan can only be carried through.
func whyWithdraw(r *roster, gated []mirror.GroupPod, nodes map[string]*corev1.Node) error {
	plan := gated[0].Plan
	pinned := func(p mirror.GroupPod) bool {
		_, seated := plan.Seats[p.UID]
		return seated && !objects.Gated(p.Pod)
	}
	if slices.ContainsFunc(r.Pods, pinned) {
		return nil
	}
	if len(gated) < len(plan.Seats) {
		return errors.New("one of its pods is gone")
	}
	// If another plan's pod is pinned and unbound, the lost room may be that pod's. A new plan would not bring it back.
	if r.Broken != nil && !slices.ContainsFunc(r.seated, isPinnedAndUnbound) {
		return r.Broken
	}
	whyRefused := nodeCheck(gated[0].Pod)
	for _, seat := range plan.Seats {
		if node := nodes[seat.Node]; node == nil || whyRefused(node) != "" {
			return fmt.Errorf("the node %s is no longer eligible", seat.Node)
		}
	}
	return nil
}

func isPinnedAndUnbound(p mirror.GroupPod) bool {
	return !objects.Gated(p.Pod) && p.Spec.NodeName == ""
}

// pinAll pins one pod before the others. If something refuses pins, such as a webhook, none of the group then runs.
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
	return c.patch(ctx, p.Pod, pinPatch(p))
}

// pinPatch also gives a pod a copy of its own seat. It then keeps the seat when the pod with the whole plan is gone.
func pinPatch(p mirror.GroupPod) podPatch {
	change := newPatch(p.Pod).release(p.Pod, seatOf(p).Node)
	if p.Planner.UID != p.UID {
		own := objects.Plan{Size: p.Plan.Size, Seats: map[types.UID]objects.Seat{p.UID: seatOf(p)}}
		change = change.annotate(new(own.Annotation()))
	}
	return change
}
