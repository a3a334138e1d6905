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

// arrivalLasts is far longer than it takes for a bind to be seen.
const arrivalLasts = 5 * time.Second

// kube-scheduler asks about the next pod before the last one is seen as bound, and never says which
// node won. So a pod that was let onto nodes with room for gangs is expected on each of them until
// it is seen. Otherwise a burst of pods would take that room.
type arrival struct {
	// request is the id of the pod's reservation, so the arrival stops counting as soon as the scheduler has that.
	request   string
	footprint berth.Resources
	nodes     []string // sorted
	until     time.Time
}

// Expect notes that a pod may be about to land on one of some nodes. It replaces what was expected of the pod before.
func (m *Mirror) Expect(object *corev1.Pod, nodes []string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	now, guarded := time.Now(), m.withRoomForGangs(nodes)
	maps.DeleteFunc(m.arrivals, func(uid types.UID, a arrival) bool { return uid == object.UID || now.After(a.until) })
	if len(guarded) == 0 {
		return
	}
	if _, seated := m.seatOf(object); !seated {
		m.arrivals[object.UID] = arrival{objects.Identity(object, "").ID, objects.Footprint(object), guarded, now.Add(arrivalLasts)}
	}
}

// withRoomForGangs returns, sorted, those of some nodes that have a hold or a promised seat.
func (m *Mirror) withRoomForGangs(nodes []string) (guarded []string) {
	if m.holds+len(m.promised) == 0 {
		return nil
	}
	for _, name := range nodes {
		if n := m.nodes[name]; n != nil && n.holds+len(m.promised[name]) > 0 {
			guarded = append(guarded, name)
		}
	}
	slices.Sort(guarded)
	return slices.Compact(guarded)
}

// expected returns those of some nodes that have room for gangs, and the room that pods may be about to take there.
func (m *Mirror) expected(nodes []string, except ...types.UID) (guarded []string, expected []berth.Reservation) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	now, guarded := time.Now(), m.withRoomForGangs(nodes)
	for uid, a := range m.arrivals {
		if m.pods[uid] != nil && !slices.Contains(except, uid) && now.Before(a.until) {
			expected = append(expected, expectedOn(a.request, a.footprint, slices.DeleteFunc(slices.Clone(guarded), a.omits)...)...)
		}
	}
	return guarded, expected
}

func (a arrival) omits(node string) bool {
	_, found := slices.BinarySearch(a.nodes, node)
	return !found
}
