package mirror

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-scheduler/berth/internal/kube/objects"
)

// Changes shows some nodes and groups as they were at one moment. Nothing in it may be changed.
type Changes struct {
	Nodes  map[string]Node
	Groups []Group
}

// A Node is a node with the pods that take room on it and are in no gang. Some of those may only be nominated.
type Node struct {
	// Object is nil if the node is gone.
	Object   *corev1.Node
	Ordinary []*corev1.Pod
}

// A Group is the pods of one name in a namespace. It has none if the group is gone.
type Group struct {
	types.NamespacedName
	Pods []GroupPod
	// Broken says, by a plan's Gang, which hold can no longer be honoured.
	Broken map[string]error
}

// A GroupPod is a pod with the plan that seats it, if one does.
type GroupPod struct {
	*corev1.Pod
	Plan objects.Plan
	// Planner is the pod that carries the plan; nil if there is none.
	Planner *corev1.Pod
}

// Changes returns the nodes and groups that have changed since the last call, and some more groups. It is for one reader.
func (m *Mirror) Changes(more []types.NamespacedName) Changes {
	m.changing.Lock() // the scheduler must have every hold that is shown
	defer m.changing.Unlock()
	m.mu.Lock()
	nodes, groups := m.changedNodes, m.changedGroups
	m.changedNodes, m.changedGroups = map[string]bool{}, map[types.NamespacedName]bool{}
	m.mu.Unlock()

	m.mu.RLock()
	defer m.mu.RUnlock()
	c := Changes{Nodes: make(map[string]Node, len(nodes))}
	for name := range nodes {
		c.Nodes[name] = m.nodes[name].show()
	}
	for _, name := range more {
		groups[name] = true
	}
	for name := range groups {
		c.Groups = append(c.Groups, m.showGroup(name))
	}
	return c
}

func (n *node) show() (shown Node) {
	if n == nil || n.object == nil {
		return shown
	}
	shown.Object = n.object
	for _, p := range n.bookings {
		if p.planner() == nil {
			shown.Ordinary = append(shown.Ordinary, p.Pod)
		}
	}
	for p := range n.nominated {
		if p.booking == nil {
			shown.Ordinary = append(shown.Ordinary, p.Pod)
		}
	}
	return shown
}

func (m *Mirror) showGroup(name types.NamespacedName) Group {
	shown, g := Group{NamespacedName: name, Broken: map[string]error{}}, m.groups[name]
	if g == nil {
		return shown
	}
	for p := range g.pods {
		member := GroupPod{Pod: p.Pod}
		if planner := p.planner(); planner != nil {
			member.Plan, member.Planner = planner.plan, planner.Pod
		}
		if _, checked := shown.Broken[member.Plan.Gang]; !checked && p.booking != nil && isHold(p.booking) {
			shown.Broken[member.Plan.Gang] = m.brokenHold(g, member.Plan.Gang, nil)
		}
		shown.Pods = append(shown.Pods, member)
	}
	return shown
}

// Changed has a value after a change that may matter to a group.
func (m *Mirror) Changed() <-chan struct{} { return m.changed }

func (m *Mirror) noteNode(name string) {
	m.changedNodes[name] = true
	if len(m.groups) > 0 {
		m.signal()
	}
}

func (m *Mirror) noteNodeAndItsGroups(name string) {
	m.noteNode(name)
	for _, p := range m.nodes[name].bookings {
		if p.group != nil {
			m.noteGroup(p.group.name)
		}
	}
}

func (m *Mirror) noteGroup(name types.NamespacedName) {
	m.changedGroups[name] = true
	m.signal()
}

func (m *Mirror) signal() {
	select {
	case m.changed <- struct{}{}:
	default:
	}
}
