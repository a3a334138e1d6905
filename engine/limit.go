package engine

import (
	"maps"
	"math"
)

// A limit is the most members of a role that an attempt may put on a candidate, because a plugin has refused one more.
type limit struct {
	members int
	cause   cause
	// mayGrow is set if the plugin may allow more once other members are placed.
	mayGrow bool
}

// setLimit lets a row take only so many members more than it has been granted.
func (c *cycle) setLimit(row uint32, more int, why cause) {
	c.lowerLimit(row, limit{members: c.granted(row) + more, cause: why})
}

func (c *cycle) granted(row uint32) int { return c.view.Granted(&c.booked, row) }

// lowerLimit never raises a limit, so a gang cannot be refused and picked again for ever.
func (r *role) lowerLimit(row uint32, l limit) {
	if r.limits == nil {
		r.limits = map[uint32]limit{}
	}
	if before, ok := r.limits[row]; !ok || l.members < before.members {
		r.limits[row] = l
	}
}

// dropLimitsThatMayGrow is for after a pick that stands, so it happens at most once for each member.
func (r *role) dropLimitsThatMayGrow() {
	if r.roomMayGrow() {
		maps.DeleteFunc(r.limits, func(_ uint32, l limit) bool { return l.mayGrow })
	}
}

func (r *role) limitOn(row uint32) (l limit, limited bool) {
	l, limited = r.limits[row]
	if members := r.pinned[row]; r.pinned != nil && (!limited || members < l.members) {
		return limit{members: members, cause: crowding}, true
	}
	return l, limited
}

// keepUnderLimits drops the candidates that have reached their limit, and gives the batch the limits of the rest.
func (c *cycle) keepUnderLimits(b batch) batch {
	if len(c.limits) == 0 && c.pinned == nil {
		return b
	}
	kept := batch{rows: b.rows[:0], limits: c.buffers.limits[:0]}
	for _, row := range b.rows {
		room := uint32(math.MaxUint32)
		if l, ok := c.limitOn(row); ok {
			room = uint32(max(l.members-c.granted(row), 0))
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
