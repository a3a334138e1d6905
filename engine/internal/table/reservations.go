package table

import (
	"cmp"
	"reflect"
	"slices"

	"github.com/berth-scheduler/berth/abi"
	"github.com/berth-scheduler/berth/sdk"
)

// A Reservation is the room that one request takes. Once it has been added it never
// changes, so it may be read without the lock. A change puts a new value in its place.
type Reservation struct {
	Request Request
	Parts   []Part
	Lease   Lease
	// Outside makes the room count as used, and not as reserved. No account is charged for it.
	Outside bool

	addedAt stamp
}

// A Request is what the table needs to know of the request behind a reservation.
type Request interface {
	ID() string
	Account() string
}

// A Role is what the table needs to know of members that are alike. A request without roles has one, which has no name.
type Role struct {
	Name    string
	Demands Amounts // of each member
	Labels  map[string]string
}

// isIn reports whether a query counts the role's members.
func (r *Role) isIn(q abi.MemberQuery) bool {
	value, ok := r.Labels[q.Label]
	return q.Label == "" || ok && value == q.Value
}

// A Part is members of one role on one candidate that have the same allocations.
type Part struct {
	Role        *Role
	Candidate   string
	Count       int
	Score       float64
	Allocations map[string]Allocation
	// Extra is the sum of the allocations: what each member takes beyond its role's demands.
	Extra Amounts

	record *record
}

// An Allocation is what one member takes for one claim.
type Allocation struct {
	Choice string
	Demand map[string]sdk.Amount
}

// OldestFirst orders reservations by when they were added.
func OldestFirst(a, b *Reservation) int { return cmp.Compare(a.addedAt, b.addedAt) }

// Add books a reservation, and takes it over. Its candidates must exist, and its request must have no reservation yet.
func (tx *Tx) Add(res *Reservation) { tx.add(res, MembersPlaced) }

// Restore is [Tx.Add] for work that was placed earlier, or by someone else.
func (tx *Tx) Restore(res *Reservation) { tx.add(res, MembersRestored) }

func (tx *Tx) add(res *Reservation, kind ChangeKind) {
	t, id := tx.table, res.Request.ID()
	for i := range res.Parts {
		p := &res.Parts[i]
		p.record = t.records[p.Candidate]
		p.record.requests.add(id)
		t.book(res, p, p.Count)
	}
	res.addedAt = t.clock
	t.reservations[id] = res
	t.requestIDs.add(id)
	if res.Lease.Expires != 0 {
		t.leases.set(id, res.Lease.Expires)
	}
	tx.note(Change{Kind: kind, After: res, Moved: res.Parts})
}

// Grow adds members to a live reservation. Their candidates must exist.
func (tx *Tx) Grow(res *Reservation, parts []Part) {
	t, id, after := tx.table, res.Request.ID(), *res
	after.Parts = slices.Clone(res.Parts)
	for i := range parts {
		p := &parts[i]
		p.record = t.records[p.Candidate]
		p.record.requests.add(id)
		t.book(res, p, p.Count)
		alike := func(other Part) bool {
			return other.record == p.record && other.Role == p.Role && reflect.DeepEqual(other.Allocations, p.Allocations)
		}
		if k := slices.IndexFunc(after.Parts, alike); k >= 0 {
			after.Parts[k].Count += p.Count
		} else {
			after.Parts = append(after.Parts, *p)
		}
	}
	t.reservations[id] = &after
	tx.note(Change{Kind: MembersPlaced, Before: res, After: &after, Moved: parts})
}

// Release ends a live reservation.
func (tx *Tx) Release(res *Reservation, cause abi.Cause) {
	t, id := tx.table, res.Request.ID()
	for i := range res.Parts {
		p := &res.Parts[i]
		p.record.requests.remove(id)
		t.book(res, p, -p.Count)
	}
	delete(t.reservations, id)
	t.requestIDs.remove(id)
	if res.Lease.Expires != 0 {
		t.leases.set(id, 0)
	}
	tx.note(Change{Kind: MembersLeft, Before: res, Moved: res.Parts, Cause: cause})
}

// ReleasePart takes members out of a live reservation. Leaving has their number for each of its parts.
func (tx *Tx) ReleasePart(res *Reservation, leaving []int, cause abi.Cause) {
	staying := make([]Part, 0, len(res.Parts))
	var left []Part
	for i, p := range res.Parts {
		if leaving[i] > 0 {
			left = append(left, p.withCount(leaving[i]))
		}
		if leaving[i] < p.Count {
			staying = append(staying, p.withCount(p.Count-leaving[i]))
		}
	}
	if len(left) == 0 {
		return
	}
	if len(staying) == 0 {
		tx.Release(res, cause)
		return
	}

	t, id := tx.table, res.Request.ID()
	for i := range left {
		left[i].record.requests.remove(id)
		t.book(res, &left[i], -left[i].Count)
	}
	for _, p := range staying { // a candidate that lost members may still have some
		p.record.requests.add(id)
	}
	after := *res
	after.Parts = staying
	t.reservations[id] = &after
	tx.note(Change{Kind: MembersLeft, Before: res, After: &after, Moved: left, Cause: cause})
}

func (p Part) withCount(count int) Part {
	p.Count = count
	return p
}

// book puts members of a part on their candidate, or takes them off, and brings all that is derived up to date.
func (t *Table) book(res *Reservation, p *Part, members int) {
	r := p.record
	r.book(res, p, members)
	t.charge(res, p, members)
	t.grid.changes[aspectLoad].add(r.row)
	t.grid.members[r.row] = uint32(r.members)
	for _, each := range [...]Amounts{p.Role.Demands, p.Extra} {
		for _, resource := range each {
			t.grid.storeOne(columnKey{kindResource, resource.Name}, r)
		}
	}
	r.loadedAt = t.tick()
	t.membersAt = r.loadedAt
	if len(t.groups) == 0 {
		return
	}
	for label, value := range p.Role.Labels {
		if index := t.groups[label]; index != nil {
			index.add(value, r, members, r.loadedAt)
		}
	}
}
