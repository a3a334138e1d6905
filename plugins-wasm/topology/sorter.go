package topology

import (
	"github.com/berth-scheduler/berth/sdk"
	"github.com/berth-scheduler/berth/sdk/vec"
)

// A sorter has the host sort domains, because each comparison would take a guest several calls.
// Its orders are those of the level's methods that have the same names.
type sorter struct {
	keys   []int64
	order  []uint32
	before []share
}

func (s *sorter) smallFirst(l level, among []share) { s.sort(l, among, +1, 1) }

func (s *sorter) bigFirst(l level, among []share) { s.sort(l, among, -1, 1) }

func (s *sorter) leastRoomFirst(l level, among []share) { s.sort(l, among, 0, 1) }

func (s *sorter) byPath(l level, among []share) { s.sort(l, among, 0, 0) }

// sort goes by slots, then by room and score, and then by path. A factor of 0 leaves a key out, and −1 reverses it.
func (s *sorter) sort(l level, among []share, bySlots, byRoom int64) {
	const width = 4
	if len(among) < 2 {
		return
	}
	keys := sdk.Zeroed(s.keys, width*len(among))
	for i := range among {
		d, row := &l[among[i].domain], (*[width]int64)(keys[width*i:])
		row[3], row[2], row[1], row[0] = d.rank, -byRoom*d.score, byRoom*d.room, bySlots*d.slots
	}
	s.keys, s.before, s.order = keys, append(s.before[:0], among...), vec.Order(s.order, keys, width)
	before := s.before
	for i, from := range s.order {
		among[i] = before[from]
	}
}
