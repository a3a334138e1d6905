package gang

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-scheduler/berth/internal/kube/events"
	"github.com/berth-scheduler/berth/internal/kube/mirror"
	"github.com/berth-scheduler/berth/internal/kube/objects"
)

// A roster sorts a group's pods by how far they have got. Each list is in the group's order.
type roster struct {
	mirror.Group
	// seated are the live pods that a plan has seated.
	seated []mirror.GroupPod
	// peers are the seated, and those that have done their part of a Job that still has pods waiting.
	peers []mirror.GroupPod
	// waiting are at Berth's gate and no other, without a seat.
	waiting []objects.Member
	// replacing are those of the waiting that a running group needs.
	replacing []objects.Member
}

func (c *Controller) newRoster(group mirror.Group) *roster {
	r := &roster{Group: group}
	slices.SortFunc(r.Pods, func(a, b mirror.GroupPod) int { return inOrder(a.Pod, b.Pod) })
	owners := map[types.UID]bool{}
	for _, p := range r.Pods {
		switch {
		case !objects.Live(p.Pod):
		case p.Planner != nil:
			r.seated = append(r.seated, p)
		case objects.Gated(p.Pod):
			if m, err := objects.ReadMember(p.Pod, c.Mirror.Profiles().Gangs); err != nil {
				c.Events.Tell(events.BadAnnotation, err.Error(), p.Pod)
			} else if len(p.Spec.SchedulingGates) == 1 {
				r.waiting, owners[objects.Owner(p.Pod).UID] = append(r.waiting, m), true
			}
		}
	}
	r.peers = slices.Clone(r.seated)
	for _, p := range r.Pods {
		if owner := objects.Owner(p.Pod).UID; p.Planner != nil && p.Status.Phase == corev1.PodSucceeded && owner != "" && owners[owner] {
			r.peers = append(r.peers, p)
		}
	}
	return r
}

// inOrder is by Job and completion index, and then by name, with "worker-2" before "worker-10".
func inOrder(a, b *corev1.Pod) int {
	first, _ := objects.Index(a)
	second, _ := objects.Index(b)
	return cmp.Or(byName(objects.Owner(a).Name, objects.Owner(b).Name), cmp.Compare(first, second), byName(a.Name, b.Name))
}

func byName(a, b string) int { return cmp.Or(cmp.Compare(len(a), len(b)), cmp.Compare(a, b)) }

func seatOf(p mirror.GroupPod) objects.Seat { return p.Plan.Seats[p.UID] }

func podsOf(members []objects.Member) []*corev1.Pod {
	pods := make([]*corev1.Pod, len(members))
	for i, m := range members {
		pods[i] = m.Pod
	}
	return pods
}
