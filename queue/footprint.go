package queue

import (
	"cmp"
	"slices"

	"github.com/berth-scheduler/berth/engine"
)

// A footprint is the room that a request needs, as far as plain arithmetic can tell. It never changes.
type footprint struct {
	roles []roleFootprint // a request without roles has one
	// demand is what every member needs at the least, and total what all need together, by kind.
	demand, total amounts
	members       int
}

type roleFootprint struct {
	name  string
	count int
	// stated is the demand of one member. Its need is that, and its spec.devices as amounts of pools.
	stated, need amounts
}

func (m *Machine) footprintOf(r *engine.Request) *footprint {
	f := &footprint{members: r.Members()}
	for i, role := range r.AllRoles() {
		stated := amountsOf(role.Demand)
		need := stated
		if devices := role.Devices(); len(devices) > 0 && m.engine.AllocatesDevices(cmp.Or(m.engine.CanaryFor(r), r.Profile)) {
			need = need.plus(amountsOf(devices).asPools())
		}
		f.roles = append(f.roles, roleFootprint{role.Name, role.Count, stated, need})
		f.total = f.total.plus(need.times(role.Count).byKind())
		if i == 0 {
			f.demand = need
		}
		f.demand = f.demand.least(need)
	}
	return f
}

// largestRole is the one that [engine.Engine.Rank] evaluates.
func (f *footprint) largestRole() *roleFootprint {
	largest := &f.roles[0]
	for i := range f.roles {
		if f.roles[i].count >= largest.count {
			largest = &f.roles[i]
		}
	}
	return largest
}

func (f *footprint) roleOf(p *engine.Placement) *roleFootprint {
	return &f.roles[max(slices.IndexFunc(f.roles, func(role roleFootprint) bool { return role.name == p.Role }), 0)]
}

// takenBy returns what all the members of one placement take.
func (f *footprint) takenBy(p *engine.Placement) amounts {
	each := f.roleOf(p).stated
	for _, allocation := range p.Allocations {
		each = each.plus(amountsOf(allocation.Demand))
	}
	return each.times(p.Count)
}

// takenOnNode is takenBy in the terms of a node's room.
func (f *footprint) takenOnNode(p *engine.Placement) amounts { return f.takenBy(p).withPools() }

// eachRoleFits reports whether some room on some nodes would hold each role, if it were alone.
func (f *footprint) eachRoleFits(nodes []*node, room func(*node) amounts) bool {
	return !slices.ContainsFunc(f.roles, func(role roleFootprint) bool { return membersOn(nodes, room, role.need, role.count) < role.count })
}

// membersIn adds up how many members of each role some room would hold.
func (f *footprint) membersIn(room amounts) (members int) {
	for _, role := range f.roles {
		members += room.holds(role.need, role.count)
	}
	return members
}

// needOf returns what some placed members need together or, without any placements, all members.
func (f *footprint) needOf(placements []engine.Placement) (need amounts) {
	for i := range placements {
		need = need.plus(f.roleOf(&placements[i]).need.times(placements[i].Count))
	}
	for i := 0; i < len(f.roles) && len(placements) == 0; i++ {
		need = need.plus(f.roles[i].need.times(f.roles[i].count))
	}
	return need
}
