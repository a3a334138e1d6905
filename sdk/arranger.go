package sdk

import (
	"cmp"
	"slices"
)

// An Arranger finds room for all roles of a request on some candidates. Keep it in a field of the plugin.
//
// For a leader with workers it finds an arrangement whenever there is one. For other roles it first fills the
// candidates in their order, and if that fails it searches. Let S be the product of count + 1 over all roles
// but the last. The search is exact if candidates × S² is at most a million, summed over the calls since [Arranger.Refill].
type Arranger struct {
	roles  []Role
	rooms  [][]uint32 // by role and candidate
	beside []uint32
	// Only a resource that several roles need matters here. A role's room accounts for the others.
	shared []sharedResource

	search search
	picks  []RolePick
	free   []int64 // by place in the list of candidates, and then by shared resource
	order  []roleRoom
}

type sharedResource struct {
	name string
	need []int64 // by role
	free []int64 // by candidate
}

// A roleRoom is a role's index, and its room on all candidates together.
type roleRoom struct {
	role int
	room int64
}

// Reset makes the arranger that of a call with roles.
func (a *Arranger) Reset(b *Batch) {
	a.roles, a.rooms, a.shared = b.Request().Roles(), a.rooms[:0], a.shared[:0]
	a.search.gaveUp = false
	a.Refill()
	for _, role := range a.roles {
		a.rooms = append(a.rooms, b.RoomFor(role.Name))
	}
	if HasLeader(a.roles) {
		a.beside = b.RoomBesideLeader()
		return
	}
	for r, role := range a.roles {
		for _, need := range b.Request().Needs(role.Name) {
			k := slices.IndexFunc(a.shared, func(s sharedResource) bool { return s.name == need.Resource })
			if k < 0 {
				k, a.shared = len(a.shared), append(a.shared, sharedResource{name: need.Resource, need: make([]int64, len(a.roles))})
			}
			a.shared[k].need[r] = need.Amount.milli
		}
	}
	a.shared = slices.DeleteFunc(a.shared, func(s sharedResource) bool {
		first := slices.IndexFunc(s.need, func(need int64) bool { return need > 0 })
		return first == len(s.need)-1 || slices.Max(s.need[first+1:]) == 0
	})
	for k := range a.shared {
		a.shared[k].free = b.Free(a.shared[k].name)
	}
}

// Refill lets the calls that follow search as long as the first one after [Arranger.Reset] may.
func (a *Arranger) Refill() { a.search.steps = searchSteps }

// GaveUp reports whether any search since [Arranger.Reset] has ended at its limit, so that it may have missed an arrangement.
func (a *Arranger) GaveUp() bool { return a.search.gaveUp }

// Arrange returns picks that place every member on some candidates, or nil if it finds none. The candidates
// are indices of the batch, and it prefers the earlier ones. The picks are good until the next call.
func (a *Arranger) Arrange(candidates []int32) []RolePick {
	a.picks = a.picks[:0]
	switch {
	case !a.roomIsEnough(candidates):
		return nil
	case HasLeader(a.roles):
		return a.seatLeader(candidates)
	case a.fillInOrder(candidates):
		return a.picks
	}
	a.picks = a.picks[:0]
	return a.searchAll(candidates)
}

// roomIsEnough checks the sums that any arrangement needs, and notes each role's room.
func (a *Arranger) roomIsEnough(candidates []int32) bool {
	a.order = a.order[:0]
	for r, rooms := range a.rooms {
		var room int64
		for _, i := range candidates {
			room += int64(rooms[i])
		}
		if room < int64(a.roles[r].Count) {
			return false
		}
		a.order = append(a.order, roleRoom{r, room})
	}
	for _, s := range a.shared {
		const rounding = 1 + 1e-9 // the sums are floats, since they may be too large for an integer
		var free, need float64
		for _, i := range candidates {
			free += float64(s.free[i])
		}
		for r, role := range a.roles {
			need += float64(float64(role.Count) * float64(s.need[r]))
		}
		if float64(free*rounding) < need {
			return false
		}
	}
	return true
}

func (a *Arranger) seatLeader(candidates []int32) []RolePick {
	const leader, workers = 0, 1
	left := uint32(a.roles[workers].Count)
	spare := a.order[workers].room - int64(left)
	at := slices.IndexFunc(candidates, func(i int32) bool {
		return a.rooms[leader][i] > 0 && int64(a.rooms[workers][i]-a.beside[i]) <= spare
	})
	if at < 0 {
		return nil
	}
	a.place(leader, candidates[at], 1)
	for _, i := range candidates {
		room := a.rooms[workers][i]
		if i == candidates[at] {
			room = a.beside[i]
		}
		left -= a.place(workers, i, min(room, left))
	}
	return a.picks
}

func (a *Arranger) place(role int, i int32, members uint32) uint32 {
	if members > 0 {
		a.picks = append(a.picks, RolePick{uint32(role), uint32(i), members})
	}
	return members
}

// fillInOrder places one role after another. The role with the least room per member goes first.
func (a *Arranger) fillInOrder(candidates []int32) bool {
	slices.SortStableFunc(a.order, func(x, y roleRoom) int {
		return cmp.Compare(float64(x.room)/float64(a.roles[x.role].Count), float64(y.room)/float64(a.roles[y.role].Count))
	})
	a.free = a.free[:0]
	for _, i := range candidates {
		a.free = a.appendFree(a.free, i)
	}
	for _, next := range a.order {
		left := uint32(a.roles[next.role].Count)
		for at := 0; at < len(candidates) && left > 0; at++ {
			free := a.free[at*len(a.shared):][:len(a.shared)]
			members := min(a.roomIn(free, next.role, candidates[at]), left)
			a.take(free, next.role, members)
			left -= a.place(next.role, candidates[at], members)
		}
		if left > 0 {
			return false
		}
	}
	return true
}

func (a *Arranger) appendFree(free []int64, i int32) []int64 {
	for k := range a.shared {
		free = append(free, a.shared[k].free[i])
	}
	return free
}

// roomIn returns how many members of a role fit on candidate i, if it has so much left of the shared resources.
func (a *Arranger) roomIn(free []int64, role int, i int32) uint32 {
	room := int64(a.rooms[role][i])
	for k := range a.shared {
		if need := a.shared[k].need[role]; need > 0 {
			room = min(room, free[k]/need)
		}
	}
	return uint32(room)
}

func (a *Arranger) take(free []int64, role int, members uint32) {
	for k := range a.shared {
		free[k] -= a.shared[k].need[role] * int64(members)
	}
}
