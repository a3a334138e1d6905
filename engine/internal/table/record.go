package table

import "slices"

// A record is all that the table knows of one candidate. Columns are derived from it.
type record struct {
	// These two never change.
	id     string
	serial int64

	*Facts
	metrics Metrics
	removed bool
	row     uint32 // in the table's present grid

	// What the reservations take: outside is for those that are marked so, and reserved for the rest.
	reserved, outside totals
	members           int
	requests          sortedIDs // of the reservations that have members here

	describedAt stamp // when the labels or the sets last changed
	loadedAt    stamp // when the capacity, the use or the members last changed
}

func (r *record) candidate() Candidate { return Candidate{r.id, r.Facts, slices.Clone(r.metrics)} }

// book counts members of a reservation's part on the record. A negative number takes them off.
func (r *record) book(res *Reservation, p *Part, members int) {
	taken := &r.reserved
	if res.Outside {
		taken = &r.outside
	}
	taken.add(p.Role.Demands, members)
	taken.add(p.Extra, members)
	r.members += members
}
