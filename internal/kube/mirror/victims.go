package mirror

import (
	"math"

	"k8s.io/apimachinery/pkg/types"
	schedulinghelper "k8s.io/component-helpers/scheduling/corev1"

	"github.com/berth-scheduler/berth/internal/kube/objects"
)

// Cost returns the highest priority among some victims, and how many pods stop working if they go. A gang stops as a whole.
func (m *Mirror) Cost(victims []types.UID) (priority int32, pods int) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	priority, lost := int32(math.MinInt32), map[*pod]bool{}
	for _, uid := range victims {
		victim := m.pods[uid]
		if victim == nil || lost[victim] || !objects.Live(victim.Pod) {
			continue
		}
		priority, lost[victim] = max(priority, schedulinghelper.PodPriority(victim.Pod)), true
		if victim.planner() == nil {
			continue
		}
		for p := range victim.group.pods {
			if objects.Live(p.Pod) && p.planner() != nil && p.gang() == victim.gang() {
				lost[p] = true
			}
		}
	}
	return priority, len(lost)
}
