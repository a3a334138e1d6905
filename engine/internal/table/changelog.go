package table

import (
	"math"
	"math/bits"
)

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
	rows   []uint32 // a ring, whose length is a power of 2
	count  uint64
	oldest uint64 // the count before the oldest entry that was ever kept
}

func (l *changeLog) add(row uint32) {
	l.rows[l.count&uint64(len(l.rows)-1)] = row
	l.count++
}

// fit makes the log long enough for a grid. Once half of the rows have changed, a pass over all is as quick.
func (l *changeLog) fit(rows int) {
	const shortest = 1024
	if len(l.rows) >= max(rows/2, shortest) {
		return
	}
	longer := changeLog{rows: make([]uint32, max(2*len(l.rows), shortest)), count: l.reach()}
	longer.oldest = longer.count
	l.since(longer.count, len(l.rows), longer.add)
	*l = longer
}

// reach returns the lowest count that the log can tell the changes since.
func (l *changeLog) reach() uint64 { return max(l.oldest, l.count-min(l.count, uint64(len(l.rows)))) }

// since visits the rows that changed after the log had a count. It visits
// none, and reports false, if the log no longer reaches back that far or there are over so many.
func (l *changeLog) since(count uint64, most int, visit func(row uint32)) (complete bool) {
	if count < l.reach() || l.count-count > uint64(most) {
		return false
	}
	for ; count < l.count; count++ {
		visit(l.rows[count&uint64(len(l.rows)-1)])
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
type Changes struct {
	Load    bool
	Metrics MetricSet
}

// With returns the changes that matter to either of two callers.
func (c Changes) With(other Changes) Changes {
	return Changes{c.Load || other.Load, c.Metrics | other.Metrics}
}

// A MetricSet has a bit for each of some metrics. Metrics may share a bit, and then each counts as changed with the other.
type MetricSet uint64

// MetricNamed returns the set of one metric.
func MetricNamed(name string) MetricSet { return 1 << metricBit(name) }

func metricBit(name string) uint32 {
	hash := uint32(2166136261) // FNV-1a, which is the same in every run
	for i := range len(name) {
		hash = (hash ^ uint32(name[i])) * 16777619
	}
	return hash >> 26
}

// noteMetric must follow the entry in the log that a changed value of a metric belongs to.
func (g *grid) noteMetric(name string) {
	g.metricChangedAt[metricBit(name)] = g.changes[aspectMetrics].count
}

func (g *grid) metricsChanged(which MetricSet, since Position) bool {
	for ; which != 0; which &= which - 1 {
		if g.metricChangedAt[bits.TrailingZeros64(uint64(which))] > since.counts[aspectMetrics] {
			return true
		}
	}
	return false
}

// ChangedRows visits the rows that have changed since a position, and returns the present position.
// If it cannot tell which rows those are, or if one aspect has had over so many changes, complete is false.
// Any row may then have changed.
func (v *View) ChangedRows(since Position, which Changes, most int, visit func(row uint32)) (now Position, complete bool) {
	v.table.mu.RLock()
	defer v.table.mu.RUnlock()
	g := v.grid
	now = Position{generation: g.generation, Rows: len(g.records)}
	complete = g == v.table.grid && now.SameLayout(since) // an old grid's logs are no longer written
	for a, matters := range [aspects]bool{aspectDescription: true, aspectLoad: which.Load, aspectMetrics: g.metricsChanged(which.Metrics, since)} {
		now.counts[a] = g.changes[a].count
		if matters && complete {
			complete = g.changes[a].since(since.counts[a], most, visit)
		}
	}
	return now, complete
}

// ChangedSince returns the rows in which anything has changed since a position, if it can tell.
func (v *View) ChangedSince(since Position) (rows map[uint32]bool, complete bool) {
	rows = map[uint32]bool{}
	_, complete = v.ChangedRows(since, Changes{Load: true, Metrics: math.MaxUint64}, since.Rows, func(row uint32) { rows[row] = true })
	return rows, complete
}

// Position returns the present position.
func (v *View) Position() Position {
	now, _ := v.ChangedRows(Position{}, Changes{}, 0, func(uint32) {})
	return now
}
