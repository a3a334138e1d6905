package gang

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-scheduler/berth/internal/kube/events"
	"github.com/berth-scheduler/berth/internal/kube/mirror"
	"github.com/berth-scheduler/berth/internal/kube/objects"
	"github.com/berth-scheduler/berth/internal/kube/rules"
)

// settleTime is the wait between recording a plan and pinning its pods. An ordinary pod may have
// passed the extender just before the plan was made, and taken its room. The wait lets that
// pod show as bound while the plan can still be withdrawn.
const settleTime = time.Second

// A verdict is what to do next with a plan that still has gated pods.
type verdict int

const (
	verdictWait verdict = iota
	verdictWithdraw
	verdictPin
)

// releaseStep pins the seated pods that are still gated, and lifts their gates.
func (c *Controller) releaseStep(g *gang, now time.Time) step {
	if len(g.stageStarts) == 0 || now.Before(g.noPinUntil) {
		return nil
	}
	var ready []mirror.GroupPod
	for _, gated := range gatedByPlanner(g.roster) {
		waited := now.Sub(g.stageStarts[stage{pod: gated[0].UID, seated: true, gated: true}])
		switch next, why := judgePlan(g.roster, gated, c.fleet.nodes, waited); next {
		case verdictWithdraw:
			return c.withdrawStep(g, gated[0].Planner, why)
		case verdictPin:
			ready = append(ready, gated...)
		case verdictWait:
		}
	}
	if ready == nil {
		return nil
	}
	r, number := g.roster, g.history.attempts
	return func(ctx context.Context) func() { return c.afterRelease(ctx, g, r, c.pinAll(ctx, r, ready, number)) }
}

func (c *Controller) withdrawStep(g *gang, planner *corev1.Pod, why error) step {
	r := g.roster
	return func(ctx context.Context) func() {
		c.Logger.Info("a plan is withdrawn before any pin", "group", r.id, "why", why)
		return c.afterRelease(ctx, g, r, c.patch(ctx, newPatch(planner).annotate(objects.PlanAnnotation, "")))
	}
}

// afterRelease reports a write that has failed, unless its pod had only changed meanwhile.
func (c *Controller) afterRelease(ctx context.Context, g *gang, r *roster, err error) func() {
	if err == nil || apierrors.IsConflict(err) {
		return nil
	}
	c.fail(ctx, r, "pinning", err, r.seated[0].Pod)
	return func() { g.noPinUntil = time.Now().Add(retryAfter / 3) }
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

// judgePlan decides for the gated pods of one plan, which have had their seats for the time waited.
// It gives a reason with verdictWithdraw.
func judgePlan(r *roster, gated []mirror.GroupPod, nodes map[string]*corev1.Node, waited time.Duration) (verdict, error) {
	if why := whyWithdraw(r, gated, nodes); why != nil {
		return verdictWithdraw, why
	}
	if waited < settleTime {
		return verdictWait, nil
	}
	return verdictPin, nil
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
	for _, p := range gated {
		if node := nodes[nodeOf(p)]; node == nil || rules.NodesFor(p.Pod).Check()(node) != "" {
			return fmt.Errorf("the node %s is no longer eligible", nodeOf(p))
		}
	}
	return nil
}

func isPinnedAndUnbound(p mirror.GroupPod) bool {
	return !objects.Gated(p.Pod) && p.Spec.NodeName == ""
}

// pinAll pins one pod before the others. If something refuses pins, such as a webhook, none of the gang then runs.
func (c *Controller) pinAll(ctx context.Context, r *roster, gated []mirror.GroupPod, number int) error {
	patches := make([]podPatch, len(gated))
	for i, p := range gated {
		patches[i] = pinPatch(p)
	}
	if err := c.patch(ctx, patches[0]); err != nil {
		return err
	}
	if err := c.patch(ctx, patches[1:]...); err != nil {
		return err
	}
	told := podsIn(gated)
	if !c.Events.HasTimeFor(len(told)) {
		told = told[:1]
	}
	c.Events.Tell(events.GroupPlaced, fmt.Sprintf("the group %s%s is placed, and its pods are pinned to their nodes", r.Name, attempt(number)), told...)
	return nil
}

// pinPatch also gives a pod a copy of its own seat. It then keeps the seat when the pod with the whole plan is gone.
func pinPatch(p mirror.GroupPod) podPatch {
	change := newPatch(p.Pod).release(seatOf(p).Node).annotate(objects.PromiseAnnotation, "")
	if p.Planner.UID != p.UID {
		change = change.annotate(objects.PlanAnnotation, ownPlan(p).Annotation())
	}
	return change
}

// ownPlan is the plan that a pod carries, or is to carry.
func ownPlan(p mirror.GroupPod) objects.Plan {
	if p.Planner.UID == p.UID {
		return p.Plan
	}
	return p.Plan.Only(p.UID)
}
