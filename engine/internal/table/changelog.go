package table

// An aspect is a candidate's description, its load or its metrics. Each has a change log of its own.
type aspect uint8

const (
	aspectDescription aspect = iota
	aspectLoad
	aspectMetrics
	aspects
)

// A changeLog lists the latest rows in which one aspect changed, so that
// finding what is stale takes no pass over all rows.
type changeLog struct {
	rows  [1024]uint32
	count uint64
}

func (l *changeLog) add(row uint32) {
	l.rows[l.count%uint64(len(l.rows))] = row
	l.count++
}

// since visits the rows that changed after the log had a count. It reports false if the log no longer reaches back that far.
func (l *changeLog) since(count uint64, visit func(row uint32)) (complete bool) {
	if l.count-count > uint64(len(l.rows)) {
		return false
	}
	for ; count < l.count; count++ {
		visit(l.rows[count%uint64(len(l.rows))])
	}
	return true
}

// A Position is a moment in the history of a layout.
type Position struct {
	generation uint64
	counts     [aspects]uint64
	// Rows is the number of rows that the layout had then.
	Rows int
}

// SameLayout reports whether row numbers mean the same at two positions.
func (p Position) SameLayout(other Position) bool { return p.generation == other.generation }

// Earliest returns the earlier of two positions in one layout.
func (p Position) Earliest(other Position) Position {
	for a := range p.counts {
		p.counts[a] = min(p.counts[a], other.counts[a])
	}
	return p
}

// Changes selects the changes that matter to a caller. Changes to a candidate's description always do.
type Changes struct{ Load, Metrics bool }

// ChangedRows visits the rows that have changed since a position, and returns the present position.
// If it cannot tell which rows those are, complete is false, and any row may have changed.
func (v *View) ChangedRows(since Position, which Changes, visit func(row uint32)) (now Position, complete bool) {
	v.table.mu.RLock()
	defer v.table.mu.RUnlock()
	g := v.grid
	now = Position{generation: g.generation, Rows: len(g.records)}
	complete = g == v.table.grid && now.SameLayout(since) // an old grid's logs are no longer written
	for a, matters := range [aspects]bool{aspectDescription: true, aspectLoad: which.Load, aspectMetrics: which.Metrics} {
		now.counts[a] = g.changes[a].count
		if matters && complete {
			complete = g.changes[a].since(since.counts[a], visit)
		}
	}
	return now, complete
}
