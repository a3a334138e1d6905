package engine

import (
	"slices"
	"sync"
)

// A table holds the candidates and the reservations. Its lock is held for one
// gather or one change, and never while a plugin runs.
type table struct {
	mu      sync.RWMutex
	records map[string]*record
	grid    *grid
	serial  int64
	listed  map[string]int // by resource, the candidates whose capacity lists it

	reservations map[string]*reservation
	leases       leases
	groups       map[string]*groupIndex

	clock       stamp
	relabeledAt stamp // a candidate with members last changed its labels
	membersAt   stamp // members last came or left anywhere

	// informed lists the plugins that have notices waiting.
	informed []*Plugin
	journal  func([]Change)
	changes  []Change
}

func (t *table) init() {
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
func (t *table) put(fresh *record, keepMetrics bool) {
	t.list(fresh.capacity, +1)
	r := t.records[fresh.id]
	if r == nil {
		t.serial++
		fresh.serial, fresh.row = t.serial, uint32(len(t.grid.records))
		t.records[fresh.id] = fresh
		t.grid.store(fresh)
		t.noteCandidate(fresh)
		return
	}
	t.list(r.capacity, -1)
	before, wasCordoned := t.clock, r.cordoned
	if !r.sameDescription(fresh) {
		if r.describedAt = t.tick(); r.members > 0 {
			t.relabeledAt = r.describedAt
		}
	}
	if !slices.Equal(r.capacity, fresh.capacity) || !slices.Equal(r.used, fresh.used) {
		r.loadedAt = t.tick()
	}
	r.labels, r.sets, r.capacity, r.used, r.cordoned = fresh.labels, fresh.sets, fresh.capacity, fresh.used, fresh.cordoned
	if !keepMetrics {
		r.metrics = fresh.metrics
	}
	t.grid.store(r)
	if t.clock != before || r.cordoned != wasCordoned {
		t.noteCandidate(r)
	}
}

// remove takes out a record that has no members left.
func (t *table) remove(r *record) {
	t.list(r.capacity, -1)
	delete(t.records, r.id)
	r.removed = true
	t.grid.store(r)
	t.noteCandidate(r)
	if len(t.grid.records) > 2*len(t.records) {
		t.grid = t.grid.compacted()
	}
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
	if r.reservations == nil {
		r.reservations = map[*reservation]int{}
	}
	if r.reservations[res] += members; r.reservations[res] == 0 {
		delete(r.reservations, res)
	}
	r.loadedAt = t.tick()
	t.membersAt = r.loadedAt
	for label, value := range res.request.Labels {
		if index := t.groups[label]; index != nil {
			index.add(value, r, members, r.loadedAt)
		}
	}
}
