package gang

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-scheduler/berth/internal/kube/events"
	"github.com/berth-scheduler/berth/internal/kube/mirror"
	"github.com/berth-scheduler/berth/internal/kube/objects"
)

// A roster is a gang's pods at one moment, listed by how far they have got. Each list is sorted by comparePods.
type roster struct {
	types.NamespacedName // of its group
	// suffix tells it from the group's other gangs. Its id in the queue is NAMESPACE/GROUP, with /SUFFIX unless that is empty.
	suffix, id string
	families   []string
	Pods       []mirror.GroupPod
	// created is when the oldest of them was, of those that have not ended.
	created time.Time
	// Broken, if not nil, says which hold can no longer be honoured.
	Broken error

	// seated are the live pods that a plan has given a node.
	seated []mirror.GroupPod
	// stopping are the pods that have been deleted, and still take their room.
	stopping []mirror.GroupPod
	// peers are the seated pods, followed by the succeeded pods of each family that still has a pod waiting.
	peers []mirror.GroupPod
	// waiting are the pods that have no seat, and no gate but Berth's.
	waiting []objects.Member
	// unreadable has a notice for each gated pod whose labels or annotations are faulty.
	unreadable []notice
}

func newRoster(group mirror.Group, name string, of *party, defaultProfile string) *roster {
	r := &roster{NamespacedName: group.NamespacedName, suffix: name, id: group.String(), Pods: of.pods, created: oldest(of.pods), Broken: group.Broken[name]}
	if name != "" {
		r.id += "/" + name
	}
	for _, family := range of.families {
		r.families = append(r.families, family.Key)
	}
	slices.SortFunc(r.Pods, func(a, b mirror.GroupPod) int { return comparePods(a.Pod, b.Pod) })
	hasWaiting := map[objects.Family]bool{}
	for _, p := range r.Pods {
		switch {
		case objects.Ended(p.Pod):
		case !objects.Live(p.Pod) && p.Spec.NodeName != "":
			r.stopping = append(r.stopping, p)
		case !objects.Live(p.Pod):
		case p.Planner != nil:
			r.seated = append(r.seated, p)
		default:
			m, err := objects.ReadMember(p.Pod, defaultProfile)
			if err != nil {
				r.unreadable = append(r.unreadable, notice{events.BadAnnotation, err.Error(), []*corev1.Pod{p.Pod}})
			} else if len(p.Spec.SchedulingGates) == 1 {
				r.waiting = append(r.waiting, m)
				hasWaiting[objects.FamilyOf(p.Pod)] = true
			}
		}
	}
	if len(r.seated) > 0 { // a pod of an earlier placement may be stuck on an unreachable node, and says nothing of this one
		r.stopping = slices.DeleteFunc(r.stopping, func(p mirror.GroupPod) bool { return !p.Plan.Started.Equal(r.seated[0].Plan.Started) })
	}
	r.peers = slices.Clone(r.seated)
	for _, p := range r.Pods {
		if family := objects.FamilyOf(p.Pod); hasSucceeded(p) && family.Key != "" && hasWaiting[family] {
			r.peers = append(r.peers, p)
		}
	}
	return r
}

// hasSucceeded is false for a pod that has only stopped politely when it was evicted.
func hasSucceeded(p mirror.GroupPod) bool {
	return p.Planner != nil && p.Status.Phase == corev1.PodSucceeded && p.DeletionTimestamp == nil
}

// unended returns the pods that take room or may yet.
func (r *roster) unended() (pods []*corev1.Pod) {
	for _, p := range r.Pods {
		if !objects.Ended(p.Pod) {
			pods = append(pods, p.Pod)
		}
	}
	return pods
}

// isWhole reports whether each of the gang's slots has a bound pod.
func (r *roster) isWhole() bool {
	return len(r.seated) > 0 && len(r.seated) == r.seated[0].Plan.Size && !slices.ContainsFunc(r.seated, isUnbound)
}

func isUnbound(p mirror.GroupPod) bool { return p.Spec.NodeName == "" }

// markedFor returns the id of the gang that the pods say this one is preempted for, or "".
func (r *roster) markedFor() string {
	for _, p := range slices.Concat(r.seated, r.stopping) {
		if p.Plan.PreemptedBy != "" {
			return p.Plan.PreemptedBy
		}
	}
	return ""
}

// oldest returns when the first of some pods was created, of those that have not ended.
func oldest(pods []mirror.GroupPod) (created time.Time) {
	for _, p := range pods {
		if !objects.Ended(p.Pod) && (created.IsZero() || p.CreationTimestamp.Time.Before(created)) {
			created = p.CreationTimestamp.Time
		}
	}
	return created
}

// comparePods sorts by Job, then completion index, then name.
func comparePods(a, b *corev1.Pod) int {
	if byOwner := compareNames(objects.Owner(a).Name, objects.Owner(b).Name); byOwner != 0 {
		return byOwner
	}
	first, _ := objects.Index(a)
	second, _ := objects.Index(b)
	return cmp.Or(cmp.Compare(first, second), compareNames(a.Name, b.Name))
}

// compareNames puts "worker-2" before "worker-10".
func compareNames(a, b string) int { return cmp.Or(cmp.Compare(len(a), len(b)), cmp.Compare(a, b)) }

func seatOf(p mirror.GroupPod) objects.Seat { return p.Plan.Seats[p.UID] }

// nodeOf is where a pod with a seat takes room.
func nodeOf(p mirror.GroupPod) string { return cmp.Or(p.Spec.NodeName, seatOf(p).Node) }

func podsOf(members []objects.Member) []*corev1.Pod {
	pods := make([]*corev1.Pod, len(members))
	for i, m := range members {
		pods[i] = m.Pod
	}
	return pods
}

func podsIn(list []mirror.GroupPod) []*corev1.Pod {
	pods := make([]*corev1.Pod, len(list))
	for i, p := range list {
		pods[i] = p.Pod
	}
	return pods
}
