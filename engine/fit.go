package engine

import (
	"math"

	"github.com/berth-scheduler/berth/engine/internal/table"
)

// openCandidates begins a round's batch with the candidates that are not cordoned, and that the request doesn't rule out.
func (c *cycle) openCandidates() batch {
	rows, standings := c.view.Rows(c.buffers.rows, c.buffers.standings, c.request.Only, c.request.Exclude)
	c.buffers.rows, c.allRows = rows, len(rows)
	return c.keepOpen(rows, standings)
}

// openAmong is [cycle.openCandidates] for some rows only. The request must rule out none.
func (c *cycle) openAmong(rows []uint32) batch {
	c.buffers.rows = append(c.buffers.rows[:0], rows...)
	return c.keepOpen(c.buffers.rows, c.view.Standings(rows, c.buffers.standings))
}

// keepOpen takes a standing for each row, or none if all are open.
func (c *cycle) keepOpen(rows []uint32, standings []table.Standing) batch {
	c.buffers.standings, c.buffers.removed = standings, c.buffers.removed[:0]
	c.search.rowsSeen += len(rows) + rowsLikeARound
	r := &c.rejections
	r.reset(len(rows), c.keepsRound())
	if len(standings) == 0 {
		return batch{rows: rows}
	}

	causes := [...]int{
		table.RowCordoned: r.index(cause{by: RejectedByCordon, text: "cordoned", liftedBy: LiftDescription}),
		table.RowLost:     r.index(cause{by: RejectedByTTL, text: "not heard from within its ttl", liftedBy: LiftDescription}),
		table.RowUnlisted: r.index(cause{by: RejectedByRequest, text: "not listed in only"}),
		table.RowExcluded: r.index(cause{by: RejectedByRequest, text: "excluded"}),
	}
	open := rows[:0]
	for i, row := range rows[:len(standings)] {
		switch standing := standings[i]; {
		case c.isOpen(standing):
			open = append(open, row)
		case standing == table.RowRemoved:
			r.candidates--
			if c.recording == changedRows {
				c.buffers.removed = append(c.buffers.removed, row)
			}
		default:
			r.reject(row, causes[standing])
		}
	}
	return batch{rows: open}
}

// keepWithRoom keeps the candidates that have an amount of a resource free.
func (c *cycle) keepWithRoom(b batch, resource string, amount int64) batch {
	if len(b.rows) == 0 {
		return b
	}
	r := &c.rejections
	cause := r.index(insufficient(resource))
	if !r.listing {
		kept := c.view.KeepWithRoom(b.rows, resource, amount, nil)
		r.causes[cause].count += len(b.rows) - len(kept)
		return batch{rows: kept}
	}
	kept := c.view.KeepWithRoom(b.rows, resource, amount, &c.buffers.dropped)
	for _, row := range c.buffers.dropped {
		r.reject(row, cause)
	}
	return batch{rows: kept}
}

// checkTotalRoom refuses a gang that all the free room together is too small for.
// Without it, the gang would take a round for each member that does fit.
func (c *cycle) checkTotalRoom(b batch) error {
	if len(b.rows) == 0 || len(b.rows) >= c.remaining || len(c.demands) == 0 {
		return nil
	}
	members := make([]uint32, len(b.rows))
	totalFor := func(demands table.Amounts) (total int) {
		c.view.MembersThatFit(b.rows, demands, members)
		for _, count := range members {
			total += int(min(count, MaxCount))
		}
		return total
	}
	total := totalFor(c.demands)
	if total >= c.remaining {
		return nil
	}
	scarcest, least := "", math.MaxInt
	for i, demand := range c.demands {
		if alone := totalFor(c.demands[i : i+1]); alone < least {
			scarcest, least = demand.Name, alone
		}
	}
	return c.refuse(c.placed()+total, insufficient(scarcest).public())
}
