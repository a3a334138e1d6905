package berth

import (
	"context"
	"time"

	"github.com/berth-scheduler/berth/engine"
)

// Schedule decides a request and reserves its placements. The error is not nil
// exactly when the status is [StatusError]. See [engine.Engine.Schedule].
func (s *Scheduler) Schedule(ctx context.Context, r Request, options ...engine.Option) (Decision, error) {
	return s.engine.Schedule(ctx, r, options...)
}

// Evaluate filters and scores, and picks and reserves nothing.
func (s *Scheduler) Evaluate(ctx context.Context, r Request) (engine.Evaluation, error) {
	return s.engine.Evaluate(ctx, r)
}

// Rank is Evaluate at less cost. See [engine.Ranking].
func (s *Scheduler) Rank(ctx context.Context, r Request, into *engine.Ranking, options ...engine.Option) error {
	return s.engine.Rank(ctx, r, into, options...)
}

// Put adds or replaces candidates, all or none. See [engine.Engine.Put].
func (s *Scheduler) Put(candidates ...Candidate) error { return s.engine.Put(candidates...) }

// SetMetrics sets some metrics of a candidate; NaN deletes one.
func (s *Scheduler) SetMetrics(id string, metrics map[string]float64) error {
	return s.engine.SetMetrics(id, metrics)
}

// SetCordoned keeps new work off a candidate, or lets it on again.
func (s *Scheduler) SetCordoned(id string, cordoned bool) error {
	return s.engine.SetCordoned(id, cordoned)
}

// Remove deletes a candidate, and returns the requests that lost members.
func (s *Scheduler) Remove(id string) (requests []string, err error) { return s.engine.Remove(id) }

// Candidate returns a copy of a candidate, with what is reserved on it.
func (s *Scheduler) Candidate(id string) (engine.CandidateState, error) {
	return s.engine.Candidate(id)
}

// Candidates returns copies of a page of the candidates.
func (s *Scheduler) Candidates(page Page) []engine.CandidateState { return s.engine.Candidates(page) }

// Release ends a request's reservation, as its work is done.
func (s *Scheduler) Release(request string) error { return s.engine.Release(request) }

// Abort ends the reservation of work that never started.
func (s *Scheduler) Abort(request string) error { return s.engine.Abort(request) }

// ReleasePart takes members out of a reservation. See [engine.Engine.ReleasePart].
func (s *Scheduler) ReleasePart(request string, placements ...Placement) error {
	return s.engine.ReleasePart(request, placements...)
}

// Renew makes a lease end ttl from now; 0 stands for the request's own.
func (s *Scheduler) Renew(request string, ttl time.Duration) (Reservation, error) {
	return s.engine.Renew(request, ttl)
}

// Expire ends the leases that have run out, as every other method does by itself.
func (s *Scheduler) Expire() { s.engine.Expire() }

// KeepAlive is [engine.Engine.KeepAlive].
func (s *Scheduler) KeepAlive(candidates ...string) { s.engine.KeepAlive(candidates...) }

// NextExpiry is [engine.Engine.NextExpiry].
func (s *Scheduler) NextExpiry() (time.Time, bool) { return s.engine.NextExpiry() }

// PauseLeases keeps leases from ending while their holders cannot renew them.
func (s *Scheduler) PauseLeases() { s.engine.PauseLeases() }

// ResumeLeases gives each holder a fair time to renew. See [engine.Engine.ResumeLeases].
func (s *Scheduler) ResumeLeases() { s.engine.ResumeLeases() }

// Exchange makes several changes in one checked step. See [engine.Engine.Exchange].
func (s *Scheduler) Exchange(x engine.Exchange) error { return s.engine.Exchange(x) }

// Room returns the room on some candidates. See [engine.Engine.Room].
func (s *Scheduler) Room(candidates []string, o engine.Overlay) (map[string]engine.Room, error) {
	return s.engine.Room(candidates, o)
}

// Subscribe has a function called with each later event. See [engine.Engine.Subscribe].
func (s *Scheduler) Subscribe(receive func([]engine.Event), kinds ...engine.EventKind) (stop func()) {
	return s.engine.Subscribe(receive, kinds...)
}

// Watch keeps later events for a reader that may be slow. See [engine.Engine.Watch].
func (s *Scheduler) Watch(maxBytes int, kinds ...engine.EventKind) *engine.Watcher {
	return s.engine.Watch(maxBytes, kinds...)
}

// Snapshot returns a copy of the present state, to which later events can be applied.
func (s *Scheduler) Snapshot() *engine.Snapshot { return s.engine.Snapshot() }

// Revert takes back the latest events. See [engine.Engine.Revert].
func (s *Scheduler) Revert(events ...engine.Event) error { return s.engine.Revert(events...) }

// Restore books work that is already running. See [engine.Engine.Restore].
func (s *Scheduler) Restore(r Reservation) error { return s.engine.Restore(r) }

// RestoreLease gives a reservation its stored lease. See [engine.Engine.RestoreLease].
func (s *Scheduler) RestoreLease(r Reservation) error { return s.engine.RestoreLease(r) }

// Reservation returns a copy of a request's reservation.
func (s *Scheduler) Reservation(request string) (Reservation, error) {
	return s.engine.Reservation(request)
}

// Reservations returns a page of the reservations: all, or those on a candidate.
func (s *Scheduler) Reservations(candidate string, page Page) []Reservation {
	return s.engine.Reservations(candidate, page)
}

// Size returns the numbers of candidates and of reservations.
func (s *Scheduler) Size() (candidates, reservations int) { return s.engine.Size() }

// Resources returns the use of each kind of resource. See [engine.Engine.Resources].
func (s *Scheduler) Resources() []engine.ResourceUse { return s.engine.Resources() }
