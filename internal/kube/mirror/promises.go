package mirror

import (
	"maps"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/internal/kube/objects"
)

// promiseLasts is far longer than a bind takes to show.
const promiseLasts = 5 * time.Second

// kube-scheduler asks about the next pod before the last one shows as bound, and
// never says which node won. So a pod that was let onto nodes with holds counts on
// each of them until it is seen; otherwise a burst would take the held room.
type promises struct {
	mu    sync.Mutex
	byPod map[types.UID]promise
}

type promise struct {
	footprint berth.Resources
	nodes     map[string]bool
	until     time.Time
}

// Promise notes that a pod may be about to land on one of some nodes.
func (m *Mirror) Promise(object *corev1.Pod, nodes []string) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	held := map[string]bool{}
	if _, seated := m.seatOf(object); !seated {
		for _, name := range nodes {
			if n := m.nodes[name]; n != nil && len(n.held) > 0 {
				held[name] = true
			}
		}
	}
	m.promises.mu.Lock()
	defer m.promises.mu.Unlock()
	if delete(m.promises.byPod, object.UID); len(held) == 0 {
		return
	}
	if m.promises.byPod == nil {
		m.promises.byPod = map[types.UID]promise{}
	}
	m.promises.byPod[object.UID] = promise{objects.Footprint(object), held, time.Now().Add(promiseLasts)}
}

// A newcomer is a pod, and the others that may be about to land.
type newcomer struct {
	footprint berth.Resources
	others    []promise
}

func (m *Mirror) besideHolds(object *corev1.Pod) newcomer {
	c, now := newcomer{footprint: objects.Footprint(object)}, time.Now()
	m.promises.mu.Lock()
	defer m.promises.mu.Unlock()
	maps.DeleteFunc(m.promises.byPod, func(_ types.UID, p promise) bool { return now.After(p.until) })
	for uid, promised := range m.promises.byPod {
		if p := m.pods[uid]; uid != object.UID && p != nil && p.Spec.NodeName == "" {
			c.others = append(c.others, promised)
		}
	}
	return c
}

func (c newcomer) fits(name string, n *node) bool {
	coming := maps.Clone(c.footprint)
	for _, other := range c.others {
		if other.nodes[name] {
			add(coming, other.footprint)
		}
	}
	return !n.lacks(c.footprint, coming)
}
