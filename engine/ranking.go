package engine

import (
	"cmp"
	"math"
	"slices"

	"github.com/berth-scheduler/berth/engine/internal/buffer"
	"github.com/berth-scheduler/berth/engine/internal/table"
)

// A Ranking is how the candidates fared in a cycle's first round. Unlike an
// [Explanation] it is kept as columns, so it is cheap where only some candidates
// or only the totals matter. The zero value is empty, and one may be filled again.
// It is for one goroutine at a time.
type Ranking struct {
	layout   table.Layout
	rows     []uint32
	totals   []float64
	scored   []scored
	rejected []rejection
	sorted   bool // whether rejected is in the order of the rows yet
	causes   []cause
	readLoad bool
	byRole   map[string]*Ranking // only for a request with several roles
}

// scored is one scorer's answer, kept for a ranking or a leaderboard.
type scored struct {
	scorer      *scorer
	raw, scores []float64
	clamped     []int // the indices of the scores that were out of range
}

// appendCopy appends a copy. It reuses the memory of the element that it overwrites, if there is one.
func appendCopy(all []scored, s scored) []scored {
	all = buffer.Extended(all)
	last := &all[len(all)-1]
	*last = scored{s.scorer, append(last.raw[:0], s.raw...), append(last.scores[:0], s.scores...), append(last.clamped[:0], s.clamped...)}
	return all
}

// explainingRound reports whether the caller wants to know how the candidates fare in this round.
func (c *cycle) explainingRound() bool {
	return (c.options.explaining || c.options.ranking != nil) && !c.begun()
}

// keepsRound reports whether the round has to leave each row's cause of rejection, and each scorer's scores.
func (c *cycle) keepsRound() bool { return c.recording != notRecording || c.explainingRound() }

// explain keeps the round for a caller who asked for it.
func (c *cycle) explain(survivors batch) {
	if !c.explainingRound() {
		return
	}
	if c.options.ranking != nil {
		c.options.ranking.fill(c, survivors)
		c.options.ranking.fillRole(c, survivors)
	}
	if c.options.explaining {
		var own Ranking
		own.fill(c, survivors)
		c.explanation = own.explanation()
		c.explanation.Role = c.booked.Name
	}
}

func (r *Ranking) fill(c *cycle, survivors batch) {
	*r = Ranking{
		layout: c.view.Layout, readLoad: c.premises.Load, byRole: r.byRole,
		rows: append(r.rows[:0], survivors.rows...), totals: append(r.totals[:0], survivors.totals...), scored: r.scored[:0],
		rejected: append(r.rejected[:0], c.rejections.byRow...), causes: append(r.causes[:0], c.rejections.causes...),
	}
	for _, s := range c.scored {
		r.scored = appendCopy(r.scored, s)
	}
}

func (r *Ranking) fillRole(c *cycle, survivors batch) {
	if len(c.roles) == 1 {
		return
	}
	if r.byRole == nil {
		r.byRole = map[string]*Ranking{}
	}
	r.byRole[c.booked.Name] = new(Ranking)
	r.byRole[c.booked.Name].fill(c, survivors)
}

func (r *Ranking) clear() {
	r.layout, r.rows, r.rejected, r.byRole = table.Layout{}, r.rows[:0], r.rejected[:0], nil
}

// OfRole returns the ranking for one role of the request. It is empty if the cycle didn't come to that role.
// The ranking itself is that of the last role that the cycle came to.
func (r *Ranking) OfRole(name string) *Ranking {
	if r.byRole == nil {
		return r
	}
	return cmp.Or(r.byRole[name], new(Ranking))
}

// sortRejected sorts on first use, because that costs more than the cycle and few callers need it.
func (r *Ranking) sortRejected() []rejection {
	if !r.sorted {
		slices.SortFunc(r.rejected, func(a, b rejection) int { return cmp.Compare(a.row, b.row) })
		r.sorted = true
	}
	return r.rejected
}

// Total returns a candidate's total, if it survived.
func (r *Ranking) Total(id string) (total float64, survived bool) {
	if row, ok := r.layout.Row(id); ok {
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
	row, ok := r.layout.Row(id)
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
		score := Score{Score: math.Abs(s.scores[i]), Weight: s.scorer.weight} // never −0
		if table.IsFinite(s.raw[i]) {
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
	for i, row := range r.rows {
		survivors[i].ID = r.layout.ID(row)
	}
	for i, out := range r.rejected {
		rejected[i] = Verdict{ID: r.layout.ID(out.row), RejectedBy: r.causes[out.cause].by, Reason: reasons[out.cause]}
	}
	slices.SortStableFunc(survivors, func(a, b Verdict) int { return cmp.Compare(*b.Total, *a.Total) })
	return &Explanation{Candidates: verdicts}
}
