package table

import (
	"slices"
	"strings"

	"github.com/berth-scheduler/berth/abi"
)

// A Layout is a handle to one grid, which gives each candidate a row. Its row numbers stay valid whatever happens to the table.
type Layout struct {
	table *Table
	grid  *grid
}

// Row returns the row of a candidate, if the candidate exists and has one in this layout.
func (l Layout) Row(id string) (uint32, bool) {
	if l.table == nil {
		return 0, false
	}
	l.table.mu.RLock()
	defer l.table.mu.RUnlock()
	return l.rowOf(id)
}

func (l Layout) rowOf(id string) (uint32, bool) {
	if r := l.table.records[id]; r != nil {
		return l.grid.rowOf(r)
	}
	return 0, false
}

// ID returns the id of a row's candidate.
func (l Layout) ID(row uint32) string {
	l.table.mu.RLock()
	defer l.table.mu.RUnlock()
	return l.grid.records[row].id
}

// A View is the table as one cycle sees it. It is not a snapshot: each read sees the
// latest state. On top of that state it lays three kinds of tentative room, which no one else sees:
//
//   - the assumptions of a [WhatIf];
//   - the room that is kept for each [Promise];
//   - the grants, which are members that the cycle has placed and not yet reserved.
//
// A view is for one goroutine at a time. It may be opened again, and keeps its buffers.
type View struct {
	Layout
	openedAt stamp

	whatIf WhatIf
	// assumed has, by row, a copy of each record that the what-if changes, made when the view was opened.
	assumed map[uint32]*record
	kept    map[uint32]Amounts // by row, the part of an assumed load that is kept for promises
	// assumedGroups has the members of the groups that have been asked for, as the what-if leaves them.
	assumedGroups map[abi.MemberQuery]map[*record]int
	grants        grants
	patches       map[string]*patchedColumn // by resource
	openings      uint64

	pinned   []pin
	byDomain []uint32 // scratch for counting members
}

// Open starts the view afresh on a table. The function chooses the promises whose room the view sees as taken.
func (v *View) Open(t *Table, w WhatIf, binding func(Reader) []Promise) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	v.OpenAt(Layout{t, t.grid})
	v.openedAt, v.whatIf = t.clock, w
	promises := binding(Reader{t})
	if w.IsEmpty() && len(promises) == 0 {
		return
	}
	draft := w.draft(t)
	v.assumed, v.kept = make(map[uint32]*record, len(draft.copies)), map[uint32]Amounts{}
	for id, amounts := range (Reader{t}).Kept(promises, w).OnCandidates {
		if copied := draft.record(id); copied != nil {
			copied.reserved.add(amounts, 1)
			v.kept[copied.row] = amounts
		}
	}
	for _, copied := range draft.copies {
		v.assumed[copied.row] = copied
	}
}

// AssumesLoad reports whether the view sees another load than the table has, apart from its grants.
func (v *View) AssumesLoad() bool { return len(v.assumed) > 0 || !v.whatIf.IsEmpty() }

// AssumedRows returns the number of rows that the what-if and the promises change.
func (v *View) AssumedRows() int { return len(v.assumed) }

// Touches says how much of a view's tentative room a caller has seen. The zero value has seen none.
type Touches struct {
	assumed bool
	grants  int
}

// TentativeRows visits the rows whose tentative room a caller has not seen yet, and returns what it has seen then.
func (v *View) TentativeRows(seen Touches, visit func(row uint32)) Touches {
	if !seen.assumed && len(v.assumed) > 0 {
		for row := range v.assumed {
			visit(row)
		}
	}
	for _, row := range v.grants.touched[seen.grants:] {
		visit(row)
	}
	return Touches{true, len(v.grants.touched)}
}

// OpenAt starts the view afresh on an earlier layout, to read rows that were noted then.
func (v *View) OpenAt(l Layout) {
	v.Layout, v.whatIf, v.assumed, v.kept, v.assumedGroups = l, WhatIf{}, nil, nil, nil
	v.grants.reset()
	v.openings++
	v.BeginCall()
}

// Close lets go of the table.
func (v *View) Close() {
	v.Layout, v.whatIf, v.assumed, v.kept, v.assumedGroups = Layout{}, WhatIf{}, nil, nil, nil
	v.BeginCall()
}

