package table

import (
	"cmp"
	"slices"
	"sync/atomic"
)

// A grid gives each record a row, in the order of their serials, and keeps the
// columns that plugins ask for.
//
// Rows are never reused, so a cycle can hold row numbers without a lock. When
// most rows are dead the table moves to a new grid, and cycles under way finish
// on the old one. The table's lock guards every grid.
type grid struct {
	records    []*record
	rows       []uint32 // 0, 1, 2 and so on, because copying these is faster than counting
	standings  []Standing
	members    []uint32
	notOpen    int // how many rows have another standing than RowOpen
	generation uint64
	changes    [aspects]changeLog
	// metricChangedAt has, for each bit of a MetricSet, the count of the metrics' log after the latest new value.
	metricChangedAt [64]uint64
	columns         [columnKinds]map[string]*keptColumn // by name; such a small map is searched without hashing
}

// A keptColumn is dropped once keeping it up to date has cost more than building it again would.
type keptColumn struct {
	column
	storesSinceRead atomic.Int64
}

func newGrid() *grid {
	g := new(grid)
	for kind := range g.columns {
		g.columns[kind] = map[string]*keptColumn{}
	}
	return g
}

// store brings a record's row up to date, or appends it.
func (g *grid) store(r *record) {
	now := RowOpen
	switch {
	case r.removed:
		now = RowRemoved
	case r.lost:
		now = RowLost
	case r.cordoned:
		now = RowCordoned
	}
	if int(r.row) < len(g.standings) && g.standings[r.row] != RowOpen {
		g.notOpen--
	}
	if now != RowOpen {
		g.notOpen++
	}
	for a := range g.changes {
		g.changes[a].fit(len(g.records))
	}
	g.changes[aspectDescription].add(r.row)
	store(&g.records, r.row, r)
	store(&g.rows, r.row, r.row)
	store(&g.standings, r.row, now)
	store(&g.members, r.row, uint32(r.members))
	for kind, columns := range g.columns {
		for name, c := range columns {
			g.storeIn(columnKey{columnKind(kind), name}, c, r)
		}
	}
}

func (g *grid) storeIn(key columnKey, c *keptColumn, r *record) {
	c.store(r.row, r)
	if c.bloated() || c.storesSinceRead.Add(1) > int64(2*len(g.records)+64) {
		delete(g.columns[key.kind], key.name)
	}
}

// storeOne brings one fact of a record up to date.
func (g *grid) storeOne(key columnKey, r *record) {
	if c := g.columns[key.kind][key.name]; c != nil {
		g.storeIn(key, c, r)
	}
}

// column returns a column. If it has not been built, it is built now, or nil is returned.
// Requests choose the names of columns, so the number that are kept is bounded.
func (g *grid) column(key columnKey, mayBuild bool) column {
	const minColumns, maxColumns, maxCells = 64, 1024, 2 << 20
	if c := g.columns[key.kind][key.name]; c != nil {
		if c.storesSinceRead.Load() != 0 { // a needless write would slow down readers on other cores
			c.storesSinceRead.Store(0)
		}
		return c.column
	}
	if !mayBuild {
		return nil
	}
	g.dropColumnsDownTo(min(max(maxCells/(len(g.records)+1), minColumns), maxColumns) - 1)
	c := newColumn(key, len(g.records))
	for row, r := range g.records {
		c.store(uint32(row), r)
	}
	g.columns[key.kind][key.name] = &keptColumn{column: c}
	return c
}

// dropColumnsDownTo drops columns at random from the kind that has the most.
func (g *grid) dropColumnsDownTo(limit int) {
	for {
		count, most := 0, g.columns[0]
		for _, columns := range g.columns {
			if count += len(columns); len(columns) > len(most) {
				most = columns
			}
		}
		if count <= limit {
			return
		}
		for victim := range most {
			delete(most, victim)
			break
		}
	}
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
