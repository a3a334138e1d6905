package mirror

import (
	corev1 "k8s.io/api/core/v1"
	schedulinghelper "k8s.io/component-helpers/scheduling/corev1"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/internal/kube/objects"
	"github.com/berth-scheduler/berth/sdk"
)

// A gang that waits may be promised seats whose room is still in use. The leader writes those on one
// of its pods, so that every replica keeps ordinary pods from taking that room bit by bit as it comes free.

// repromise brings the promised seats in line with a pod that has changed, and with the promise that it now carries.
func (m *Mirror) repromise(g *group, changed *pod, promise objects.Plan) {
	delete(g.promiseCarriers, changed)
	if len(promise.Seats) > 0 && objects.Live(changed.Pod) && objects.Gated(changed.Pod) {
		g.promiseCarriers[changed] = struct{}{}
	}
	for p, name := range g.promised {
		delete(m.promised[name], p)
		if len(m.promised[name]) == 0 {
			delete(m.promised, name)
		}
	}
	clear(g.promised)
	for carrier := range g.promiseCarriers {
		for p := range g.pods {
			seat, promised := carrier.promise.Seats[p.UID]
			if _, twice := g.promised[p]; !promised || twice || !objects.Live(p.Pod) || p.planner() != nil {
				continue
			}
			if m.promised[seat.Node] == nil {
				m.promised[seat.Node] = map[*pod]berth.Resources{}
			}
			g.promised[p], m.promised[seat.Node][p] = seat.Node, objects.Footprint(p.Pod)
		}
	}
}

// promisedBefore returns, for some nodes, the room that is promised to gangs that come before a pod.
// A gang doesn't if the pod could preempt it once it runs, or if the pod is a DaemonSet's, which can go nowhere else.
func (m *Mirror) promisedBefore(object *corev1.Pod, nodes []string) map[string]berth.Resources {
	if len(nodes) == 0 || objects.Owner(object).Kind == "DaemonSet" {
		return nil
	}
	m.mu.RLock()
	defer m.mu.RUnlock()
	room := map[string]berth.Resources{}
	for _, name := range nodes {
		for p, footprint := range m.promised[name] {
			if schedulinghelper.PodPriority(p.Pod) < schedulinghelper.PodPriority(object) {
				continue
			}
			if room[name] == nil {
				room[name] = berth.Resources{}
			}
			for resource, amount := range footprint {
				room[name][resource] = plus(room[name][resource], amount)
			}
		}
	}
	return room
}

// onTopOf adds what is promised to a footprint, in just the resources that the footprint has.
func onTopOf(promised, footprint berth.Resources) berth.Resources {
	both := make(berth.Resources, len(footprint))
	for resource, amount := range footprint {
		both[resource] = plus(amount, promised[resource])
	}
	return both
}

func plus(a, b berth.Amount) berth.Amount {
	return berth.Milli(a.Milli() + min(b.Milli(), sdk.MaxMilli-a.Milli()))
}
