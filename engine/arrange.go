package engine

import (
	"cmp"
	"errors"
	"maps"
	"slices"

	"github.com/berth-scheduler/berth/sdk"
)

// This file places a request that has several roles.
//
// An arrangement says how many members of each role go to each candidate. It is worked out from the room that each
// role would have alone, so a filter or an allocator may yet refuse it once the roles meet. The search then
// backtracks: it pins the roles that came before the refused one, and rules a pin out if the rest cannot follow it.

// The search gives up when it has ruled out so many pins, and has also looked at so many rows.
const (
	minPinsRuledOut = 8
	minRowsSearched = 4 << 20
	rowsLikeARound  = 256 // a round's own cost is about that of so many rows
	// rowsOfLongSearch is where a refusal begins to count as dear. So many rows take some tens of milliseconds.
	rowsOfLongSearch = 128 << 10
)

// A roleSearch is the state of that search in one attempt.
type roleSearch struct {
	pinsRuledOut, rowsSeen int
	// besideLeader is nil until it has been measured. It has, by row, how many workers fit beside the leader.
	besideLeader map[uint32]uint32
}

// noteLengthIn lets a refusal tell that it was dear, so that a queue doesn't ask for it at every change.
func (s *roleSearch) noteLengthIn(outcome error) error {
	if refused, ok := errors.AsType[refusedError](outcome); ok {
		refused.LongSearch = s.pinsRuledOut >= minPinsRuledOut && s.rowsSeen >= rowsOfLongSearch
	}
	return outcome
}

func (c *cycle) placeRoles() error {
	if s := c.profile.picker; s != nil && s.plugin.manifest.Roles {
		if answered, err := c.placeAsPickerArranges(s); answered || err != nil {
			return err
		}
		c.forgetPinsAndLimits()
	} else if err := c.checkTopologyIsIgnored(s); err != nil {
		return err
	}
	refusal := c.placeRolesInTurn()
	if !isRefusal(refusal) || c.placed() == 0 {
		return refusal
	}
	if placed, err := c.placeAsEngineArranges(); placed || err != nil {
		return err
	}
	return refusal
}

// checkTopologyIsIgnored keeps a picker that sees one role at a time from putting each into a domain of its own.
func (c *cycle) checkTopologyIsIgnored(picker *step) error {
	if spelled := c.asked.Spec[topologyKey]; picker == nil || spelled == nil || string(spelled) == "null" {
		return nil
	}
	if keys := picker.plugin.manifest.SpecKeys; keys != nil && !slices.Contains(keys, topologyKey) {
		return nil
	}
	return failure(ErrInvalid, "roles: the picker %s places one role at a time, so it cannot bind them by spec.topology; use a picker that places roles together, such as topology 1.1.0 or later", picker.Plugin)
}

// placeRolesInTurn places each role as a request of its own.
func (c *cycle) placeRolesInTurn() error {
	for i := range c.roles {
		c.turnTo(&c.roles[i])
		if err := c.placeRole(); err != nil {
			return err
		}
	}
	return nil
}

// placeAsPickerArranges is for a picker that places all roles in one call. It has not answered if it abstains or is skipped.
func (c *cycle) placeAsPickerArranges(picker *step) (answered bool, err error) {
	for {
		c.takeBack(0)
		var picks [][]sdk.Pick
		if err = c.survey(len(c.roles)); isRefusal(err) && c.premises.comparedAll {
			err = c.survey(1) // the first role may open a domain to the others, whose grants are checked again
		}
		if err == nil {
			picks, err = c.askPickerToArrange(picker)
		}
		if isRefusal(err) && c.ruleOutLastPin() {
			if c.searchedEnough() {
				return true, c.refuseWhole(Cause{By: RejectedByCapacity, Reason: "the search for an arrangement of the roles ended at its limit", LiftedBy: liftAnything})
			}
			continue
		}
		if picks == nil {
			return false, err
		}
		granted, err := c.grantArrangement(picks)
		switch {
		case err != nil || granted == len(c.roles):
			return true, err
		case granted > 0 && c.canMeasureLeader():
			if err := c.measureRoomBesideLeader(); err != nil {
				return true, err
			}
		default:
			c.pin(picks[:granted])
		}
	}
}

// placeAsEngineArranges is for when the roles did not fit in turn. It pins all roles but the last
// where they leave room for the rest. Then it places them in turn again, so that the picker keeps its say.
func (c *cycle) placeAsEngineArranges() (placed bool, err error) {
	c.forgetPinsAndLimits()
	for !c.searchedEnough() {
		c.takeBack(0)
		var picks [][]sdk.Pick
		if err = c.survey(0); err == nil {
			picks = c.arrange()
		} else if !isRefusal(err) {
			return false, err
		}
		if picks != nil {
			c.pin(picks[:len(picks)-1])
			if err = c.placeRolesInTurn(); !isRefusal(err) {
				return true, err
			}
		}
		if picks != nil && c.canMeasureLeader() {
			if err := c.measureRoomBesideLeader(); err != nil {
				return false, err
			}
		} else if !c.ruleOutLastPin() {
			break
		}
	}
	return false, nil
}

