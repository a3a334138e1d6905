package gateway

import (
	"container/list"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/engine"
	"github.com/berth-scheduler/berth/internal/gateway/paths"
	"github.com/berth-scheduler/berth/queue"
)

// tenantLabel is only on tickets, so no plugin sees it.
const tenantLabel = "berth.io/tenant"

// A line holds requests until an endpoint has room. A [queue.Machine] decides whose turn it is.
//
// The machine is given a ticket for each request, without the prompt's hashes or a list of endpoints. Tickets that are
// alike are tried as one. When a ticket's turn comes, the real request is scheduled on the endpoints as they are then.
//
// The router's picking lock guards the line. Only await takes it itself.
type line struct {
	router  *Router
	machine *queue.Machine
	waiters map[string]*waiter // by the id of the ticket
	backlog backlog
	// refused has the tickets that the machine must still be told to drop.
	refused []string
	closed  bool
}

// A waiter is a request in the line.
type waiter struct {
	id      string
	route   *Route
	model   string     // the label under which it counts as waiting
	outcome chan error // gets nil if the request is placed

	flow    *flow
	element *list.Element
}

func newLine(r *Router) (l *line, err error) {
	l = &line{router: r, waiters: map[string]*waiter{}, backlog: backlog{flows: map[flowKey]*flow{}}}
	// All requests are of one size, so letting one pass that fits elsewhere can delay no other.
	l.machine, err = queue.New(r.engine, time.Now(), queue.Config{Backfill: queue.BackfillAny, TakeTurnsBy: tenantLabel}, queue.Options{Place: l.place})
	return l, err
}

func (l *line) isEmpty() bool { return len(l.waiters) == 0 }

func (rt *Route) takesTurns() bool { return rt.kind != paths.Stored }

// flowKey ranks a retry just above the other requests of its priority, because it has had its wait.
func (rt *Route) flowKey() flowKey {
	return flowKey{2*rt.request.Priority + min(rt.attempts, 1), strconv.FormatUint(xxhash.Sum64String(rt.tenant), 16)}
}

// ticket has all that can make one request fit where another doesn't.
func (rt *Route) ticket(id string) berth.Request {
	s, flow := &rt.search, rt.flowKey()
	wanted := fmt.Sprintf("%q %t %q %q %q %q", s.model, s.subset == nil, slices.Sorted(maps.Keys(s.subset)), s.owner, s.tried, s.shunned)
	t := berth.Request{ID: id, Profile: rt.request.Profile, Demand: rt.request.Demand, Priority: flow.priority}
	t.Labels = map[string]string{tenantLabel: flow.tenant}
	t.Spec = map[string]json.RawMessage{"search": strconv.AppendUint(nil, xxhash.Sum64String(wanted), 10)}
	if rt.router.profiles.hasFilters {
		maps.Copy(t.Labels, rt.request.Labels)
	}
	for _, key := range rt.router.profiles.filteredSpec {
		if value := rt.request.Spec[key]; value != nil {
			t.Spec[key] = value
		}
	}
	return t
}

// join may give the waiter its outcome at once.
func (l *line) join(rt *Route) (*waiter, error) {
	if l.closed {
		return nil, errShuttingDown
	}
	r := l.router
	w := &waiter{id: r.newID(), route: rt, model: rt.modelLabel(), outcome: make(chan error, 1)}
	if err := l.machine.Submit(time.Now(), rt.ticket(w.id)); err != nil {
		return nil, err
	}
	l.waiters[w.id] = w
	l.backlog.add(w)
	r.metrics.waiting.WithLabelValues(w.model).Inc()
	l.advance()
	for out := l.backlog.excess(w, r.config); out != nil; out = l.backlog.excess(w, r.config) {
		l.drop(out, refuse(http.StatusTooManyRequests, droppedSaturated, "as many requests are waiting as max_waiting and max_waiting_bytes allow; try again shortly"))
	}
	return w, nil
}

// await returns nil once the request has been placed.
func (l *line) await(ctx context.Context, w *waiter) error {
	r, began := l.router, time.Now()
	patience := time.NewTimer(r.config.Wait)
	defer patience.Stop()
	defer func() { r.metrics.waited.WithLabelValues(w.model).Observe(time.Since(began).Seconds()) }()
	select {
	case err := <-w.outcome:
		return err
	case <-ctx.Done():
	case <-patience.C:
	}
	r.exclusively(func() {
		if l.waiters[w.id] == nil { // its outcome has come at this very moment
			return
		}
		if err := ctx.Err(); err != nil {
			l.drop(w, err)
		} else {
			l.drop(w, w.route.whyItWaited(ctx, w.id))
		}
	})
	return <-w.outcome
}

func (rt *Route) whyItWaited(ctx context.Context, id string) error {
	r := rt.router
	d, err := r.schedule(ctx, id, rt.request, &rt.search, engine.DryRun())
	if err != nil {
		return err
	}
	refusal := refusalFor(d.Refusal)
	refusal.Reason = fmt.Sprintf("the request has waited for %v: %s", r.config.Wait, refusal.Reason)
	if refusal.dropped == droppedSaturated {
		refusal.dropped = droppedExpired
	}
	return refusal
}

// place is called by the machine when a ticket's turn has come.
func (l *line) place(ctx context.Context, ticket engine.Request, options ...engine.Option) (engine.Decision, error) {
	w := l.waiters[ticket.ID]
	d, err := w.route.pick(ctx, ticket.ID, options...)
	if err != nil {
		l.refused = append(l.refused, w.id)
	}
	if err != nil || d.Status == berth.StatusPlaced {
		l.end(w, err)
	}
	return d, err
}

// advance places all that can be placed.
func (l *line) advance() {
	if l.router.eligibilityChanged.Swap(false) {
		l.machine.Reconsider(time.Now())
	}
	for again := true; again; {
		// An error holds up all the tickets that are alike. So the pass stops until that one has been dropped.
		_ = l.machine.Advance(context.Background(), time.Now(), func() bool { return len(l.refused) > 0 }) // it fails only once the engine is closed
		again = len(l.refused) > 0
		for _, id := range l.refused {
			_ = l.machine.Cancel(time.Now(), id) // cannot fail: the ticket waits
		}
		l.refused = nil
	}
	l.machine.TakeStep(time.Now()) // nothing is stored or announced
}

func (l *line) drop(w *waiter, cause error) {
	_ = l.machine.Cancel(time.Now(), w.id) // cannot fail: the ticket waits
	l.end(w, cause)
}

func (l *line) end(w *waiter, outcome error) {
	delete(l.waiters, w.id)
	l.backlog.remove(w)
	l.router.metrics.waiting.WithLabelValues(w.model).Dec()
	w.outcome <- outcome
}

// close refuses the requests that wait, and any that would have to.
func (l *line) close() {
	l.closed = true
	for _, w := range l.waiters {
		l.drop(w, errShuttingDown)
	}
}
