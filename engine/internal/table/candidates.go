package table

import (
	"slices"

	"github.com/berth-scheduler/berth/abi"
)

// Put adds a candidate, or gives new facts to the one with that id. It leaves the metrics alone.
func (tx *Tx) Put(id string, facts *Facts) {
	t := tx.table
	r := t.records[id]
	if r == nil {
		t.lastSerial++
		r = &record{id: id, serial: t.lastSerial, row: uint32(len(t.grid.records)), Facts: facts}
		t.records[id] = r
		t.candidateIDs.add(id)
		t.countResources(facts, +1)
		t.grid.store(r)
		tx.note(Change{Kind: CandidatePut, CandidateID: id, Facts: facts})
		return
	}

	before := r.Facts
	relabeled, resized := !before.sameLabelsAndSets(facts), !before.sameAmounts(facts)
	if !relabeled && !resized && before.cordoned == facts.cordoned {
		return
	}
	if relabeled {
		r.describedAt = t.tick()
		if r.members > 0 {
			t.relabeledAt = r.describedAt
		}
	}
	if resized {
		r.loadedAt = t.tick()
	}
	if !slices.Equal(before.capacity, facts.capacity) {
		t.countResources(before, -1)
		t.countResources(facts, +1)
	}
	r.Facts = facts
	t.grid.store(r)
	tx.note(Change{Kind: CandidatePut, CandidateID: id, Facts: facts, factsBefore: before})
}

// ReplaceMetrics gives a candidate these metrics and no others. The candidate must exist.
func (tx *Tx) ReplaceMetrics(id string, metrics Metrics, now int64) {
	r := tx.table.records[id]
	before := r.metrics
	if len(before)+len(metrics) == 0 {
		return
	}
	r.metrics = metrics
	tx.table.grid.changes[aspectMetrics].add(r.row)
	for _, m := range metrics {
		tx.table.grid.storeOne(columnKey{kindMetric, m.Name}, r)
	}
	for _, m := range before {
		if _, stays := list[reading](metrics).find(m.Name); !stays {
			tx.table.grid.storeOne(columnKey{kindMetric, m.Name}, r)
		}
	}
	tx.note(Change{Kind: MetricsReplaced, CandidateID: id, newMetrics: metrics, metricsBefore: before, at: now})
}

// SetMetrics sets some metrics of a candidate. A value that is not finite deletes its metric. It returns how many
// metrics the candidate has with those, and changes nothing if that is over a limit or the candidate doesn't exist.
func (tx *Tx) SetMetrics(id string, values map[string]float64, now int64, limit int) (count int, exists bool) {
	r := tx.table.records[id]
	if r == nil {
		return 0, false
	}
	if len(r.metrics)+len(values) > limit {
		trial := slices.Clone(r.metrics)
		for name, value := range values {
			trial.set(name, reading{value, now})
		}
		if len(trial) > limit {
			return len(trial), true
		}
	}
	if len(values) > 0 {
		tx.table.grid.changes[aspectMetrics].add(r.row)
		for name, value := range values {
			r.metrics.set(name, reading{value, now})
			tx.table.grid.storeOne(columnKey{kindMetric, name}, r)
		}
		tx.note(Change{Kind: MetricsSet, CandidateID: id, setMetrics: values})
	}
	return len(r.metrics), true
}

// Remove deletes a candidate, which must exist. It returns, sorted, the requests that lose members with it.
func (tx *Tx) Remove(id string) (requests []string) {
	t := tx.table
	r := t.records[id]
	requests = r.requests.page("", 0)
	for _, request := range requests {
		res := t.reservations[request]
		leaving := make([]int, len(res.Parts))
		for i, p := range res.Parts {
			if p.record == r {
				leaving[i] = p.Count
			}
		}
		tx.ReleasePart(res, leaving, abi.CauseRemoved)
	}
	t.countResources(r.Facts, -1)
	delete(t.records, id)
	t.candidateIDs.remove(id)
	r.removed = true
	t.grid.store(r)
	tx.note(Change{Kind: CandidateRemoved, CandidateID: id, factsBefore: r.Facts, metricsBefore: r.metrics})
	return requests
}

func (t *Table) countResources(f *Facts, change int) {
	for _, resource := range f.capacity {
		t.resources[resource.Name] += change
		if t.resources[resource.Name] == 0 {
			delete(t.resources, resource.Name)
		}
	}
}
