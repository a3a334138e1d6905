package gang

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-scheduler/berth/internal/kube/events"
	"github.com/berth-scheduler/berth/internal/kube/mirror"
	"github.com/berth-scheduler/berth/internal/kube/objects"
)

// preemptionStep evicts a gang for another one. It goes in this order, so that a leader may die at any point:
//
//  1. The preemptor's promise is written, which keeps ordinary pods out of the room that is to be freed.
//  2. A dry run shows that every pod can be evicted. If one cannot, the gang is spared for a while, and the queue looks for other victims.
//  3. One pod is marked. From here on the preemption is carried through.
//  4. The pods are evicted, the marked one last.
func (c *Controller) preemptionStep(g *gang, by string, now time.Time) step {
	preemptor := c.gangs[by]
	if now.Before(g.noEvictionUntil) || now.Before(g.noPinUntil) || preemptor != nil && preemptor.promised != nil && !preemptor.promiseIsOut {
		return nil
	}
	r, number, begun := g.roster, g.attempts, g.evicting || g.preemptor() != ""
	if first := r.seated[0].Planner; !begun && len(gatedByPlanner(r)[first.UID]) == len(r.seated) { // none of it has started
		return c.withdrawStep(g, first, fmt.Errorf("it is preempted for %s", by))
	}
	return func(ctx context.Context) func() {
		c.preempting.Lock()
		defer c.preempting.Unlock()
		var err error
		if !begun {
			err = c.checkEvictable(ctx, r)
		}
		marked := slices.IndexFunc(r.seated, func(p mirror.GroupPod) bool { return p.Plan.PreemptedBy != "" && p.Planner == p.Pod })
		if marked < 0 && err == nil {
			err = c.mark(ctx, r.seated[0], by)
		}
		if !begun && err != nil {
			c.Logger.Warn("a group cannot be preempted", "group", r.id, "for", by, "error", err)
			return func() { g.preemptedBy, g.sparedUntil = "", time.Now().Add(2*retryAfter) }
		}
		if !begun {
			c.outcomes.preempted.Add(1)
			c.Logger.Info("preempting a group", "group", r.id, "for", by)
		}
		c.Events.Tell(events.GroupPreempted, fmt.Sprintf("the group %s%s is evicted to make room for %s; pods that are made anew wait in its queue again", r.Name, attempt(number), by), podsIn(r.seated)...)
		pods, last := podsIn(r.seated), max(marked, 0)
		done := c.evictInTurn(ctx, r, slices.Concat(pods[:last], pods[last+1:]), pods[last:last+1])
		return func() {
			if g.preemptedBy, g.evicting, g.interrupted = by, true, true; !done {
				g.noEvictionUntil = time.Now().Add(retryAfter)
			}
		}
	}
}

func (c *Controller) checkEvictable(ctx context.Context, r *roster) error {
	// A dry run asks the budgets about one pod at a time, so it doesn't show whether they allow all.
	budgets, err := c.Policy.PodDisruptionBudgets(r.Namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	for i := range budgets.Items {
		if forbids(&budgets.Items[i], r.seated) {
			return fmt.Errorf("the disruption budget %s doesn't allow all of its pods to be evicted", budgets.Items[i].Name)
		}
	}
	return inParallel(podsIn(r.seated), func(pod *corev1.Pod) error { return c.evictPod(ctx, pod, metav1.DryRunAll) })
}

func (c *Controller) mark(ctx context.Context, p mirror.GroupPod, by string) error {
	plan := ownPlan(p)
	plan.PreemptedBy = by
	return c.patch(ctx, newPatch(p.Pod).annotate(objects.PlanAnnotation, plan.Annotation()).forAnyVersion())
}
