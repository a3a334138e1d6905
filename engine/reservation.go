package engine

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/berth-scheduler/berth/abi"
	"github.com/berth-scheduler/berth/engine/internal/table"
)

// A Reservation is the room that a placed request holds.
type Reservation struct {
	Request    Request     `json:"request"`
	Placements []Placement `json:"placements"`
	// Expires is when a lease ends. It is zero if the reservation lasts until it is released.
	Expires time.Time `json:"expires,omitzero"`
	// RenewedFor is the ttl of a lease's last renewal, if that was not the request's own.
	RenewedFor Duration `json:"renewed_for,omitzero"`
	// Outside marks work that something else has placed, such as a pod that kube-scheduler has
	// bound. Its room shows in a candidate's Used, and not in its Reserved. It belongs to no queue.
	Outside bool `json:"outside,omitempty"`
}

func (r *Reservation) validate() error {
	if err := r.Request.Validate(); err != nil {
		return err
	}
	members := 0
	for _, p := range r.Placements {
		if hasRoles := len(r.Request.Roles) > 0; (hasRoles || p.Role != "") && r.Request.roleNamed(p.Role) < 0 {
			return failure(ErrInvalid, "the placement on %.100q has the role %.100q; want one of the request's roles", p.Candidate, p.Role)
		}
		if p.Count < 1 || p.Count > MaxCount || !table.IsFinite(p.Score) {
			return failure(ErrInvalid, "the placement on %.100q has count %d and score %v; want 1 to %d, and a finite score", p.Candidate, p.Count, p.Score, MaxCount)
		}
		members += p.Count
		err := checkMap("allocations", p.Allocations, MaxEntries, func(a Allocation) error {
			return cmp.Or(checkText(a.Choice), checkMap("demand", a.Demand, abi.MaxDemands, checkAmount))
		})
		if err != nil {
			return err
		}
	}
	if r.RenewedFor < 0 {
		return failure(ErrInvalid, "renewed_for is %v; want more than 0", time.Duration(r.RenewedFor))
	}
	if members < 1 || members > r.Request.Members() {
		return failure(ErrInvalid, "the placements hold %d members; want 1 to the request's count of %d", members, r.Request.Members())
	}
	for i, lacking := range r.Request.Lacking(r.Placements) {
		if lacking < 0 {
			role := &r.Request.Roles[i]
			return failure(ErrInvalid, "the placements hold %d members of the role %.100q, whose count is %d", role.Count-lacking, role.Name, role.Count)
		}
	}
	return nil
}

// A reservedRequest is what the engine keeps with each reservation in the table.
type reservedRequest struct {
	request Request      // never changes, so it may be read without the table's lock
	roles   []table.Role // in the request's order
	// onlyRole is the memory of roles for a request that has none, which spares an allocation.
	onlyRole [1]table.Role
	// listeners has the stateful plugins that have been told of the reservation. The table's lock guards it.
	listeners []*step
}

func (r *reservedRequest) ID() string      { return r.request.ID }
func (r *reservedRequest) Account() string { return r.request.queue() }

// set keeps a copy of a request.
func (r *reservedRequest) set(request *Request) {
	r.request, r.roles = request.Clone(), r.onlyRole[:0]
	if len(request.Roles) == 0 {
		r.roles = append(r.roles, table.Role{Demands: table.AppendDemands(nil, request.Demand), Labels: r.request.Labels})
	}
	for _, role := range r.request.Roles {
		r.roles = append(r.roles, table.Role{Name: role.Name, Demands: table.AppendDemands(nil, role.Demand), Labels: overlaid(r.request.Labels, role.Labels)})
	}
}

// role returns the role of a name, or nil.
func (r *reservedRequest) role(name string) *table.Role {
	if i := slices.IndexFunc(r.roles, func(role table.Role) bool { return role.Name == name }); i >= 0 {
		return &r.roles[i]
	}
	return nil
}

func requestOf(res *table.Reservation) *reservedRequest {
	request, _ := res.Request.(*reservedRequest)
	return request
}

// newReservations checks reservations, and copies them into the table's form. It leaves out their leases.
func newReservations(reservations []Reservation) ([]*table.Reservation, error) {
	converted := make([]*table.Reservation, len(reservations))
	for i := range reservations {
		r := &reservations[i]
		if err := r.validate(); err != nil {
			return nil, fmt.Errorf("reservation %.100q: %w", r.Request.ID, err)
		}
		request := new(reservedRequest)
		request.set(&r.Request)
		res := &table.Reservation{Request: request, Parts: make([]table.Part, len(r.Placements)), Outside: r.Outside}
		for k, p := range r.Placements {
			res.Parts[k] = table.Part{Role: request.role(p.Role), Candidate: p.Candidate, Count: p.Count, Score: p.Score}
			for claim, a := range p.Allocations {
				addAllocation(&res.Parts[k], claim, a.Choice, maps.Clone(a.Demand))
			}
		}
		converted[i] = res
	}
	return converted, nil
}

func addAllocation(p *table.Part, claim, choice string, demand Resources) {
	if p.Allocations == nil {
		p.Allocations = map[string]table.Allocation{}
	}
	p.Allocations[claim] = table.Allocation{Choice: choice, Demand: demand}
	p.Extra = p.Extra.SaturatingPlus(table.AppendDemands(nil, demand))
}

func publicReservation(res *table.Reservation) Reservation {
	r := Reservation{Request: requestOf(res).request.Clone(), Placements: publicPlacements(res.Parts), Outside: res.Outside}
	if res.Lease.Expires != 0 {
		r.Expires, r.RenewedFor = time.Unix(0, res.Lease.Expires).UTC(), Duration(res.Lease.RenewedFor)
	}
	return r
}

func publicPlacements(parts []table.Part) []Placement {
	placements := make([]Placement, len(parts))
	for i, p := range parts {
		placements[i] = Placement{Candidate: p.Candidate, Count: p.Count, Score: p.Score, Role: p.Role.Name}
		if len(p.Allocations) == 0 {
			continue
		}
		placements[i].Allocations = make(map[string]Allocation, len(p.Allocations))
		for claim, a := range p.Allocations {
			placements[i].Allocations[claim] = Allocation{a.Choice, maps.Clone(a.Demand)}
		}
	}
	return placements
}

// Reservation returns a copy of a request's reservation.
func (e *Engine) Reservation(request string) (Reservation, error) {
	var res *table.Reservation
	e.read(func(r table.Reader) { res = r.Reservation(request) })
	if res == nil {
		return Reservation{}, noReservation(request)
	}
	return publicReservation(res), nil
}

// Reservations returns copies of a page of the reservations. If a candidate
// is named, it returns only those with members on that candidate.
func (e *Engine) Reservations(candidate string, page Page) []Reservation {
	var found []*table.Reservation
	e.read(func(r table.Reader) {
		for _, id := range r.RequestIDs(candidate, page.After, page.Limit) {
			found = append(found, r.Reservation(id))
		}
	})
	reservations := make([]Reservation, len(found))
	for i, res := range found {
		reservations[i] = publicReservation(res)
	}
	return reservations
}
