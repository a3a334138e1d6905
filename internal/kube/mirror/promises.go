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
	// request is the id of the pod's reservation, so the promise stops counting as soon as the scheduler has that.
	request   string
	footprint berth.Resources
	nodes     []string // sorted
	until     time.Time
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
	m.promises.byPod[object.UID] = promise{objects.Identity(object, "").ID, objects.Footprint(object), held, time.Now().Add(promiseLasts)}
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

func (m *Mirror) forgetPromise(uid types.UID) {
	m.promises.mu.Lock()
	defer m.promises.mu.Unlock()
	delete(m.promises.byPod, uid)
}

// promisedOn returns the room that all pods except own and the victims may be about to take on some nodes.
func (m *Mirror) promisedOn(nodes []string, own types.UID, victims []types.UID) (expected []berth.Reservation) {
	now := time.Now()
	m.promises.mu.Lock()
	defer m.promises.mu.Unlock()
	maps.DeleteFunc(m.promises.byPod, func(_ types.UID, p promise) bool { return now.After(p.until) })
	for uid, promised := range m.promises.byPod {
		if m.pods[uid] == nil || uid == own || slices.Contains(victims, uid) {
			continue
		}
		on := slices.DeleteFunc(slices.Clone(nodes), func(name string) bool {
			_, promisedThere := slices.BinarySearch(promised.nodes, name)
			return !promisedThere
		})
		if len(on) > 0 {
			expected = append(expected, expectedOn(promised.request, promised.footprint, on...)...)
		}
	}
	return expected
}
