package gang

import (
	"context"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/berth-scheduler/berth/internal/kube/objects"
)

// maxFamilies bounds what each pod's plan says of the others. A gang with more knows its families only while they have a pod.
const maxFamilies = 16

// planOf returns the plan for some of a gang's pods.
func planOf(r *roster, granted grant, now time.Time) objects.Plan {
	plan := objects.Plan{Size: granted.members[0].Size, Seats: granted.seat(granted.placements), Gang: r.suffix, Roles: granted.roles, Started: now.UTC().Truncate(time.Second)}
	if len(r.seated) > 0 {
		plan.Started = r.seated[0].Plan.Started
	}
	if len(r.families) > 1 && len(r.families) <= maxFamilies {
		plan.Families = r.families
	}
	return plan
}

// planStep writes each granted order's plan on its first pod.
func (c *Controller) planStep(g *gang, now time.Time) step {
	r, grants := g.roster, g.grants
	return func(ctx context.Context) func() {
		for _, granted := range grants {
			first, plan := granted.members[0].Pod, planOf(r, granted, now)
			err := c.patch(ctx, newPatch(first).annotate(objects.PlanAnnotation, plan.Annotation()).annotate(objects.PromiseAnnotation, ""))
			if apierrors.IsConflict(err) {
				return nil
			} else if err != nil {
				c.fail(ctx, r, "recording the plan of", err, podsOf(granted.members)...)
				return func() { g.noPlanUntil = time.Now().Add(retryAfter) }
			}
			c.outcomes.placed.Add(1)
			c.Logger.Info("placed a group", "group", r.id, "pods", len(plan.Seats), "nodes", len(nodesIn(plan)))
		}
		return func() {
			if len(r.seated) == 0 {
				g.history.attempts++
			}
		}
	}
}

func nodesIn(plan objects.Plan) []string {
	nodes := map[string]bool{}
	for _, seat := range plan.Seats {
		nodes[seat.Node] = true
	}
	return slices.Sorted(maps.Keys(nodes))
}

// promiseStep brings the annotations of a gang's gated pods in line with what the queue has promised it.
func (c *Controller) promiseStep(g *gang, now time.Time) step {
	const leastPause = time.Second // a forecast may change with every pod that comes or goes
	if now.Before(g.noPromiseUntil) || len(g.seated) == len(g.Pods) {
		return nil
	}
	var carrier *corev1.Pod
	var patches []podPatch
	if g.promised != nil && g.request != nil {
		carrier = g.request.members[0].Pod
		promise := objects.Plan{Size: g.request.members[0].Size, Seats: g.request.seat(g.promised)}
		if present, _ := objects.ReadPromise(carrier); !maps.Equal(present.Seats, promise.Seats) {
			patches = append(patches, newPatch(carrier).annotate(objects.PromiseAnnotation, promise.Annotation()))
		}
	}
	for _, p := range g.Pods {
		if _, has := p.Annotations[objects.PromiseAnnotation]; has && p.Pod != carrier && p.Planner == nil {
			patches = append(patches, newPatch(p.Pod).annotate(objects.PromiseAnnotation, ""))
		}
	}
	g.noPromiseUntil = now.Add(leastPause)
	if patches == nil {
		g.promiseIsOut = true
		if g.promised == nil {
			g.noPromiseUntil = time.Time{} // so that its first promise is not held up
		}
		return nil
	}
	r := g.roster
	return func(ctx context.Context) func() {
		err := c.patch(ctx, patches...)
		if err == nil || apierrors.IsConflict(err) {
			return func() { g.promiseIsOut = err == nil }
		}
		c.fail(ctx, r, "recording the room that is promised to", err, patches[0].pod)
		return func() { g.promiseIsOut, g.noPromiseUntil = true, time.Now().Add(retryAfter) }
	}
}
