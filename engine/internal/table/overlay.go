package table

// An overlay is a resource's column with a view's tentative room laid over it.
//
// It follows the holds and the table row by row. Adding every hold in each round
// instead would make a gang cost the square of its size.
type overlay struct {
	resourceColumn
	changesSeen [aspects]uint64 // of the grid's logs
	touchesSeen int             // of the holds' log
}

// maxOverlays bounds the memory of a cycle whose allocators take many kinds of resource.
const maxOverlays = 64

// overlaid returns a column as the view sees it. The table must be locked.
func (v *View) overlaid(base *resourceColumn) *resourceColumn {
	if len(v.assumed) == 0 && !v.holds.resources[base.name] {
		return base
	}
	o := v.overlays[base.name]
	if o == nil {
		if v.overlays == nil || len(v.overlays) == maxOverlays {
			v.overlays = map[string]*overlay{}
		}
		o = &overlay{resourceColumn: resourceColumn{name: base.name}}
		v.overlays[base.name] = o
	}
	o.capacity, o.floatCapacity = base.capacity, base.floatCapacity
	refresh := func(row uint32) {
		taken := base.taken[row]
		if copied := v.assumed[row]; copied != nil {
			taken = copied.taken(o.name)
		}
		o.taken[row] = SaturatingSum(taken, v.holds.on(row).takes.get(o.name))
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
	for _, row := range v.holds.touched[o.touchesSeen:] {
		refresh(row)
	}
	o.touchesSeen = len(v.holds.touched)
	return &o.resourceColumn
}