func isRefusal(err error) bool {
	_, refused := errors.AsType[refusedError](err)
	return refused
}

// askPickerToArrange returns, for each role, checked picks among its survivors. It returns nil if the picker gave no answer.
func (c *cycle) askPickerToArrange(s *step) (byRole [][]sdk.Pick, err error) {
	given, err := c.consultPicker(c.lineup.question(s), func(picks *sdk.Picks) (err error) {
		if byRole, err = c.lineup.picksByRole(picks.Roles); err != nil {
			return err
		}
		for i := range c.roles {
			c.turnTo(&c.roles[i])
			members := 0
			for _, pick := range byRole[i] {
				members += int(pick.Members)
			}
			if members != c.remaining {
				return malformed("placed %d members of the role %.100q; want all %d", members, c.booked.Name, c.remaining)
			}
			if err := c.checkPicks(c.survivors, &sdk.Picks{Placed: byRole[i]}); err != nil {
				return err
			}
		}
		return nil
	})
	if !given {
		return nil, err
	}
	return byRole, nil
}

// arrange is the engine's own way to arrange the roles. It prefers the candidates that are best for the first role.
func (c *cycle) arrange() [][]sdk.Pick {
	b := c.source.serve(c.lineup.question(nil))
	totals, candidates := b.TotalsFor(c.roles[0].booked.Name), make([]int32, b.Len())
	for i := range candidates {
		candidates[i] = int32(i)
	}
	slices.SortStableFunc(candidates, func(i, j int32) int { return cmp.Compare(totals[j], totals[i]) })
	c.arranger.Reset(b)
	picks := c.arranger.Arrange(candidates)
	if picks == nil {
		return nil
	}
	byRole, _ := c.lineup.picksByRole(picks) // the arranger keeps to each role's room
	return byRole
}

// grantArrangement grants one role after another, and returns how many of them stand. If one is refused, it has a new limit.
func (c *cycle) grantArrangement(byRole [][]sdk.Pick) (granted int, err error) {
	for i, picks := range byRole {
		c.turnTo(&c.roles[i])
		for _, pick := range picks {
			refused, err := c.grantPick(c.survivors, pick, 0)
			if err != nil {
				return i, err
			}
			if refused {
				return i, c.afterRefusedPick(c.survivors)
			}
		}
	}
	return len(byRole), nil
}

// pin holds the first roles to some picks.
func (c *cycle) pin(byRole [][]sdk.Pick) {
	for i, picks := range byRole {
		r := &c.roles[i]
		r.pinned = make(map[uint32]int, len(picks))
		for _, pick := range picks {
			r.pinned[r.survivors.rows[pick.Index]] = int(pick.Members)
		}
	}
}

// crowding is why a role may not use a candidate that suits it.
var crowding = cause{by: RejectedByCapacity, text: "would leave the other roles too little room", liftedBy: liftAnything}

// ruleOutLastPin frees the last role that is pinned, and keeps it from going back to the same picks.
// The limits of later roles held only beside those picks, so they are dropped.
func (c *cycle) ruleOutLastPin() (hadPin bool) {
	for i := len(c.roles) - 1; i >= 0; i-- {
		r := &c.roles[i]
		if r.pinned == nil {
			r.limits = nil
			continue
		}
		row := slices.Min(slices.Collect(maps.Keys(r.pinned)))
		r.lowerLimit(row, limit{members: r.pinned[row] - 1, cause: crowding})
		r.pinned = nil
		c.search.pinsRuledOut++
		return true
	}
	return false
}

func (c *cycle) forgetPinsAndLimits() {
	c.takeBack(0)
	for i := range c.roles {
		c.roles[i].pinned, c.roles[i].limits = nil, nil
	}
}

func (c *cycle) searchedEnough() bool {
	return c.search.pinsRuledOut >= minPinsRuledOut && c.search.rowsSeen >= minRowsSearched
}

func (c *cycle) canMeasureLeader() bool { return c.lineup.hasLeader() && c.search.besideLeader == nil }

// measureRoomBesideLeader tries the leader on each candidate, and asks the filters how many workers it leaves room for
// there. That is one pass. Without it, the search would take a pass for each candidate that the leader cannot have.
func (c *cycle) measureRoomBesideLeader() error {
	leader, workers := &c.roles[0], &c.roles[1]
	c.forgetPinsAndLimits()
	c.search.besideLeader = map[uint32]uint32{}
	for i, row := range leader.survivors.rows {
		at, shared := slices.BinarySearch(workers.survivors.rows, row)
		if !shared {
			continue
		}
		c.turnTo(leader)
		refused, err := c.grantPick(leader.survivors, sdk.Pick{Index: uint32(i), Members: 1}, 0)
		if err != nil {
			return err
		}
		if refused {
			continue
		}
		c.turnTo(workers)
		room, err := c.roomAsFiltersSay(workers.survivors.only(at))
		if err != nil {
			return err
		}
		c.search.besideLeader[row] = uint32(room)
		c.takeBack(0)
	}
	return nil
}
