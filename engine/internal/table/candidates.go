package table

import "github.com/berth-scheduler/berth/abi"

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
	t.countResources(before, -1)
	t.countResources(facts, +1)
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
	for _, changed := range [...]Metrics{before, metrics} {
		for _, m := range changed {
			tx.table.grid.storeOne(columnKey{kindMetric, m.Name}, r)
		}
	}
	tx.note(Change{Kind: MetricsReplaced, CandidateID: id, newMetrics: metrics, metricsBefore: before, at: now})
}

// SetMetrics sets some metrics of a candidate, which must exist. A value that is not finite deletes its metric.
func (tx *Tx) SetMetrics(id string, values map[string]float64, now int64) {
	if len(values) == 0 {
		return
	}
	r := tx.table.records[id]
	tx.table.grid.changes[aspectMetrics].add(r.row)
	for name, value := range values {
		r.metrics.set(name, reading{value, now})
		tx.table.grid.storeOne(columnKey{kindMetric, name}, r)
	}
	tx.note(Change{Kind: MetricsSet, CandidateID: id, setMetrics: values})
}

// CountMetrics returns how many metrics a candidate has, if it exists.
func (r Reader) CountMetrics(id string) (count int, exists bool) {
	if record := r.table.records[id]; record != nil {
		return len(record.metrics), true
	}
	return 0, false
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
