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
func findReplacements(r *roster, env environment) (f findings) {
	size := r.peers[0].Plan.Size
	var valid []objects.Member
	for _, m := range r.waiting {
		err := checkShapes([]objects.Member{m}, env.checkClaim)
		if m.Size != size {
			err = fmt.Errorf("it runs with %d pods, and this one gives the size %d", size, m.Size)
		}
		if err != nil {
			f.refuse(r, err, m)
		} else {
			valid = append(valid, m)
		}
	}
	bySlot, surplus := fillSlots(r, size, valid)
	f.refuseSurplus(r, size, surplus)

	emptySlices := map[int][]int{} // the slots to fill in each slice that has no member left
	for _, slot := range slices.Sorted(maps.Keys(bySlot)) {
		m := bySlot[slot]
		f.replacements = append(f.replacements, m)
		mates := sliceMates(r.seated, slot, m.Topology.SliceSize)
		if mates == nil {
			mates = sliceMates(r.peers, slot, m.Topology.SliceSize)
		}
		if m.Topology.SliceSize > 1 && len(mates) == 0 {
			slice := slot / m.Topology.SliceSize
			emptySlices[slice] = append(emptySlices[slice], slot)
			continue
		}
		o := newOrder(r, []objects.Member{m}, []int{slot})
		delete(o.request.Spec, objects.TopologyKey)
		o.domains = replacementDomains(m.Topology, env.levels(m.Request.Profile), r.seated, mates)
		f.orders = append(f.orders, o)
	}
	for _, slice := range slices.Sorted(maps.Keys(emptySlices)) {
		f.replaceSlice(r, membersIn(bySlot, emptySlices[slice]), emptySlices[slice], env)
	}
	return f
}

// replaceSlice adds one order for a slice that has no member left, once all of its replacements are there.
func (f *findings) replaceSlice(r *roster, members []objects.Member, slots []int, env environment) {
	topology := members[0].Topology
	if err := checkShapes(members, env.checkClaim); err != nil {
		f.refuse(r, err, members...)
		return
	}
	if len(members) < topology.SliceSize {
		f.incomplete(members, env.now, fmt.Sprintf("a slice of the group %s has %d of its %d pods", r.Name, len(members), topology.SliceSize))
		return
	}
	o := newOrder(r, members, slots)
	o.request.Spec[objects.TopologyKey] = objects.MustJSON(objects.Topology{Mode: network.ModeRequired, Level: topology.SliceLevel})
	o.domains = replacementDomains(topology, env.levels(o.request.Profile), r.seated, nil)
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

// fillSlots gives the group's vacant slots to members, and returns the members that are left over.
//
// A pod of an indexed Job takes the slot of the pod that it replaces, which is found from a peer
// of that Job. If the peer has index 0 and slot 4, then index 2 has slot 6. Other pods take the lowest vacant slots.
func fillSlots(r *roster, size int, members []objects.Member) (bySlot map[int]objects.Member, surplus []objects.Member) {
	vacant, offsets := map[int]bool{}, map[types.UID]int{}
	for slot := range size {
		vacant[slot] = true
	}
	for _, p := range r.seated {
		delete(vacant, seatOf(p).Slot)
	}
	for _, p := range r.peers {
		if index, ok := objects.Index(p.Pod); ok {
			offsets[objects.Owner(p.Pod).UID] = seatOf(p).Slot - index
		}
	}
	bySlot = map[int]objects.Member{}
	for _, m := range members {
		index, indexed := objects.Index(m.Pod)
		if offset, known := offsets[objects.Owner(m.Pod).UID]; indexed && known && vacant[index+offset] {
			bySlot[index+offset] = m
			delete(vacant, index+offset)
		} else {
			surplus = append(surplus, m)
		}
	}
	for _, slot := range slices.Sorted(maps.Keys(vacant)) {
		if len(surplus) > 0 {
			bySlot[slot], surplus = surplus[0], surplus[1:]
		}
	}
	return bySlot, surplus
}
