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
	plan, promise objects.Plan       // those that it carries
	group         *group             // nil for an ordinary pod
	booking       *berth.Reservation // nil if it takes no room
}

// PutPod adds a pod, or brings it up to date. An earlier pod of the same name must have been removed.
func (m *Mirror) PutPod(object *corev1.Pod) {
	m.change(func() { m.putPod(object) })
	if object.Spec.NodeName != "" || objects.Ended(object) { // only now does the scheduler know
		m.withWriteLock(func() { delete(m.arrivals, object.UID) })
	}
}

func (m *Mirror) putPod(object *corev1.Pod) {
	p := m.pods[object.UID]
	if p == nil {
		p = &pod{Pod: new(corev1.Pod)}
		m.pods[object.UID] = p
	}
	before := p.Pod
	m.withdrawNomination(p)
	p.Pod = object
	if name := object.Status.NominatedNodeName; name != "" && object.Spec.NodeName == "" && objects.Live(object) {
		m.node(name).nominated[p] = struct{}{}
		m.noteNode(name)
	}
	replanned := before.Annotations[objects.PlanAnnotation] != object.Annotations[objects.PlanAnnotation]
	if replanned {
		p.plan, _ = objects.ReadPlan(object) // the leader tells the pod if its plan is faulty
	}
	if before.Annotations[objects.PromiseAnnotation] != object.Annotations[objects.PromiseAnnotation] {
		p.promise, _ = objects.ReadPromise(object) // the leader removes one that is faulty
	}
	regrouped := groupOf(before) != groupOf(object)
	if regrouped {
		m.leaveGroup(p)
		m.joinGroup(p)
	}
	if p.group != nil {
		if replanned || regrouped {
			m.replan(p.group, p, p.plan)
		}
		m.repromise(p.group, p, p.promise)
		m.noteGroup(p.group.name)
	}
	if p.booking != nil && (replanned || regrouped) { // it may have become an ordinary pod, or ceased to be one
		m.noteNode(nodeOf(p.booking))
	}
	m.rebook(p, m.bookingOf(p))
}

// RemovePod removes a pod.
func (m *Mirror) RemovePod(object *corev1.Pod) {
	m.change(func() {
		if p := m.pods[object.UID]; p != nil {
			delete(m.pods, object.UID)
			m.withdrawNomination(p)
			m.leaveGroup(p)
			m.rebook(p, nil)
		}
	})
}

func (m *Mirror) withdrawNomination(p *pod) {
	name := p.Status.NominatedNodeName
	if n := m.nodes[name]; n != nil {
		delete(n.nominated, p)
		m.noteNode(name)
		m.forgetIfUnused(name)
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

// heardFromQueue is no profile's name. Stateful plugins hear of a gang from the queue, and must not hear of its pods again.
const heardFromQueue = "(in a gang)"

// bookingOf returns the reservation that a pod should have, or nil.
func (m *Mirror) bookingOf(p *pod) *berth.Reservation {
	node := p.Spec.NodeName
	seat, seated := p.seat()
	if seated && node == "" && objects.Live(p.Pod) {
		node = seat.Node
	}
	if node == "" || objects.Ended(p.Pod) {
		return nil
	}
	r := reservationOn(objects.Identity(p.Pod, m.profiles.Pods), objects.Footprint(p.Pod), node)
	if seated {
		r.Request.Profile = heardFromQueue
	}
	r.Outside = p.Spec.NodeName != ""
	return &r
}

func (m *Mirror) rebook(p *pod, next *berth.Reservation) {
	before := p.booking
	if before != nil && next != nil && nodeOf(before) == nodeOf(next) && before.Outside == next.Outside && before.Request.Profile == next.Request.Profile &&
		maps.Equal(before.Request.Demand, next.Request.Demand) && maps.Equal(before.Request.Labels, next.Request.Labels) {
		return
	}
	if before != nil {
		m.unbook(before)
		m.noteNode(nodeOf(before))
	}
	p.booking = next
	if next != nil {
		m.book(p, next)
		m.noteNode(nodeOf(next))
	}
}
