package engine

import (
	"context"
	"maps"
	"slices"

	"github.com/berth-scheduler/berth/abi"
	"github.com/berth-scheduler/berth/sdk"
)

// A notice tells a stateful plugin that members came or left.
type notice struct {
	step           *step
	reservation    *reservation
	grid           *grid
	rows, affected []uint32
	cause          abi.Cause // 0 for a placement
	now            int64
}

// announce queues notices while the table is locked, so that each plugin hears
// of changes in the order in which they happened.
func (t *table) announce(res *reservation, parts []part, cause abi.Cause, now int64) {
	if len(res.listeners) == 0 || len(parts) == 0 {
		return
	}
	members := map[uint32]uint32{}
	for _, p := range parts {
		members[p.record.row] += uint32(p.Count)
	}
	n := notice{reservation: res, grid: t.grid, rows: slices.Sorted(maps.Keys(members)), cause: cause, now: now}
	for _, row := range n.rows {
		n.affected = append(n.affected, members[row])
	}
	for _, n.step = range res.listeners {
		if p := n.step.plugin; p.Manifest().Has(n.hook()) && p.post(n) && !slices.Contains(t.informed, p) {
			t.informed = append(t.informed, p)
		}
	}
}

func (n *notice) hook() abi.Hook {
	if n.cause == 0 {
		return abi.HookPlaced
	}
	return abi.HookReleased
}

func (p *Plugin) post(n notice) (posted bool) {
	select {
	case <-p.closed:
		return false
	default:
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.inbox = append(p.inbox, n)
	p.posted.Add(1)
	return true
}

// deliver returns once the plugins have heard all that is waiting for them.
// What is done stays done, so a listener's failure is only reported.
func (e *Engine) deliver(plugins []*Plugin) {
	for _, p := range plugins {
		if p.enter(context.Background()) == nil {
			e.emptyInbox(p)
			p.leave()
		}
	}
}

// emptyInbox is for the holder of the plugin's one slot.
func (e *Engine) emptyInbox(p *Plugin) {
	p.mu.Lock()
	notices := p.inbox
	p.inbox = nil
	p.mu.Unlock()
	if len(notices) == 0 {
		return
	}
	p.heard += uint64(len(notices))
	src := &source{engine: e, table: &e.table, ctx: context.Background()}
	for _, n := range notices {
		src.grid, src.rows, src.affected, src.cause, src.now = n.grid, n.rows, n.affected, n.cause, n.now
		src.request, src.demands, src.remaining = &n.reservation.request, n.reservation.demands, n.reservation.request.count()
		_ = src.call(n.step, n.hook(), func(in *sdk.Instance, b *sdk.Batch) error {
			if n.cause == 0 {
				return in.PlacementListener.Placed(b)
			}
			return in.ReleaseListener.Released(b, n.cause)
		})
	}
}
