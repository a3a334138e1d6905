package mirror

import (
	"maps"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/internal/kube/objects"
	"github.com/berth-scheduler/berth/sdk"
)

// A node outlives its object, or comes before it, while pods are booked on it.
type node struct {
	object    *corev1.Node // nil unless it is a candidate
	candidate berth.Candidate
	held      berth.Resources
	bookings  map[*booking]struct{}
}

// A booking is what one pod takes of a node.
type booking struct {
	identity  berth.Request
	node      string
	footprint berth.Resources
	held      bool
}

func (m *Mirror) node(name string) *node {
	if m.nodes[name] == nil {
		m.nodes[name] = &node{bookings: map[*booking]struct{}{}}
	}
	return m.nodes[name]
}

// PutNode adds a node, or brings it up to date.
func (m *Mirror) PutNode(object *corev1.Node) {
	m.mu.Lock()
	defer m.mu.Unlock()
	n := m.node(object.Name)
	before := n.object
	if before != nil && sameNode(before, object) {
		n.object = object
		return
	}
	c, err := objects.Candidate(object)
	fresh := before == nil || !maps.Equal(before.Annotations, object.Annotations)
	if err != nil && fresh {
		m.logger.Warn("a node's metric is left out", "node", object.Name, "error", err)
	}
	if c.Used = n.candidate.Used; !fresh {
		c.Metrics = nil // so that they keep their age
	}
	if err := m.scheduler.Put(c); err != nil {
		m.logger.Error("a node cannot be a candidate", "error", err)
		m.dropNode(object.Name)
		return
	}
	c.Metrics = nil
	n.object, n.candidate = object, c
	if before == nil {
		for b := range n.bookings {
			m.restore(b)
		}
	}
	m.NoteRoom()
}

func sameNode(a, b *corev1.Node) bool {
	return maps.Equal(a.Labels, b.Labels) && maps.Equal(a.Annotations, b.Annotations) &&
		equality.Semantic.DeepEqual(a.Spec, b.Spec) && equality.Semantic.DeepEqual(a.Status, b.Status)
}

// RemoveNode removes a node.
func (m *Mirror) RemoveNode(object *corev1.Node) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.dropNode(object.Name)
	m.noteChange()
}

func (m *Mirror) dropNode(name string) {
	_, _ = m.scheduler.Remove(name) // it may never have been a candidate
	n := m.node(name)
	if n.object = nil; len(n.bookings) == 0 {
		delete(m.nodes, name)
	}
}

func (m *Mirror) book(b *booking) {
	n := m.node(b.node)
	n.bookings[b] = struct{}{}
	if m.recount(n); n.object != nil {
		m.restore(b)
	}
}

func (m *Mirror) unbook(b *booking) {
	n := m.nodes[b.node]
	delete(n.bookings, b)
	_ = m.scheduler.Release(b.identity.ID) // there is none while the node is missing
	if m.recount(n); n.object == nil && len(n.bookings) == 0 {
		delete(m.nodes, b.node)
	}
}

func (m *Mirror) restore(b *booking) {
	r := berth.Reservation{Request: b.identity, Placements: []berth.Placement{{Candidate: b.node, Count: 1}}}
	if b.held {
		r.Request.Demand = b.footprint
	}
	if err := m.scheduler.Restore(r); err != nil {
		m.logger.Warn("plugins will not count a pod among its node's members", "error", err)
	}
}

// recount sums afresh, as a sum that has hit the limit on amounts cannot be taken from.
func (m *Mirror) recount(n *node) {
	used, held := berth.Resources{}, berth.Resources{}
	for b := range n.bookings {
		if b.held {
			add(held, b.footprint)
		} else {
			add(used, b.footprint)
		}
	}
	changed := !maps.Equal(used, n.candidate.Used)
	if n.candidate.Used, n.held = used, held; n.object == nil || !changed {
		return
	}
	if err := m.scheduler.Put(n.candidate); err != nil {
		m.logger.Error("a node's use is out of date", "error", err)
	}
}

func add(sum, amounts berth.Resources) {
	for name, amount := range amounts {
		sum[name] = berth.Milli(sum[name].Milli() + min(amount.Milli(), sdk.MaxMilli-sum[name].Milli()))
	}
}

// free is what neither bound pods nor holds take of a resource, and may be negative.
func (n *node) free(resource string) int64 {
	return max(n.candidate.Capacity[resource].Milli()-n.candidate.Used[resource].Milli(), 0) - n.held[resource].Milli()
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
