package engine

import (
	"cmp"
	"slices"
)

// A Ranking is how the candidates fared in a cycle's first round. Unlike an
// [Explanation] it is kept as columns, so it is cheap where only some candidates
// or only the totals matter. The zero value is empty, and one may be filled again.
// It is for one goroutine at a time.
type Ranking struct {
	table    *table
	grid     *grid
	rows     []uint32
	totals   []float64
	scored   []scored
	rejected []rejection
	sorted   bool // whether rejected is by row yet
	causes   []cause
	readLoad bool
}

func (c *cycle) rank(r *Ranking) {
	*r = Ranking{
		table: c.table, grid: c.grid, readLoad: c.reads.load,
		rows: append(r.rows[:0], c.rows...), totals: append(r.totals[:0], c.totals...), scored: r.scored[:0],
		rejected: append(r.rejected[:0], c.rejected...), causes: append(r.causes[:0], c.causes...),
	}
	for _, s := range c.scored {
		r.scored = appendCopy(r.scored, s)
	}
}

func (r *Ranking) clear() { r.table, r.rows, r.rejected = nil, r.rows[:0], r.rejected[:0] }

// sortRejected is put off, as it costs more than the cycle and few callers need it.
func (r *Ranking) sortRejected() []rejection {
	if !r.sorted {
		slices.SortFunc(r.rejected, func(a, b rejection) int { return cmp.Compare(a.row, b.row) })
		r.sorted = true
	}
	return r.rejected
}

func (r *Ranking) rowOf(id string) (uint32, bool) {
	if r.table == nil {
		return 0, false
	}
	r.table.mu.RLock()
	defer r.table.mu.RUnlock()
	if record := r.table.records[id]; record != nil {
		return r.grid.rowOf(record)
	}
	return 0, false
}

// Total returns a candidate's total, if it survived.
func (r *Ranking) Total(id string) (total float64, survived bool) {
	if row, ok := r.rowOf(id); ok {
		if i, ok := slices.BinarySearch(r.rows, row); ok {
			return r.totals[i], true
		}
	}
	return 0, false
}

// FilteredByLoad reports whether a filter read what is used or reserved of the candidates.
func (r *Ranking) FilteredByLoad() bool { return r.readLoad }

// Verdict returns how a candidate fared, if the cycle saw it and it still exists.
func (r *Ranking) Verdict(id string) (v Verdict, seen bool) {
	row, ok := r.rowOf(id)
	if !ok {
		return v, false
	}
	if i, ok := slices.BinarySearch(r.rows, row); ok {
		v = r.survivor(i)
	} else if i, ok := slices.BinarySearchFunc(r.sortRejected(), row, func(a rejection, row uint32) int { return cmp.Compare(a.row, row) }); ok {
		k := r.causes[r.rejected[i].cause]
		v = Verdict{RejectedBy: k.by, Reason: k.reason()}
	} else {
		return v, false
	}
	v.ID = id
	return v, true
}

func (r *Ranking) survivor(i int) Verdict {
	v := Verdict{Total: new(r.totals[i]), Scores: make(map[string]Score, len(r.scored))}
	for _, s := range r.scored {
		score := Score{Score: s.scores[i], Weight: s.scorer.weight}
		if isFinite(s.raw[i]) {
			score.Raw = new(s.raw[i])
		}
		v.Scores[s.scorer.Plugin] = score
	}
	return v
}

func (r *Ranking) explanation() *Explanation {
	verdicts := make([]Verdict, len(r.rows)+len(r.sortRejected()))
	survivors, rejected := verdicts[:len(r.rows)], verdicts[len(r.rows):]
	for i := range survivors {
		survivors[i] = r.survivor(i)
	}
	reasons := make([]string, len(r.causes))
	for i, k := range r.causes {
		reasons[i] = k.reason()
	}
	r.table.mu.RLock()
	for i, row := range r.rows {
		survivors[i].ID = r.grid.records[row].id
	}
	for i, out := range r.rejected {
		rejected[i] = Verdict{ID: r.grid.records[out.row].id, RejectedBy: r.causes[out.cause].by, Reason: reasons[out.cause]}
	}
	r.table.mu.RUnlock()
	slices.SortStableFunc(survivors, func(a, b Verdict) int { return cmp.Compare(*b.Total, *a.Total) })
	return &Explanation{Candidates: verdicts}
}
