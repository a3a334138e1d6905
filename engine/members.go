package engine

import (
	"slices"

	"github.com/berth-scheduler/berth/abi"
)

func (src *source) Members(q abi.MemberQuery, dst []uint32) {
	if q.Label == "" {
		q.Value = ""
	}
	if q.Over == "" {
		src.readLoad()
		src.membersOnCandidates(q, dst)
		return
	}
	read := q
	src.observed.more = true
	if src.sawLoad = true; len(src.reads.domains) >= maxPinned {
		read = abi.MemberQuery{} // any change of members then counts
	}
	if src.binding() && !slices.Contains(src.reads.domains, read) {
		src.reads.domains = append(src.reads.domains, read)
	}
	src.membersInDomains(q, dst)
}

// countsOwn reports whether the query counts the members that this cycle holds.
func (src *source) countsOwn(q abi.MemberQuery) bool {
	value, ok := src.request.Labels[q.Label]
	return q.Label == "" || ok && value == q.Value
}

// lockGroup returns where the query's members are, with the table locked for reading.
func (src *source) lockGroup(q abi.MemberQuery) map[*record]int {
	if g := src.table.lockGroups(q.Label).byValue[q.Value]; g != nil {
		return g.members
	}
	return nil
}

func (src *source) membersOnCandidates(q abi.MemberQuery, dst []uint32) {
	if q.Label == "" {
		src.table.mu.RLock()
		gather(dst, src.grid.members, src.rows)
	} else {
		clear(dst)
		for r, members := range src.lockGroup(q) {
			if row, ok := src.grid.rowOf(r); ok {
				if i, ok := slices.BinarySearch(src.rows, row); ok {
					dst[i] = uint32(members)
				}
			}
		}
	}
	src.table.mu.RUnlock()
	if held := src.holds.members; len(src.holds.all) > 0 && src.countsOwn(q) {
		for i, row := range src.rows {
			if int(row) < len(held) {
				dst[i] += held[row]
			}
		}
	}
}

func (src *source) membersInDomains(q abi.MemberQuery, dst []uint32) {
	domains, _ := src.lockPinned(abi.ColumnLabel, q.Over).(*labelColumn)
	var group map[*record]int
	if q.Label != "" {
		src.table.mu.RUnlock()
		group = src.lockGroup(q)
	}
	defer src.table.mu.RUnlock()

	src.tally = resized(src.tally, len(domains.texts)+1)
	clear(src.tally)
	if q.Label == "" {
		for row, code := range domains.codes {
			src.tally[code] += src.grid.members[row]
		}
	}
	for r, members := range group {
		if i, ok := r.labels.find(q.Over); ok {
			src.tally[domains.codeOf[r.labels[i].value]] += uint32(members)
		}
	}
	if src.countsOwn(q) {
		for _, h := range src.holds.all {
			src.tally[domains.codes[h.row]] += uint32(h.members)
		}
	}
	src.tally[0] = 0 // candidates without the label share no domain
	for i, row := range src.rows {
		dst[i] = src.tally[domains.codes[row]]
	}
}
