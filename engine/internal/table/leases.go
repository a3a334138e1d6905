package table

import (
	"container/heap"
	"math"
	"sync/atomic"

	"github.com/berth-scheduler/berth/abi"
)

// A Lease says when a reservation ends. Times and lengths are in nanoseconds.
type Lease struct {
	Expires int64 // 0 for never
	// RenewedFor is the length of the last renewal, if that was not the request's own ttl.
	RenewedFor int64
	// Extended means that a pause has given the lease a whole ttl since its last renewal.
	Extended bool
}

// Renew gives a live reservation another lease, and returns the reservation as it then is.
func (tx *Tx) Renew(res *Reservation, lease Lease) *Reservation {
	return tx.setLease(res, lease, LeaseRenewed)
}

func (tx *Tx) setLease(res *Reservation, lease Lease, kind ChangeKind) *Reservation {
	after := *res
	after.Lease = lease
	tx.table.reservations[res.Request.ID()] = &after
	tx.table.leases.set(res.Request.ID(), lease.Expires)
	tx.note(Change{Kind: kind, Before: res, After: &after})
	return &after
}

// Expire releases the reservations whose leases have run out, and loses the candidates whose ttl has.
// It does nothing while leases are paused.
func (tx *Tx) Expire(now int64) {
	l := &tx.table.leases
	for !l.paused && len(l.heap) > 0 && l.heap[0].expires <= now {
		tx.Release(tx.table.reservations[l.heap[0].id], abi.CauseExpired)
	}
	tx.loseSilent(now)
}

// NextExpiry is the earliest time at which [Tx.Expire] has work to do. It takes no lock.
func (t *Table) NextExpiry() int64 { return min(t.leases.next.Load(), t.heartbeats.next.Load()) }

// LeasesPaused reports whether leases are paused.
func (r Reader) LeasesPaused() bool { return r.table.leases.paused }

// PauseLeases keeps leases from ending.
func (tx *Tx) PauseLeases(now int64) {
	if l := &tx.table.leases; !l.paused {
		l.paused, l.pausedAt = true, now
		l.publishNext()
		tx.table.heartbeats.paused = true
		tx.table.heartbeats.publishNext()
	}
}

// ResumeLeases ends a pause. It first asks a function which lease each leased reservation is to have.
func (tx *Tx) ResumeLeases(now int64, extend func(res *Reservation, pausedAt int64) Lease) {
	l := &tx.table.leases
	if !l.paused {
		return
	}
	for _, entry := range append(leaseHeap(nil), l.heap...) { // a copy, as extending reorders the heap
		res := tx.table.reservations[entry.id]
		if lease := extend(res, l.pausedAt); lease != res.Lease {
			tx.setLease(res, lease, LeaseExtended)
		}
	}
	l.paused = false
	l.publishNext()
	tx.table.resumeHeartbeats(now)
}

// leases finds the reservation, or the candidate, that expires next.
type leases struct {
	heap     leaseHeap
	byID     map[string]*leaseEntry
	paused   bool
	pausedAt int64
	next     atomic.Int64 // the earliest expiry, for readers without the table's lock
}

type leaseEntry struct {
	id      string
	expires int64
	index   int // in the heap
}

// set notes when a reservation or a candidate expires. 0 is never.
func (l *leases) set(id string, expires int64) {
	if entry := l.byID[id]; entry != nil {
		heap.Remove(&l.heap, entry.index)
		delete(l.byID, id)
	}
	if expires != 0 {
		entry := &leaseEntry{id: id, expires: expires}
		l.byID[id] = entry
		heap.Push(&l.heap, entry)
	}
	l.publishNext()
}

func (l *leases) publishNext() {
	next := int64(math.MaxInt64)
	if len(l.heap) > 0 && !l.paused {
		next = l.heap[0].expires
	}
	l.next.Store(next)
}

type leaseHeap []*leaseEntry

func (h leaseHeap) Len() int           { return len(h) }
func (h leaseHeap) Less(i, j int) bool { return h[i].expires < h[j].expires }

func (h leaseHeap) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].index, h[j].index = i, j
}

func (h *leaseHeap) Push(value any) {
	entry, _ := value.(*leaseEntry)
	entry.index = len(*h)
	*h = append(*h, entry)
}

func (h *leaseHeap) Pop() any {
	last := len(*h) - 1
	entry := (*h)[last]
	(*h)[last], *h = nil, (*h)[:last]
	return entry
}
