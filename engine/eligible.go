package engine

import (
	"github.com/berth-scheduler/berth/engine/internal/table"
	"github.com/berth-scheduler/berth/sdk"
)

// A filter that compares candidates may need to see the full ones too. For example, a zone
// without room still counts as the emptiest zone. The filter asks for them, and is then called again.

// askAgainWithFull asks a filter about all eligible candidates, and returns its verdicts on those of the question.
func (c *cycle) askAgainWithFull(q *question) (*sdk.Verdicts, answer, error) {
	c.premises.comparedAll = true
	if c.eligible == nil {
		if err := c.findEligible(); err != nil {
			return nil, answer{}, err
		}
	}
	c.buffers.withFull = union(c.buffers.withFull[:0], c.eligible, q.batch.rows)
	all := c.buffers.withFull
	v, a, err := c.askFilter(&question{step: q.step, batch: batch{rows: all}, withFull: true, spotCheck: q.spotCheck})
	a.read.comparesAll, a.read.elsewhere, a.read.uncacheable = true, true, true
	v.Rejected, v.Room = narrowed(v.Rejected, all, q.batch.rows), narrowed(v.Room, all, q.batch.rows)
	return v, a, err
}

// narrowed keeps, in place, the values of some of the rows. An empty list stays empty.
func narrowed[T ~uint32](values []T, rows, keep []uint32) []T {
	kept := values[:0]
	for i, value := range values {
		if len(kept) < len(keep) && rows[i] == keep[len(kept)] {
			kept = append(kept, value)
		}
	}
	return kept
}

// findEligible lists the candidates that the role could use if they had room. Those are
// the open ones that pass each pure filter that goes by labels and sets alone.
func (c *cycle) findEligible() error {
	all, standings := c.view.Rows(nil, nil, c.request.Only, c.request.Exclude)
	rows := make([]uint32, 0, len(all))
	for _, row := range all {
		if len(standings) == 0 || c.isOpen(standings[row]) {
			rows = append(rows, row)
		}
	}
	for _, s := range c.profile.filters {
		if !s.pure() || len(rows) == 0 {
			continue
		}
		v, a, err := c.askFilter(&question{step: s, batch: batch{rows: rows}, withFull: true})
		if err != nil {
			return err
		}
		if a.liftedBy(s) == LiftDescription && len(v.Rejected) > 0 {
			rows = unrejected(rows, v.Rejected)
		}
	}
	c.eligible = rows
	return nil
}

func (c *cycle) isOpen(standing table.Standing) bool {
	return standing == table.RowOpen || standing == table.RowCordoned && c.options.pastCordons
}
