package engine

import (
	"slices"
	"sync"

	"github.com/berth-scheduler/berth/abi"
)

// A table holds the candidates and the reservations. Its lock is held for one
// gather or one change, and never while a plugin runs.
type table struct {
	engine  *Engine
	mu      sync.RWMutex
	records map[string]*record
	grid    *grid
	serial  int64
	listed  map[string]int // by resource, the candidates whose capacity lists it

	candidateIDs, requestIDs sortedIDs

	reservations map[string]*reservation
	leases       leases
	groups       map[string]*groupIndex

	clock       stamp
	relabeledAt stamp // a candidate with members last changed its labels
	membersAt   stamp // members last came or left anywhere

	// listeners has the stateful plugins of each profile, and attached all that may still listen.
	listeners map[string][]*step
	attached  map[*Plugin]bool
	// informed lists the plugins that have notices waiting.
	informed []*Plugin

	// Who is told of operations, and the one under way.
	journal    func([]Change)
	operations func(Operation)
	changes    []Change
	undo       []undoStep
}

func (t *table) init(e *Engine) {
	t.engine, t.attached = e, map[*Plugin]bool{}
	t.records, t.grid, t.listed = map[string]*record{}, newGrid(), map[string]int{}
	t.reservations, t.groups = map[string]*reservation{}, map[string]*groupIndex{}
	t.leases.publish()
}

func (t *table) tick() stamp {
	t.clock++
	return t.clock
}

// lockColumn returns a column with the table locked for reading.
func lockColumn[C column](t *table, g *grid, key columnKey) C {
	t.mu.RLock()
	var c column
	if k := g.columns[key]; k != nil {
		c = k.read()
	} else {
		t.mu.RUnlock()
		t.mu.Lock()
		c = g.column(key)
		t.mu.Unlock()
		t.mu.RLock()
	}
	typed, _ := c.(C)
	return typed
}

// put adds a record, or gives its facts to the one of the same id.
func (t *table) put(fresh *record, keepMetrics bool, now int64) {
	t.list(fresh.capacity, +1)
	r := t.records[fresh.id]
	if r == nil {
		t.beforeNewCandidate(fresh.id)
		t.serial++
		fresh.serial, fresh.row = t.serial, uint32(len(t.grid.records))
		t.records[fresh.id] = fresh
		t.candidateIDs.add(fresh.id)
		t.grid.store(fresh)
		t.noteCandidate(fresh)
		return
	}
	t.list(r.capacity, -1)
	before := t.clock
	if !r.sameDescription(fresh) {
		if r.describedAt = t.tick(); r.members > 0 {
			t.relabeledAt = r.describedAt
		}
	}
	if !slices.Equal(r.capacity, fresh.capacity) || !slices.Equal(r.used, fresh.used) {
		r.loadedAt = t.tick()
	}
	changed := t.clock != before || r.cordoned != fresh.cordoned
	if changed || !keepMetrics && len(r.metrics)+len(fresh.metrics) > 0 {
		t.beforePut(r, keepMetrics, now)
	}
	r.labels, r.sets, r.capacity, r.used, r.cordoned = fresh.labels, fresh.sets, fresh.capacity, fresh.used, fresh.cordoned
	if !keepMetrics {
		r.metrics = fresh.metrics
	}
	t.grid.store(r)
	if changed {
		t.noteCandidate(r)
	}
}

// remove takes out a record, and returns the requests that lose members with it.
func (t *table) remove(r *record, now int64) (requests []string) {
	requests = r.requests.page(Page{})
	for _, request := range requests {
		t.release(t.reservations[request], abi.CauseRemoved, now, func(p *part) int {
			if p.record == r {
				return p.Count
			}
			return 0
		})
	}
	t.beforePut(r, false, now)
	t.list(r.capacity, -1)
	delete(t.records, r.id)
	t.candidateIDs.remove(r.id)
	r.removed = true
	t.grid.store(r)
	t.noteCandidate(r)
	if len(t.grid.records) > 2*len(t.records) {
		t.grid = t.grid.compacted()
	}
	return requests
}

func (t *table) list(capacity amounts, change int) {
	for _, resource := range capacity {
		if t.listed[resource.name] += change; t.listed[resource.name] == 0 {
			delete(t.listed, resource.name)
		}
	}
}

// book puts members of a reservation on a part's candidate, or takes them off.
func (t *table) book(res *reservation, p *part, members int) {
	r := p.record
	t.grid.changes[aspectLoad].add(r.row)
	r.members += members
	t.grid.members[r.row] = uint32(r.members)
	for _, each := range []amounts{res.demands, p.extra} {
		r.reserved = addAmounts(r.reserved, each, members)
		for _, resource := range each {
			t.grid.storeOne(columnKey{kindResource, resource.name}, r)
		}
	}
	r.loadedAt = t.tick()
	t.membersAt = r.loadedAt
	for label, value := range res.request.Labels {
		if index := t.groups[label]; index != nil {
			index.add(value, r, members, r.loadedAt)
		}
	}
}
