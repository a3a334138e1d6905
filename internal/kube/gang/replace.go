package gang

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-scheduler/berth/internal/kube/mirror"
	"github.com/berth-scheduler/berth/internal/kube/objects"
)

// replacements gives the waiting pods of a running group its vacant slots. A pod
// that is at fault is refused alone, and is no reason to evict the others.
func (c *Controller) replacements(ctx context.Context, r *roster) (orders []*order) {
	size := r.peers[0].Plan.Size
	var sound []objects.Member
	for _, m := range r.waiting {
		err := c.checkShapes(ctx, []objects.Member{m})
		if m.Size != size {
			err = fmt.Errorf("it runs with %d pods, and this one gives the size %d", size, m.Size)
		}
		if err != nil {
			c.refuse(r, err, m)
		} else {
			sound = append(sound, m)
		}
	}
	bySlot, spare := fillSlots(r, size, sound)
	c.tellFull(r, size, spare...)

	bySlice := map[int][]int{} // the slots to fill in slices that have no member left
	for _, slot := range slices.Sorted(maps.Keys(bySlot)) {
		m := bySlot[slot]
		r.replacing = append(r.replacing, m)
		mates := sliceMates(r.seated, slot, m.Topology.SliceSize)
		if mates == nil {
			mates = sliceMates(r.peers, slot, m.Topology.SliceSize)
		}
		if m.Topology.SliceSize > 1 && len(mates) == 0 {
			bySlice[slot/m.Topology.SliceSize] = append(bySlice[slot/m.Topology.SliceSize], slot)
			continue
		}
		o := newOrder(r, []objects.Member{m}, []int{slot})
		delete(o.request.Spec, objects.TopologyKey)
		o.domains = c.domainsOf(m, r.seated, mates)
		orders = append(orders, o)
	}
	for _, slots := range bySlice {
		if o := c.wholeSlice(ctx, r, bySlot, slots); o != nil {
			orders = append(orders, o)
		}
	}
	return orders
}

func (c *Controller) wholeSlice(ctx context.Context, r *roster, bySlot map[int]objects.Member, slots []int) *order {
	var members []objects.Member
	for _, slot := range slots {
		members = append(members, bySlot[slot])
	}
	topology := members[0].Topology
	if err := c.checkShapes(ctx, members); err != nil {
		c.refuse(r, err, members...)
		return nil
	}
	if len(members) < topology.SliceSize {
		c.tellIncomplete(members, fmt.Sprintf("a slice of the group %s has %d of its %d pods", r.Name, len(members), topology.SliceSize))
		return nil
	}
	o := newOrder(r, members, slots)
	o.request.Spec[objects.TopologyKey] = objects.Spell(objects.Topology{Mode: modeRequired, Level: topology.SliceLevel})
	o.domains = c.domainsOf(members[0], r.seated, nil)
	return o
}

func sliceMates(peers []mirror.GroupPod, slot, sliceSize int) (mates []mirror.GroupPod) {
	for _, p := range peers {
		if sliceSize > 1 && seatOf(p).Slot/sliceSize == slot/sliceSize {
			mates = append(mates, p)
		}
	}
	return mates
}

// fillSlots gives a pod the slot of the one with its index, which lies as far from a
// peer of the same Job as their indexes do. The others take the lowest that are vacant.
func fillSlots(r *roster, size int, members []objects.Member) (bySlot map[int]objects.Member, spare []objects.Member) {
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
			spare = append(spare, m)
		}
	}
	for _, slot := range slices.Sorted(maps.Keys(vacant)) {
		if len(spare) > 0 {
			bySlot[slot], spare = spare[0], spare[1:]
		}
	}
	return bySlot, spare
}
