package table

import (
	"slices"

	"github.com/berth-scheduler/berth/abi"
)

// Put adds a candidate, or gives new facts to the one with that id. Its ttl begins again. It leaves the metrics alone.
func (tx *Tx) Put(id string, facts *Facts, now int64) {
	tx.table.awaitHeartbeat(tx.describe(id, facts), now)
}

// Describe is [Tx.Put] for a change that is no sign of life. The ttl must stay the same.
func (tx *Tx) Describe(id string, facts *Facts) { tx.describe(id, facts) }

// Append gives a new candidate its row, and notes no change. That alone is enough for a table that is filled once, and then only viewed.
func (tx *Tx) Append(id string, facts *Facts, metrics Metrics) {
	t := tx.table
	t.lastSerial++
	r := &record{id: id, serial: t.lastSerial, row: uint32(len(t.grid.records)), Facts: facts, metrics: metrics}
	t.records[id] = r
	t.countResources(facts, +1)
	t.grid.store(r)
}

func (tx *Tx) describe(id string, facts *Facts) *record {
	t := tx.table
	r := t.records[id]
	if r == nil {
		tx.Append(id, facts, nil)
		t.candidateIDs.add(id)
		tx.note(Change{Kind: CandidatePut, CandidateID: id, Facts: facts})
		return t.records[id]
	}

	before := r.Facts
	relabeled, resized := !before.sameLabelsAndSets(facts), !before.sameAmounts(facts)
	if !relabeled && !resized && before.cordoned == facts.cordoned && before.lost == facts.lost && before.ttl == facts.ttl {
		return r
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
	return r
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
		if !before.has(m.Name, m.Value.value) {
			tx.table.grid.noteMetric(m.Name)
		}
		tx.table.grid.storeOne(columnKey{kindMetric, m.Name}, r)
	}
	for _, m := range before {
		if _, stays := list[reading](metrics).find(m.Name); !stays {
			tx.table.grid.noteMetric(m.Name)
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
			if changed := r.metrics.set(name, reading{value, now}); changed {
				tx.table.grid.noteMetric(name)
			}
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
	requests = tx.evacuate(r)
	t.countResources(r.Facts, -1)
	delete(t.records, id)
	t.candidateIDs.remove(id)
	r.removed = true
	t.awaitHeartbeat(r, 0)
	t.grid.store(r)
	tx.note(Change{Kind: CandidateRemoved, CandidateID: id, factsBefore: r.Facts, metricsBefore: r.metrics})
	return requests
}

// evacuate takes all members off a candidate, and returns their requests.
func (tx *Tx) evacuate(r *record) (requests []string) {
	requests = r.requests.page("", 0)
	for _, request := range requests {
		res := tx.table.reservations[request]
		leaving := make([]int, len(res.Parts))
		for i, p := range res.Parts {
			if p.record == r {
				leaving[i] = p.Count
			}
		}
		tx.ReleasePart(res, leaving, abi.CauseRemoved)
	}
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
