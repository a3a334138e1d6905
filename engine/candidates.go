package engine

import (
	"fmt"
	"maps"
)

// Put adds candidates, or replaces those of the same id: all of them, or none
// if one is invalid. A candidate that is replaced keeps its reservations, even
// if they no longer fit, and keeps its metrics if Metrics is nil. All else is
// as given, Cordoned included, and the metrics that are given count as fresh.
func (e *Engine) Put(candidates ...Candidate) error {
	now := e.now()
	records := make([]*record, len(candidates))
	for i := range candidates {
		if err := candidates[i].Validate(); err != nil {
			return fmt.Errorf("candidate %.100q: %w", candidates[i].ID, err)
		}
		records[i] = newRecord(&candidates[i], now)
	}
	return e.change(func(t *table, now int64) error {
		for i, r := range records {
			t.put(r, candidates[i].Metrics == nil, now)
		}
		return nil
	})
}

// SetMetrics sets some metrics of a candidate and leaves the others. A value
// that is not finite deletes its metric. It never waits for a cycle, and never
// makes one run again.
func (e *Engine) SetMetrics(id string, metrics map[string]float64) error {
	if err := checkMap("metrics", metrics, MaxEntries, nil); err != nil {
		return err
	}
	now, t := e.now(), &e.table
	t.mu.Lock()
	defer t.mu.Unlock()
	r := t.records[id]
	if r == nil {
		return noCandidate(id)
	}
	if len(r.metrics)+len(metrics) > MaxEntries {
		merged := mapOf(r.metrics, func(m reading) float64 { return m.value })
		maps.Copy(merged, metrics)
		maps.DeleteFunc(merged, func(_ string, value float64) bool { return !isFinite(value) })
		if err := checkMap("metrics", merged, MaxEntries, nil); err != nil {
			return err
		}
	}
	t.grid.changes[aspectMetrics].add(r.row)
	for name, value := range metrics {
		r.setMetric(name, reading{value, now})
		t.grid.storeOne(columnKey{kindMetric, name}, r)
	}
	return nil
}

// SetCordoned keeps new work off a candidate, or lets it on again. Nothing is
// placed on a candidate after it has been cordoned.
func (e *Engine) SetCordoned(id string, cordoned bool) error {
	return e.change(func(t *table, now int64) error {
		r := t.records[id]
		if r == nil {
			return noCandidate(id)
		}
		t.beforePut(r, true, now)
		r.cordoned = cordoned
		t.grid.store(r)
		t.noteCandidate(r)
		return nil
	})
}

// Remove deletes a candidate and takes its part out of each reservation. It
// returns, sorted, the requests that lost members.
func (e *Engine) Remove(id string) (requests []string, err error) {
	err = e.change(func(t *table, now int64) error {
		r := t.records[id]
		if r == nil {
			return noCandidate(id)
		}
		requests = t.remove(r, now)
		return nil
	})
	return requests, err
}

// Candidate returns a copy of a candidate.
func (e *Engine) Candidate(id string) (CandidateState, error) {
	t := e.lockCurrent()
	defer t.mu.RUnlock()
	if r := t.records[id]; r != nil {
		return r.state(), nil
	}
	return CandidateState{}, noCandidate(id)
}

// Candidates returns copies of a page of the candidates.
func (e *Engine) Candidates(page Page) []CandidateState {
	t := e.lockCurrent()
	defer t.mu.RUnlock()
	states := []CandidateState{}
	for _, id := range t.candidateIDs.page(page) {
		states = append(states, t.records[id].state())
	}
	return states
}

// Size returns the numbers of candidates and of reservations.
func (e *Engine) Size() (candidates, reservations int) {
	t := e.lockCurrent()
	defer t.mu.RUnlock()
	return len(t.records), len(t.reservations)
}
