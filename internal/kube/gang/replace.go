package gang

import (
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-scheduler/berth/internal/kube/mirror"
	"github.com/berth-scheduler/berth/internal/kube/objects"
	"github.com/berth-scheduler/berth/internal/network"
)

// findReplacements gives the vacant slots of a running group to its waiting pods.
// A faulty pod is refused alone, and is no reason to evict the others.
func (f *findings) findReplacements(r *roster, waiting []objects.Member, env environment) {
	size, roles := r.peers[0].Plan.Size, r.peers[0].Plan.Roles
	var valid, surplus []objects.Member
	for _, m := range waiting {
		err := checkShapes([]objects.Member{m}, env)
		if m.Size != size {
			err = fmt.Errorf("it runs with %d pods, and this one gives the size %d", size, m.Size)
		}
		if err != nil {
			f.refuse(r, err, m)
		} else {
			valid = append(valid, m)
		}
	}
	f.replacements, surplus = fillSlots(r, size, roles, valid)
	f.refuseSurplus(r, size, surplus)

	emptySlices := map[int][]int{} // the slots to fill in each slice that has no member left
	for _, slot := range slices.Sorted(maps.Keys(f.replacements)) {
		m := f.replacements[slot]
		sliceSize := m.Topology.SliceSize
		if roles != nil && slot >= roles[0].Count {
			sliceSize = 0
		}
		mates := sliceMates(r.seated, slot, sliceSize)
		if mates == nil {
			mates = sliceMates(r.peers, slot, sliceSize)
		}
		if sliceSize > 1 && len(mates) == 0 {
			emptySlices[slot/sliceSize] = append(emptySlices[slot/sliceSize], slot)
			continue
		}
		o := newOrder([]objects.Member{m}, []int{slot}, roles)
		o.topology, o.domains = nil, replacementDomains(m.Topology, env.levels[m.Request.Profile], r.seated, mates)
		f.orders = append(f.orders, o)
	}
	for _, slice := range slices.Sorted(maps.Keys(emptySlices)) {
		f.replaceSlice(r, membersIn(f.replacements, emptySlices[slice]), emptySlices[slice], env)
	}
}

// replaceSlice adds one order for a slice that has no member left, once all of its replacements are there.
func (f *findings) replaceSlice(r *roster, members []objects.Member, slots []int, env environment) {
	topology := members[0].Topology
	if err := checkShapes(members, env); err != nil {
		f.refuse(r, err, members...)
		return
	}
	if len(members) < topology.SliceSize {
		f.incomplete(members, env, fmt.Sprintf("a slice of the group %s has %d of its %d pods", r.Name, len(members), topology.SliceSize))
		return
	}
	o := newOrder(members, slots, r.peers[0].Plan.Roles)
	o.topology = &objects.Topology{Mode: network.ModeRequired, Level: topology.SliceLevel}
	o.domains = replacementDomains(topology, env.levels[members[0].Request.Profile], r.seated, nil)
	f.orders = append(f.orders, o)
}

func membersIn(bySlot map[int]objects.Member, slots []int) (members []objects.Member) {
	for _, slot := range slots {
		members = append(members, bySlot[slot])
	}
	return members
}

// sliceMates returns the peers that are in the same slice as a slot.
func sliceMates(peers []mirror.GroupPod, slot, sliceSize int) (mates []mirror.GroupPod) {
	for _, p := range peers {
		if sliceSize > 1 && seatOf(p).Slot/sliceSize == slot/sliceSize {
			mates = append(mates, p)
		}
	}
	return mates
}

// fillSlots gives the gang's vacant slots to members of their roles, and returns the members that are left over.
//
// A pod of an indexed Job takes the slot of the pod that it replaces, which is found from a peer
// of that Job. If the peer has index 0 and slot 4, then index 2 has slot 6. Other pods take the lowest vacant slots,
// those of lost members before those of members that have succeeded.
func fillSlots(r *roster, size int, roles []objects.Role, members []objects.Member) (bySlot map[int]objects.Member, surplus []objects.Member) {
	taken, finished, offsets := map[int]bool{}, map[int]bool{}, map[types.UID]int{}
	for _, p := range r.seated {
		taken[seatOf(p).Slot] = true
	}
	for _, p := range r.peers {
		finished[seatOf(p).Slot] = true // unless it is taken
		if index, ok := objects.Index(p.Pod); ok {
			offsets[objects.Owner(p.Pod).UID] = seatOf(p).Slot - index
		}
	}
	bySlot = map[int]objects.Member{}
	take := func(m objects.Member, from, to int, except map[int]bool) bool {
		first, end := slotsOf(objects.RoleOf(m.Pod), size, roles)
		for slot := max(from, first); slot < min(to, end); slot++ {
			if !taken[slot] && !except[slot] {
				taken[slot], bySlot[slot] = true, m
				return true
			}
		}
		return false
	}
	surplus = slices.DeleteFunc(slices.Clone(members), func(m objects.Member) bool {
		index, indexed := objects.Index(m.Pod)
		offset, known := offsets[objects.Owner(m.Pod).UID]
		return indexed && known && take(m, index+offset, index+offset+1, nil)
	})
	return bySlot, slices.DeleteFunc(surplus, func(m objects.Member) bool { return take(m, 0, size, finished) || take(m, 0, size, nil) })
}

// slotsOf returns a role's first slot, and the one after its last. In a gang without roles, any pod may have any slot.
func slotsOf(name string, size int, roles []objects.Role) (first, end int) {
	if roles == nil {
		return 0, size
	}
	for _, role := range roles {
		if role.Name == name {
			return first, first + role.Count
		}
		first += role.Count
	}
	return 0, 0
}
