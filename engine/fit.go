package engine

import (
	"math"

	"github.com/berth-scheduler/berth/engine/internal/table"
)

// openCandidates begins a round's batch with the candidates that are not cordoned, and that the request doesn't rule out.
func (c *cycle) openCandidates() batch {
	rows, standings := c.view.Rows(c.buffers.rows, c.buffers.standings, c.request.Only, c.request.Exclude)
	c.buffers.rows, c.buffers.standings, c.allRows = rows, standings, len(rows)
	r := &c.rejections
	r.reset(len(rows), c.explainingRound())
	if len(standings) == 0 {
		return batch{rows: rows}
	}

	causes := [...]int{
		table.RowCordoned: r.index(cause{by: RejectedByCordon, text: "cordoned", liftedBy: LiftDescription}),
		table.RowLost:     r.index(cause{by: RejectedByTTL, text: "not heard from within its ttl", liftedBy: LiftDescription}),
		table.RowUnlisted: r.index(cause{by: RejectedByRequest, text: "not listed in only"}),
		table.RowExcluded: r.index(cause{by: RejectedByRequest, text: "excluded"}),
	}
	rows = rows[:0]
	for row, standing := range standings {
		switch {
		case standing == table.RowOpen, standing == table.RowCordoned && c.options.pastCordons:
			rows = append(rows, uint32(row))
		case standing == table.RowRemoved:
			r.candidates--
		default:
			r.reject(uint32(row), causes[standing])
		}
	}
	return batch{rows: rows}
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

// A limit is the most members that an attempt may put on a candidate, because a plugin has refused one more.
type limit struct {
	members int
	cause   cause
}

// setLimit lets a row take only so many members more than it has been granted.
// Limits never rise, so a gang cannot be refused and picked again for ever.
func (c *cycle) setLimit(row uint32, more int, why cause) {
	if c.limits == nil {
		c.limits = map[uint32]limit{}
	}
	members := c.view.Granted(row) + more
	if before, ok := c.limits[row]; !ok || members < before.members {
		c.limits[row] = limit{members, why}
	}
}

// keepUnderLimits drops the candidates that have reached their limit, and gives the batch the limits of the rest.
func (c *cycle) keepUnderLimits(b batch) batch {
	if len(c.limits) == 0 {
		return b
	}
	kept := batch{rows: b.rows[:0], limits: c.buffers.limits[:0]}
	for _, row := range b.rows {
		room := uint32(math.MaxUint32)
		if l, ok := c.limits[row]; ok {
			room = uint32(max(l.members-c.view.Granted(row), 0))
			if room == 0 {
				c.rejections.reject(row, c.rejections.index(l.cause))
				continue
			}
		}
		kept.rows, kept.limits = append(kept.rows, row), append(kept.limits, room)
	}
	c.buffers.limits = kept.limits
	return kept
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
