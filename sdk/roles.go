package sdk

import (
	"encoding/binary"

	"github.com/berth-scheduler/berth/abi"
)

// This file is for a picker whose manifest has Roles. All other plugins see each role as a request of its own.

// A Role is the members of a request that are alike.
type Role struct {
	Name  string
	Count int
}

// Roles returns the roles that the picker is to place together, with the fewest members first. It is
// empty if the call is an ordinary one. The slice is good until the hook returns.
//
// With roles, the batch has each candidate that has room for some role. Whatever is not asked
// for by the name of a role is about the last one, and so [Batch.Room] may be 0.
func (r *Request) Roles() []Role {
	data, _ := r.field(abi.FieldRoles, "")
	previous := r.roles
	r.roles = r.roles[:0]
	for i := 0; len(data) > 0; i++ {
		end := 8 + binary.LittleEndian.Uint32(data[4:])
		role := Role{Count: int(binary.LittleEndian.Uint32(data))}
		if name := data[8:end]; i < len(previous) && previous[i].Name == string(name) {
			role.Name = previous[i].Name // spares an allocation
		} else {
			role.Name = string(name)
		}
		r.roles, data = append(r.roles, role), data[end:]
	}
	return r.roles
}

// HasLeader reports whether the roles are one leader, which is the first, and its workers.
func HasLeader(roles []Role) bool { return len(roles) == 2 && roles[0].Count == 1 }

// Needs returns what each member of a role takes, sorted by resource. That is its demand, and its devices by kind.
func (r *Request) Needs(role string) []Demand {
	data, _ := r.field(abi.FieldNeeds, role)
	return decodeDemands(nil, data)
}

// RoomFor returns how many members of a role fit on each candidate, if no other role is there.
func (b *Batch) RoomFor(role string) []uint32 { return b.uint32s(abi.ColumnRoleRoom, role) }

// TotalsFor is [Batch.Totals] for a role. It is 0 where the role has no room.
func (b *Batch) TotalsFor(role string) []float64 { return b.float64s(abi.ColumnRoleTotal, role) }

// RoomBesideLeader returns how many workers fit on each candidate if the leader is there too. See [HasLeader].
func (b *Batch) RoomBesideLeader() []uint32 { return b.uint32s(abi.ColumnRoomBesideLeader, "") }

// A RolePick puts members of the role at an index of [Request.Roles] on the candidate at an index of the batch.
type RolePick struct{ Role, Index, Members uint32 }

// PlaceRole is [Picks.Place] for a call with roles. Such a call must place every member.
func (p *Picks) PlaceRole(role, i, members int) {
	p.Roles = append(p.Roles, RolePick{uint32(role), uint32(i), uint32(members)})
}
