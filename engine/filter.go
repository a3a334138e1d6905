package engine

import (
	"github.com/berth-scheduler/berth/abi"
	"github.com/berth-scheduler/berth/engine/internal/buffer"
	"github.com/berth-scheduler/berth/engine/internal/cache"
	"github.com/berth-scheduler/berth/sdk"
)

// noRoom is the reason for a candidate whose room a filter lowered to 0.
const noRoom = "no room"

// verdictsOf returns a filter's verdicts on a batch, from the result cache as far as it has them.
func (c *cycle) verdictsOf(s *step, b batch) (*sdk.Verdicts, answer, error) {
	entry := c.cacheEntry(s, b)
	if entry == nil {
		return c.askFilter(&question{step: s, batch: b})
	}
	outcome, err := c.cache.Verdicts(entry, b.rows, func(rows []uint32, spotCheck bool) (cache.Answer, error) {
		verdicts, a, err := c.askFilter(&question{step: s, batch: batch{rows: rows}, spotCheck: spotCheck})
		result := c.forCache(s, a)
		if a.given {
			result.Verdicts = verdicts
		}
		return result, err
	}, &c.verdicts)
	a := c.fromCache(s, outcome)
	if !a.given && err == nil {
		return c.askFilter(&question{step: s, batch: b})
	}
	c.premises.add(a.read, nil)
	return &c.verdicts, a, err
}

// askFilter returns verdicts that are sound. They are empty if the filter abstained or
// was skipped, and reject every candidate if it refused. They last until the next filter is asked.
func (c *cycle) askFilter(q *question) (*sdk.Verdicts, answer, error) {
	v, n := &c.verdicts, len(q.batch.rows)
	v.Reset(n)
	q.hook = abi.HookFilter
	a, err := c.consult(q, func(in *sdk.Instance, b *sdk.Batch) error {
		if err := in.Filter.Filter(b, v); err != nil {
			return err
		}
		return checkVerdicts(v, n)
	})
	if a.read.comparesAll && !q.withFull && err == nil {
		return c.askAgainWithFull(q)
	}
	if !a.given {
		v.Reset(n)
	}
	if a.refused {
		reason := v.Reason(a.reason)
		buffer.Fill(v.Rejected, reason)
	}
	return v, a, err
}

func checkVerdicts(v *sdk.Verdicts, n int) error {
	if len(v.Rejected) != 0 && len(v.Rejected) != n || len(v.Room) != 0 && len(v.Room) != n {
		return malformed("gave verdicts that are not one for each of %d candidates", n)
	}
	var highest sdk.Reason
	for _, reason := range v.Rejected {
		highest = max(highest, reason)
	}
	if int64(highest) > int64(len(v.Reasons)) {
		return malformed("rejected a candidate for reason %d, but gave %d reasons", highest, len(v.Reasons))
	}
	return nil
}

// dropRejected drops the rejected candidates from the batch, and from the verdicts' room.
func (c *cycle) dropRejected(b batch, v *sdk.Verdicts, template cause) batch {
	if len(v.Rejected) == 0 {
		return b
	}
	r := &c.rejections
	first := len(r.causes)
	for _, reason := range v.Reasons {
		r.causes = append(r.causes, template.withText(reason))
	}
	countOnly := len(v.Reasons) == 1 && !r.listing // the usual case, which needs no pass of its own
	if !countOnly {
		for i, reason := range v.Rejected {
			if reason != 0 {
				r.reject(b.rows[i], first+int(reason)-1)
			}
		}
	}
	kept := batch{rows: unrejected(b.rows, v.Rejected), limits: unrejected(b.limits, v.Rejected)}
	v.Room = unrejected(v.Room, v.Rejected)
	if countOnly {
		r.causes[first].count = len(b.rows) - len(kept.rows)
	}
	return kept
}

// unrejected keeps, in place, the values that have no reason against them.
func unrejected(values []uint32, rejected []sdk.Reason) []uint32 {
	kept := 0
	rejected = rejected[:len(values)]
	for i, value := range values { // written so that it compiles without a branch
		values[kept] = value
		if rejected[i] == 0 {
			kept++
		}
	}
	return values[:kept]
}

// limitRoom lowers the batch's limits to a filter's, and drops the candidates that are left without room.
func (c *cycle) limitRoom(b batch, room []uint32, template cause) batch {
	if len(room) == 0 {
		return b
	}
	if len(b.limits) == 0 {
		c.buffers.limits = append(c.buffers.limits[:0], room...)
		b.limits = c.buffers.limits
	}
	kept, full := 0, c.rejections.index(template.withText(noRoom))
	for i, row := range b.rows {
		if room[i] == 0 {
			c.rejections.reject(row, full)
			continue
		}
		b.rows[kept], b.limits[kept] = row, min(b.limits[i], room[i])
		kept++
	}
	return batch{rows: b.rows[:kept], limits: b.limits[:kept]}
}
