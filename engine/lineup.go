package engine

import (
	"encoding/binary"
	"slices"

	"github.com/berth-scheduler/berth/abi"
	"github.com/berth-scheduler/berth/engine/internal/buffer"
	"github.com/berth-scheduler/berth/engine/internal/table"
	"github.com/berth-scheduler/berth/sdk"
)

// A lineup is the survivors of all roles side by side. It is what an arrangement is worked out from.
type lineup struct {
	cycle       *cycle
	rows, spare []uint32 // those that any role survives on
	free        []int64
}

// survey evaluates each role as if it were alone, and fills the lineup. It leaves the cycle turned to the last role.
// It is hopeful from the role at an index on: it leaves out the filters whose verdicts may soften as members are placed.
func (c *cycle) survey(firstHopeful int) error {
	l := &c.lineup
	l.cycle, l.rows = c, l.rows[:0]
	defer func() { c.hopeful = false }()
	for i := range c.roles {
		c.turnTo(&c.roles[i])
		c.hopeful = i >= firstHopeful && (i > 0 || c.remaining > 1) // nothing comes before the very first member
		b, err := c.evaluate()
		if err != nil {
			return err
		}
		if len(b.rows) == 0 {
			return c.refuse(0, c.rejections.causesByCount()...)
		}
		kept := &c.survivors
		kept.rows, kept.limits, kept.totals = append(kept.rows[:0], b.rows...), append(kept.limits[:0], b.limits...), append(kept.totals[:0], b.totals...)
		c.room = buffer.Resized(c.room, len(b.rows))
		if c.remaining == 1 && i < len(c.roles)-1 { // that spares a leader the divisions
			buffer.Fill(c.room, 1)
		} else {
			c.roomOn(b, c.room)
		}
		l.rows, l.spare = union(l.spare[:0], l.rows, b.rows), l.rows
	}
	return nil
}

// union appends the rows of two ascending lists, each once.
func union(dst, a, b []uint32) []uint32 {
	if len(a) < len(b) {
		a, b = b, a
	}
	if len(b) == 0 || int(a[len(a)-1]) == len(a)-1 && b[len(b)-1] <= a[len(a)-1] { // a has every row up to its last
		return append(dst, a...)
	}
	for len(a) > 0 && len(b) > 0 {
		row := min(a[0], b[0])
		if dst = append(dst, row); a[0] == row {
			a = a[1:]
		}
		if b[0] == row {
			b = b[1:]
		}
	}
	return append(append(dst, a...), b...)
}

// scatter writes the values of some rows to their places among more rows. The other places get 0.
func scatter[T uint32 | float64](dst []T, rows []uint32, values []T, rowsOfValues []uint32) {
	if len(rows) == len(rowsOfValues) {
		copy(dst, values)
		return
	}
	next := 0
	for i, row := range rows {
		if dst[i] = 0; next < len(values) && rowsOfValues[next] == row {
			dst[i] = values[next]
			next++
		}
	}
}

func (l *lineup) question(picker *step) *question {
	return &question{step: picker, hook: abi.HookPick, batch: batch{rows: l.rows}, lineup: l}
}

func (l *lineup) hasLeader() bool {
	return len(l.cycle.roles) == 2 && l.cycle.roles[0].request.Members() == 1
}

func (l *lineup) roomMayGrow() bool {
	return slices.ContainsFunc(l.cycle.roles, func(r role) bool { return r.roomMayGrow() })
}

// named returns a role. For an unknown name that is one without members.
func (l *lineup) named(name string) *role {
	for i := range l.cycle.roles {
		if r := &l.cycle.roles[i]; r.booked.Name == name {
			return r
		}
	}
	return &role{request: new(Request)}
}

func (l *lineup) appendRoles(dst []byte) []byte {
	for i := range l.cycle.roles {
		r := &l.cycle.roles[i]
		dst = appendName(binary.LittleEndian.AppendUint32(dst, uint32(r.remaining)), r.booked.Name)
	}
	return dst
}

// needs is what a member of a role takes, as far as that can be told without asking an allocator.
func (l *lineup) needs(r *role) table.Amounts {
	if !l.cycle.profile.allocatesDevices() {
		return r.demands
	}
	return r.demands.SaturatingPlus(table.AppendDemands(nil, (&Role{Spec: r.request.Spec}).Devices()))
}

func (l *lineup) room(r *role, dst []uint32) { scatter(dst, l.rows, r.room, r.survivors.rows) }

func (l *lineup) totals(r *role, dst []float64) {
	scatter(dst, l.rows, r.survivors.totals, r.survivors.rows)
}

func (l *lineup) roomBesideLeader(dst []uint32) {
	c := l.cycle
	if !l.hasLeader() {
		clear(dst)
		return
	}
	l.room(&c.roles[1], dst)
	leaderNeeds := l.needs(&c.roles[0])
	for _, need := range l.needs(&c.roles[1]) {
		taken := leaderNeeds.Get(need.Name)
		if taken == 0 {
			continue
		}
		l.free = buffer.Resized(l.free, len(l.rows))
		c.view.Free(need.Name, l.rows, l.free)
		each := table.NewDivisor(need.Value)
		for i, free := range l.free {
			dst[i] = each.Into(max(free-taken, 0), dst[i])
		}
	}
	for row, room := range c.search.besideLeader {
		if i, found := slices.BinarySearch(l.rows, row); found {
			dst[i] = min(dst[i], room)
		}
	}
}

// picksByRole sorts picks by their role, and makes their indices those of the role's own survivors.
func (l *lineup) picksByRole(picks []sdk.RolePick) ([][]sdk.Pick, error) {
	roles := l.cycle.roles
	byRole := make([][]sdk.Pick, len(roles))
	for _, pick := range picks {
		if int64(pick.Role) >= int64(len(roles)) || int64(pick.Index) >= int64(len(l.rows)) {
			return nil, malformed("picked candidate %d for role %d; there are %d candidates and %d roles", int32(pick.Index), int32(pick.Role), len(l.rows), len(roles))
		}
		r, row := &roles[pick.Role], l.rows[pick.Index]
		index, survived := slices.BinarySearch(r.survivors.rows, row)
		if !survived {
			return nil, malformed("placed the role %.100q on %.100q, which has no room for it", r.booked.Name, l.cycle.view.ID(row))
		}
		byRole[pick.Role] = append(byRole[pick.Role], sdk.Pick{Index: uint32(index), Members: pick.Members})
	}
	return byRole, nil
}
