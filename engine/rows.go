package engine

import (
	"context"
	"math"

	"github.com/berth-scheduler/berth/engine/internal/table"
)

// ScoreRows runs the filters and scorers of a request's profile on rows that the caller gives, in place of the
// engine's candidates. That lets an ordinary plugin rank other things, such as waiting requests.
//
// It returns each row's total, or NaN if a filter rejected the row. Room is not checked. The rows must be valid, with distinct ids.
func (e *Engine) ScoreRows(ctx context.Context, r Request, rows []Candidate) (totals []float64, err error) {
	r.Queue, r.Only, r.Exclude = "", nil, nil
	e.withCycle(ctx, &r, func(c *cycle) {
		if err = c.prepare([]Option{DryRun()}); err == nil {
			totals, err = c.scoreRows(rows)
		}
	})
	return totals, err
}

func (c *cycle) scoreRows(rows []Candidate) (totals []float64, err error) {
	c.rows = table.New(0)
	c.rows.Update(func(tx *table.Tx) {
		for i := range rows {
			tx.Append(rows[i].ID, rows[i].facts(), table.NewMetrics(rows[i].Metrics, c.now))
		}
	})
	c.beginAttempt()
	b, err := c.filter(c.openCandidates())
	if err != nil {
		return nil, err
	}
	if b, err = c.score(b); err != nil {
		return nil, err
	}
	totals = make([]float64, len(rows))
	for i := range totals {
		totals[i] = math.NaN()
	}
	for i, row := range b.rows {
		totals[row] = b.totals[i]
	}
	return totals, nil
}
