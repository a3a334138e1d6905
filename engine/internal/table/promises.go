package table

import "slices"

// A Promise is a reservation that is to be made at a time, after some others have ended.
type Promise struct {
	Reservation *Reservation
	After       []string
	At          int64
}

// SetPromises replaces the table's promises. They must be sorted by time, and must not change afterwards.
func (tx *Tx) SetPromises(promises []Promise) { tx.table.promises = promises }

// Promises returns the table's promises, sorted by time.
func (r Reader) Promises() []Promise { return r.table.promises }

// Kept is the room that must stay free now for some promises to be kept later.
type Kept struct{ OnCandidates, InAccounts map[string]Amounts }

// Kept plays promises through in their order. What is kept is the most by which the load
// would then be above the present one. The what-if says what the present one is.
func (r Reader) Kept(promises []Promise, w WhatIf) Kept {
	if len(promises) == 0 {
		return Kept{}
	}
	kept, change, ended := Kept{map[string]Amounts{}, map[string]Amounts{}}, newLoadChange(r.table), map[string]bool{}
	for _, p := range promises {
		for _, request := range p.After {
			if res := r.table.reservations[request]; res != nil && !w.takesAway(request) && !ended[request] {
				ended[request] = true
				change.book(res, -1)
			}
		}
		change.book(p.Reservation, +1)
		for _, part := range p.Reservation.Parts {
			raise(kept.OnCandidates, part.Candidate, change.onCandidates[part.Candidate])
		}
		for a := r.table.Tree()[p.Reservation.Request.Account()]; a != nil; a = a.parent {
			raise(kept.InAccounts, a.name, change.inAccounts[a.name])
		}
	}
	return kept
}

// raise lifts the amounts under a key to at least some totals.
func raise(peaks map[string]Amounts, key string, to totals) {
	for _, t := range to {
		if more := t.Value.value() - peaks[key].Get(t.Name); more > 0 {
			peaks[key] = peaks[key].SaturatingPlus(Amounts{{t.Name, more}})
		}
	}
}

// A loadChange adds up reservations that come and go. Its totals may be negative. It leaves out accounts without limits.
type loadChange struct {
	tree                     Tree
	onCandidates, inAccounts map[string]totals
}

func newLoadChange(t *Table) loadChange {
	return loadChange{t.Tree(), map[string]totals{}, map[string]totals{}}
}

func (c loadChange) book(res *Reservation, sign int) {
	for _, p := range res.Parts {
		sum := c.onCandidates[p.Candidate]
		sum.add(p.Role.Demands, sign*p.Count)
		sum.add(p.Extra, sign*p.Count)
		c.onCandidates[p.Candidate] = sum
	}
	c.chargeAccounts(res, sign)
}

func (c loadChange) chargeAccounts(res *Reservation, sign int) {
	for a := c.tree[res.Request.Account()]; a != nil && a.underAnyLimit && !res.Outside; a = a.parent {
		sum := c.inAccounts[a.name]
		for i := range res.Parts {
			sum.charge(&res.Parts[i], sign*res.Parts[i].Count)
		}
		c.inAccounts[a.name] = sum
	}
}

// Withheld returns, ascending, the rows that would have room for one member of a demand if nothing were promised.
func (v *View) Withheld(demands Amounts) (rows []uint32) {
	for row, kept := range v.kept {
		lacks, lacksAnyway := false, false
		for _, d := range demands {
			free := v.assumed[row].free(d.Name) - v.grants.on(row).takes.get(d.Name)
			lacks, lacksAnyway = lacks || free < d.Value, lacksAnyway || free+kept.Get(d.Name) < d.Value
		}
		if lacks && !lacksAnyway {
			rows = append(rows, row)
		}
	}
	slices.Sort(rows)
	return rows
}
