package table

import "slices"

// grants are the members that a cycle has placed and not yet reserved. Only that
// cycle sees them, so two gangs never each block half of the room.
type grants struct {
	all   []rowGrant
	index map[uint32]int // by row, the place in all

	roles []roleGrants
	// The patches need the resources that have ever been granted, and a log of the rows whose grants changed.
	resources []string
	touched   []uint32
}

// roleGrants counts the granted members of one role.
type roleGrants struct {
	role    *Role
	members []uint32 // by row, up to the last row that has had a grant
}

func (of roleGrants) on(row uint32) uint32 {
	if int(row) < len(of.members) {
		return of.members[row]
	}
	return 0
}

// A rowGrant is all that the cycle has put on one row.
type rowGrant struct {
	row     uint32
	members int
	takes   totals
}

func (gs *grants) reset() {
	const worthKeeping = 1024 // clearing a map takes time in proportion to its largest size
	if gs.index == nil || len(gs.index) > worthKeeping {
		gs.index = map[uint32]int{}
	}
	for i, of := range gs.roles {
		for _, g := range gs.all {
			if of.on(g.row) > 0 {
				of.members[g.row] = 0
			}
		}
		gs.roles[i].role = nil
	}
	gs.resources = gs.resources[:0]
	clear(gs.index)
	gs.all, gs.roles, gs.touched = gs.all[:0], gs.roles[:0], gs.touched[:0]
}

// on returns what is granted on a row, which may be nothing.
func (gs *grants) on(row uint32) rowGrant {
	if i, ok := gs.index[row]; ok {
		return gs.all[i]
	}
	return rowGrant{row: row}
}

// of returns the counts of a role. A role that is new takes over the cleared memory of an earlier one.
func (gs *grants) of(role *Role) *roleGrants {
	i := slices.IndexFunc(gs.roles, func(of roleGrants) bool { return of.role == role })
	if i < 0 {
		i = len(gs.roles)
		gs.roles = slices.Grow(gs.roles, 1)[:i+1]
		gs.roles[i].role = role
	}
	return &gs.roles[i]
}

// Granted returns the number of members of a role that the view has granted on a row.
func (v *View) Granted(role *Role, row uint32) int { return int(v.grants.of(role).on(row)) }

// GrantedToOthers reports whether the view has granted members of any other role on a row.
func (v *View) GrantedToOthers(role *Role, row uint32) bool {
	return v.grants.on(row).members > v.Granted(role, row)
}

// GrantedRows returns the number of rows on which the view has granted anything.
func (v *View) GrantedRows() int { return len(v.grants.all) }

// Grant places members on a row for now, each of which takes its role's demands and the extra amounts.
// A negative number takes members back. Grants must be taken back in the reverse of their order.
func (v *View) Grant(row uint32, members int, role *Role, extra Amounts) {
	gs := &v.grants
	g := gs.open(row)
	g.members += members
	of := gs.of(role)
	of.members = append(of.members, make([]uint32, max(int(row)+1-len(of.members), 0))...)
	of.members[row] += uint32(members)
	gs.touched = append(gs.touched, row)
	gs.take(g, role.Demands, members)
	gs.take(g, extra, members)
	gs.dropIfEmpty(g)
}

// WhileTaken calls a function, during which some amounts count as taken on a row.
func (v *View) WhileTaken(row uint32, amounts Amounts, during func()) {
	if len(amounts) == 0 {
		during()
		return
	}
	gs := &v.grants
	g := gs.open(row)
	gs.take(g, amounts, +1)
	gs.touched = append(gs.touched, row)
	during()
	gs.take(g, amounts, -1)
	gs.touched = append(gs.touched, row)
	gs.dropIfEmpty(g)
}

func (gs *grants) open(row uint32) *rowGrant {
	i, ok := gs.index[row]
	if !ok {
		i = len(gs.all)
		gs.index[row] = i
		gs.all = slices.Grow(gs.all, 1)[:i+1]
		gs.all[i] = rowGrant{row: row, takes: gs.all[i].takes[:0]}
	}
	return &gs.all[i]
}

func (gs *grants) take(g *rowGrant, each Amounts, times int) {
	g.takes.add(each, times)
	for _, resource := range each {
		if !slices.Contains(gs.resources, resource.Name) {
			gs.resources = append(gs.resources, resource.Name)
		}
	}
}

// dropIfEmpty relies on grants being taken back in reverse, so that one that is emptied is the last.
func (gs *grants) dropIfEmpty(g *rowGrant) {
	if g.members == 0 && len(g.takes) == 0 {
		delete(gs.index, g.row)
		gs.all = gs.all[:len(gs.all)-1]
	}
}
