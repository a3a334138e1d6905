package mirror

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/internal/kube/objects"
)

// A node exists for as long as it has an object or pods are booked on it. Pods may be seen before their node, or after it.
type node struct {
	object   *corev1.Node // nil unless it is a candidate
	bookings map[*berth.Reservation]struct{}
	holds    int // how many of the bookings are holds
}

func (m *Mirror) node(name string) *node {
	if m.nodes[name] == nil {
		m.nodes[name] = &node{bookings: map[*berth.Reservation]struct{}{}}
	}
	return m.nodes[name]
}

// PutNode adds a node, or brings it up to date.
func (m *Mirror) PutNode(object *corev1.Node) {
	m.change(func() {
		n := m.node(object.Name)
		before := n.object
		n.object = object
		if before != nil && sameNode(before, object) {
			return
		}
		c, err := objects.Candidate(object)
		if before != nil && maps.Equal(before.Annotations, object.Annotations) {
			c.Metrics = nil // so that they keep their age
		} else if err != nil {
			m.logger.Warn("a node's metric is left out", "node", object.Name, "error", err)
		}
		if err := c.Validate(); err != nil {
			m.logger.Error("a node cannot be a candidate", "node", object.Name, "error", err)
			m.dropNode(object.Name)
			return
		}
		m.pending.put = []berth.Candidate{c}
		if before == nil {
			m.pending.restore = slices.Collect(maps.Keys(n.bookings))
		}
		m.NoteRoom()
	})
}

func sameNode(a, b *corev1.Node) bool {
	return maps.Equal(a.Labels, b.Labels) && maps.Equal(a.Annotations, b.Annotations) &&
		equality.Semantic.DeepEqual(a.Spec, b.Spec) && equality.Semantic.DeepEqual(a.Status, b.Status)
}

// RemoveNode removes a node.
func (m *Mirror) RemoveNode(object *corev1.Node) {
	m.change(func() {
		m.dropNode(object.Name)
		m.noteChange()
	})
}

func (m *Mirror) dropNode(name string) {
	m.pending.remove = name
	m.node(name).object = nil
	m.forgetIfUnused(name)
}

func (m *Mirror) forgetIfUnused(name string) {
	if n := m.nodes[name]; n.object == nil && len(n.bookings) == 0 {
		delete(m.nodes, name)
	}
}

// Nodes returns every node, by name. They are not to be changed.
func (m *Mirror) Nodes() map[string]*corev1.Node {
	m.mu.RLock()
	defer m.mu.RUnlock()
	all := make(map[string]*corev1.Node, len(m.nodes))
	for name, n := range m.nodes {
		if n.object != nil {
			all[name] = n.object
		}
	}
	return all
}
