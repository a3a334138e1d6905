// Package store keeps candidates and reservations across restarts.
package store

import (
	"errors"
	"io"

	"github.com/berth-scheduler/berth"
)

// ErrInDoubt marks a write that failed so late that it may have been stored.
var ErrInDoubt = errors.New("the disk did not confirm a write, which may or may not last")

// A Store is durable. Its methods may be called concurrently.
type Store interface {
	// Load returns all records.
	Load() (Records, error)
	// Read returns the stored state of the records that are named in which.
	Read(which Records) (Records, error)
	// Write stores all of the records or none, and returns once they are durable.
	Write(Records) error
	// Backup writes a consistent copy.
	Backup(io.Writer) error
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
