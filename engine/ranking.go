package engine

import (
	"cmp"
	"slices"
)

// A Ranking is how the candidates fared in a cycle's first round. Unlike an
// [Explanation] it is kept as columns, so it is cheap where only some candidates
// or only the totals matter. The zero value is empty, and one may be filled again.
type Ranking struct {
	table    *table
	grid     *grid
	rows     []uint32
	totals   []float64
	scored   []scored
	rejected []rejection // by row
	causes   []cause
}

func (c *cycle) rank(r *Ranking) {
	slices.SortFunc(c.rejected, func(a, b rejection) int { return cmp.Compare(a.row, b.row) })
	*r = Ranking{
		table: c.table, grid: c.grid,
		rows: append(r.rows[:0], c.rows...), totals: append(r.totals[:0], c.totals...), scored: append(r.scored[:0], c.scored...),
		rejected: append(r.rejected[:0], c.rejected...), causes: append(r.causes[:0], c.causes...),
	}
}

func (r *Ranking) clear() { r.table, r.rows, r.rejected = nil, r.rows[:0], r.rejected[:0] }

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

// Verdict returns how a candidate fared, if the cycle saw it and it still exists.
func (r *Ranking) Verdict(id string) (v Verdict, seen bool) {
	row, ok := r.rowOf(id)
	if !ok {
		return v, false
	}
	if i, ok := slices.BinarySearch(r.rows, row); ok {
		v = r.survivor(i, new(r.totals[i]))
	} else if i, ok := slices.BinarySearchFunc(r.rejected, row, func(a rejection, row uint32) int { return cmp.Compare(a.row, row) }); ok {
		k := r.causes[r.rejected[i].cause]
		v = Verdict{RejectedBy: k.by, Reason: k.reason()}
	} else {
		return v, false
	}
	v.ID = id
	return v, true
}

func (r *Ranking) survivor(i int, total *float64) Verdict {
	v := Verdict{Total: total, Scores: make(map[string]Score, len(r.scored))}
	for _, s := range r.scored {
		score := Score{Score: s.scores[i], Weight: s.scorer.weight}
		if isFinite(s.raw[i]) {
			score.Raw = &s.raw[i]
		}
		v.Scores[s.scorer.Plugin] = score
	}
	return v
}

// explanation is for a ranking that will not be filled again, as it points into the totals.
func (r *Ranking) explanation() *Explanation {
	verdicts := make([]Verdict, len(r.rows)+len(r.rejected))
	survivors, rejected := verdicts[:len(r.rows)], verdicts[len(r.rows):]
	for i := range survivors {
		survivors[i] = r.survivor(i, &r.totals[i])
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
