package table

// A patchedColumn is a resource's column with a view's tentative room laid over it.
//
// It follows the grants and the table row by row. Adding every grant in each round
// instead would make a gang cost the square of its size.
type patchedColumn struct {
	resourceColumn
	changesSeen [aspects]uint64 // of the grid's logs
	touchesSeen int             // of the grants' log
}

// maxPatches bounds the memory of a cycle whose allocators take many kinds of resource.
const maxPatches = 64

// patched returns a column as the view sees it. The table must be locked.
func (v *View) patched(base *resourceColumn) *resourceColumn {
	if len(v.assumed) == 0 && !v.grants.resources[base.name] {
		return base
	}
	o := v.patches[base.name]
	if o == nil {
		if v.patches == nil || len(v.patches) == maxPatches {
			v.patches = map[string]*patchedColumn{}
		}
		o = &patchedColumn{resourceColumn: resourceColumn{name: base.name}}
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

	upToDate := len(o.taken) == len(base.taken)
	for _, a := range [...]aspect{aspectDescription, aspectLoad} {
		upToDate = upToDate && v.grid.changes[a].since(o.changesSeen[a], refresh)
		o.changesSeen[a] = v.grid.changes[a].count
	}
	if !upToDate {
		o.taken, o.floatTaken = append(o.taken[:0], base.taken...), append(o.floatTaken[:0], base.floatTaken...)
		o.touchesSeen = 0
		for row := range v.assumed {
			refresh(row)
		}
	}
	for _, row := range v.grants.touched[o.touchesSeen:] {
		refresh(row)
	}
	o.touchesSeen = len(v.grants.touched)
	return &o.resourceColumn
}
