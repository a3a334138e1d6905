package gang

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-scheduler/berth/internal/kube/events"
	"github.com/berth-scheduler/berth/internal/kube/mirror"
	"github.com/berth-scheduler/berth/internal/kube/objects"
)

// A preemption is the eviction of a gang for another one. It goes through its stages in order, so that a leader may die at any point.
type preemption struct {
	by    string // empty if there is none
	stage preemptionStage
}

type preemptionStage int

const (
	// preemptionDecided is the queue's word. Next, a dry run shows whether each of the gang's pods can be evicted.
	preemptionDecided preemptionStage = iota
	preemptionChecked
	// preemptionCleared means that all of the preemptor's victims are checked, and that its promise keeps ordinary pods out of their room.
	// Next, one pod is marked.
	preemptionCleared
	// preemptionBegun can no longer be called off. The pods are evicted, the marked one last.
	preemptionBegun
)

// reviewPreemptions clears the victims of each preemptor together, so that none is evicted for nothing.
// It calls off those that no preemptor needs any more. The queue then looks for other victims, if it must.
func (c *Controller) reviewPreemptions(now time.Time) {
	needed := map[*gang]bool{}
	for _, preemptor := range c.gangs {
		victims, complete := c.victimsToEvict(preemptor)
		if !complete {
			continue
		}
		checked := preemptor.promiseIsOut && !slices.ContainsFunc(victims, func(v *gang) bool { return v.preemption.stage == preemptionDecided })
		if over := c.firstOverBudget(victims); checked && over != nil {
			over.sparedUntil = now.Add(sparedFor)
			continue
		}
		for _, v := range victims {
			needed[v] = true
			if checked {
				v.preemption.stage = preemptionCleared
			}
		}
	}
	for _, g := range c.gangs {
		if g.preemption.by != "" && g.preemption.stage != preemptionBegun && !needed[g] && !g.busy {
			g.preemption, g.dueAt = preemption{}, now
		}
	}
}

// sparedFor is how long the queue leaves alone a gang that could not be evicted.
const sparedFor = 2 * retryAfter

// victimsToEvict returns those of a preemptor's victims whose eviction has not begun. They are not complete if one has been called off.
func (c *Controller) victimsToEvict(preemptor *gang) (victims []*gang, complete bool) {
	for _, id := range preemptor.victims {
		v := c.gangs[id]
		if v == nil || len(v.seated) == 0 || v.preemption.stage == preemptionBegun {
			continue
		}
		if v.preemption.by == "" {
			return nil, false
		}
		victims = append(victims, v)
	}
	return victims, true
}

// firstOverBudget returns the first victim that a disruption budget doesn't allow on top of those before it, or nil.
// It leaves out those that are cleared, because a budget may already count their evictions.
func (c *Controller) firstOverBudget(victims []*gang) *gang {
	spent := map[*policyv1.PodDisruptionBudget]int32{}
	for _, v := range victims {
		if v.preemption.stage != preemptionChecked {
			continue
		}
		for _, budget := range c.budgets.in(v.Namespace) {
			spent[budget] += covered(budget, v.seated)
			if spent[budget] > max(budget.Status.DisruptionsAllowed, 0) {
				return v
			}
		}
	}
	return nil
}

func (c *Controller) preemptionStep(g *gang, now time.Time) step {
	if now.Before(g.noEvictionUntil) || now.Before(g.noPinUntil) || g.preemption.stage == preemptionChecked {
		return nil
	}
	r := g.roster
	if g.preemption.stage == preemptionDecided {
		return func(ctx context.Context) func() {
			if err := inParallel(podsIn(r.seated), func(pod *corev1.Pod) error { return c.evictPod(ctx, pod, metav1.DryRunAll) }); err != nil {
				return c.spare(g, err)
			}
			return func() { g.preemption.stage = preemptionChecked }
		}
	}
	planner := r.seated[0].Planner
	if hasNotStarted := len(gatedByPlanner(r)[planner.UID]) == len(r.seated); hasNotStarted && g.preemption.stage == preemptionCleared {
		return c.withdrawStep(g, planner, fmt.Errorf("it is preempted for %s", g.preemption.by))
	}
	return c.evictVictim(g)
}

func (c *Controller) spare(g *gang, why error) func() {
	return func() {
		c.Logger.Warn("a group cannot be preempted", "group", g.id, "for", g.preemption.by, "error", why)
		g.preemption, g.sparedUntil = preemption{}, time.Now().Add(sparedFor)
	}
}

func (c *Controller) evictVictim(g *gang) step {
	r, number, by, isNew := g.roster, g.history.attempts, g.preemption.by, g.preemption.stage == preemptionCleared
	marked := slices.IndexFunc(r.seated, func(p mirror.GroupPod) bool { return p.Plan.PreemptedBy != "" && p.Planner == p.Pod })
	return func(ctx context.Context) func() {
		if isNew {
			if err := c.begin(ctx, r, by); err != nil {
				return c.spare(g, err)
			}
		} else if marked < 0 {
			_ = c.mark(ctx, r.seated[0], by) // the marked pod has gone by itself; the evictions matter more than a new mark
		}
		c.Events.Tell(events.GroupPreempted, fmt.Sprintf("the group %s%s is evicted to make room for %s; pods that are made anew wait in its queue again", r.Name, attempt(number), by), podsIn(r.seated)...)
		pods, last := podsIn(r.seated), max(marked, 0)
		done := c.evictInTurn(ctx, r, slices.Concat(pods[:last], pods[last+1:]), pods[last:last+1])
		return func() {
			g.preemption = preemption{by, preemptionBegun}
			if !done {
				g.noEvictionUntil = time.Now().Add(retryAfter)
				return
			}
			g.history.preemptions++
			c.noteEviction(g, nil)
		}
	}
}

// begin marks the gang, unless the victim before it has used up a budget. The watch may not show that yet.
func (c *Controller) begin(ctx context.Context, r *roster, by string) error {
	budgets, err := c.Policy.PodDisruptionBudgets(r.Namespace).List(ctx, metav1.ListOptions{TimeoutSeconds: new(int64(writeTimeout.Seconds()))})
	if err != nil {
		return err
	}
	for i := range budgets.Items {
		if forbids(&budgets.Items[i], r.seated) {
			return fmt.Errorf("the disruption budget %s doesn't allow all of its pods to be evicted", budgets.Items[i].Name)
		}
	}
	if err := c.mark(ctx, r.seated[0], by); err != nil {
		return err
	}
	c.outcomes.preempted.Add(1)
	c.Logger.Info("preempting a group", "group", r.id, "for", by)
	return nil
}

func (c *Controller) mark(ctx context.Context, p mirror.GroupPod, by string) error {
	plan := ownPlan(p)
	plan.PreemptedBy = by
	return c.patch(ctx, newPatch(p.Pod).annotate(objects.PlanAnnotation, plan.Annotation()).forAnyVersion())
}
