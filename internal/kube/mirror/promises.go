package mirror

import (
	"maps"
	"slices"
	"sync"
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
type promises struct {
	mu    sync.Mutex // readers of the mirror write here
	byPod map[types.UID]promise
}

type promise struct {
	// expected has the pod's own id, so it stops counting as soon as the scheduler has the bound pod.
	expected []berth.Reservation
	until    time.Time
}

// Promise notes that a pod may be about to land on one of some nodes.
func (m *Mirror) Promise(object *corev1.Pod, nodes []string) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	var held []string
	if _, seated := m.seatOf(object); !seated {
		held = m.withHolds(nodes)
	}
	m.promises.mu.Lock()
	defer m.promises.mu.Unlock()
	delete(m.promises.byPod, object.UID)
	if len(held) == 0 {
		return
	}
	if m.promises.byPod == nil {
		m.promises.byPod = map[types.UID]promise{}
	}
	m.promises.byPod[object.UID] = promise{expectedOn(objects.Identity(object, "").ID, objects.Footprint(object), held...), time.Now().Add(promiseLasts)}
}

// withHolds returns those of some nodes that have a hold, each once.
func (m *Mirror) withHolds(nodes []string) (held []string) {
	for _, name := range nodes {
		if n := m.nodes[name]; n != nil && n.holds > 0 {
			held = append(held, name)
		}
	}
	slices.Sort(held)
	return slices.Compact(held)
}

// promisedBesides returns the room that pods other than one may be about to take.
func (m *Mirror) promisedBesides(own types.UID, victims []types.UID) (expected []berth.Reservation) {
	now := time.Now()
	m.promises.mu.Lock()
	defer m.promises.mu.Unlock()
	maps.DeleteFunc(m.promises.byPod, func(_ types.UID, p promise) bool { return now.After(p.until) })
	for uid, promised := range m.promises.byPod {
		if p := m.pods[uid]; p != nil && !objects.Ended(p.Pod) && uid != own && !slices.Contains(victims, uid) {
			expected = append(expected, promised.expected...)
		}
	}
	return expected
}
