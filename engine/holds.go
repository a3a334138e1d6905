package engine

import (
	"iter"
	"slices"
)

// holds are the members that a cycle has placed and not yet reserved. Only that
// cycle sees them, so two gangs never each hold half of the room.
type holds struct {
	all    []hold
	index  map[uint32]int // by row
	grants []grant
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
		hs.index = map[uint32]int{}
	}
	clear(hs.index)
	clear(hs.grants)
	hs.all, hs.grants = hs.all[:0], hs.grants[:0]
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
	h.takes = addAmounts(h.takes, demands, members)
	hs.adjust(g, g.extra, members)
}

// adjust changes what is held on a grant's row, and not the members.
func (hs *holds) adjust(g *grant, each amounts, times int) {
	h := hs.open(g)
	h.takes = addAmounts(h.takes, each, times)
	// Holds are undone in reverse, so one that is emptied is the last.
	if h.members == 0 && len(h.takes) == 0 {
		delete(hs.index, g.row)
		hs.all = hs.all[:len(hs.all)-1]
	}
}

func (hs *holds) open(g *grant) *hold {
	i, ok := hs.index[g.row]
	if !ok {
		i = len(hs.all)
		hs.index[g.row] = i
		hs.all = slices.Grow(hs.all, 1)[:i+1]
		hs.all[i] = hold{row: g.row, record: g.record, takes: hs.all[i].takes[:0]}
	}
	return &hs.all[i]
}

// among yields the holds on the ascending rows, each with its index there.
func (hs *holds) among(rows []uint32) iter.Seq2[int, *hold] {
	return func(yield func(int, *hold) bool) {
		if len(rows) < len(hs.all) {
			for i, row := range rows {
				if at, ok := hs.index[row]; ok && !yield(i, &hs.all[at]) {
					return
				}
			}
			return
		}
		for at := range hs.all {
			if i, ok := slices.BinarySearch(rows, hs.all[at].row); ok && !yield(i, &hs.all[at]) {
				return
			}
		}
	}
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
