package table

import (
	"maps"
	"slices"

	"github.com/berth-scheduler/berth/abi"
	"github.com/berth-scheduler/berth/engine/internal/buffer"
)

// Members counts, for each row, the members that a query asks for. The view's own grants count too.
func (v *View) Members(q abi.MemberQuery, rows, dst []uint32) {
	if q.Over == "" {
		v.membersOnCandidates(q, rows, dst)
	} else {
		v.membersInDomains(q, rows, dst)
	}
}

func (v *View) membersOnCandidates(q abi.MemberQuery, rows, dst []uint32) {
	if q.Label == "" {
		v.table.Read(func(Reader) { gather(dst, v.grid.members, rows) })
		for row, copied := range v.assumed {
			if i, ok := slices.BinarySearch(rows, row); ok {
				dst[i] = uint32(copied.members)
			}
		}
	} else {
		clear(dst)
		v.eachInGroup(q, func(r *record, members int) {
			if row, ok := v.grid.rowOf(r); ok {
				if i, ok := slices.BinarySearch(rows, row); ok {
					dst[i] += uint32(members)
				}
			}
		})
	}
	for _, of := range v.grants.roles {
		if !of.role.isIn(q) {
			continue
		}
		for i, row := range rows {
			dst[i] += of.on(row)
		}
	}
}

func (v *View) membersInDomains(q abi.MemberQuery, rows, dst []uint32) {
	var domains *labelColumn
	v.readLabels(abi.ColumnLabel, q.Over, func(found *labelColumn) { domains = found })

	v.readGroups(q.Label, func(index *groupIndex) {
		counts := buffer.Resized(v.byDomain, len(domains.texts)+1)
		v.byDomain = counts
		clear(counts)
		if q.Label == "" {
			for row, code := range domains.codes {
				counts[code] += v.grid.members[row]
			}
			for row, copied := range v.assumed {
				counts[domains.codes[row]] += uint32(copied.members) - v.grid.members[row]
			}
		} else {
			v.eachInIndex(index, q, func(r *record, members int) {
				if i, ok := r.labels.find(q.Over); ok {
					counts[domains.codeOf[r.labels[i].Value]] += uint32(members)
				}
			})
		}
		for _, of := range v.grants.roles {
			if !of.role.isIn(q) {
				continue
			}
			for _, g := range v.grants.all {
				counts[domains.codes[g.row]] += of.on(g.row)
			}
		}
		counts[0] = 0 // candidates without the label share no domain
		for i, row := range rows {
			dst[i] = counts[domains.codes[row]]
		}
	})
}

// readGroups calls a function on the index of a label, with the table locked. The empty label has no index.
func (v *View) readGroups(label string, read func(*groupIndex)) {
	t, done := v.table, false
	t.Read(func(Reader) {
		if index := t.groups[label]; index != nil || label == "" {
			read(index)
			done = true
		}
	})
	if !done {
		t.mu.Lock()
		defer t.mu.Unlock()
		read(t.indexGroups(label))
	}
}

func (v *View) eachInGroup(q abi.MemberQuery, visit func(r *record, members int)) {
	v.readGroups(q.Label, func(index *groupIndex) { v.eachInIndex(index, q, visit) })
}

// eachInIndex visits the members whose requests have the query's label and value, as the what-if leaves them.
func (v *View) eachInIndex(index *groupIndex, q abi.MemberQuery, visit func(r *record, members int)) {
	var members map[*record]int
	if g := index.byValue[q.Value]; g != nil {
		members = g.members
	}
	if !v.whatIf.IsEmpty() {
		members = v.assumedGroup(members, abi.MemberQuery{Label: q.Label, Value: q.Value})
	}
	for r, count := range members {
		visit(r, count)
	}
}

// assumedGroup works a group out once for the view. A what-if may take away all of a large fleet's work, and a gang asks in every round.
func (v *View) assumedGroup(actual map[*record]int, q abi.MemberQuery) map[*record]int {
	if known, found := v.assumedGroups[q]; found {
		return known
	}
	members := make(map[*record]int, len(actual))
	maps.Copy(members, actual)
	v.whatIf.eachDifference(v.table, func(res *Reservation, sign int) {
		for _, p := range res.Parts {
			if r := v.table.records[p.Candidate]; r != nil && p.Role.isIn(q) {
				members[r] += sign * p.Count
			}
		}
	})
	maps.DeleteFunc(members, func(_ *record, count int) bool { return count == 0 })
	if v.assumedGroups == nil {
		v.assumedGroups = map[abi.MemberQuery]map[*record]int{}
	}
	v.assumedGroups[q] = members
	return members
}
