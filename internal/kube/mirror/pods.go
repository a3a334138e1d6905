package mirror

import (
	"maps"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-scheduler/berth/internal/kube/objects"
)

type pod struct {
	*corev1.Pod
	plan    objects.Plan // that it carries
	group   *group       // nil for an ordinary pod
	booking *booking     // nil if it takes no room
}

// PutPod adds a pod, or brings it up to date.
func (m *Mirror) PutPod(object *corev1.Pod) {
	m.mu.Lock()
	defer m.mu.Unlock()
	p := m.pods[object.UID]
	if p == nil {
		p = &pod{Pod: new(corev1.Pod)}
		m.pods[object.UID] = p
	}
	if object.Status.Phase == corev1.PodFailed {
		p.vacate()
	}
	if delete(m.nominated, p); object.Status.NominatedNodeName != "" && object.Spec.NodeName == "" && objects.Live(object) {
		m.nominated[p] = struct{}{}
	}
	replanned := p.Annotations[objects.PlanAnnotation] != object.Annotations[objects.PlanAnnotation]
	regrouped := p.Labels[objects.GroupLabel] != object.Labels[objects.GroupLabel] || inGroup(p.Pod) != inGroup(object)
	if p.Pod = object; replanned {
		p.plan, _ = objects.ReadPlan(object) // the leader tells the pod of a faulty one
	}
	if regrouped {
		m.leaveGroup(p)
		m.joinGroup(p)
	}
	if p.group != nil {
		if replanned || regrouped {
			m.replan(p.group, p, p.plan)
		}
		m.noteChange()
	}
	m.rebook(p, m.bookingOf(p))
}

// RemovePod removes a pod.
func (m *Mirror) RemovePod(object *corev1.Pod) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if p := m.pods[object.UID]; p != nil {
		p.vacate()
		delete(m.pods, object.UID)
		delete(m.nominated, p)
		m.leaveGroup(p)
		m.rebook(p, nil)
	}
}

// Pod returns a pod, which is not to be changed, or nil.
func (m *Mirror) Pod(uid types.UID) *corev1.Pod {
	m.mu.RLock()
	defer m.mu.RUnlock()
	if p := m.pods[uid]; p != nil {
		return p.Pod
	}
	return nil
}

func (m *Mirror) bookingOf(p *pod) *booking {
	b, profile := booking{node: p.Spec.NodeName}, m.profiles.Pods
	if seat, seated := p.seat(); seated {
		if profile = m.profiles.Gangs; b.node == "" && objects.Live(p.Pod) {
			b.node, b.held = seat.Node, true
		}
	}
	if b.node == "" || objects.Ended(p.Pod) {
		return nil
	}
	b.identity, b.footprint = objects.Identity(p.Pod, profile), objects.Footprint(p.Pod)
	return &b
}

func (m *Mirror) rebook(p *pod, next *booking) {
	before := p.booking
	if before != nil && next != nil && before.node == next.node && before.held == next.held &&
		maps.Equal(before.footprint, next.footprint) && maps.Equal(before.identity.Labels, next.identity.Labels) {
		return
	}
	if before != nil {
		m.unbook(before)
		defer m.NoteRoom()
	}
	if p.booking = next; next != nil {
		m.book(next)
	}
}
