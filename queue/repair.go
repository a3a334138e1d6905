package queue

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"github.com/berth-scheduler/berth/engine"
	"github.com/berth-scheduler/berth/internal/network"
)

// repairGangs replaces the members that degraded gangs have lost, before any waiting request gets room.
// A gang that cannot be repaired yet gets a promise, whatever the backfill.
func (p *pass) repairGangs() error {
	promised := 0
	for _, j := range inOrder(p.degraded) {
		unfilled, err := p.repair(j)
		if p.isFatal(err) {
			return err
		}
		if unfilled == nil || promised == maxPromises {
			continue
		}
		t := p.newTrial(unfilled)
		if made := t.forecast(j); made != nil {
			made.at = min(made.at, max(j.expectedEnd, p.now.UnixNano())-1) // it must come before each promise that counts on the gang's end
			p.firm, promised = append(p.firm, made), promised+1
		} else if p.isFatal(t.err) {
			return t.err
		}
		p.forecastsHold = false
		p.promisesChanged()
	}
	p.absorbChanges()
	p.promisesChanged()
	return nil
}

func (p *pass) repairPromises() []*promise {
	return slices.DeleteFunc(slices.Clone(p.firm), func(firm *promise) bool { return !p.degraded[firm.owner] })
}

// repair fills the gaps of a gang that it can. It returns the request for the first one that it cannot, at its widest.
func (p *pass) repair(j *job) (unfilled *engine.Request, err error) {
	if !p.degraded[j] {
		return nil, nil
	}
	j.repairRefusal = ""
	for _, gap := range p.gapsToFill(j) {
		choices := gap.Choices
		var d engine.Decision
		for i := 0; i < len(choices) && d.Status != engine.StatusPlaced; i++ {
			if d, err = p.engine.Schedule(p.ctx, choices[i], engine.Growing(), engine.Keeping(p.keeping)); err != nil {
				j.repairRefusal = err.Error()
				return nil, err
			}
		}
		if d.Status == engine.StatusPlaced && gap.Filled != nil {
			gap.Filled(d.Placements)
		}
		if d.Status != engine.StatusPlaced && unfilled == nil {
			unfilled, j.repairRefusal = &choices[len(choices)-1], d.Reason
			if unfilled.Only != nil && j.Request.Only == nil {
				j.repairRefusal = fmt.Sprintf("replacements must go on the %d candidates of its topology's domain, so only those are listed: %s", len(unfilled.Only), d.Reason)
			}
		}
	}
	p.catchUp(p.now)
	if !p.degraded[j] {
		return nil, nil
	}
	return unfilled, nil
}

// gapsToFill asks the authority, if there is one, because only that knows which member is which.
func (m *Machine) gapsToFill(j *job) (gaps []Gap) {
	if m.options.Authority != nil {
		return m.options.Authority.Gaps(j.ID)
	}
	for _, choices := range m.gapsOf(j) {
		gaps = append(gaps, Gap{Choices: choices})
	}
	return gaps
}

// gapsOf returns, for each gap in a gang, the requests that would fill it, the closest first.
// A slice that has lost only some members is a gap of its own, which must be filled inside that slice's domain.
func (m *Machine) gapsOf(j *job) (gaps [][]engine.Request) {
	var topology network.Spec
	_ = json.Unmarshal(j.Request.Spec[network.SpecKey], &topology) // without one, replacements may go anywhere
	levels, missing := m.config.Levels[cmp.Or(m.engine.CanaryFor(j.Request), j.Request.Profile, engine.DefaultProfile)], map[string]int{"": j.Missing}
	if len(j.Request.Roles) > 0 {
		missing = maps.Clone(j.MissingByRole)
	}
	sliced, hasSlices := j.footprint.largestRole().name, topology.SliceLevel != "" && topology.SliceSize > 1 // a leader is in no slice
	if hasSlices {
		path := network.Path(levels, topology.SliceLevel)
		members := m.membersByDomain(slices.DeleteFunc(slices.Clone(j.placements), func(p engine.Placement) bool { return p.Role != sliced }), path)
		for _, domain := range slices.Sorted(maps.Keys(members)) {
			if lacking := min((topology.SliceSize-members[domain]%topology.SliceSize)%topology.SliceSize, missing[sliced]); lacking > 0 {
				gaps = append(gaps, []engine.Request{withoutTopology(m.replacements(j, map[string]int{sliced: lacking}, path, map[string]int{domain: 1}))})
				missing[sliced] -= lacking
			}
		}
	}
	if maps.DeleteFunc(missing, func(_ string, members int) bool { return members == 0 }); len(missing) == 0 {
		return gaps
	}
	var choices []engine.Request
	for _, path := range topology.Widening(levels) {
		r := m.replacements(j, missing, path, m.membersByDomain(j.placements, path))
		if hasSlices && missing[sliced] == 0 {
			r = withoutTopology(r)
		}
		choices = append(choices, r)
	}
	return append(gaps, choices)
}

// withoutTopology is for replacements that are fewer than a slice.
func withoutTopology(r engine.Request) engine.Request {
	r.Spec = maps.Clone(r.Spec)
	delete(r.Spec, network.SpecKey)
	return r
}

func (m *Machine) membersByDomain(placements []engine.Placement, path []string) map[string]int {
	members := map[string]int{}
	for _, p := range placements {
		if n := m.fleet.byID[p.Candidate]; n != nil {
			members[network.Domain(n.labels, path)] += p.Count
		}
	}
	return members
}

// replacements returns a request for some members of a gang, by role, inside some domains. The empty path stands for the whole fleet.
func (m *Machine) replacements(j *job, members map[string]int, path []string, domains map[string]int) engine.Request {
	r := *j.Request
	r.Count, r.Roles = members[""], nil
	for _, role := range j.Request.Roles {
		if role.Count = members[role.Name]; role.Count > 0 {
			r.Roles = append(r.Roles, role)
		}
	}
	if j.estimate > 0 {
		r.Estimate = engine.Duration(max(j.expectedEnd-m.now.UnixNano(), 0))
	}
	if len(path) == 0 {
		return r
	}
	allowed := make(map[string]bool, len(r.Only))
	for _, id := range r.Only {
		allowed[id] = true
	}
	r.Only = []string{}
	for _, n := range m.fleet.nodes {
		if domains[network.Domain(n.labels, path)] > 0 && (j.Request.Only == nil || allowed[n.id]) {
			r.Only = append(r.Only, n.id)
		}
	}
	return r
}
