package gateway

import (
	"cmp"
	"container/list"

	"github.com/berth-scheduler/berth"
)

// A backlog counts what waits, and chooses who must go when that is too much. To refuse
// the newcomer would let one tenant fill the line, and so shut all others out.
type backlog struct {
	flows    map[flowKey]*flow
	requests int
	bytes    int64
}

// A flow is the waiting requests of one tenant at one priority.
type flow struct {
	flowKey
	waiters list.List // oldest first
	bytes   int64
}

type flowKey struct {
	priority int
	tenant   string
}

func (b *backlog) add(w *waiter) {
	key := w.route.flowKey()
	if b.flows[key] == nil {
		b.flows[key] = &flow{flowKey: key}
	}
	w.flow = b.flows[key]
	w.element = w.flow.waiters.PushBack(w)
	b.count(w, +1)
}

func (b *backlog) remove(w *waiter) {
	b.count(w, -1)
	if w.flow.waiters.Remove(w.element); w.flow.waiters.Len() == 0 {
		delete(b.flows, w.flow.flowKey)
	}
}

func (b *backlog) count(w *waiter, sign int) {
	bytes := int64(sign * w.route.bodyBytes)
	b.requests, b.bytes, w.flow.bytes = b.requests+sign, b.bytes+bytes, w.flow.bytes+bytes
}

// excess returns nil if the backlog is within its limits. Otherwise it returns the newest request of the
// tenant that has the most waiting at the lowest priority. Among equals, that is the newcomer's tenant.
func (b *backlog) excess(newcomer *waiter, limits *berth.GatewayConfig) *waiter {
	size := func(f *flow) int64 { return int64(f.waiters.Len()) }
	switch {
	case b.requests > limits.MaxWaiting:
	case b.bytes <= limits.MaxWaitingBytes:
		return nil
	case int64(newcomer.route.bodyBytes) > limits.MaxWaitingBytes:
		return newcomer
	default:
		size = func(f *flow) int64 { return f.bytes }
	}
	worst := newcomer.flow
	for _, f := range b.flows {
		if worst.waiters.Len() == 0 || cmp.Or(cmp.Compare(worst.priority, f.priority), cmp.Compare(size(f), size(worst))) > 0 {
			worst = f
		}
	}
	last, _ := worst.waiters.Back().Value.(*waiter)
	return last
}
