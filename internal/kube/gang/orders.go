package gang

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/internal/kube/events"
	"github.com/berth-scheduler/berth/internal/kube/objects"
)

// An order is members that are placed together: a whole group, a whole slice
// that is replaced, or one replacement.
type order struct {
	*roster
	members []objects.Member
	slots   []int // one for each member
	request berth.Request
	// domains are where it may go, the closest first.
	domains []domain
}

func newOrder(r *roster, members []objects.Member, slots []int) *order {
	request := members[0].Request
	request.ID, request.Count = r.String(), len(members)
	request.Labels, request.Spec = maps.Clone(request.Labels), maps.Clone(request.Spec)
	for _, m := range members[1:] {
		maps.DeleteFunc(request.Labels, func(key, value string) bool { return m.Request.Labels[key] != value })
	}
	return &order{roster: r, members: members, slots: slots, request: request, domains: []domain{{}}}
}

// orders returns what of a group is ready to be placed, and tells the rest why it is not.
func (c *Controller) orders(ctx context.Context, r *roster) []*order {
	if len(r.waiting) == 0 {
		return nil
	}
	if len(r.seated) > 0 {
		return c.replacements(ctx, r)
	}
	if err := c.checkShapes(ctx, r.waiting); err != nil {
		c.refuse(r, err, r.waiting...)
		return nil
	}
	size := r.waiting[0].Size
	if count := len(r.waiting) + len(r.peers); count < size {
		c.tellIncomplete(r.waiting, fmt.Sprintf("the group %s has %d of its %d pods", r.Name, count, size))
		return nil
	}
	if len(r.waiting) < size {
		return remainder(r, size)
	}
	slots := make([]int, size)
	for i := range slots {
		slots[i] = i
	}
	c.tellFull(r, size, r.waiting[size:]...)
	return []*order{newOrder(r, r.waiting[:size], slots)}
}

// remainder places, whole and anywhere, what is left of a Job of which some pods are done and none runs.
func remainder(r *roster, size int) []*order {
	if stillComing(r.waiting) {
		return nil
	}
	bySlot, _ := fillSlots(r, size, r.waiting)
	slots, members := slices.Sorted(maps.Keys(bySlot)), []objects.Member{}
	for _, slot := range slots {
		members = append(members, bySlot[slot])
	}
	o := newOrder(r, members, slots)
	if t := members[0].Topology; t.SliceSize > 1 && len(members)%t.SliceSize != 0 {
		o.request.Spec[objects.TopologyKey] = objects.Spell(objects.Topology{Mode: t.Mode, Level: t.Level})
	}
	return []*order{o}
}

func (c *Controller) refuse(r *roster, why error, members ...objects.Member) {
	c.Events.Tell(events.GroupRefused, fmt.Sprintf("the group %s: %v", r.Name, why), podsOf(members)...)
}

func (c *Controller) tellFull(r *roster, size int, spare ...objects.Member) {
	c.refuse(r, fmt.Errorf("it has its %d pods; this one waits for one of them to end", size), spare...)
}

// stillComing reports whether a controller may still be making the pods.
func stillComing(members []objects.Member) bool {
	const patience = 3 * time.Second
	return slices.ContainsFunc(members, func(m objects.Member) bool { return time.Since(m.CreationTimestamp.Time) < patience })
}

func (c *Controller) tellIncomplete(members []objects.Member, message string) {
	if !stillComing(members) {
		c.Events.Tell(events.GroupIncomplete, message, podsOf(members)...)
	}
}
