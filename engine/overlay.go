package engine

// An overlay is a resource's column as one cycle sees it: with its own holds taken too.
//
// It follows the holds and the table row by row. Adding every hold in each round
// instead would make a gang cost the square of its size.
type overlay struct {
	resourceColumn
	upTo    position // in the grid's logs
	touched int      // in the holds' log
}

// maxOverlays bounds the memory of a cycle whose allocators take many kinds of resource.
const maxOverlays = 64

// over returns a column with the holds added. The table must be locked.
func (hs *holds) over(base *resourceColumn, g *grid) *resourceColumn {
	if !hs.resources[base.name] {
		return base
	}
	o := hs.overlays[base.name]
	if o == nil {
		if len(hs.overlays) == maxOverlays {
			clear(hs.overlays)
		}
		o = &overlay{resourceColumn: resourceColumn{name: base.name}}
		hs.overlays[base.name] = o
	}
	o.capacity, o.floatCapacity = base.capacity, base.floatCapacity
	refresh := func(row uint32) {
		o.taken[row] = saturatingSum(base.taken[row], hs.on(row).takes.get(o.name))
		o.floatTaken[row] = float64(o.taken[row]) / 1000
	}
	current := len(o.taken) == len(base.taken)
	for _, a := range []aspect{aspectDescription, aspectLoad} {
		current = current && g.changes[a].since(o.upTo[a], refresh)
		o.upTo[a] = g.changes[a].count
	}
	if !current {
		o.taken, o.floatTaken = append(o.taken[:0], base.taken...), append(o.floatTaken[:0], base.floatTaken...)
		o.touched = 0
	}
	for _, row := range hs.touched[o.touched:] {
		refresh(row)
	}
	o.touched = len(hs.touched)
	return &o.resourceColumn
}
