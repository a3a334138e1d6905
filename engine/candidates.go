package engine

import (
	"context"
	"fmt"

	"github.com/berth-scheduler/berth/engine/internal/table"
)

// Put adds candidates, or replaces those of the same id. It puts all of them, or none
// if one is invalid. A candidate that is replaced keeps its reservations, even
// if they no longer fit, and keeps its metrics if Metrics is nil. All else is
// as given, Cordoned included, and the metrics that are given count as fresh.
func (e *Engine) Put(candidates ...Candidate) error { return e.Exchange(Exchange{Put: candidates}) }

// A newCandidate is a valid candidate in the table's form, made before the table is locked.
type newCandidate struct {
	table.Candidate
	keepsMetrics bool
}

func newCandidates(candidates []Candidate, now int64) ([]newCandidate, error) {
	converted := make([]newCandidate, len(candidates))
	for i := range candidates {
		c := &candidates[i]
		if err := c.Validate(); err != nil {
			return nil, fmt.Errorf("candidate %.100q: %w", c.ID, err)
		}
		converted[i] = newCandidate{table.Candidate{ID: c.ID, Facts: c.facts(), Metrics: table.NewMetrics(c.Metrics, now)}, c.Metrics == nil}
	}
	return converted, nil
}

func (c *newCandidate) put(tx *table.Tx, now int64) {
	tx.Put(c.ID, c.Facts, now)
	if !c.keepsMetrics {
		tx.ReplaceMetrics(c.ID, c.Metrics, now)
	}
}

// SetMetrics sets some metrics of a candidate and leaves the others. A value
// that is not finite deletes its metric. It never waits for a cycle, and never
// makes one run again. Even with no metrics, it tells that the candidate is alive.
func (e *Engine) SetMetrics(id string, metrics map[string]float64) error {
	if err := checkMap("metrics", metrics, MaxEntries, nil); err != nil {
		return err
	}
	_, err := e.commit(e.now(), func(tx *table.Tx, now int64) error {
		count, exists := tx.SetMetrics(id, metrics, now, MaxEntries)
		if !exists {
			return noCandidate(id)
		}
		if count > MaxEntries {
			return failure(ErrInvalid, "metrics has %d entries; the limit is %d", count, MaxEntries)
		}
		tx.Hear(id, now)
		return nil
	})
	return err
}

// KeepAlive begins the ttl of some candidates again, and changes nothing else. It skips those that
// are lost or don't exist. It is for a caller whose [Engine.Put] has to wait for something first.
func (e *Engine) KeepAlive(ids ...string) {
	_ = e.change(context.Background(), func(tx *table.Tx, now int64) error { // neither part can fail
		for _, id := range ids {
			tx.KeepAlive(id, now)
		}
		return nil
	})
}

// SetCordoned keeps new work off a candidate, or lets it on again. Nothing is
// placed on a candidate after it has been cordoned.
func (e *Engine) SetCordoned(id string, cordoned bool) error {
	return e.changeCandidate(id, func(tx *table.Tx, c table.Candidate) { tx.Describe(id, c.WithCordon(cordoned)) })
}

// Remove deletes a candidate and takes its part out of each reservation. It
// returns, sorted, the requests that lost members.
func (e *Engine) Remove(id string) (requests []string, err error) {
	err = e.changeCandidate(id, func(tx *table.Tx, _ table.Candidate) { requests = tx.Remove(id) })
	return requests, err
}

func (e *Engine) changeCandidate(id string, do func(*table.Tx, table.Candidate)) error {
	return e.change(context.Background(), func(tx *table.Tx, _ int64) error {
		c, exists := tx.Candidate(id)
		if !exists {
			return noCandidate(id)
		}
		do(tx, c)
		return nil
	})
}

// Candidate returns a copy of a candidate.
func (e *Engine) Candidate(id string) (state CandidateState, err error) {
	e.read(func(r table.Reader) {
		if c, exists := r.Candidate(id); exists {
			state = candidateState(c, r.Load(id))
		} else {
			err = noCandidate(id)
		}
	})
	return state, err
}

// A Page is a part of a list that is sorted by id. The zero page is the whole list.
type Page struct {
	After string // the last id of the page before
	Limit int    // 0 for no limit
}

// Candidates returns copies of a page of the candidates.
func (e *Engine) Candidates(page Page) []CandidateState {
	states := []CandidateState{}
	e.read(func(r table.Reader) {
		for _, id := range r.CandidateIDs(page.After, page.Limit) {
			c, _ := r.Candidate(id)
			states = append(states, candidateState(c, r.Load(id)))
		}
	})
	return states
}

// Size returns the numbers of candidates and of reservations.
func (e *Engine) Size() (candidates, reservations int) {
	e.read(func(r table.Reader) { candidates, reservations = r.Size() })
	return candidates, reservations
}
