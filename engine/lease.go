package engine

import (
	"cmp"
	"container/heap"
	"math"
	"sync/atomic"
	"time"

	"github.com/berth-scheduler/berth/abi"
)

// Renew makes a lease end ttl from now; a ttl of 0 stands for the request's
// own. A lease that has run out is gone for good, as its room may be taken.
func (e *Engine) Renew(request string, ttl time.Duration) (renewed Reservation, err error) {
	err = e.changeReservation(request, func(t *table, res *reservation, now int64) error {
		if ttl = cmp.Or(ttl, time.Duration(res.request.TTL)); ttl < 0 {
			return failure(ErrInvalid, "ttl is %v; want more than 0", ttl)
		}
		if ttl == 0 && res.expires != 0 {
			return failure(ErrInvalid, "request %.100q has no ttl of its own to renew its lease by; give one", request)
		}
		if ttl > 0 {
			next := lease{expires: saturatingSum(now, int64(ttl))}
			if Duration(ttl) != res.request.TTL {
				next.renewedFor = Duration(ttl)
			}
			t.beforeRenewal(res)
			t.setLease(res, next)
		}
		renewed = res.public()
		return nil
	})
	return renewed, err
}

// A lease says when a reservation ends.
type lease struct {
	expires    int64 // 0 for never
	renewedFor Duration
	extended   bool // a pause has given it a whole ttl since its last renewal
}

func (t *table) setLease(res *reservation, l lease) {
	t.leases.remove(res)
	res.lease = l
	t.leases.add(res)
	t.noteReservation(res)
}

// PauseLeases keeps leases from ending, for a time in which their holders cannot
// renew them. Meanwhile [Engine.Restore] also books a lease that has run out.
func (e *Engine) PauseLeases() {
	t := &e.table
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.leases.paused {
		t.leases.paused, t.leases.pausedAt = true, e.now()
		t.leases.publish()
	}
}

// ResumeLeases ends a pause. A lease with less than half of its ttl left gets a whole
// ttl from now, so that its holder has time for one more renewal, however seldom it renews.
// That happens once between two renewals, or frequent pauses would keep a dead holder's
// lease for ever. After that the lease only gets back the time that a pause took.
//
// The journal is not told, since the same rule gives a stored lease its time again.
func (e *Engine) ResumeLeases() {
	const unknownTTL = Duration(time.Minute) // for a lease that was restored with no word of one
	t := &e.table
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.leases.paused {
		return
	}
	now := e.now()
	for _, res := range t.leases.heap {
		ttl := int64(cmp.Or(res.renewedFor, res.request.TTL, unknownTTL))
		if res.extended {
			res.expires = saturatingSum(res.expires, max(now-t.leases.pausedAt, 0))
		} else if res.expires < saturatingSum(now, ttl/2+1) {
			res.expires, res.extended = saturatingSum(now, ttl), true
		}
	}
	heap.Init(&t.leases.heap)
	t.leases.paused = false
	t.leases.publish()
}

func (t *table) expire(now int64) {
	for !t.leases.paused && len(t.leases.heap) > 0 && t.leases.heap[0].expires <= now {
		t.release(t.leases.heap[0], abi.CauseExpired, now, whole)
	}
	if t.operations != nil {
		t.undo = nil
		t.report(true)
	}
}

// leases holds the reservations that expire.
type leases struct {
	heap     leaseHeap
	paused   bool
	pausedAt int64
	// next is the earliest expiry, for those who don't hold the table's lock.
	next atomic.Int64
}

func (l *leases) add(res *reservation) {
	if res.expires != 0 {
		heap.Push(&l.heap, res)
		l.publish()
	}
}

func (l *leases) remove(res *reservation) {
	if res.expires != 0 {
		heap.Remove(&l.heap, res.leaseAt)
		l.publish()
	}
}

func (l *leases) publish() {
	next := int64(math.MaxInt64)
	if len(l.heap) > 0 && !l.paused {
		next = l.heap[0].expires
	}
	l.next.Store(next)
}

type leaseHeap []*reservation

func (h leaseHeap) Len() int           { return len(h) }
func (h leaseHeap) Less(i, j int) bool { return h[i].expires < h[j].expires }

func (h leaseHeap) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].leaseAt, h[j].leaseAt = i, j
}

func (h *leaseHeap) Push(value any) {
	res, _ := value.(*reservation)
	res.leaseAt = len(*h)
	*h = append(*h, res)
}

func (h *leaseHeap) Pop() any {
	last := len(*h) - 1
	res := (*h)[last]
	(*h)[last], *h = nil, (*h)[:last]
	return res
}
