package table

import "cmp"

// A WhatIf is a state to assume in place of the table's own. The zero value assumes nothing.
type WhatIf struct {
	// WithoutAny takes all reservations to be gone.
	WithoutAny bool
	// Without has the requests whose reservations are taken to be gone.
	Without map[string]bool
	// With has reservations that are taken to exist. One whose request really has a
	// reservation is skipped, unless that request is in Without.
	With []*Reservation
}

// IsEmpty reports whether nothing is assumed.
func (w WhatIf) IsEmpty() bool { return !w.WithoutAny && len(w.Without) == 0 && len(w.With) == 0 }

func (w WhatIf) takesAway(request string) bool { return w.WithoutAny || w.Without[request] }

// eachDifference visits the reservations to take away from the table as it is
// now, with a sign of -1, and those to add, with +1. The table must be locked.
func (w WhatIf) eachDifference(t *Table, visit func(res *Reservation, sign int)) {
	if w.WithoutAny {
		for _, res := range t.reservations {
			visit(res, -1)
		}
	}
	for request := range w.Without {
		if res := t.reservations[request]; res != nil && !w.WithoutAny {
			visit(res, -1)
		}
	}
	for _, res := range w.With {
		if request := res.Request.ID(); t.reservations[request] == nil || w.takesAway(request) {
			visit(res, +1)
		}
	}
}

// draft returns a draft in which the assumptions are true. The table must be locked.
func (w WhatIf) draft(t *Table) Draft {
	d := Reader{t}.Draft()
	w.eachDifference(t, d.book)
	return d
}

// Rooms visits the room that each candidate would have, and skips those that don't exist.
// The stocks are sorted by resource, and valid only during the visit.
func (r Reader) Rooms(candidates []string, w WhatIf, visit func(candidate string, stocks []Stock, members int)) {
	var assumed map[string]*record
	if !w.IsEmpty() {
		assumed = w.draft(r.table).copies
	}
	var stocks []Stock
	for _, id := range candidates {
		if record := cmp.Or(assumed[id], r.table.records[id]); record != nil {
			stocks = record.appendStocks(stocks[:0])
			visit(id, stocks, record.members)
		}
	}
}
