package mirror

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/internal/kube/objects"
)

type group struct {
	name types.NamespacedName
	pods map[*pod]struct{}
	// anchors carry a plan that seats others too.
	anchors   map[*pod]struct{}
	vacancies map[int]vacancy // by slot
}

// inGroup takes in a gated pod that names no group, so that it can be told so.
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
	if delete(g.pods, p); len(g.pods) == 0 {
		delete(m.groups, g.name)
	}
	m.replan(g, p, objects.Plan{})
	m.noteChange()
}

// replan brings the holds in line with the plan that a pod now gives its group.
func (m *Mirror) replan(g *group, p *pod, plan objects.Plan) {
	if _, anchored := g.anchors[p]; len(plan.Seats) > 1 {
		g.anchors[p] = struct{}{}
	} else if delete(g.anchors, p); !anchored {
		return
	}
	for member := range g.pods {
		m.rebook(member, m.bookingOf(member))
	}
}

// planner is the pod whose plan seats this one: itself if it can be, or nil.
func (p *pod) planner() (planner *pod) {
	if p.group == nil {
		return nil
	}
	if len(p.plan.Seats) > 0 {
		return p
	}
	for anchor := range p.group.anchors {
		// Should two plans seat one pod, every replica must follow the same.
		if _, seats := anchor.plan.Seats[p.UID]; seats && (planner == nil || anchor.UID < planner.UID) {
			planner = anchor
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
	m.mu.RLock()
	defer m.mu.RUnlock()
	for _, g := range m.groups {
		if !g.unsettled() {
			continue
		}
		snapshot := Group{NamespacedName: g.name, Broken: m.brokenHold(g)}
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
func (m *Mirror) brokenHold(g *group) (err error) {
	first := ""
	for p := range g.pods {
		b := p.booking
		if b == nil || !b.held || err != nil && b.node >= first {
			continue
		}
		if n := m.nodes[b.node]; n.object == nil {
			first, err = b.node, fmt.Errorf("the node %s is gone", b.node)
		} else if n.lacks(b.footprint, nil) {
			first, err = b.node, fmt.Errorf("the room held on %s has been taken", b.node)
		}
	}
	return err
}

// lacks reports whether, with so much more taken, the node is short of a resource that a footprint names.
func (n *node) lacks(footprint, more berth.Resources) bool {
	for resource := range footprint {
		if n.free(resource) < more[resource].Milli() {
			return true
		}
	}
	return false
}
