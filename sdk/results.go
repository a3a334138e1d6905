package sdk

import (
	"math"
	"unsafe"

	"github.com/berth-scheduler/berth/abi"
	"github.com/berth-scheduler/berth/sdk/vec"
)

// Verdicts takes a filter's results. A candidate passes unless it is rejected.
// Filters use its methods; the fields are for hosts.
type Verdicts struct {
	// Reasons holds the texts of the call's reasons; reason 1 is the first.
	Reasons []string
	// Rejected is empty, or holds for each candidate its reason or 0.
	Rejected []Reason
	// Room is empty, or holds for each candidate an upper bound on its room.
	Room []uint32

	n       int
	numbers map[string]Reason
	table   []uint32
}

// A Reason stands for the text of a rejection, during one call.
type Reason uint32

// Reset is for hosts: it clears the verdicts for a call over n candidates.
func (v *Verdicts) Reset(n int) {
	v.n, v.Reasons, v.Rejected, v.Room = n, v.Reasons[:0], v.Rejected[:0], v.Room[:0]
	if len(v.numbers) > 0 {
		clear(v.numbers)
	}
}

// Reject rejects candidate i, unless it already is. Decisions count candidates
// by reason, so a reason is short and names the rule, as in "zone is not a".
func (v *Verdicts) Reject(i int, reason string) { v.RejectFor(i, v.Reason(reason)) }

// RejectFor is [Verdicts.Reject] for hot loops, with the reason prepared outside.
func (v *Verdicts) RejectFor(i int, r Reason) {
	if v.Rejected[i] == 0 {
		v.Rejected[i] = r
	}
}

// RejectUnless rejects each candidate whose label has none of some values. It works on the whole column at once.
func (v *Verdicts) RejectUnless(label Labels, values []string, r Reason) {
	table := resized(v.table, 1) // by code; the last entry stands for all higher codes
	table[0] = uint32(r)
	for _, value := range values {
		if code := label.Code(value); code != Unknown {
			for len(table) < int(code)+2 {
				table = append(table, uint32(r))
			}
			table[code] = 0
		}
	}
	v.table = table
	vec.LookUp(unsafe.Slice((*uint32)(unsafe.SliceData(v.Rejected)), len(v.Rejected)), label.Codes(), table)
}

// Reason prepares a reason for [Verdicts.RejectFor].
func (v *Verdicts) Reason(text string) Reason {
	if len(v.Rejected) == 0 {
		v.Rejected = resized(v.Rejected, v.n)
		clear(v.Rejected)
	}
	last := len(v.Reasons)
	if last > 0 && v.Reasons[last-1] == text {
		return Reason(last)
	}
	if r, ok := v.numbers[text]; ok {
		return r
	}
	if last >= abi.MaxReasons-1 {
		v.Reasons = append(v.Reasons[:abi.MaxReasons-1], "other reasons")
		return abi.MaxReasons
	}
	if last > 0 { // a call with one reason never touches the map
		if v.numbers == nil {
			v.numbers = map[string]Reason{}
		}
		v.numbers[v.Reasons[last-1]] = Reason(last)
	}
	v.Reasons = append(v.Reasons, text)
	return Reason(last + 1)
}

// LimitRoom lets candidate i take at most this many members. A limit of 0
// rejects it, though [Verdicts.Reject] would say why.
func (v *Verdicts) LimitRoom(i, members int) {
	if len(v.Room) == 0 {
		v.Room = resized(v.Room, v.n)
		for j := range v.Room {
			v.Room[j] = math.MaxUint32
		}
	}
	if int64(members) < int64(v.Room[i]) {
		v.Room[i] = uint32(max(members, 0))
	}
}

// Picks takes a picker's results. Pickers use its methods; the fields are for hosts.
type Picks struct {
	Placed    []Pick
	Fallbacks []uint32
	Roles     []RolePick
}

// A Pick puts members on the candidate at an index of the batch.
type Pick struct{ Index, Members uint32 }

// Reset is for hosts: it clears the picks for a new call.
func (p *Picks) Reset() { p.Placed, p.Fallbacks, p.Roles = p.Placed[:0], p.Fallbacks[:0], p.Roles[:0] }

// Place puts members on candidate i, within its room. If a picker places fewer
// than the request's count, it is called again for the rest.
func (p *Picks) Place(i, members int) {
	p.Placed = append(p.Placed, Pick{uint32(i), uint32(members)})
}

// FallBack names candidate i as the next to try if those before it fail.
func (p *Picks) FallBack(i int) { p.Fallbacks = append(p.Fallbacks, uint32(i)) }

// An Allocation is what one member takes on its candidate for one claim.
type Allocation struct {
	Claim  string // unique among the member's allocations
	Choice string // which alternative was taken; optional
	Demand []Demand
}
