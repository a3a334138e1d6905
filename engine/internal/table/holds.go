package table

import "slices"

// holds are the members that a cycle has placed and not yet reserved. Only that
// cycle sees them, so two gangs never each block half of the room.
type holds struct {
	all   []hold
	index map[uint32]int // by row, the place in all

	members []uint32 // by row, up to the last row that has a hold
	// The overlays need the resources that have ever been held, and a log of the rows whose holds changed.
	resources map[string]bool
	touched   []uint32
}

// A hold is all that the cycle has put on one row.
type hold struct {
	row     uint32
	members int
	takes   totals
}

func (hs *holds) reset() {
	const worthKeeping = 1024 // clearing a map takes time in proportion to its largest size
	if hs.index == nil || len(hs.index) > worthKeeping {
		hs.index, hs.resources = map[uint32]int{}, map[string]bool{}
	}
	for _, h := range hs.all {
		hs.members[h.row] = 0
	}
	clear(hs.resources)
	clear(hs.index)
	hs.all, hs.touched = hs.all[:0], hs.touched[:0]
}

// on returns what is held on a row, which may be nothing.
func (hs *holds) on(row uint32) hold {
	if i, ok := hs.index[row]; ok {
		return hs.all[i]
	}
	return hold{row: row}
}

// Held returns the number of members that the view holds on a row.
func (v *View) Held(row uint32) int { return v.holds.on(row).members }

// HeldRows returns the number of rows on which the view holds anything.
func (v *View) HeldRows() int { return len(v.holds.all) }

// Hold holds members on a row, each of which takes the demands and the extra amounts.
// A negative number takes members back. Holds must be taken back in the reverse of their order.
func (v *View) Hold(row uint32, members int, demands, extra Amounts) {
	hs := &v.holds
	h := hs.open(row)
	h.members += members
	hs.members[row] = uint32(h.members)
	hs.take(h, demands, members)
	hs.take(h, extra, members)
	hs.dropIfEmpty(h)
}

// WhileTaken calls a function, during which some amounts count as taken on a row.
func (v *View) WhileTaken(row uint32, amounts Amounts, during func()) {
	if len(amounts) == 0 {
		during()
		return
	}
	hs := &v.holds
	h := hs.open(row)
	hs.take(h, amounts, +1)
	during()
	hs.take(h, amounts, -1)
	hs.dropIfEmpty(h)
}

func (hs *holds) open(row uint32) *hold {
	i, ok := hs.index[row]
	if !ok {
		i = len(hs.all)
		hs.index[row] = i
		hs.members = append(hs.members, make([]uint32, max(int(row)+1-len(hs.members), 0))...)
		hs.all = slices.Grow(hs.all, 1)[:i+1]
		hs.all[i] = hold{row: row, takes: hs.all[i].takes[:0]}
	}
	return &hs.all[i]
}

func (hs *holds) take(h *hold, each Amounts, times int) {
	if len(each) == 0 {
		return
	}
	h.takes.add(each, times)
	for _, resource := range each {
		hs.resources[resource.Name] = true
	}
	hs.touched = append(hs.touched, h.row)
}

// dropIfEmpty relies on holds being taken back in reverse, so that one that is emptied is the last.
func (hs *holds) dropIfEmpty(h *hold) {
	if h.members == 0 && len(h.takes) == 0 {
		delete(hs.index, h.row)
		hs.all = hs.all[:len(hs.all)-1]
	}
}
