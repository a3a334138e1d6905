package table

import "github.com/berth-scheduler/berth/abi"

// A groupIndex finds members by the value of one of their request's labels. It
// is built when a plugin first asks by that label.
type groupIndex struct {
	byValue   map[string]*group
	emptiedAt stamp // when a group last lost its final member, and so was deleted
}

// A group is the members whose requests share the value of a label.
type group struct {
	members   map[*record]int
	changedAt stamp
}

func (x *groupIndex) add(value string, r *record, members int, at stamp) {
	g := x.byValue[value]
	if g == nil {
		g = &group{members: map[*record]int{}}
		x.byValue[value] = g
	}
	g.changedAt = at
	g.members[r] += members
	if g.members[r] == 0 {
		delete(g.members, r)
	}
	if len(g.members) == 0 {
		delete(x.byValue, value)
		x.emptiedAt = at
	}
}

// indexGroups returns the index of a label, and builds it if need be. The table must be locked for writing.
func (t *Table) indexGroups(label string) *groupIndex {
	const maxIndexes = 64 // requests choose the labels
	if index := t.groups[label]; index != nil {
		return index
	}
	for victim := range t.groups {
		if len(t.groups) < maxIndexes {
			break
		}
		delete(t.groups, victim)
	}
	index := &groupIndex{byValue: map[string]*group{}, emptiedAt: t.membersAt}
	for _, res := range t.reservations {
		for _, p := range res.Parts {
			if value, ok := p.Role.Labels[label]; ok {
				index.add(value, p.record, p.Count, t.membersAt)
			}
		}
	}
	t.groups[label] = index
	return index
}

// domainChangedAt returns when a count of the query last changed. It may return a later stamp, but never an earlier one.
func (t *Table) domainChangedAt(q abi.MemberQuery) stamp {
	at := t.membersAt
	if index := t.groups[q.Label]; index != nil {
		at = index.emptiedAt
		if g := index.byValue[q.Value]; g != nil {
			at = g.changedAt
		}
	}
	return max(at, t.relabeledAt)
}
