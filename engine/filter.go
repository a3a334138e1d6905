package engine

import (
	"errors"

	"github.com/berth-scheduler/berth/abi"
	"github.com/berth-scheduler/berth/sdk"
)

// noRoom is the reason for a candidate whose room a filter lowered to 0.
const noRoom = "no room"

// filter lets each filter see the survivors of the one before.
func (c *cycle) filter() error {
	c.watchful = c.watchful[:0]
	for _, s := range c.profile.filters {
		if len(c.rows) == 0 {
			break
		}
		c.sawLoad = false
		if err := c.verdictsOf(s); err != nil {
			return err
		}
		if c.sawLoad {
			c.watchful = append(c.watchful, watchful{s, len(c.verdicts.Room) > 0})
		}
		c.applyRejections(s)
		c.applyRoom(s)
	}
	return nil
}

// askFilter leaves sound verdicts, which are empty if the filter didn't answer.
func (c *cycle) askFilter(s *step) error {
	answered, err := c.callFilter(s)
	if answered {
		return nil
	}
	v := &c.verdicts
	v.Reset(len(c.rows))
	if reason, ok := errors.AsType[refusal](err); ok {
		all := v.Reason(string(reason))
		fill(v.Rejected, all)
	}
	return ignoreRefusal(err)
}

func ignoreRefusal(err error) error {
	if _, ok := errors.AsType[refusal](err); ok {
		return nil
	}
	return err
}

func (c *cycle) callFilter(s *step) (answered bool, err error) {
	v, n := &c.verdicts, len(c.rows)
	v.Reset(n)
	return c.consult(s, abi.HookFilter, func(in *sdk.Instance, b *sdk.Batch) error {
		if err := in.Filter.Filter(b, v); err != nil {
			return err
		}
		return checkVerdicts(v, n)
	})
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

func (c *cycle) applyRejections(s *step) {
	v := &c.verdicts
	if len(v.Rejected) == 0 {
		return
	}
	before := len(c.causes) - 1 // reasons count from 1
	for _, reason := range v.Reasons {
		c.causes = append(c.causes, cause{by: s.Plugin, text: reason})
	}
	if len(v.Reasons) == 1 && !c.explainingRound() {
		all := len(c.rows)
		c.rows = survivors(c.rows, v.Rejected)
		c.causes[before+1].count = all - len(c.rows)
	} else {
		for i, reason := range v.Rejected {
			if reason != 0 {
				c.reject(c.rows[i], before+int(reason))
			}
		}
		c.rows = survivors(c.rows, v.Rejected)
	}
	c.caps, v.Room = survivors(c.caps, v.Rejected), survivors(v.Room, v.Rejected)
}

// survivors keeps, in place, the values that have no reason against them.
func survivors(values []uint32, rejected []sdk.Reason) []uint32 {
	kept := 0
	rejected = rejected[:len(values)]
	for i, value := range values { // shaped to compile without a branch
		values[kept] = value
		if rejected[i] == 0 {
			kept++
		}
	}
	return values[:kept]
}

func (c *cycle) applyRoom(s *step) {
	limits := c.verdicts.Room
	if len(limits) == 0 {
		return
	}
	if len(c.caps) == 0 {
		c.caps = append(c.caps, limits...)
	}
	kept, full := 0, c.cause(s.Plugin, "", noRoom)
	for i, row := range c.rows {
		if limits[i] == 0 {
			c.reject(row, full)
			continue
		}
		c.rows[kept], c.caps[kept] = row, min(c.caps[i], limits[i])
		kept++
	}
	c.rows, c.caps = c.rows[:kept], c.caps[:kept]
}
