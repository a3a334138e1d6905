package table

import (
	"math"
	"slices"
)

// A patchedColumn is a resource's column with a view's tentative room laid over it.
//
// It follows the grants and the table row by row, also from one opening of the view to the next.
// Copying the column each time would make every gang cost as much as the fleet is large.
type patchedColumn struct {
	resourceColumn
	grid        *grid
	changesSeen [aspects]uint64 // of the grid's logs
	opening     uint64          // of the view, when the patch was last used
	touchesSeen Touches
	tentative   []uint32 // the rows that may differ from the table's
}

// maxPatches bounds the memory of a cycle whose allocators take many kinds of resource.
const maxPatches = 64

// patched returns a column as the view sees it. The table must be locked.
func (v *View) patched(base *resourceColumn) *resourceColumn {
	if len(v.assumed) == 0 && !slices.Contains(v.grants.resources, base.name) {
		return base
	}
	o := v.patches[base.name]
	if o == nil {
		if v.patches == nil || len(v.patches) == maxPatches {
			v.patches = map[string]*patchedColumn{}
		}
		o = &patchedColumn{resourceColumn: resourceColumn{name: base.name, leastFree: math.MinInt64}}
		v.patches[base.name] = o
	}
	o.capacity, o.floatCapacity = base.capacity, base.floatCapacity
	refresh := func(row uint32) {
		taken := base.taken[row]
		if copied := v.assumed[row]; copied != nil {
			taken = copied.taken(o.name)
		}
		o.taken[row] = SaturatingSum(taken, v.grants.on(row).takes.get(o.name))
		o.floatTaken[row] = float64(o.taken[row]) / 1000
	}

	const rowsLikeARefresh = 64 // when they are copied
	most := len(base.taken) / rowsLikeARefresh
	upToDate := o.grid == v.grid && len(o.taken) == len(base.taken)
	if o.opening != v.openings {
		upToDate = upToDate && len(o.tentative) <= most
		for i := 0; upToDate && i < len(o.tentative); i++ {
			refresh(o.tentative[i])
		}
		o.opening, o.touchesSeen, o.tentative = v.openings, Touches{}, o.tentative[:0]
	}
	for _, a := range [...]aspect{aspectDescription, aspectLoad} {
		upToDate = upToDate && v.grid.changes[a].since(o.changesSeen[a], max(most, len(o.tentative)), refresh)
		o.changesSeen[a] = v.grid.changes[a].count
	}
	if !upToDate {
		o.taken, o.floatTaken = append(o.taken[:0], base.taken...), append(o.floatTaken[:0], base.floatTaken...)
		o.grid, o.touchesSeen, o.tentative = v.grid, Touches{}, o.tentative[:0]
	}
	o.touchesSeen = v.TentativeRows(o.touchesSeen, func(row uint32) {
		refresh(row)
		o.tentative = append(o.tentative, row)
	})
	return &o.resourceColumn
}
