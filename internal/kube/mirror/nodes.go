package mirror

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/internal/kube/objects"
)

// A node exists for as long as it has an object or pods are booked on it. Pods may be seen before their node, or after it.
type node struct {
	object   *corev1.Node // nil unless it is a candidate
	bookings map[*berth.Reservation]*pod
	holds    int // how many of the bookings are holds
	// nominated has the pods that have preempted others here, and wait for those to go.
	nominated map[*pod]struct{}
}

func (m *Mirror) node(name string) *node {
	if m.nodes[name] == nil {
		m.nodes[name] = &node{bookings: map[*berth.Reservation]*pod{}, nominated: map[*pod]struct{}{}}
	}
	return m.nodes[name]
}

// PutNode adds a node, or brings it up to date.
func (m *Mirror) PutNode(object *corev1.Node) {
	m.change(func() {
		n := m.node(object.Name)
		before := n.object
		n.object = object
		if before != nil && objects.SameNode(before, object) {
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
		m.noteNodeAndItsGroups(object.Name)
	})
}

// RemoveNode removes a node.
func (m *Mirror) RemoveNode(object *corev1.Node) {
	m.change(func() { m.dropNode(object.Name) })
}

func (m *Mirror) dropNode(name string) {
	m.pending.remove = name
	m.node(name).object = nil
	m.noteNodeAndItsGroups(name)
	m.forgetIfUnused(name)
}

func (m *Mirror) forgetIfUnused(name string) {
	if n := m.nodes[name]; n.object == nil && len(n.bookings)+len(n.nominated) == 0 {
		delete(m.nodes, name)
	}
}
