package gang

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-scheduler/berth/internal/kube/events"
	"github.com/berth-scheduler/berth/internal/kube/objects"
	"github.com/berth-scheduler/berth/internal/kube/rules"
)

// An order is pods that are placed in one decision: a whole gang, a whole slice
// that is replaced, or one replacement.
type order struct {
	members []objects.Member
	slots   []int // one for each member, ascending
	// roles are those of the whole gang, in the order of the slots. Only the first is in slices.
	roles []objects.Role
	// topology is what the picker is asked for. It may be nil.
	topology *objects.Topology
	// domains are where it may go, the closest first.
	domains []domain
}

func newOrder(members []objects.Member, slots []int, roles []objects.Role) *order {
	o := &order{members: members, slots: slots, roles: roles, domains: []domain{{}}}
	if members[0].Request.Spec[objects.TopologyKey] != nil {
		o.topology = &members[0].Topology
	}
	return o
}

// An environment is what findOrders needs to know besides a gang's pods.
type environment struct {
	now      time.Time
	levels   map[string][]string
	queueOf  func(*corev1.Pod) (string, error)
	volumeOf func(claim string) (rules.Volume, error)
	// whyNotCreated says what keeps more pods like one from being created, or returns "".
	whyNotCreated func(objects.Member) string
}

// A notice is an Event that is yet to be sent.
type notice struct {
	reason  events.Reason
	message string
	pods    []*corev1.Pod
}

// findings are what is to be done about a gang's waiting pods.
type findings struct {
	orders []*order
	// notices tell the pods that are in no order why.
	notices []notice
	// replacements are the waiting pods that a running gang needs, by slot, whether or not they are in an order yet.
	replacements map[int]objects.Member
}

// findOrders decides which of a gang's waiting pods are ready to be placed.
func findOrders(r *roster, env environment) (f findings) {
	waiting := f.withQueue(r.waiting, env)
	if len(waiting) == 0 || r.markedFor() != "" && len(r.seated) > 0 {
		return f
	}
	if len(r.seated) > 0 {
		f.findReplacements(r, waiting, env)
		return f
	}
	if err := checkShapes(waiting, env); err != nil {
		f.refuse(r, err, waiting...)
		return f
	}
	size, count := waiting[0].Size, len(waiting)+len(r.peers)
	switch {
	case count < size:
		f.incomplete(waiting, env, fmt.Sprintf("the group %s has %d of its %d pods", r.Name, count, size))
	case sharesARole(waiting) && moreMayFollow(waiting, env.now):
		return f // each of two Jobs may yet become a gang by itself
	case len(waiting) >= size:
		f.orders = []*order{wholeGang(waiting[:size])}
		f.refuseSurplus(r, size, waiting[size:])
	case !moreMayFollow(waiting, env.now):
		f.orders = restOfJob(r, waiting)
	}
	return f
}

// withQueue leaves out the members that have no queue that they may use.
func (f *findings) withQueue(members []objects.Member, env environment) (allowed []objects.Member) {
	for _, m := range members {
		var err error
		if m.Request.Queue, err = env.queueOf(m.Pod); err != nil {
			f.notices = append(f.notices, notice{events.BadAnnotation, err.Error(), []*corev1.Pod{m.Pod}})
		} else {
			allowed = append(allowed, m)
		}
	}
	return allowed
}

// sharesARole reports whether pods of two families have the same role.
func sharesARole(members []objects.Member) bool {
	familyOf := map[string]objects.Family{}
	return slices.ContainsFunc(members, func(m objects.Member) bool {
		role, family := objects.RoleOf(m.Pod), objects.FamilyOf(m.Pod)
		earlier, seen := familyOf[role]
		familyOf[role] = family
		return seen && earlier != family
	})
}

// wholeGang gives the first slots to the largest role, so that its slices begin at slot 0.
func wholeGang(members []objects.Member) *order {
	byRole := map[string][]objects.Member{}
	for _, m := range members {
		byRole[objects.RoleOf(m.Pod)] = append(byRole[objects.RoleOf(m.Pod)], m)
	}
	names := slices.Sorted(maps.Keys(byRole))
	slices.SortStableFunc(names, func(a, b string) int { return len(byRole[b]) - len(byRole[a]) })
	var inOrder []objects.Member
	var roles []objects.Role
	for _, name := range names {
		inOrder, roles = append(inOrder, byRole[name]...), append(roles, objects.Role{Name: name, Count: len(byRole[name])})
	}
	if len(roles) == 1 {
		roles = nil
	}
	slots := make([]int, len(members))
	for i := range slots {
		slots[i] = i
	}
	return newOrder(inOrder, slots, roles)
}

// restOfJob returns the order for a Job of which some pods have succeeded and none runs.
// The waiting pods are placed together, and need not be near where the others ran.
func restOfJob(r *roster, waiting []objects.Member) []*order {
	roles := r.peers[0].Plan.Roles
	bySlot, _ := fillSlots(r, waiting[0].Size, roles, waiting)
	slots := slices.Sorted(maps.Keys(bySlot))
	if len(slots) == 0 {
		return nil
	}
	o := newOrder(membersIn(bySlot, slots), slots, roles)
	if t := o.topology; t != nil && t.SliceSize > 1 && (len(slots)%t.SliceSize != 0 || roles != nil) { // they may not make whole slices
		o.topology = &objects.Topology{Mode: t.Mode, Level: t.Level}
	}
	return []*order{o}
}

func (f *findings) refuse(r *roster, why error, members ...objects.Member) {
	if errors.Is(why, errNotReadYet) {
		return
	}
	f.notices = append(f.notices, notice{events.GroupRefused, fmt.Sprintf("the group %s: %v", r.Name, why), podsOf(members)})
}

func (f *findings) refuseSurplus(r *roster, size int, surplus []objects.Member) {
	if len(surplus) > 0 {
		f.refuse(r, fmt.Errorf("it has reached its size of %d; this pod waits for a member to end", size), surplus...)
	}
}

// incomplete tells the members that pods are missing, unless those may be about to appear.
func (f *findings) incomplete(members []objects.Member, env environment, message string) {
	if moreMayFollow(members, env.now) {
		return
	}
	if why := env.whyNotCreated(members[len(members)-1]); why != "" {
		message += ": " + why
	} else if len(members) == 1 && objects.Owner(members[0].Pod).Kind == "StatefulSet" {
		message += "; a StatefulSet makes the others at once only with podManagementPolicy: Parallel"
	}
	f.notices = append(f.notices, notice{events.GroupIncomplete, message, podsOf(members)})
}

// moreMayFollow reports whether a member is so new that its controller may still be creating pods.
func moreMayFollow(members []objects.Member, now time.Time) bool {
	const creationTime = 3 * time.Second
	return slices.ContainsFunc(members, func(m objects.Member) bool { return now.Sub(m.CreationTimestamp.Time) < creationTime })
}
