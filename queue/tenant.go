package queue

// A tenant is the waiting requests of one queue that have the same priority, and the same value of the
// label [Config.TakeTurnsBy]. It exists only while one of them waits.
type tenant struct {
	tenantKey
	shapes int
	// turn orders the tenants of one priority. A tenant gets the latest turn when it begins to wait, and each time that it is served.
	turn uint64
}

type tenantKey struct {
	queue    *queueNode
	priority int
	name     string
}

type tenants struct {
	byKey    map[tenantKey]*tenant
	lastTurn uint64
}

// joinTenant is for the first job of a new shape. It returns nil unless tenants take turns.
func (m *Machine) joinTenant(j *job) *tenant {
	if m.config.TakeTurnsBy == "" {
		return nil
	}
	key := tenantKey{j.queue, j.priority, j.Request.Labels[m.config.TakeTurnsBy]}
	t := m.tenants.byKey[key]
	if t == nil {
		t = &tenant{tenantKey: key}
		m.tenants.byKey[key] = t
		m.tenants.sendToBack(t)
	}
	t.shapes++
	return t
}

func (t *tenant) spot() spot { return spot{priority: t.priority, tenantTurn: t.turn} }

func (ts *tenants) sendToBack(t *tenant) {
	if t != nil {
		ts.lastTurn++
		t.queue.line.setTurn(t, ts.lastTurn)
	}
}

func (ts *tenants) leave(t *tenant) {
	if t == nil {
		return
	}
	if t.shapes--; t.shapes == 0 {
		delete(ts.byKey, t.tenantKey)
	}
}
