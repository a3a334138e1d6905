package mirror

import (
	"maps"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/internal/kube/objects"
)

type pod struct {
	*corev1.Pod
	plan    objects.Plan       // the one that it carries
	group   *group             // nil for an ordinary pod
	booking *berth.Reservation // nil if it takes no room
}

// PutPod adds a pod, or brings it up to date. An earlier pod of the same name must have been removed.
func (m *Mirror) PutPod(object *corev1.Pod) {
	m.change(func() { m.putPod(object) })
	if object.Spec.NodeName != "" || objects.Ended(object) { // only now does the scheduler know
		m.withWriteLock(func() { delete(m.promises, object.UID) })
	}
}

func (m *Mirror) putPod(object *corev1.Pod) {
	p := m.pods[object.UID]
	if p == nil {
		p = &pod{Pod: new(corev1.Pod)}
		m.pods[object.UID] = p
	}
	if object.Status.Phase == corev1.PodFailed {
		p.vacate()
	}
	delete(m.nominated, p)
	if object.Status.NominatedNodeName != "" && object.Spec.NodeName == "" && objects.Live(object) {
		m.nominated[p] = struct{}{}
	}
	replanned := p.Annotations[objects.PlanAnnotation] != object.Annotations[objects.PlanAnnotation]
	regrouped := p.Labels[objects.GroupLabel] != object.Labels[objects.GroupLabel] || inGroup(p.Pod) != inGroup(object)
	p.Pod = object
	if replanned {
		p.plan, _ = objects.ReadPlan(object) // the leader tells the pod if its plan is faulty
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
	m.change(func() {
		if p := m.pods[object.UID]; p != nil {
			p.vacate()
			delete(m.pods, object.UID)
			delete(m.nominated, p)
			m.leaveGroup(p)
			m.rebook(p, nil)
		}
	})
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

// bookingOf returns the reservation that a pod should have, or nil.
func (m *Mirror) bookingOf(p *pod) *berth.Reservation {
	node, profile := p.Spec.NodeName, m.profiles.Pods
	if seat, seated := p.seat(); seated {
		profile = m.profiles.Gangs
		if node == "" && objects.Live(p.Pod) {
			node = seat.Node
		}
	}
	if node == "" || objects.Ended(p.Pod) {
		return nil
	}
	r := reservationOn(objects.Identity(p.Pod, profile), objects.Footprint(p.Pod), node)
	r.Outside = p.Spec.NodeName != ""
	return &r
}

func (m *Mirror) rebook(p *pod, next *berth.Reservation) {
	before := p.booking
	if before != nil && next != nil && nodeOf(before) == nodeOf(next) && before.Outside == next.Outside &&
		maps.Equal(before.Request.Demand, next.Request.Demand) && maps.Equal(before.Request.Labels, next.Request.Labels) {
		return
	}
	if before != nil {
		m.unbook(before)
		m.NoteRoom()
	}
	p.booking = next
	if next != nil {
		m.book(next)
	}
}
