package table

import "slices"

// Hear notes that a candidate, which must exist, is alive. If it has a ttl, that begins again.
func (tx *Tx) Hear(id string, now int64) {
	if r := tx.table.records[id]; r.ttl > 0 && r.lost {
		tx.Put(id, r.withLost(false), now)
	} else {
		tx.table.awaitHeartbeat(r, now)
	}
}

// KeepAlive is Hear for a candidate that need not exist. One that is lost stays lost.
func (tx *Tx) KeepAlive(id string, now int64) {
	if r := tx.table.records[id]; r != nil {
		tx.table.awaitHeartbeat(r, now)
	}
}

func (t *Table) awaitHeartbeat(r *record, now int64) {
	if r.ttl > 0 && !r.lost && !r.removed {
		t.heartbeats.set(r.id, SaturatingSum(now, r.ttl))
	} else if len(t.heartbeats.heap) > 0 {
		t.heartbeats.set(r.id, 0)
	}
}

// loseSilent marks the candidates whose ttl has run out, and takes their members away.
func (tx *Tx) loseSilent(now int64) {
	h := &tx.table.heartbeats
	for !h.paused && len(h.heap) > 0 && h.heap[0].expires <= now {
		r := tx.table.records[h.heap[0].id]
		tx.evacuate(r)
		tx.Put(r.id, r.withLost(true), now)
	}
}

// resumeHeartbeats gives each candidate a whole ttl, because none could be heard during the pause.
func (t *Table) resumeHeartbeats(now int64) {
	t.heartbeats.paused = false
	for _, entry := range slices.Clone(t.heartbeats.heap) {
		t.awaitHeartbeat(t.records[entry.id], now)
	}
	t.heartbeats.publishNext()
}
