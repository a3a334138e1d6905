package engine

import (
	"context"
	"maps"
	"slices"

	"github.com/berth-scheduler/berth/abi"
	"github.com/berth-scheduler/berth/engine/internal/pool"
	"github.com/berth-scheduler/berth/engine/internal/table"
)

// A notifier decides which stateful plugins hear of which reservations. It queues their notices
// while the table is locked, so that each plugin hears of changes in the order in which they happened.
// The plugins are called afterwards, so none can block the table.
type notifier struct {
	engine *Engine

	// The table's lock guards the rest.
	listeners map[string][]*step // by profile
	attached  map[*Plugin]bool   // all plugins that may still listen
	informed  []*Plugin          // those that the update under way has queued notices for
}

// announce queues a notice of each change to members, and returns the plugins that have notices waiting.
func (n *notifier) announce(tx *table.Tx, now int64) (informed []*Plugin) {
	changes := tx.Changes()
	for i := range changes {
		c := &changes[i]
		if len(c.Moved) == 0 {
			continue
		}
		res := c.Before
		if res == nil { // it is new
			res = c.After
			r := requestOf(res)
			r.listeners = joined(r.listeners, n.listeners[r.request.profile()])
		}
		if listeners := requestOf(res).listeners; len(listeners) > 0 {
			notice{reservation: res, cause: c.Cause, now: now}.eachRole(tx.Reader, c.Moved, func(moved notice) { n.post(listeners, moved) })
		}
	}
	informed, n.informed = n.informed, nil
	return informed
}

func (n *notifier) post(listeners []*step, template notice) {
	for _, s := range listeners {
		p := s.plugin
		if !p.manifest.Has(template.hook()) || p.pool.Closed() {
			continue
		}
		addressed := template
		addressed.step = s
		if queued := p.pool.Post(n, &addressed); queued && !slices.Contains(n.informed, p) {
			n.informed = append(n.informed, p)
		}
	}
}

func deliverNotices(informed []*Plugin) {
	for _, p := range informed {
		p.pool.Deliver()
	}
}

// introduce makes the stateful plugins of new profiles listen to the engine. A plugin that is new to
// its profile gets a notice of each reservation of that profile, oldest first. The plugins that
// introduce returns have yet to hear those notices.
func (n *notifier) introduce(profiles map[string]*profile) (behind []*Plugin) {
	_ = n.engine.change(context.Background(), func(tx *table.Tx, now int64) error { // neither part can fail
		listeners, newcomers := map[string][]*step{}, map[string][]*step{}
		for name, p := range profiles {
			listeners[name] = p.allListeners()
			if added := without(listeners[name], n.listeners[name]); len(added) > 0 {
				newcomers[name] = added
			}
			for _, s := range p.listeners {
				s.plugin.pool.Attach(n)
				n.attached[s.plugin] = true
			}
		}
		maps.DeleteFunc(n.attached, func(p *Plugin, _ bool) bool { return p.pool.Closed() })
		n.listeners = listeners
		if len(newcomers) == 0 {
			return nil
		}
		for _, res := range slices.SortedFunc(tx.Reservations(), table.OldestFirst) {
			r := requestOf(res)
			if added := without(newcomers[r.request.profile()], r.listeners); len(added) > 0 {
				r.listeners = joined(r.listeners, added)
				notice{reservation: res, now: now, retold: true}.eachRole(tx.Reader, res.Parts, func(placed notice) { n.post(added, placed) })
			}
		}
		behind = slices.Clone(n.informed)
		return nil
	})
	return behind
}

// Retell returns a notice of each reservation that a plugin listens to, oldest first.
func (n *notifier) Retell(to *pool.Pool) []pool.Notice {
	var notices []notice
	now := n.engine.now()
	n.engine.table.Read(func(t table.Reader) {
		_, count := t.Size()
		notices = make([]notice, 0, count)
		for res := range t.Reservations() {
			for _, s := range requestOf(res).listeners {
				if s.plugin.pool == to && s.plugin.manifest.Has(abi.HookPlaced) {
					notice{step: s, reservation: res, now: now, retold: true}.eachRole(t, res.Parts, func(placed notice) { notices = append(notices, placed) })
				}
			}
		}
		to.Resume(n, len(notices))
	})
	slices.SortStableFunc(notices, func(a, b notice) int { return table.OldestFirst(a.reservation, b.reservation) })
	retold := make([]pool.Notice, len(notices))
	for i := range notices {
		retold[i] = &notices[i]
	}
	return retold
}

// conceal ends all notices of one reservation to one plugin.
func (n *notifier) conceal(r *reservedRequest, p *Plugin) {
	n.engine.table.Update(func(*table.Tx) { r.listeners = without(r.listeners, []*step{{plugin: p}}) })
}

// detach keeps plugins that outlive the engine from holding on to it.
func (n *notifier) detach() {
	n.engine.table.Read(func(table.Reader) {
		for p := range n.attached {
			p.pool.Detach(n)
		}
	})
}

// without returns the steps whose plugins are open and are not among others.
// It leaves the lists as they are, because many reservations share one.
func without(steps, others []*step) (kept []*step) {
	for _, s := range steps {
		isSame := func(other *step) bool { return other.plugin == s.plugin }
		if !slices.ContainsFunc(others, isSame) && !s.plugin.pool.Closed() {
			kept = append(kept, s)
		}
	}
	return kept
}

// joined returns one step for each plugin of two lists. It prefers the later list's.
func joined(earlier, later []*step) []*step {
	if len(later) == 0 {
		return earlier
	}
	if rest := without(earlier, later); len(rest) > 0 {
		return append(rest, later...)
	}
	return later
}
