package table

import (
	"math"
	"slices"

	"github.com/berth-scheduler/berth/sdk"
)

// A Draft tries changes on copies of the records that they touch, and leaves the
// table as it is. It must be used while the table is locked.
type Draft struct {
	table  *Table
	copies map[string]*record // by id
}

// Draft returns a draft without changes.
func (r Reader) Draft() Draft { return Draft{r.table, map[string]*record{}} }

// record returns the draft's copy of a candidate, or nil if there is no such candidate.
func (d Draft) record(id string) *record {
	if copied := d.copies[id]; copied != nil {
		return copied
	}
	r := d.table.records[id]
	if r == nil {
		return nil
	}
	d.copies[id] = &record{id: id, row: r.row, Facts: r.Facts, reserved: slices.Clone(r.reserved), outside: slices.Clone(r.outside), members: r.members}
	return d.copies[id]
}

// Put is like [Tx.Put].
func (d Draft) Put(id string, facts *Facts) {
	if r := d.record(id); r != nil {
		r.Facts = facts
	} else {
		d.copies[id] = &record{id: id, Facts: facts}
	}
}

// Add is like [Tx.Add]. It skips parts whose candidates don't exist.
func (d Draft) Add(res *Reservation) { d.book(res, +1) }

// Release is like [Tx.Release].
func (d Draft) Release(res *Reservation) { d.book(res, -1) }

func (d Draft) book(res *Reservation, sign int) {
	for i := range res.Parts {
		p := &res.Parts[i]
		if r := d.record(p.Candidate); r != nil {
			r.book(res, p, sign*p.Count)
		}
	}
}

// An Obstacle is a reason why a reservation cannot be added.
type Obstacle struct {
	Kind                ObstacleKind
	Candidate, Resource string
}

// An ObstacleKind says what is wrong with an obstacle's candidate.
type ObstacleKind uint8

// The kinds of obstacle.
const (
	NoObstacle     ObstacleKind = iota
	Missing                     // it does not exist
	TooMuch                     // more of the resource would be reserved than an amount can express
	TooManyMembers              // it would have more members than a column can count
	Cordoned
	Overbooked // it has too little of the resource
)

// CheckBounds tells whether the table could count a reservation that has been added to the draft.
func (d Draft) CheckBounds(res *Reservation) Obstacle {
	return d.check(res, func(r *record, p *Part) Obstacle {
		if r.members > math.MaxInt32 {
			return Obstacle{Kind: TooManyMembers}
		}
		return p.firstResource(TooMuch, func(resource string) bool { return r.reserved.get(resource) > sdk.MaxMilli })
	})
}

func (d Draft) check(res *Reservation, test func(*record, *Part) Obstacle) Obstacle {
	for i := range res.Parts {
		p, found := &res.Parts[i], Obstacle{Kind: Missing}
		if r := d.record(p.Candidate); r != nil {
			found = test(r, p)
		}
		if found.Kind != NoObstacle {
			found.Candidate = p.Candidate
			return found
		}
	}
	return Obstacle{}
}

// firstResource returns an obstacle for the first resource that the part takes and that fails a test.
func (p *Part) firstResource(kind ObstacleKind, fails func(resource string) bool) Obstacle {
	for _, each := range [...]Amounts{p.Role.Demands, p.Extra} {
		for _, resource := range each {
			if fails(resource.Name) {
				return Obstacle{Kind: kind, Resource: resource.Name}
			}
		}
	}
	return Obstacle{}
}
