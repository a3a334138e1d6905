package gang

import (
	"cmp"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/abi"
	"github.com/berth-scheduler/berth/engine"
	"github.com/berth-scheduler/berth/internal/kube/mirror"
	"github.com/berth-scheduler/berth/internal/kube/objects"
	"github.com/berth-scheduler/berth/internal/kube/rules"
)

// vacancies keep the room of a running gang's lost members, until their replacements come or the bind timeout passes.
type vacancies struct {
	// lastBound has the bound pods as of the last reading, by slot.
	lastBound map[int]mirror.GroupPod
	bySlot    map[int]vacancy
	// lapsed is set if the last reading gave up a vacancy because no replacement came.
	lapsed bool
}

type vacancy struct {
	mirror.GroupPod
	since time.Time
}

func (v *vacancies) follow(r *roster, now time.Time, keptFor time.Duration) {
	next := vacancies{lastBound: map[int]mirror.GroupPod{}, bySlot: map[int]vacancy{}}
	if len(r.seated) > 0 {
		maps.Copy(next.bySlot, v.bySlot)
		for slot, p := range v.lastBound {
			next.bySlot[slot] = vacancy{p, now}
		}
	}
	for _, p := range r.Pods {
		if lost, vacant := next.bySlot[seatOf(p).Slot]; vacant && p.Planner != nil && (!objects.Ended(p.Pod) || hasSucceeded(p) && p.UID == lost.UID) {
			delete(next.bySlot, seatOf(p).Slot)
		}
	}
	for _, p := range slices.Concat(r.stopping, r.seated) {
		if !isUnbound(p) {
			next.lastBound[seatOf(p).Slot] = p
		}
	}
	before := len(next.bySlot)
	maps.DeleteFunc(next.bySlot, func(_ int, v vacancy) bool { return now.Sub(v.since) > keptFor })
	next.lapsed = len(next.bySlot) < before
	*v = next
}

// A booking is the one reservation that stands for all of a gang's room.
type booking struct {
	berth.Request
	placements []berth.Placement
	// missing counts the members that are on nodes that have gone, and the replacements that wait.
	missing int
	pods    []mirror.GroupPod
}

// takingRoom returns the pods whose room is the gang's, and how many more are on nodes that have gone.
// A pod that cannot stop because its node is unreachable is left out, or the gang could never start again.
func (g *gang) takingRoom(nodes map[string]*corev1.Node) (pods []mirror.GroupPod, lost int) {
	others := slices.Clone(g.stopping)
	for slot, v := range g.vacancies.bySlot {
		if _, replaced := g.replacements[slot]; !replaced {
			others = append(others, v.GroupPod)
		}
	}
	pods = slices.DeleteFunc(slices.Clone(g.seated), func(p mirror.GroupPod) bool { return nodes[nodeOf(p)] == nil })
	lost = len(g.seated) - len(pods)
	pods = append(pods, slices.DeleteFunc(others, func(p mirror.GroupPod) bool { return !isReachable(nodes[nodeOf(p)]) })...)
	slices.SortStableFunc(pods, func(a, b mirror.GroupPod) int { return cmp.Compare(seatOf(a).Slot, seatOf(b).Slot) })
	return pods, lost
}

func isReachable(node *corev1.Node) bool { return node != nil && !objects.NotReady(node) }

// book returns nil if the gang takes no room. Where the pods of a role have come to differ, as by a resize, each counts as the largest.
func (g *gang) book(nodes map[string]*corev1.Node, neighbours *rules.Neighbours, defaultProfile string) *booking {
	pods, lost := g.takingRoom(nodes)
	if len(pods) == 0 {
		return nil
	}
	all := podsIn(pods)
	for _, slot := range slices.Sorted(maps.Keys(g.replacements)) {
		all = append(all, g.replacements[slot].Pod)
	}
	b := &booking{Request: baseRequest(g.id, all), missing: lost + len(g.replacements), pods: pods}
	b.Profile, b.NeverPreempts = objects.ProfileOf(all[0], defaultProfile), false

	byRole := map[string][]*corev1.Pod{}
	for _, pod := range all {
		byRole[objects.RoleOf(pod)] = append(byRole[objects.RoleOf(pod)], pod)
	}
	if len(byRole) == 1 || len(byRole) > abi.MaxRoles {
		b.Count, b.Demand, b.Labels = len(all), largestFootprint(all), labelsOf(all, neighbours)
	} else {
		for _, name := range slices.Sorted(maps.Keys(byRole)) {
			own := byRole[name]
			b.Roles = append(b.Roles, engine.Role{Name: name, Count: len(own), Demand: largestFootprint(own), Labels: labelsOf(own, neighbours)})
		}
	}
	index := map[[2]string]int{}
	for _, p := range pods {
		on := [2]string{nodeOf(p), b.roleOf(p.Pod)}
		if _, listed := index[on]; !listed {
			index[on], b.placements = len(b.placements), append(b.placements, berth.Placement{Candidate: on[0], Role: on[1]})
		}
		b.placements[index[on]].Count++
	}
	return b
}

func (b *booking) dropLabels() {
	b.Labels = nil
	for i := range b.Roles {
		b.Roles[i].Labels = nil
	}
}

func (b *booking) roleOf(pod *corev1.Pod) string {
	if b.Roles == nil {
		return ""
	}
	return objects.RoleOf(pod)
}

func largestFootprint(pods []*corev1.Pod) berth.Resources {
	largest := berth.Resources{}
	for _, pod := range pods {
		for resource, amount := range objects.Footprint(pod) {
			largest[resource] = berth.Milli(max(largest[resource].Milli(), amount.Milli()))
		}
	}
	return largest
}

// growing returns a request that adds some replacements to the booking. They are all of one role.
func (b *booking) growing(replacements *request, remaining time.Duration) berth.Request {
	r := b.Request
	r.Count, r.Spec, r.Estimate = len(replacements.members), replacements.Spec, berth.Duration(max(remaining, 0))
	for _, role := range b.Roles {
		if role.Name == b.roleOf(replacements.members[0].Pod) {
			role.Count = len(replacements.members)
			r.Count, r.Roles = 0, []engine.Role{role}
		}
	}
	return r
}
