package engine

import (
	"cmp"
	"slices"
	"sync/atomic"
)

// A standing says whether a row takes part in a cycle.
type standing uint8

const (
	open standing = iota
	cordoned
	unlisted // by a request's only
	excluded // by a request's exclude
	removed
)

// A grid gives each record a row, in the order of their serials, and keeps the
// columns that plugins ask for.
//
// Rows are never reused, so a cycle can hold row numbers without a lock. When
// most rows are dead the table moves to a new grid, and cycles under way finish
// on the old one. The table's lock guards every grid.
type grid struct {
	records    []*record
	rows       []uint32 // each its own number, as copying beats counting
	standings  []standing
	members    []uint32
	notOpen    int
	generation uint64
	changes    [aspects]changeLog
	columns    map[columnKey]*kept
}

// A kept column is dropped once keeping it up has cost more than building it again would.
type kept struct {
	column
	unreadStores atomic.Int64
}

func (k *kept) read() column {
	if k.unreadStores.Load() != 0 {
		k.unreadStores.Store(0)
	}
	return k.column
}

func newGrid() *grid { return &grid{columns: map[columnKey]*kept{}} }

// store brings a record's row up to date, or appends it.
func (g *grid) store(r *record) {
	now := open
	if r.removed {
		now = removed
	} else if r.cordoned {
		now = cordoned
	}
	if int(r.row) < len(g.standings) && g.standings[r.row] != open {
		g.notOpen--
	}
	if now != open {
		g.notOpen++
	}
	g.changes[aspectDescription].add(r.row)
	store(&g.records, r.row, r)
	store(&g.rows, r.row, r.row)
	store(&g.standings, r.row, now)
	store(&g.members, r.row, uint32(r.members))
	for key, c := range g.columns {
		g.storeIn(key, c, r)
	}
}

func (g *grid) storeIn(key columnKey, c *kept, r *record) {
	if c.store(r.row, r); c.bloated() || c.unreadStores.Add(1) > int64(2*len(g.records)+64) {
		delete(g.columns, key)
	}
}

// storeOne brings one fact of a record up to date.
func (g *grid) storeOne(key columnKey, r *record) {
	if c := g.columns[key]; c != nil {
		g.storeIn(key, c, r)
	}
}

// column returns a column, building it if need be. Requests choose the names,
// so the number kept is bounded.
func (g *grid) column(key columnKey) column {
	const minColumns, maxColumns, maxCells = 64, 1024, 2 << 20
	if c := g.columns[key]; c != nil {
		return c.read()
	}
	limit := min(max(maxCells/(len(g.records)+1), minColumns), maxColumns)
	for victim := range g.columns { // in a map's random order
		if len(g.columns) < limit {
			break
		}
		delete(g.columns, victim)
	}
	c := newColumn(key)
	for row, r := range g.records {
		c.store(uint32(row), r)
	}
	g.columns[key] = &kept{column: c}
	return c
}

// rowOf finds a record in this grid, which need not be the present one.
func (g *grid) rowOf(r *record) (uint32, bool) {
	if int(r.row) < len(g.records) && g.records[r.row] == r {
		return r.row, true
	}
	row, ok := slices.BinarySearchFunc(g.records, r.serial, func(r *record, serial int64) int { return cmp.Compare(r.serial, serial) })
	return uint32(row), ok
}

// compacted returns a grid of the live records, and renumbers them.
func (g *grid) compacted() *grid {
	next := newGrid()
	next.generation = g.generation + 1
	for _, r := range g.records {
		if !r.removed {
			r.row = uint32(len(next.records))
			next.store(r)
		}
	}
	return next
}
