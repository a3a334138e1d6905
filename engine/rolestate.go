package engine

import (
	"slices"

	"github.com/berth-scheduler/berth/engine/internal/buffer"
	"github.com/berth-scheduler/berth/engine/internal/cache"
	"github.com/berth-scheduler/berth/engine/internal/table"
)

// A role is a cycle's state for members that are alike. A request without roles has one.
// The steps of the cycle work on one role at a time, and know nothing of the others but their grants.
type role struct {
	request *Request // as plugins see it
	demands table.Amounts
	booked  table.Role

	// The attempt under way.
	remaining int              // members still to be placed
	limits    map[uint32]limit // by row
	pinned    map[uint32]int   // if not nil, the role goes to just these rows, with so many members
	eligible  []uint32         // nil until a filter asks for the full candidates too

	// Its latest round.
	loadFilters []loadFilter
	// A survey keeps these two.
	survivors batch
	room      []uint32
}

// forget keeps only the buffers.
func (r *role) forget() {
	clear(r.loadFilters)
	*r = role{demands: r.demands[:0], loadFilters: r.loadFilters[:0], survivors: r.survivors, room: r.room}
}

// prepareRoles puts the role with the fewest members first. It is the one whose place matters most to the others.
func (c *cycle) prepareRoles() {
	c.roles = buffer.Resized(c.roles, max(len(c.asked.Roles), 1))
	for i := range c.roles {
		r, name := &c.roles[i], ""
		if len(c.asked.Roles) > 0 {
			name = c.asked.Roles[i].Name
		}
		r.request = c.asked.seenAs(name)
		r.demands = table.AppendDemands(r.demands[:0], r.request.Demand)
		r.booked = table.Role{Name: name, Demands: r.demands, Labels: r.request.Labels}
	}
	if len(c.roles) > 1 {
		slices.SortStableFunc(c.roles, func(a, b role) int { return a.request.Count - b.request.Count })
	}
	c.turnTo(&c.roles[len(c.roles)-1])
}

// turnTo makes the cycle's steps work on a role.
func (c *cycle) turnTo(r *role) {
	c.role, c.round = r, 0
	c.cache.Begin(
		cache.Settings{Cache: &c.profiles.cache, View: c.view, MaxBytes: c.engine.resultCacheBytes(), MetricsExpire: c.engine.metricsTTL.Load() > 0},
		cache.Request{Count: r.request.Members(), Demands: r.demands, Labels: r.request.Labels, Spec: r.request.Spec},
	)
}

// begun reports whether any member of the role has been granted.
func (r *role) begun() bool { return r.remaining < r.request.Members() }

// placed is the number of members, of all roles, that the attempt has granted so far.
func (c *cycle) placed() int {
	members := c.asked.Members()
	for i := range c.roles {
		members -= c.roles[i].remaining
	}
	return members
}

// roomMayGrow reports whether a filter of the latest round may give more room once members are placed.
func (r *role) roomMayGrow() bool {
	return slices.ContainsFunc(r.loadFilters, func(f loadFilter) bool { return f.comparesAll })
}
