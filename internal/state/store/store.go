// Package store keeps candidates, reservations and requests across restarts.
// docs/state.md describes the file's format.
package store

import (
	"cmp"
	"errors"
	"io"
	"maps"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/queue"
)

// ErrInDoubt means that a write failed at its last step, so its records may or may not be stored.
var ErrInDoubt = errors.New("a write was not confirmed, so it is in doubt whether it will last")

// A Store keeps records, in a file or in etcd. Its methods may be called concurrently.
type Store interface {
	// Load returns all records.
	Load() (Records, error)
	// Write stores all of the records or none, and returns once they are durable.
	Write(Records) error
	// Backup writes a consistent copy, as a file of the given format.
	Backup(io.Writer, Format) error
	io.Closer
}

// Records holds state by id. A nil value means that the record does not exist, so writing one
// deletes it.
type Records struct {
	Candidates   map[string]*berth.Candidate
	Reservations map[string]*berth.Reservation
	// Seeds holds, for each candidate that came from the candidates file, a digest of its
	// entry when the file was last applied. That shows which entries have changed since.
	Seeds map[string]*string
	// Requests has what the queue knows of each request that waits or has a reservation.
	Requests map[string]*queue.Record
	// Counters has [LastEvent].
	Counters map[string]*uint64

	// Events has the queue's events that tell of a write. They are no part of the state, so Load returns none.
	// A store that replicas share hands them to the other replicas.
	Events []queue.Event
}

// LastEvent names the counter that has the number of the queue's last event.
const LastEvent = "last_event"

// NewRecords returns an empty Records whose maps are ready for use.
func NewRecords() Records {
	return Records{
		Candidates: map[string]*berth.Candidate{}, Reservations: map[string]*berth.Reservation{},
		Seeds: map[string]*string{}, Requests: map[string]*queue.Record{}, Counters: map[string]*uint64{},
	}
}

// Len returns the number of records, those that are to be deleted included.
func (r Records) Len() int {
	return len(r.Candidates) + len(r.Reservations) + len(r.Seeds) + len(r.Requests) + len(r.Counters)
}

// LastEvent returns the number of the queue's last event, or 0 if there has been none.
func (r Records) LastEvent() uint64 { return *cmp.Or(r.Counters[LastEvent], new(uint64)) }

// Add copies later records into r, replacing those with the same id.
func (r Records) Add(later Records) {
	maps.Copy(r.Candidates, later.Candidates)
	maps.Copy(r.Reservations, later.Reservations)
	maps.Copy(r.Seeds, later.Seeds)
	maps.Copy(r.Requests, later.Requests)
	maps.Copy(r.Counters, later.Counters)
}

// byKind returns each kind of record under the name of its bucket in the file. To store a new
// kind, add a line here.
func (r Records) byKind() collections {
	return collections{
		"candidates":   typedCollection[berth.Candidate]{r.Candidates, func(c *berth.Candidate) string { return c.ID }},
		"reservations": typedCollection[berth.Reservation]{r.Reservations, func(r *berth.Reservation) string { return r.Request.ID }},
		"seeds":        typedCollection[string]{byID: r.Seeds},
		"requests":     typedCollection[queue.Record]{r.Requests, func(r *queue.Record) string { return r.ID }},
		"counters":     typedCollection[uint64]{byID: r.Counters},
	}
}
