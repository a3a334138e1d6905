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

// A roster is a group's pods, listed by how far they have got. Each list is sorted by comparePods.
type roster struct {
	mirror.Group
	// seated are the live pods that a plan has given a node.
	seated []mirror.GroupPod
	// peers are the seated pods, followed by the succeeded pods of each Job that still has a pod waiting.
	peers []mirror.GroupPod
	// waiting are the pods that have no seat, and no gate but Berth's.
	waiting []objects.Member
}

// newRoster also returns a notice for each gated pod whose labels or annotations cannot be read.
func newRoster(group mirror.Group, defaultProfile string) (r *roster, unreadable []notice) {
	r = &roster{Group: group}
	slices.SortFunc(r.Pods, func(a, b mirror.GroupPod) int { return comparePods(a.Pod, b.Pod) })
	hasWaiting := map[types.UID]bool{} // by owner
	for _, p := range r.Pods {
		switch {
		case !objects.Live(p.Pod):
		case p.Planner != nil:
			r.seated = append(r.seated, p)
		case objects.Gated(p.Pod):
			m, err := objects.ReadMember(p.Pod, defaultProfile)
			if err != nil {
				unreadable = append(unreadable, notice{events.BadAnnotation, err.Error(), []*corev1.Pod{p.Pod}})
			} else if len(p.Spec.SchedulingGates) == 1 {
				r.waiting = append(r.waiting, m)
				hasWaiting[objects.Owner(p.Pod).UID] = true
			}
		}
	}
	r.peers = slices.Clone(r.seated)
	for _, p := range r.Pods {
		if owner := objects.Owner(p.Pod).UID; p.Planner != nil && p.Status.Phase == corev1.PodSucceeded && owner != "" && hasWaiting[owner] {
			r.peers = append(r.peers, p)
		}
	}
	return r, unreadable
}

// comparePods sorts by Job, then completion index, then name.
func comparePods(a, b *corev1.Pod) int {
	first, _ := objects.Index(a)
	second, _ := objects.Index(b)
	return cmp.Or(compareNames(objects.Owner(a).Name, objects.Owner(b).Name), cmp.Compare(first, second), compareNames(a.Name, b.Name))
}

// compareNames puts "worker-2" before "worker-10".
func compareNames(a, b string) int { return cmp.Or(cmp.Compare(len(a), len(b)), cmp.Compare(a, b)) }

func seatOf(p mirror.GroupPod) objects.Seat { return p.Plan.Seats[p.UID] }

func podsOf(members []objects.Member) []*corev1.Pod {
	pods := make([]*corev1.Pod, len(members))
	for i, m := range members {
		pods[i] = m.Pod
	}
	return pods
}
