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
			t.leases.remove(res)
			res.expires = saturatingSum(now, int64(ttl))
			t.leases.add(res)
			t.noteReservation(res)
		}
		renewed = res.public()
		return nil
	})
	return renewed, err
}

func (t *table) expire(now int64) {
	for len(t.leases.heap) > 0 && t.leases.heap[0].expires <= now {
		t.release(t.leases.heap[0], abi.CauseExpired, now, whole)
	}
}

// leases holds the reservations that expire.
type leases struct {
	heap leaseHeap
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
	if len(l.heap) > 0 {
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
