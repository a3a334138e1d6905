package engine

import (
	"maps"
	"slices"

	"github.com/berth-scheduler/berth/engine/internal/table"
)

// A Snapshot is a copy of an engine's state at one moment. Applying the later events keeps it up to date.
type Snapshot struct {
	// Seq is the number of the last event that the snapshot includes.
	Seq uint64 `json:"seq"`
	// Both are by id.
	Candidates   map[string]Candidate   `json:"candidates"`
	Reservations map[string]Reservation `json:"reservations"`
}

// Snapshot returns the present state. To follow the engine, subscribe or watch first, and
// take the snapshot second. No event is then missed, and [Snapshot.Apply] skips those that it already has.
func (e *Engine) Snapshot() *Snapshot {
	var seq uint64
	var candidates []table.Candidate
	var reservations []*table.Reservation
	e.read(func(r table.Reader) { // the slow part, which is copying, needs no lock
		_, count := r.Size()
		seq, candidates, reservations = e.events.last.Load(), r.Candidates(), slices.AppendSeq(make([]*table.Reservation, 0, count), r.Reservations())
	})
	s := &Snapshot{seq, make(map[string]Candidate, len(candidates)), make(map[string]Reservation, len(reservations))}
	for _, c := range candidates {
		s.Candidates[c.ID] = publicCandidate(c)
	}
	for _, res := range reservations {
		s.Reservations[res.Request.ID()] = publicReservation(res)
	}
	return s
}

// Apply brings the snapshot forward by some events, which must be in order.
// They must be of all kinds that change the state. It skips those that it already includes. It shares memory with the events.
func (s *Snapshot) Apply(events ...Event) {
	for i := range events {
		if e := &events[i]; e.Seq > s.Seq {
			s.Seq = e.Seq
			s.apply(e)
		}
	}
}

func (s *Snapshot) apply(e *Event) {
	switch e.Kind {
	case EventDescribed:
		c := *e.Candidate
		c.Metrics = s.Candidates[c.ID].Metrics
		s.Candidates[c.ID] = c
	case EventMetricsSet, EventMetricsReplaced:
		s.applyMetrics(e)
	case EventRemoved:
		delete(s.Candidates, e.CandidateID)
	case EventRefused, EventFailed:
	default:
		if e.Reservation != nil {
			s.Reservations[e.RequestID] = *e.Reservation
		} else {
			delete(s.Reservations, e.RequestID)
		}
	}
}

func (s *Snapshot) applyMetrics(e *Event) {
	c, exists := s.Candidates[e.CandidateID]
	if !exists { // its reader has missed events
		return
	}
	metrics := map[string]float64{}
	if e.Kind == EventMetricsSet {
		maps.Copy(metrics, c.Metrics)
	}
	maps.Copy(metrics, e.Metrics)
	for _, name := range e.DeletedMetrics {
		delete(metrics, name)
	}
	c.Metrics = metrics
	if len(metrics) == 0 {
		c.Metrics = nil
	}
	s.Candidates[c.ID] = c
}
