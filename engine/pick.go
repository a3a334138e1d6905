package engine

import (
	"errors"

	"github.com/berth-scheduler/berth/abi"
	"github.com/berth-scheduler/berth/engine/internal/buffer"
	"github.com/berth-scheduler/berth/sdk"
)

// askPicker returns picks that have been checked, or nil if the picker abstained or was skipped.
func (c *cycle) askPicker(s *step, b batch) (*sdk.Picks, error) {
	given, err := c.consultPicker(&question{step: s, hook: abi.HookPick, batch: b}, func(picks *sdk.Picks) error { return c.checkPicks(b, picks) })
	switch {
	case !given:
		return nil, err
	case len(c.picks.Placed) == 0:
		return nil, c.refuse(c.placed(), Cause{By: s.Plugin, Reason: "picker " + s.Plugin + " placed nothing", LiftedBy: liftAnything})
	}
	return &c.picks, nil
}

// consultPicker reports whether the picker has left picks in the cycle that pass a check.
func (c *cycle) consultPicker(q *question, check func(*sdk.Picks) error) (given bool, err error) {
	picks, lostRace := &c.picks, false
	picks.Reset()
	a, err := c.consult(q, func(in *sdk.Instance, survivors *sdk.Batch) error {
		if err := in.Picker.Pick(survivors, picks); err != nil {
			return err
		}
		err := check(picks)
		if errors.Is(err, errLostRace) { // that is not the picker's fault
			lostRace = true
			return nil
		}
		return err
	})
	c.premises.metrics = c.premises.metrics || a.read.Metrics != 0
	refusal := Cause{By: q.step.Plugin, Reason: a.reason, LiftedBy: liftAnything}
	switch {
	case lostRace:
		return false, errLostRace
	case a.refused && q.lineup != nil:
		return false, c.refuseWhole(refusal)
	case a.refused:
		return false, c.refuse(c.placed(), refusal)
	}
	return a.given, err
}

// checkPicks trusts nothing of a picker. It also drops the fallbacks that repeat an earlier pick or fallback.
func (c *cycle) checkPicks(b batch, p *sdk.Picks) error {
	n := len(b.rows)
	picked := buffer.Resized(c.buffers.picked, n)
	c.buffers.picked = picked
	if len(p.Placed)+len(p.Fallbacks) > 1 { // a single pick cannot repeat, and clearing takes a pass
		clear(picked)
	}
	members := int64(0)
	for i, pick := range p.Placed {
		members += int64(pick.Members)
		switch {
		case int64(pick.Index) >= int64(n):
			return malformed("picked candidate %d of a batch of %d", int32(pick.Index), n)
		case pick.Members == 0 || members > int64(c.remaining):
			return malformed("placed %d members, %d of them in one pick; want at least 1 in each, and at most %d in all", members, pick.Members, c.remaining)
		case i > 0 && picked[pick.Index]:
			return malformed("picked candidate %d twice", pick.Index)
		}
		picked[pick.Index] = true
	}
	fallbacks := p.Fallbacks[:0]
	for _, index := range p.Fallbacks {
		if int64(index) >= int64(n) {
			return malformed("named candidate %d of a batch of %d as a fallback", int32(index), n)
		}
		if !picked[index] {
			fallbacks, picked[index] = append(fallbacks, index), true
		}
	}
	p.Fallbacks = fallbacks
	return c.checkRoomOfPicks(b, p.Placed)
}

func (c *cycle) checkRoomOfPicks(b batch, picks []sdk.Pick) error {
	for _, pick := range picks {
		row := b.rows[pick.Index]
		_, lacking := c.view.Lacks(row, c.demands, int(pick.Members))
		if lacking && c.view.LoadChanged(row) {
			return errLostRace
		}
		if lacking || len(b.limits) > 0 && pick.Members > b.limits[pick.Index] {
			return malformed("placed %d members on %.100q, which has room for fewer", pick.Members, c.view.ID(row))
		}
	}
	return nil
}
