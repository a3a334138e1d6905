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
	all := map[int]stranding{}
	for _, p := range slices.Concat(r.stopping, r.seated) {
		if !isUnbound(p) && !isReachable(nodes[nodeOf(p)]) {
			all[seatOf(p).Slot] = stranding{p, now}
		}
	}
	for slot, s := range known {
		if present, noted := all[slot]; !noted || present.pod.UID == s.pod.UID {
			all[slot] = s
		}
	}
	for _, p := range r.Pods {
		s, noted := all[seatOf(p).Slot]
		if !noted || p.Planner == nil || !objects.Live(p.Pod) && !hasSucceeded(p) {
			continue
		}
		isWell := p.UID == s.pod.UID && (hasSucceeded(p) || isReachable(nodes[nodeOf(p)]))
		replaces := p.UID != s.pod.UID && !p.CreationTimestamp.Before(&s.pod.CreationTimestamp)
		if isWell || replaces {
			delete(all, seatOf(p).Slot)
		}
	}
	return all
}

// whyLeftAlone says why a stranded member is no reason to evict anything, or returns "".
func whyLeftAlone(p mirror.GroupPod, f *fleet) string {
	switch {
	case f.isCutOff():
		return "most nodes are not ready, so the fault may be the control plane's"
	case p.Plan.Size == 1:
		return "no other pod waits for it"
	case objects.Live(p.Pod) && objects.StaysOnLostNode(p.Pod):
		return "it tolerates an unreachable node for ever"
	}
	return ""
}

// watchMembers tells a running gang of the members that it has lost, or may have.
func (c *Controller) watchMembers(g *gang, now time.Time) {
	g.stranded = strandings(g.roster, c.fleet.nodes, g.stranded, now)
	for slot, s := range g.stranded {
		if whyLeftAlone(s.pod, &c.fleet) != "" { // its timeouts begin once that has changed
			g.stranded[slot] = stranding{s.pod, now}
		}
	}
	var message string
	if len(g.stranded) > 0 {
		first := g.stranded[slices.Min(slices.Collect(maps.Keys(g.stranded)))].pod
		next := fmt.Sprintf("that pod is evicted after %v, and the group if the pod is not replaced in as long again", c.BindTimeout)
		if why := whyLeftAlone(first, &c.fleet); why != "" {
			next = "Berth evicts nothing, because " + why
		}
		message = fmt.Sprintf("has the pod %s on the node %s, which is not ready or gone; %s", first.Name, nodeOf(first), next)
	} else if g.vacancies.lapsed {
		message = fmt.Sprintf("runs with %d of its %d pods, as no replacement has come within %v", len(g.seated), g.seated[0].Plan.Size, c.BindTimeout)
	}
	if message != "" {
		g.notices = append(g.notices, notice{events.GroupDegraded, fmt.Sprintf("the group %s%s %s", g.Name, attempt(g.history.attempts), message), podsIn(g.seated)})
	}
}

func (c *Controller) strandedStep(g *gang, now time.Time) step {
	if len(g.stranded) == 0 || now.Before(g.noEvictionUntil) {
		return nil
	}
	var late []*corev1.Pod
	for _, slot := range slices.Sorted(maps.Keys(g.stranded)) {
		s := g.stranded[slot]
		if whyLeftAlone(s.pod, &c.fleet) != "" {
			continue
		}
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
