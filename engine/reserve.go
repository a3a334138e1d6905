package engine

import (
	"encoding/json"
	"slices"

	"github.com/berth-scheduler/berth/abi"
	"github.com/berth-scheduler/berth/engine/internal/table"
)

// premises are what the filters and allocators of an attempt have relied on.
// If any of that has changed by the time that the attempt reserves, it has lost a race.
type premises struct {
	table.Premises
	memories []memory
	// metrics is set if they, or the picker, read a metric. That is for a refusal to tell, and loses no race.
	metrics bool
	// details is set if they read more of the request than its spec. That too is for a refusal.
	details bool
	// comparedAll is set if a filter asked for the full candidates too. It is for a refusal as well.
	comparedAll bool
}

// A memory is how many notices a stateful plugin had heard when it was first asked.
type memory struct {
	plugin *Plugin
	heard  uint64
}

func (p *premises) reset() {
	p.Load, p.Domains, p.memories = false, p.Domains[:0], p.memories[:0]
	p.metrics, p.details, p.comparedAll = false, false, false
}

func (p *premises) add(read reads, domains []abi.MemberQuery) {
	p.Load, p.metrics, p.details = p.Load || read.Load, p.metrics || read.Metrics != 0, p.details || read.details
	for _, q := range domains {
		p.Domains = withDomain(p.Domains, q)
	}
}

func (p *premises) addMemory(plugin *Plugin, heard uint64) {
	if !slices.ContainsFunc(p.memories, func(m memory) bool { return m.plugin == plugin }) {
		p.memories = append(p.memories, memory{plugin, heard})
	}
}

func (p *premises) pluginHasUnheardNotices() bool {
	return slices.ContainsFunc(p.memories, func(m memory) bool { return m.plugin.pool.Posted() != m.heard })
}

func (c *cycle) newReservation(parts []table.Part) *table.Reservation {
	both := &struct { // one allocation for the two
		reservation table.Reservation
		request     reservedRequest
	}{request: reservedRequest{listeners: c.profile.listeners}}
	both.request.set(&c.asked)
	both.request.adopt(parts)
	both.reservation = table.Reservation{Request: &both.request, Parts: parts}
	return &both.reservation
}

// adopt points parts at the reservation's own roles, in place of those of a cycle, which are reused.
func (r *reservedRequest) adopt(parts []table.Part) {
	for i := range parts {
		parts[i].Role = r.role(parts[i].Role.Name)
	}
}

// grow adds parts to the reservation that the request already has.
func (c *cycle) grow(tx *table.Tx, existing *table.Reservation, parts []table.Part) error {
	if existing == nil {
		return noReservation(c.request.ID)
	}
	whole := requestOf(existing)
	lacking := whole.request.Lacking(publicPlacements(existing.Parts))
	for _, added := range c.roles {
		role, missing := whole.role(added.booked.Name), 0
		if role != nil {
			missing = lacking[max(whole.request.roleNamed(role.Name), 0)]
		}
		if added.request.Members() > missing || c.asked.queue() != whole.Account() || !slices.Equal(added.demands, role.Demands) {
			return failure(ErrConflict, "the reservation of %.100q can only grow by the %d members that it lacks, with its own demand and queue", c.request.ID, missing)
		}
	}
	whole.adopt(parts)
	tx.Grow(existing, parts)
	c.tellShadow(nil, Outcome{Status: StatusPlaced}, parts)
	return nil
}

// commitInTurn makes the cycle's one change to the table. A cycle that runs alone already has the turn.
func (c *cycle) commitInTurn(do edit) error {
	commit := func() (err error) {
		c.informed, err = c.engine.commit(c.now, do)
		return err
	}
	if c.runsAlone {
		return commit()
	}
	return c.engine.turn.shared(c.ctx, commit)
}

// mergedGrants returns one part for each role, candidate and distinct set of allocations.
// Those of one role are in the order in which they were first picked.
func (c *cycle) mergedGrants() []table.Part {
	parts := c.mergedInOrderOfGrants()
	if len(c.roles) > 1 {
		slices.SortStableFunc(parts, func(a, b table.Part) int { return c.asked.roleNamed(a.Role.Name) - c.asked.roleNamed(b.Role.Name) })
	}
	return parts
}

func (c *cycle) mergedInOrderOfGrants() []table.Part {
	parts := make([]table.Part, 0, c.view.GrantedRows())
	if len(c.grants) == c.view.GrantedRows() { // no two share a candidate
		for _, g := range c.grants {
			parts = append(parts, g.Part)
		}
		return parts
	}
	type kind struct {
		role        *table.Role
		row         uint32
		allocations string
	}
	index := map[kind]int{}
	for _, g := range c.grants {
		k := kind{role: g.Role, row: g.row}
		if len(g.Allocations) > 0 {
			spelled, _ := json.Marshal(g.Allocations) // it sorts the keys, and cannot fail on texts and amounts
			k.allocations = string(spelled)
		}
		if i, ok := index[k]; ok {
			parts[i].Count += g.Count
		} else {
			index[k], parts = len(parts), append(parts, g.Part)
		}
	}
	return parts
}