// record returns a row's record, as the what-if would have it. The table must be locked.
func (v *View) record(row uint32) *record {
	if copied := v.assumed[row]; copied != nil {
		return copied
	}
	return v.grid.records[row]
}

// A Standing says whether a row takes part in a cycle.
type Standing uint8

// The standings. A later one overrides an earlier one.
const (
	RowOpen Standing = iota
	RowCordoned
	RowLost     // its ttl has run out
	RowUnlisted // it is not among a request's only
	RowExcluded // it is among a request's exclude
	RowRemoved
)

// Rows writes the number of every row into one buffer, and the standing of each into another.
// It leaves the standings empty if all rows are open. If only is not nil, the candidates that it omits are unlisted.
func (v *View) Rows(rows []uint32, standings []Standing, only, exclude []string) ([]uint32, []Standing) {
	v.table.mu.RLock()
	defer v.table.mu.RUnlock()
	g := v.grid
	rows = append(rows[:0], g.rows...)
	if g.notOpen == 0 && only == nil && len(exclude) == 0 {
		return rows, standings[:0]
	}
	standings = append(standings[:0], g.standings...)
	if only != nil {
		for row, standing := range standings {
			standings[row] = max(standing, RowUnlisted)
		}
	}
	for _, id := range only {
		if row, ok := v.rowOf(id); ok {
			standings[row] = g.standings[row]
		}
	}
	for _, id := range exclude {
		if row, ok := v.rowOf(id); ok {
			standings[row] = RowExcluded
		}
	}
	return rows, standings
}

// RowCount returns the number of rows, with those of removed candidates.
func (v *View) RowCount() int {
	v.table.mu.RLock()
	defer v.table.mu.RUnlock()
	return len(v.grid.records)
}

// Standings writes the standing of each of some rows into a buffer. It leaves that empty if all rows are open.
func (v *View) Standings(rows []uint32, standings []Standing) []Standing {
	v.table.mu.RLock()
	defer v.table.mu.RUnlock()
	standings = standings[:0]
	if v.grid.notOpen > 0 {
		for _, row := range rows {
			standings = append(standings, v.grid.standings[row])
		}
	}
	return standings
}

// Resources returns, sorted, the resources with a prefix that the capacity of some candidate lists.
func (v *View) Resources(prefix string) (names []string) {
	v.table.Read(func(Reader) {
		for name := range v.table.resources {
			if strings.HasPrefix(name, prefix) {
				names = append(names, name)
			}
		}
	})
	slices.Sort(names)
	return names
}

// HasOnlyAsDevices reports whether no candidate lists a resource, but some list its first device.
func (v *View) HasOnlyAsDevices(kind string) (only bool) {
	v.table.Read(func(Reader) { only = v.table.resources[kind] == 0 && v.table.resources[kind+"/0"] > 0 })
	return only
}

// LoadChanged reports whether a row's capacity, use or members have changed since the view was opened.
func (v *View) LoadChanged(row uint32) bool {
	v.table.mu.RLock()
	defer v.table.mu.RUnlock()
	return v.grid.records[row].loadedAt > v.openedAt
}

// Premises are what a decision relies on, besides the labels, the sets and the room of its candidates.
type Premises struct {
	// Load is set if it relies on the exact load of its candidates.
	Load bool
	// Domains has the counts of members by domain that it relies on.
	Domains []abi.MemberQuery
}

// StillAllows reports whether a view's grants may be reserved: their candidates are
// open, have the room, and have not changed in any way that the decision relies on.
func (tx *Tx) StillAllows(v *View, premises Premises, promises []Promise) bool {
	kept := tx.Kept(promises, WhatIf{})
	for _, g := range v.grants.all {
		r := v.grid.records[g.row]
		if r.removed || r.closed() || r.describedAt > v.openedAt || premises.Load && r.loadedAt > v.openedAt || !r.hasRoomFor(g.takes, kept.OnCandidates[r.id]) {
			return false
		}
	}
	return !slices.ContainsFunc(premises.Domains, func(q abi.MemberQuery) bool { return tx.table.domainChangedAt(q) > v.openedAt })
}
