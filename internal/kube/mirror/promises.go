package mirror

import (
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/internal/kube/objects"
)

// promiseLasts is far longer than it takes for a bind to be seen.
const promiseLasts = 5 * time.Second

// kube-scheduler asks about the next pod before the last one is seen as bound, and
// never says which node won. So a pod that was let onto nodes with holds is expected on
// each of them until it is seen. Otherwise a burst of pods would take the held room.
type promise struct {
	// request is the id of the pod's reservation, so the promise stops counting as soon as the scheduler has that.
	request   string
	footprint berth.Resources
	nodes     []string // sorted
	until     time.Time
}

// Promise notes that a pod may be about to land on one of some nodes. It replaces the pod's earlier promise.
func (m *Mirror) Promise(object *corev1.Pod, nodes []string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	now, held := time.Now(), m.withHolds(nodes)
	maps.DeleteFunc(m.promises, func(uid types.UID, p promise) bool { return uid == object.UID || now.After(p.until) })
	if len(held) == 0 {
		return
	}
	if _, seated := m.seatOf(object); !seated {
		m.promises[object.UID] = promise{objects.Identity(object, "").ID, objects.Footprint(object), held, now.Add(promiseLasts)}
	}
}

// withHolds returns, sorted, those of some nodes that have a hold.
func (m *Mirror) withHolds(nodes []string) (held []string) {
	for _, name := range nodes {
		if n := m.nodes[name]; n != nil && n.holds > 0 {
			held = append(held, name)
		}
	}
	slices.Sort(held)
	return slices.Compact(held)
}

// promised returns those of some nodes that have holds, and the room that pods may be about to take there.
func (m *Mirror) promised(nodes []string, except ...types.UID) (held []string, expected []berth.Reservation) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	now, held := time.Now(), m.withHolds(nodes)
	for uid, p := range m.promises {
		if m.pods[uid] != nil && !slices.Contains(except, uid) && now.Before(p.until) {
			expected = append(expected, expectedOn(p.request, p.footprint, slices.DeleteFunc(slices.Clone(held), p.omits)...)...)
		}
	}
	return held, expected
}

func (p promise) omits(node string) bool {
	_, found := slices.BinarySearch(p.nodes, node)
	return !found
}
