// Package store keeps candidates and reservations across restarts.
// docs/state.md describes the file's format.
package store

import (
	"errors"
	"io"
	"maps"

	"github.com/berth-scheduler/berth"
)

// ErrInDoubt marks a write that failed so late that it may have been stored.
var ErrInDoubt = errors.New("the disk did not confirm a write, so it is in doubt whether the write will last")

// A Store is durable. Its methods may be called concurrently.
type Store interface {
	// Load returns all records.
	Load() (Records, error)
	// Write stores all of the records or none, and returns once they are durable.
	Write(Records) error
	// Backup writes a consistent copy, as a file of the given format.
	Backup(io.Writer, Format) error
	io.Closer
}

// Records holds state by id. A nil value stands for a record that is absent.
type Records struct {
	Candidates   map[string]*berth.Candidate
	Reservations map[string]*berth.Reservation
	// Seeds holds a digest of what the candidates file last said of a candidate.
	Seeds map[string]*string
}

// NewRecords returns no records, ready for some to be added.
func NewRecords() Records {
	return Records{map[string]*berth.Candidate{}, map[string]*berth.Reservation{}, map[string]*string{}}
}

// Add takes in later records, which replace those of the same id.
func (r Records) Add(later Records) {
	maps.Copy(r.Candidates, later.Candidates)
	maps.Copy(r.Reservations, later.Reservations)
	maps.Copy(r.Seeds, later.Seeds)
}

// byKind names each kind of record as the file does. A new kind needs only a line here.
func (r Records) byKind() map[string]collection {
	return map[string]collection{
		"candidates":   typed[berth.Candidate]{r.Candidates, func(c *berth.Candidate) string { return c.ID }},
		"reservations": typed[berth.Reservation]{r.Reservations, func(r *berth.Reservation) string { return r.Request.ID }},
		"seeds":        typed[string]{byID: r.Seeds},
	}
}
