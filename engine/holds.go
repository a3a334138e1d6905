package engine

import "slices"

// holds are the members that a cycle has placed and not yet reserved. Only that
// cycle sees them, so two gangs never each hold half of the room.
type holds struct {
	all    []hold
	index  map[uint32]int // by row
	grants []grant

	members []uint32 // by row, as far as the last that is held
	// What the overlays need: the resources that have been held, and a log of the rows that changed.
	resources map[string]bool
	touched   []uint32
	overlays  map[string]*overlay
}

// A hold is all that the cycle has put on one row.
type hold struct {
	row     uint32
	record  *record
	members int
	takes   amounts
}

// A grant is members that were placed together, and are alike.
type grant struct {
	part
	row uint32
}

func (hs *holds) reset() {
	const worthKeeping = 1024 // clearing a map takes time in proportion to its peak
	if hs.index == nil || len(hs.index) > worthKeeping {
		hs.index, hs.resources, hs.overlays = map[uint32]int{}, map[string]bool{}, map[string]*overlay{}
	}
	for _, h := range hs.all {
		hs.members[h.row] = 0
	}
	clear(hs.resources)
	clear(hs.overlays)
	clear(hs.index)
	clear(hs.grants)
	hs.all, hs.grants, hs.touched = hs.all[:0], hs.grants[:0], hs.touched[:0]
}

// on returns what is held on a row, which may be nothing.
func (hs *holds) on(row uint32) hold {
	if i, ok := hs.index[row]; ok {
		return hs.all[i]
	}
	return hold{row: row}
}

func (hs *holds) add(g grant, demands amounts) {
	hs.grants = append(hs.grants, g)
	hs.apply(&g, demands, g.Count)
}

// undo takes back every grant but the first so many.
func (hs *holds) undo(keep int, demands amounts) {
	for i := len(hs.grants) - 1; i >= keep; i-- {
		hs.apply(&hs.grants[i], demands, -hs.grants[i].Count)
	}
	hs.grants = hs.grants[:keep]
}

func (hs *holds) apply(g *grant, demands amounts, members int) {
	h := hs.open(g)
	h.members += members
	hs.members[h.row] = uint32(h.members)
	hs.take(h, demands, members)
	hs.adjust(g, g.extra, members)
}

// adjust changes what is held on a grant's row, and not the members.
func (hs *holds) adjust(g *grant, each amounts, times int) {
	h := hs.open(g)
	hs.take(h, each, times)
	// Holds are undone in reverse, so one that is emptied is the last.
	if h.members == 0 && len(h.takes) == 0 {
		delete(hs.index, g.row)
		hs.all = hs.all[:len(hs.all)-1]
	}
}

func (hs *holds) take(h *hold, each amounts, times int) {
	h.takes = addAmounts(h.takes, each, times)
	for _, resource := range each {
		hs.resources[resource.name] = true
	}
	if len(each) > 0 {
		hs.touched = append(hs.touched, h.row)
	}
}

func (hs *holds) open(g *grant) *hold {
	i, ok := hs.index[g.row]
	if !ok {
		i = len(hs.all)
		hs.index[g.row] = i
		hs.members = append(hs.members, make([]uint32, max(int(g.row)+1-len(hs.members), 0))...)
		hs.all = slices.Grow(hs.all, 1)[:i+1]
		hs.all[i] = hold{row: g.row, record: g.record, takes: hs.all[i].takes[:0]}
	}
	return &hs.all[i]
}

// lacks returns a resource of which a record has too little for so many more
// members of each demand, on top of what is held. The table must be locked.
func (h hold) lacks(r *record, demands amounts, members int) (resource string, lacking bool) {
	for _, d := range demands {
		if (max(r.free(d.name), 0)-h.takes.get(d.name))/int64(members) < d.value {
			return d.name, true
		}
	}
	return "", false
}
