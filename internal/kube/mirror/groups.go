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
	carriers map[*pod]struct{}
	// promiseCarriers has the pods that carry a promise. promised has the nodes that those give the group's pods.
	promiseCarriers map[*pod]struct{}
	promised        map[*pod]string
}

// alonePrefix and its own name make the group of a pod that names none. No label can have such a value.
const alonePrefix = "pod:"

// groupOf returns "" for an ordinary pod.
func groupOf(object *corev1.Pod) string {
	name := object.Labels[objects.GroupLabel]
	if name == "" && (objects.Gated(object) || object.Annotations[objects.PlanAnnotation] != "") {
		return alonePrefix + object.Name
	}
	return name
}

func (m *Mirror) joinGroup(p *pod) {
	name := types.NamespacedName{Namespace: p.Namespace, Name: groupOf(p.Pod)}
	if name.Name == "" {
		return
	}
	if m.groups[name] == nil {
		m.groups[name] = &group{name, map[*pod]struct{}{}, map[*pod]struct{}{}, map[*pod]struct{}{}, map[*pod]string{}}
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
	m.repromise(g, p, objects.Plan{})
	m.noteGroup(g.name)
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

// gang tells the gangs of a group apart. It is for a pod that has a seat.
func (p *pod) gang() string { return p.planner().plan.Gang }

// brokenHold names the first node, in the order of names, that cannot honour a hold of one of the group's gangs.
// It takes the reservations of some requests to be gone.
func (m *Mirror) brokenHold(g *group, gang string, without []string) error {
	holds := map[string][]*berth.Reservation{}
	for p := range g.pods {
		if p.booking != nil && isHold(p.booking) && p.gang() == gang {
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
