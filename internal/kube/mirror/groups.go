package mirror

import (
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/engine"
	"github.com/berth-scheduler/berth/internal/kube/objects"
)

type group struct {
	name types.NamespacedName
	pods map[*pod]struct{}
	// carriers has the pods that carry a plan which seats other pods too.
	carriers  map[*pod]struct{}
	vacancies map[int]vacancy // by slot
}

// inGroup is also true of a gated pod that names no group, so that the controller can tell it so.
func inGroup(object *corev1.Pod) bool {
	return object.Labels[objects.GroupLabel] != "" || objects.Gated(object)
}

func (m *Mirror) joinGroup(p *pod) {
	if !inGroup(p.Pod) {
		return
	}
	name := types.NamespacedName{Namespace: p.Namespace, Name: p.Labels[objects.GroupLabel]}
	if m.groups[name] == nil {
		m.groups[name] = &group{name, map[*pod]struct{}{}, map[*pod]struct{}{}, map[int]vacancy{}}
	}
	p.group = m.groups[name]
	p.group.pods[p] = struct{}{}
}

func (m *Mirror) leaveGroup(p *pod) {
	g := p.group
	if g == nil {
		return
	}
	p.group = nil
	delete(g.pods, p)
	if len(g.pods) == 0 {
		delete(m.groups, g.name)
	}
	m.replan(g, p, objects.Plan{})
	m.noteChange()
}

// replan brings the holds in line with the plan that a pod now gives its group.
func (m *Mirror) replan(g *group, p *pod, plan objects.Plan) {
	_, wasCarrier := g.carriers[p]
	switch {
	case len(plan.Seats) > 1:
		g.carriers[p] = struct{}{}
	case wasCarrier:
		delete(g.carriers, p)
	default:
		return
	}
	for member := range g.pods {
		m.rebook(member, m.bookingOf(member))
	}
}

// planner returns the pod whose plan seats this one, or nil. A pod's own plan comes first.
func (p *pod) planner() (planner *pod) {
	if p.group == nil {
		return nil
	}
	if len(p.plan.Seats) > 0 {
		return p
	}
	for carrier := range p.group.carriers {
		// If two plans seat one pod, every replica must follow the same plan.
		if _, seats := carrier.plan.Seats[p.UID]; seats && (planner == nil || carrier.UID < planner.UID) {
			planner = carrier
		}
	}
	return planner
}

func (p *pod) seat() (objects.Seat, bool) {
	if planner := p.planner(); planner != nil {
		return planner.plan.Seats[p.UID], true
	}
	return objects.Seat{}, false
}

// A Group is the pods of one name in a namespace, at one moment.
type Group struct {
	types.NamespacedName
	Pods []GroupPod
	// Broken, if not nil, says which hold can no longer be honoured.
	Broken error
}

// A GroupPod is a pod with the plan that seats it, if one does.
type GroupPod struct {
	*corev1.Pod
	Plan objects.Plan
	// Planner is the pod that carries the plan; nil if there is none.
	Planner *corev1.Pod
}

// Unsettled returns the groups that have a live pod without a node.
func (m *Mirror) Unsettled() (groups []Group) {
	m.changing.Lock() // the scheduler must have every hold that is shown
	defer m.changing.Unlock()
	m.mu.RLock()
	defer m.mu.RUnlock()
	for _, g := range m.groups {
		if !g.unsettled() {
			continue
		}
		snapshot := Group{NamespacedName: g.name, Broken: m.brokenHold(g, nil)}
		for p := range g.pods {
			member := GroupPod{Pod: p.Pod}
			if planner := p.planner(); planner != nil {
				member.Plan, member.Planner = planner.plan, planner.Pod
			}
			snapshot.Pods = append(snapshot.Pods, member)
		}
		groups = append(groups, snapshot)
	}
	return groups
}

func (g *group) unsettled() bool {
	for p := range g.pods {
		if p.Spec.NodeName == "" && objects.Live(p.Pod) {
			return true
		}
	}
	return false
}

// brokenHold names the first node, in the order of names, that cannot honour a hold of the group.
// It takes the reservations of some requests to be gone.
func (m *Mirror) brokenHold(g *group, without []string) error {
	holds := map[string][]*berth.Reservation{}
	for p := range g.pods {
		if p.booking != nil && isHold(p.booking) {
			holds[nodeOf(p.booking)] = append(holds[nodeOf(p.booking)], p.booking)
		}
	}
	nodes := slices.Sorted(maps.Keys(holds))
	// This is safe under mu. Room calls a plugin only if a lease ends, and the mirror makes no leases.
	rooms, _ := m.scheduler.Room(nodes, engine.Overlay{Without: without}) // only With can be invalid
	for _, name := range nodes {
		room, exists := rooms[name]
		if !exists {
			return fmt.Errorf("the node %s is gone", name)
		}
		for _, stock := range room.Resources {
			needs := func(r *berth.Reservation) bool { return r.Request.Demand[stock.Resource].Milli() > 0 }
			if stock.Overbooked.Milli() > 0 && slices.ContainsFunc(holds[name], needs) {
				return fmt.Errorf("the room held on %s has been taken", name)
			}
		}
	}
	return nil
}
