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
}

// A memory is how many notices a stateful plugin had heard when it was first asked.
type memory struct {
	plugin *Plugin
	heard  uint64
}

func (p *premises) reset() {
	p.Load, p.Domains, p.memories = false, p.Domains[:0], p.memories[:0]
}

func (p *premises) add(read reads, domains []abi.MemberQuery) {
	p.Load = p.Load || read.Load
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
	}{request: reservedRequest{request: c.request.clone(), listeners: c.profile.listeners}}
	both.reservation = table.Reservation{Request: &both.request, Demands: slices.Clone(c.demands), Parts: parts}
	return &both.reservation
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

// mergedGrants returns one part for each candidate and distinct set of allocations,
// in the order in which they were first picked.
func (c *cycle) mergedGrants() []table.Part {
	parts := make([]table.Part, 0, c.view.GrantedRows())
	if len(c.grants) == c.view.GrantedRows() { // no two share a candidate
		for _, g := range c.grants {
			parts = append(parts, g.Part)
		}
		return parts
	}
	type kind struct {
		row         uint32
		allocations string
	}
	index := map[kind]int{}
	for _, g := range c.grants {
		k := kind{row: g.row}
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
