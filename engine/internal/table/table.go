// Package table holds the candidates and the reservations, and the lock that
// guards them. It is the only package that knows how much room is free.
//
// There are three ways in:
//
//   - [Table.Update] makes changes, as one step.
//   - [Table.Read] copies out candidates and reservations.
//   - A [View] serves columns to one cycle, and keeps that cycle's tentative room.
//
// The lock is taken and released inside each of these, so it is never held while a plugin runs.
package table

import (
	"sync"
	"sync/atomic"
)

// A Table is safe for concurrent use.
type Table struct {
	// mu guards all fields below, every grid, and every record.
	mu sync.RWMutex

	records      map[string]*record
	candidateIDs sortedIDs
	grid         *grid
	lastSerial   int64
	// resources counts, for each resource, the candidates whose capacity lists it.
	resources map[string]int

	reservations map[string]*Reservation
	requestIDs   sortedIDs
	leases       leases
	groups       map[string]*groupIndex // by label

	candidates atomic.Int64 // len(records), for reading without the lock
	heartbeats leases       // of the candidates that have a ttl
	promises   []Promise
	tree       atomic.Pointer[Tree] // replaced under the lock, and read without it

	clock       stamp
	relabeledAt stamp // when a candidate with members last changed its labels
	membersAt   stamp // when members last came or left anywhere

	tx Tx // reused, as there is one at a time
}

// A stamp orders the table's changes. A view notes the stamp at which it was
// opened, and so can tell later whether what it read is still true.
type stamp uint64

// New returns an empty table. The serials of its candidates begin after the one given.
func New(serialsAfter int64) *Table {
	t := &Table{
		records: map[string]*record{}, grid: newGrid(), lastSerial: serialsAfter, resources: map[string]int{},
		reservations: map[string]*Reservation{}, groups: map[string]*groupIndex{},
	}
	for _, l := range [...]*leases{&t.leases, &t.heartbeats} {
		l.byID = map[string]*leaseEntry{}
		l.publishNext()
	}
	t.tree.Store(new(newTree(map[string]Account{DefaultAccount: {}})))
	t.tx.table = t
	return t
}

// Candidates returns the number of candidates. It takes no lock.
func (t *Table) Candidates() int64 { return t.candidates.Load() }

func (t *Table) tick() stamp {
	t.clock++
	return t.clock
}

// Read calls a function with the table locked for reading. The function must not keep the reader.
func (t *Table) Read(read func(Reader)) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	read(Reader{t})
}

// Update calls a function with the table locked for writing, so that others see
// all of its changes or none. The function must not keep the transaction.
func (t *Table) Update(update func(*Tx)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	defer t.endUpdate()
	update(&t.tx)
}

func (t *Table) endUpdate() {
	const worthKeeping = 1024
	clear(t.tx.changes)
	t.tx.changes = t.tx.changes[:0]
	if cap(t.tx.changes) > worthKeeping {
		t.tx.changes = nil
	}
	t.candidates.Store(int64(len(t.records)))
	// This comes last, so that rows keep their numbers throughout an update.
	if len(t.grid.records) > 2*len(t.records) {
		t.grid = t.grid.compacted()
	}
}

// A Tx changes the table during [Table.Update]. It checks nothing and cannot be
// rolled back, so try on a [Draft] first whatever could fail.
type Tx struct {
	Reader
	changes []Change
}

// Changes lists what the transaction has done so far, in order. The list is valid until the update ends.
func (tx *Tx) Changes() []Change { return tx.changes }
