package engine

import (
	"math"
	"slices"
)

// fit starts a round with the rows that the request allows and that have room.
func (c *cycle) fit() error {
	c.causes, c.rejected, c.caps = c.causes[:0], c.rejected[:0], c.caps[:0]
	c.hook = ""
	c.listOpenRows()
	for _, d := range c.demands {
		if len(c.rows) > 0 {
			c.keepRowsWithRoom(d)
		}
	}
	if c.round == 0 {
		return nil
	}
	c.applyLimits()
	if c.round == 1 && c.placed() > 0 {
		return c.checkTotalRoom()
	}
	return nil
}

func (c *cycle) listOpenRows() {
	t, g, r := c.table, c.grid, c.request
	t.mu.RLock()
	defer t.mu.RUnlock()
	c.rows, c.considered, c.gridRows = resized(c.rows, len(g.records)), len(g.records), len(g.records)
	if g.notOpen == 0 && r.Only == nil && len(r.Exclude) == 0 {
		copy(c.rows, g.rows)
		return
	}

	c.standings = append(c.standings[:0], g.standings...)
	if r.Only != nil {
		for row, s := range c.standings {
			c.standings[row] = max(s, unlisted)
		}
	}
	for _, id := range r.Only {
		if row, ok := c.rowOfID(id); ok {
			c.standings[row] = g.standings[row]
		}
	}
	for _, id := range r.Exclude {
		if row, ok := c.rowOfID(id); ok {
			c.standings[row] = excluded
		}
	}
	causes := [...]int{
		cordoned: c.cause(RejectedByCordon, "", "cordoned"),
		unlisted: c.cause(RejectedByRequest, "", "not listed in only"),
		excluded: c.cause(RejectedByRequest, "", "excluded"),
	}
	c.rows = c.rows[:0]
	for row, s := range c.standings {
		switch {
		case s == open, s == cordoned && c.pastCordons:
			c.rows = append(c.rows, uint32(row))
		case s == removed:
			c.considered--
		default:
			c.reject(uint32(row), causes[s])
		}
	}
}

func (c *cycle) rowOfID(id string) (uint32, bool) {
	if r := c.table.records[id]; r != nil {
		return c.grid.rowOf(r)
	}
	return 0, false
}

func (c *cycle) insufficient(resource string) int {
	return c.cause(RejectedByCapacity, "insufficient ", resource)
}

func (c *cycle) keepRowsWithRoom(demand named[int64]) {
	column := c.lockResource(demand.name)
	defer c.table.mu.RUnlock()
	rows, capacity, cause := c.rows, column.capacity, c.insufficient(demand.name)
	taken := column.taken[:len(capacity)]
	if c.explainingRound() {
		end := len(c.rejected)
		rejected := slices.Grow(c.rejected, len(rows))[:end+len(rows)]
		for _, row := range rows {
			rejected[end] = rejection{row, cause}
			if capacity[row]-taken[row] < demand.value {
				end++
			}
		}
		c.rejected = rejected[:end]
	}
	kept := 0
	for _, row := range rows { // shaped to compile without a branch
		rows[kept] = row
		if capacity[row]-taken[row] >= demand.value {
			kept++
		}
	}
	c.causes[cause].count, c.rows = len(rows)-kept, rows[:kept]
}

// applyLimits drops the rows on which this cycle was refused a further member.
func (c *cycle) applyLimits() {
	if len(c.limits) == 0 {
		return
	}
	kept := c.rows[:0]
	for _, row := range c.rows {
		room := uint32(math.MaxUint32)
		if l, ok := c.limits[row]; ok {
			if room = uint32(max(l.members-c.holds.on(row).members, 0)); room == 0 {
				c.reject(row, c.cause(l.by, "", l.reason))
			}
		}
		if room > 0 {
			kept, c.caps = append(kept, row), append(c.caps, room)
		}
	}
	c.rows = kept
}

// A shortage is a gang that all the room there is cannot hold.
type shortage struct {
	room     int
	resource string
}

func (s shortage) Error() string { return "insufficient " + s.resource }

// checkTotalRoom spares a gang that cannot fit a round for each member that can.
func (c *cycle) checkTotalRoom() error {
	if len(c.rows) == 0 || len(c.rows) >= c.remaining {
		return nil
	}
	all, caps, rooms := c.demands, c.caps, make([]uint32, len(c.rows))
	defer func() { c.demands, c.caps = all, caps }()
	roomFor := func(demands amounts) (sum int) {
		c.demands, c.caps = demands, nil
		c.room(rooms)
		for _, room := range rooms {
			sum += int(min(room, MaxCount))
		}
		return sum
	}
	short, least := shortage{room: roomFor(all)}, math.MaxInt
	if short.room >= c.remaining {
		return nil
	}
	for i := range all {
		if room := roomFor(all[i : i+1]); room < least {
			short.resource, least = all[i].name, room
		}
	}
	return short
}
