package table

import (
	"iter"
	"maps"
	"slices"

	"github.com/berth-scheduler/berth/sdk"
)

// A Reader reads the table during [Table.Read] or [Table.Update]. What it
// returns stays valid afterwards, unless its comment says otherwise.
type Reader struct{ table *Table }

// A Candidate is a candidate at one moment.
type Candidate struct {
	ID string
	*Facts
	Metrics Metrics
}

// A Load is what the reservations have put on one candidate.
type Load struct {
	// Used is what the candidate's facts give as used, and what outside reservations take.
	Used     map[string]sdk.Amount
	Reserved map[string]sdk.Amount
	Members  int
}

// Size returns the numbers of candidates and of reservations.
func (r Reader) Size() (candidates, reservations int) {
	return len(r.table.records), len(r.table.reservations)
}

// Candidate returns a candidate, if it exists.
func (r Reader) Candidate(id string) (Candidate, bool) {
	record := r.table.records[id]
	if record == nil {
		return Candidate{}, false
	}
	return record.candidate(), true
}

// Load returns what is on a candidate, which must exist.
func (r Reader) Load(id string) Load {
	record := r.table.records[id]
	used := mapOf(record.used.SaturatingPlus(record.outside.amounts()), boundedAmount)
	return Load{Used: used, Reserved: mapOf(record.reserved.amounts(), boundedAmount), Members: record.members}
}

func boundedAmount(milli int64) sdk.Amount { return sdk.Milli(min(milli, sdk.MaxMilli)) }

// Candidates returns all candidates, in the order in which they were added.
func (r Reader) Candidates() []Candidate {
	candidates := make([]Candidate, 0, len(r.table.records))
	for _, record := range r.table.grid.records {
		if !record.removed {
			candidates = append(candidates, record.candidate())
		}
	}
	return candidates
}

// CandidateIDs returns, sorted, the ids that come after one. A limit of 0 is none.
func (r Reader) CandidateIDs(after string, limit int) []string {
	return r.table.candidateIDs.page(after, limit)
}

// Reservation returns a request's reservation, or nil.
func (r Reader) Reservation(request string) *Reservation { return r.table.reservations[request] }

// Reservations yields all reservations, in no order. It must be used while the table is locked.
func (r Reader) Reservations() iter.Seq[*Reservation] { return maps.Values(r.table.reservations) }

// RequestIDs is like [Reader.CandidateIDs] for the requests that have a reservation.
// If a candidate is named, it lists only those with members on that candidate.
func (r Reader) RequestIDs(candidate, after string, limit int) []string {
	if candidate == "" {
		return r.table.requestIDs.page(after, limit)
	}
	if record := r.table.records[candidate]; record != nil {
		return record.requests.page(after, limit)
	}
	return nil
}

// A Location says on which rows some members are, or were.
type Location struct {
	Layout
	// Rows is ascending, and Members has the number of members on each.
	Rows, Members []uint32
}

// Locate finds the rows of parts. They must belong to a live reservation, or to a change of the update under way.
func (r Reader) Locate(parts []Part) Location {
	at := Location{Layout: Layout{r.table, r.table.grid}}
	if len(parts) == 1 {
		at.Rows, at.Members = []uint32{parts[0].record.row}, []uint32{uint32(parts[0].Count)}
		return at
	}
	members := map[uint32]uint32{}
	for _, p := range parts {
		members[p.record.row] += uint32(p.Count)
	}
	at.Rows = slices.Sorted(maps.Keys(members))
	for _, row := range at.Rows {
		at.Members = append(at.Members, members[row])
	}
	return at
}
