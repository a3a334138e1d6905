package engine

import "github.com/berth-scheduler/berth/abi"

// A groupIndex finds members by the value of one of their request's labels. It
// is built when a plugin first asks by that label.
type groupIndex struct {
	byValue   map[string]*group
	emptiedAt stamp // stands in for the stamps of the groups that are gone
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
	if g.members[r] += members; g.members[r] == 0 {
		delete(g.members, r)
	}
	if len(g.members) == 0 {
		delete(x.byValue, value)
		x.emptiedAt = at
	}
}

// lockGroups returns the index of a label with the table locked for reading.
func (t *table) lockGroups(label string) *groupIndex {
	t.mu.RLock()
	index := t.groups[label]
	if index == nil {
		t.mu.RUnlock()
		t.mu.Lock()
		index = t.indexGroups(label)
		t.mu.Unlock()
		t.mu.RLock()
	}
	return index
}

func (t *table) indexGroups(label string) *groupIndex {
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
		if value, ok := res.request.Labels[label]; ok {
			for _, p := range res.parts {
				index.add(value, p.record, p.Count, t.membersAt)
			}
		}
	}
	t.groups[label] = index
	return index
}

// domainChangedAt is no earlier than the last change to any count that the query gives.
func (t *table) domainChangedAt(q abi.MemberQuery) stamp {
	at := t.membersAt
	if index := t.groups[q.Label]; index != nil {
		at = index.emptiedAt
		if g := index.byValue[q.Value]; g != nil {
			at = g.changedAt
		}
	}
	return max(at, t.relabeledAt)
}
