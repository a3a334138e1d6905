package gang

import (
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/internal/kube/events"
	"github.com/berth-scheduler/berth/internal/kube/objects"
)

// An order is pods that are placed in one decision: a whole group, a whole slice
// that is replaced, or one replacement.
type order struct {
	*roster
	members []objects.Member
	slots   []int // one for each member
	request berth.Request
	// domains are where it may go, the closest first.
	domains []domain
}

// newOrder makes one request of the members. It keeps only the labels that all of them share.
func newOrder(r *roster, members []objects.Member, slots []int) *order {
	request := members[0].Request
	request.ID, request.Count = r.String(), len(members)
	request.Labels, request.Spec = maps.Clone(request.Labels), maps.Clone(request.Spec)
	for _, m := range members[1:] {
		maps.DeleteFunc(request.Labels, func(key, value string) bool { return m.Request.Labels[key] != value })
	}
	return &order{roster: r, members: members, slots: slots, request: request, domains: []domain{{}}}
}

// An environment is what findOrders needs to know besides a group's pods.
type environment struct {
	now        time.Time
	levels     func(profile string) []string
	checkClaim func(types.NamespacedName) error
}

// A notice is an Event that is yet to be sent.
type notice struct {
	reason  events.Reason
	message string
	pods    []*corev1.Pod
}

// findings are what is to be done about a group's waiting pods.
type findings struct {
	orders []*order
	// notices tell the pods that are in no order why.
	notices []notice
	// replacements are the waiting pods that a running group needs, whether or not they are in an order yet.
	replacements []objects.Member
}

// findOrders decides which of a group's waiting pods are ready to be placed.
func findOrders(r *roster, env environment) (f findings) {
	if len(r.waiting) == 0 {
		return f
	}
	if len(r.seated) > 0 {
		return findReplacements(r, env)
	}
	if err := checkShapes(r.waiting, env.checkClaim); err != nil {
		f.refuse(r, err, r.waiting...)
		return f
	}
	size, count := r.waiting[0].Size, len(r.waiting)+len(r.peers)
	switch {
	case count < size:
		f.incomplete(r.waiting, env.now, fmt.Sprintf("the group %s has %d of its %d pods", r.Name, count, size))
	case len(r.waiting) >= size:
		slots := make([]int, size)
		for i := range slots {
			slots[i] = i
		}
		f.orders = []*order{newOrder(r, r.waiting[:size], slots)}
		f.refuseSurplus(r, size, r.waiting[size:])
	case !moreMayFollow(r.waiting, env.now):
		f.orders = []*order{restOfJob(r, size)}
	}
	return f
}

// restOfJob is the order for a Job of which some pods have succeeded and none runs.
// The waiting pods are placed together, and need not be near where the others ran.
func restOfJob(r *roster, size int) *order {
	bySlot, _ := fillSlots(r, size, r.waiting)
	slots := slices.Sorted(maps.Keys(bySlot))
	o := newOrder(r, membersIn(bySlot, slots), slots)
	if t := o.members[0].Topology; t.SliceSize > 1 && len(slots)%t.SliceSize != 0 { // they don't make whole slices
		o.request.Spec[objects.TopologyKey] = objects.MustJSON(objects.Topology{Mode: t.Mode, Level: t.Level})
	}
	return o
}

func refusal(r *roster, why error, members []objects.Member) notice {
	return notice{events.GroupRefused, fmt.Sprintf("the group %s: %v", r.Name, why), podsOf(members)}
}

func (f *findings) refuse(r *roster, why error, members ...objects.Member) {
	f.notices = append(f.notices, refusal(r, why, members))
}

func (f *findings) refuseSurplus(r *roster, size int, surplus []objects.Member) {
	if len(surplus) > 0 {
		f.refuse(r, fmt.Errorf("it has its %d pods; this one waits for one of them to end", size), surplus...)
	}
}

// incomplete tells the members that pods are missing, unless those may be about to appear.
func (f *findings) incomplete(members []objects.Member, now time.Time, message string) {
	if !moreMayFollow(members, now) {
		f.notices = append(f.notices, notice{events.GroupIncomplete, message, podsOf(members)})
	}
}

// moreMayFollow reports whether a member is so new that its controller may still be creating pods.
func moreMayFollow(members []objects.Member, now time.Time) bool {
	const creationTime = 3 * time.Second
	return slices.ContainsFunc(members, func(m objects.Member) bool { return now.Sub(m.CreationTimestamp.Time) < creationTime })
}
