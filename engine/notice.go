package engine

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/berth-scheduler/berth/abi"
)

// A notice tells a stateful plugin that members came or left.
type notice struct {
	engine         *Engine
	step           *step
	reservation    *reservation
	grid           *grid
	rows, affected []uint32
	cause          abi.Cause // 0 for a placement
	now            int64
	retold         bool  // it tells a new instance of a placement that was made earlier
	placedAt       stamp // of one that is retold
}

func (n *notice) hook() abi.Hook {
	if n.cause == 0 {
		return abi.HookPlaced
	}
	return abi.HookReleased
}

func (t *table) noticeOf(res *reservation, parts []part, cause abi.Cause, now int64) notice {
	n := notice{engine: t.engine, reservation: res, grid: t.grid, cause: cause, now: now}
	if len(parts) == 1 {
		n.rows, n.affected = []uint32{parts[0].record.row}, []uint32{uint32(parts[0].Count)}
		return n
	}
	members := map[uint32]uint32{}
	for _, p := range parts {
		members[p.record.row] += uint32(p.Count)
	}
	n.rows = slices.Sorted(maps.Keys(members))
	for _, row := range n.rows {
		n.affected = append(n.affected, members[row])
	}
	return n
}

// retoldNotice tells of a live reservation as if it had just been placed.
func (t *table) retoldNotice(res *reservation, now int64) notice {
	n := t.noticeOf(res, res.parts, 0, now)
	n.retold, n.placedAt = true, res.addedAt
	return n
}

// announce queues notices while the table is locked, so that each plugin hears
// of changes in the order in which they happened.
func (t *table) announce(listeners []*step, res *reservation, parts []part, cause abi.Cause, now int64) {
	if len(listeners) > 0 && len(parts) > 0 {
		t.post(listeners, t.noticeOf(res, parts, cause, now))
	}
}

func (t *table) post(listeners []*step, n notice) {
	for _, n.step = range listeners {
		p := n.step.plugin
		if !p.Manifest().Has(n.hook()) || p.isClosed() {
			continue
		}
		if waiting := p.inbox.post(n); waiting && !slices.Contains(t.informed, p) {
			t.informed = append(t.informed, p)
		}
	}
}

// deliver returns once the plugins have heard all that is waiting for them. It
// doesn't wait for a plugin that keeps failing or has a backlog; the next holder
// of its slot does the telling.
func (e *Engine) deliver(plugins []*Plugin) {
	for _, p := range plugins {
		if p.inbox.backlog.Load() > 0 {
			continue
		}
		if p.tryEnter() || !p.worn() && p.enter(context.Background()) == nil {
			_ = p.hearNotices(context.Background()) // a fault has been reported
			p.leave()
		}
	}
}

// introduce makes the stateful plugins of new profiles listen to the engine. One
// that is new to its profile hears of that profile's reservations, oldest first.
// The plugins that it returns have yet to hear that.
func (e *Engine) introduce(profiles map[string]*profile) (behind []*Plugin) {
	_ = e.change(func(t *table, now int64) error { // it has no context, so it cannot fail
		listeners, newcomers := map[string][]*step{}, map[string][]*step{}
		for name, p := range profiles {
			listeners[name] = p.listeners
			if added := without(p.listeners, t.listeners[name]); len(added) > 0 {
				newcomers[name] = added
			}
			for _, s := range p.listeners {
				s.plugin.inbox.attach(e)
				t.attached[s.plugin] = true
			}
		}
		maps.DeleteFunc(t.attached, func(p *Plugin, _ bool) bool { return p.isClosed() })
		t.listeners = listeners
		if len(newcomers) == 0 {
			return nil
		}
		for _, res := range slices.SortedFunc(maps.Values(t.reservations), byAge) {
			if added := without(newcomers[res.request.profile()], res.listeners); len(added) > 0 {
				res.listeners = joined(res.listeners, added)
				t.post(added, t.retoldNotice(res, now))
			}
		}
		behind = slices.Clone(t.informed)
		return nil
	})
	return behind
}

// hearBacklog returns once the plugin has heard what introduce posted, or has failed to.
func (p *Plugin) hearBacklog(ctx context.Context) error {
	if p.enter(ctx) != nil {
		return ctx.Err()
	}
	defer p.leave()
	for range 2 { // the second time for what happened meanwhile
		_ = p.hearNotices(ctx) // a fault has been reported
	}
	return ctx.Err()
}

// takeLeave keeps plugins that outlive the engine from holding on to it.
func (e *Engine) takeLeave() {
	e.table.mu.Lock()
	defer e.table.mu.Unlock()
	for p := range e.table.attached {
		p.inbox.detach(e)
	}
}

func byAge(a, b *reservation) int { return cmp.Compare(a.addedAt, b.addedAt) }

// retell returns a notice of each reservation that a plugin listens to, oldest
// first. From then on the plugin gets the engine's notices again.
func (e *Engine) retell(p *Plugin) []notice {
	t, now := &e.table, e.now()
	t.mu.RLock()
	notices := make([]notice, 0, len(t.reservations))
	if p.Manifest().Has(abi.HookPlaced) {
		for _, res := range t.reservations {
			if i := indexOfPlugin(res.listeners, p); i >= 0 {
				n := t.retoldNotice(res, now)
				n.step = res.listeners[i]
				notices = append(notices, n)
			}
		}
	}
	p.inbox.resume(e, len(notices))
	t.mu.RUnlock()

	slices.SortFunc(notices, func(a, b notice) int { return cmp.Compare(a.placedAt, b.placedAt) })
	return notices
}

// conceal ends all notices of one reservation to one plugin.
func (t *table) conceal(res *reservation, p *Plugin) {
	t.mu.Lock()
	defer t.mu.Unlock()
	res.listeners = without(res.listeners, []*step{{plugin: p}})
}

func indexOfPlugin(steps []*step, p *Plugin) int {
	return slices.IndexFunc(steps, func(s *step) bool { return s.plugin == p })
}

// without returns the steps whose plugins are open, and are not among others.
// It leaves the lists as they are, because many reservations share one.
func without(steps, others []*step) (kept []*step) {
	for _, s := range steps {
		if indexOfPlugin(others, s.plugin) < 0 && !s.plugin.isClosed() {
			kept = append(kept, s)
		}
	}
	return kept
}

// joined returns a step for each plugin of two lists.
func joined(earlier, later []*step) []*step {
	if len(later) == 0 {
		return earlier
	}
	if rest := without(earlier, later); len(rest) > 0 {
		return append(rest, later...)
	}
	return later
}
