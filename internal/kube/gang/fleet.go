package gang

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/engine"
	"github.com/berth-scheduler/berth/internal/kube/mirror"
	"github.com/berth-scheduler/berth/internal/kube/objects"
	"github.com/berth-scheduler/berth/internal/kube/rules"
)

// A fleet gives the queue's engine the nodes, and the pods that are in no gang.
//
// That engine is not the mirror's. The mirror has a reservation for each pod, and only facts. The queue needs one
// for each gang, which it charges and preempts whole, and has it from the moment of its decision.
type fleet struct {
	engine     *engine.Engine
	neighbours *rules.Neighbours
	nodes      map[string]*corev1.Node
	notReady   map[string]bool
	// booked has the pods by their holder, which is a node or a gang, and then by the id of their reservation.
	booked map[holder]map[string]placedPod
}

type holder struct{ node, gang string }

type placedPod struct {
	*corev1.Pod
	node string
}

// The id of a pod's reservation says whether the pod is expected to end. No gang's id has a space.
const (
	servicePrefix = "service "
	podPrefix     = "pod "
)

func newFleet(e *engine.Engine, neighbours *rules.Neighbours) fleet {
	return fleet{e, neighbours, map[string]*corev1.Node{}, map[string]bool{}, map[holder]map[string]placedPod{}}
}

// update takes in the nodes that have changed. If affected is not nil, it also books again the pods that it picks.
func (f *fleet) update(changed map[string]mirror.Node, affected func(*corev1.Pod) bool) {
	for _, name := range slices.Sorted(maps.Keys(changed)) {
		n := changed[name]
		delete(f.notReady, name)
		if n.Object != nil && objects.NotReady(n.Object) {
			f.notReady[name] = true
		}
		switch before := f.nodes[name]; {
		case n.Object == nil:
			delete(f.nodes, name)
			_, _ = f.engine.Remove(name) // it may never have been a candidate
		case before == nil || !objects.SameNode(before, n.Object):
			f.nodes[name] = n.Object
			_ = f.engine.Put(rules.Candidate(n.Object)) // the mirror shows only the nodes that are valid
		}
		pods := make([]placedPod, len(n.Ordinary))
		for i, pod := range n.Ordinary {
			pods[i] = placedPod{pod, name}
		}
		f.set(holder{node: name}, pods)
	}
	if affected == nil {
		return
	}
	for _, pods := range f.booked {
		for id, p := range pods {
			if affected(p.Pod) {
				f.book(id, p)
			}
		}
	}
}

// isCutOff reports whether so many nodes are not ready that they probably just cannot reach the API server.
// The numbers are those at which Kubernetes' own node controller holds back its evictions.
func (f *fleet) isCutOff() bool {
	down := len(f.notReady)
	return down > 0 && down == len(f.nodes) || down > 2 && down*100 >= len(f.nodes)*55
}

// bookApart is for a gang that the queue cannot take. Its pods then count as ordinary ones.
func (f *fleet) bookApart(gang string, members []mirror.GroupPod) {
	pods := make([]placedPod, len(members))
	for i, p := range members {
		pods[i] = placedPod{p.Pod, nodeOf(p)}
	}
	f.set(holder{gang: gang}, pods)
}

func (f *fleet) set(h holder, pods []placedPod) {
	before, after := f.booked[h], make(map[string]placedPod, len(pods))
	slices.SortFunc(pods, func(a, b placedPod) int {
		return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.UID, b.UID))
	})
	for _, p := range pods {
		id := podPrefix
		if objects.IsService(p.Pod) && objects.Live(p.Pod) {
			id = servicePrefix
		}
		id += string(p.UID) + " " + p.node + h.gang
		if old, known := before[id]; !known || old.Pod != p.Pod && !takesTheSame(old.Pod, p.Pod) {
			f.book(id, p)
		}
		after[id] = p
		delete(before, id)
	}
	for id := range before {
		_ = f.engine.Release(id) // it may have gone with its node
	}
	f.booked[h] = after
	if len(after) == 0 {
		delete(f.booked, h)
	}
}

func takesTheSame(a, b *corev1.Pod) bool {
	return maps.Equal(a.Labels, b.Labels) && maps.Equal(objects.Demand(a), objects.Demand(b))
}

// heardFromMirror is no profile's name. Stateful plugins hear of an ordinary pod from the mirror, and must not hear of it again.
const heardFromMirror = "(in no gang)"

func (f *fleet) book(id string, p placedPod) {
	r := berth.Reservation{
		Request:    berth.Request{ID: id, Profile: heardFromMirror, Demand: objects.Footprint(p.Pod), Labels: labelsOf([]*corev1.Pod{p.Pod}, f.neighbours)},
		Placements: []berth.Placement{{Candidate: p.node, Count: 1}}, Outside: true,
	}
	_ = f.engine.Release(id) // it may be new
	if f.engine.Restore(r) != nil {
		node, _ := f.engine.Candidate(p.node)
		_ = f.engine.Restore(mirror.RoomOnly(r, node.Capacity)) // the mirror has logged what is wrong with it
	}
}
