package gang

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-scheduler/berth/internal/kube/events"
	"github.com/berth-scheduler/berth/internal/kube/mirror"
	"github.com/berth-scheduler/berth/internal/kube/objects"
)

// A stranding is a bound member whose node is not ready, or gone. The rest of its gang probably idles on its room.
// After one bind timeout the member is evicted, so that it can be replaced. After a second, the whole gang is.
type stranding struct {
	pod   mirror.GroupPod
	since time.Time
}

// strandings returns those of a gang by slot. One ends when its node is back, or another pod has its slot.
func strandings(r *roster, nodes map[string]*corev1.Node, known map[int]stranding, now time.Time) map[int]stranding {
	if len(r.seated) == 0 {
		return nil
	}
	all := maps.Clone(known)
	for _, p := range slices.Concat(r.stopping, r.seated) {
		if _, noted := all[seatOf(p).Slot]; !noted && !isUnbound(p) && !isReachable(nodes[nodeOf(p)]) {
			if all == nil {
				all = map[int]stranding{}
			}
			all[seatOf(p).Slot] = stranding{p, now}
		}
	}
	for _, p := range r.Pods {
		s, noted := all[seatOf(p).Slot]
		isSeated := p.Planner != nil && objects.Live(p.Pod)
		if noted && (hasSucceeded(p) && p.UID == s.pod.UID || isSeated && (p.UID != s.pod.UID || isReachable(nodes[nodeOf(p)]))) {
			delete(all, seatOf(p).Slot)
		}
	}
	return all
}

// watchMembers tells a running gang of the members that it has lost, or may have.
func (c *Controller) watchMembers(g *gang, now time.Time) {
	g.stranded = strandings(g.roster, c.fleet.nodes, g.stranded, now)
	degraded := func(format string, args ...any) {
		g.notices = append(g.notices, notice{events.GroupDegraded, fmt.Sprintf("the group %s%s ", g.Name, attempt(g.attempts)) + fmt.Sprintf(format, args...), podsIn(g.seated)})
	}
	if len(g.stranded) > 0 {
		first := g.stranded[slices.Min(slices.Collect(maps.Keys(g.stranded)))].pod
		degraded("has the pod %s on the node %s, which is not ready or gone; that pod is evicted after %v, and the group if the pod is not replaced in as long again", first.Name, nodeOf(first), c.BindTimeout)
	} else if g.lapsed {
		degraded("runs with %d of its %d pods, as no replacement has come within %v", len(g.seated), g.seated[0].Plan.Size, c.BindTimeout)
	}
}

func (c *Controller) strandedStep(g *gang, now time.Time) step {
	if now.Before(g.noEvictionUntil) {
		return nil
	}
	var late []*corev1.Pod
	for _, slot := range slices.Sorted(maps.Keys(g.stranded)) {
		s := g.stranded[slot]
		if _, replacing := g.replacements[slot]; !replacing && now.Sub(s.since) > 2*c.BindTimeout {
			return c.evictGang(g, fmt.Sprintf("the pod %s was lost with the node %s, and has not been replaced", s.pod.Name, nodeOf(s.pod)))
		}
		if now.Sub(s.since) > c.BindTimeout && slices.ContainsFunc(g.seated, func(p mirror.GroupPod) bool { return p.UID == s.pod.UID }) {
			late = append(late, s.pod.Pod)
		}
	}
	if late == nil {
		return nil
	}
	r := g.roster
	return func(ctx context.Context) func() {
		if err := c.evictAll(ctx, late); err != nil {
			c.fail(ctx, r, "evicting an unreachable pod of", err, podsIn(r.seated)...)
			return func() { g.noEvictionUntil = time.Now().Add(retryAfter) }
		}
		return nil
	}
}
