package gang

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/engine"
	"github.com/berth-scheduler/berth/internal/kube/events"
	"github.com/berth-scheduler/berth/internal/kube/rules"
	"github.com/berth-scheduler/berth/queue"
)

// This file tells the queue what the pods say of each gang.

func (c *Controller) drop(m *queue.Machine, g *gang, now time.Time) {
	_ = m.Cancel(now, g.id) // it may never have been in the queue
	c.fleet.bookApart(g.id, nil)
	c.keepHistory(g)
}

func (c *Controller) assume(m *queue.Machine, g *gang, now time.Time) {
	g.gaps = nil
	c.fleet.bookApart(g.id, nil)
	if b := g.book(c.fleet.nodes, &c.neighbours, c.Mirror.Profiles().Gangs); b != nil {
		c.assumeRunning(m, g, b, now)
	} else if g.request != nil {
		c.assumeWaiting(m, g, now)
	} else {
		_ = m.Cancel(now, g.id) // it may not be in the queue
	}
}

func (c *Controller) assumeWaiting(m *queue.Machine, g *gang, now time.Time) {
	r := c.baseRecord(g)
	r.State, r.Request, r.Since = queue.StateWaiting, &g.request.Request, now.UTC()
	present, _ := m.Record(now, g.id)
	if present != nil && present.State == queue.StateWaiting {
		if present.Turn == r.Turn && present.Request.SameAs(r.Request) {
			return
		}
		r.Since = present.Since
	}
	g.explainAt = now
	if err := m.Assume(now, r, nil); err != nil {
		_ = m.Cancel(now, g.id) // it may not be in the queue
		g.refuse(g.roster, err, g.request.members...)
		g.request = nil
	}
}

func (c *Controller) assumeRunning(m *queue.Machine, g *gang, b *booking, now time.Time) {
	if g.request != nil {
		g.notices = append(g.notices, notice{events.GroupDoesNotFit, fmt.Sprintf("the group %s waits for its earlier pods to stop%s", g.Name, attempt(g.history.attempts+1)), podsOf(g.request.members)})
		g.request = nil
	}
	present, placements := m.Record(now, g.id)
	b.Queue, _ = c.settings.queueOf(b.pods[0].Pod)
	if b.Queue == "" && present != nil { // it may no longer enter that queue, but stays charged to it
		b.Queue = present.Request.Queue
	}
	if c.settings.preempts && (now.Before(g.sparedUntil) || !c.budgets.allow(g.Namespace, g.seated)) {
		b.Preemptible = new(false)
	}
	r := c.runningRecord(g, b, now)
	if r.State == queue.StateDegraded {
		c.findGaps(g, b, r.Since.Add(time.Duration(b.Estimate)).Sub(now), now)
	}
	if present != nil && present.State == r.State && present.By == r.By && present.Missing == r.Missing &&
		present.Request.SameAs(r.Request) && slices.EqualFunc(placements, b.placements, samePlace) {
		return
	}
	err := m.Assume(now, r, b.placements)
	if err != nil { // its pods may have too many labels, which must not free it from its quota
		b.dropLabels()
		err = m.Assume(now, r, b.placements)
	}
	if err != nil {
		c.Logger.Warn("a gang is charged to no queue", "group", g.id, "error", err)
		_ = m.Cancel(now, g.id) // it may not be in the queue
		c.fleet.bookApart(g.id, b.pods)
	}
}

func (c *Controller) runningRecord(g *gang, b *booking, now time.Time) queue.Record {
	r := c.baseRecord(g)
	r.State, r.Request, r.Since = queue.StatePlaced, &b.Request, cmp.Or(b.pods[0].Plan.Started, g.history.arrived)
	if r.Since.After(now) { // that would protect it as a gang within its min_runtime
		r.Since = g.history.arrived
	}
	r.By = cmp.Or(g.preemption.by, g.markedFor())
	if r.By != "" || len(g.seated) == 0 { // to the queue, a gang that is stopping by itself is like a victim
		r.State, r.Deadline = queue.StatePreempted, r.Since
		for _, p := range g.stopping {
			if p.DeletionTimestamp.After(r.Deadline) {
				r.Deadline = p.DeletionTimestamp.UTC()
			}
		}
	} else if b.missing > 0 {
		r.State, r.Missing = queue.StateDegraded, b.missing
	}
	return r
}

func samePlace(a, b berth.Placement) bool {
	return a.Candidate == b.Candidate && a.Count == b.Count && a.Role == b.Role
}

// findGaps makes a gap of each order for replacements.
func (c *Controller) findGaps(g *gang, b *booking, remaining time.Duration, now time.Time) {
	if now.Before(g.noPlanUntil) {
		return
	}
	env := c.environment(g, now)
	for _, o := range g.orders {
		var gap queue.Gap
		for _, within := range o.domains {
			r, err := newRequest(g.id, o, env, &c.neighbours, func(n *rules.Nodes) { n.Within = within.rule(c.fleet.nodes) })
			if err != nil {
				g.refuse(g.roster, err, o.members...)
				break
			}
			gap.Choices = append(gap.Choices, b.growing(r, remaining))
			gap.Filled = func(placements []engine.Placement) { g.grants = append(g.grants, grant{r, placements}) }
		}
		if gap.Choices != nil {
			g.gaps = append(g.gaps, gap)
		}
	}
}

// authority answers the queue's questions.
type authority struct{ *Controller }

// Gaps is only asked during a pass.
func (a authority) Gaps(id string) []queue.Gap {
	if g := a.gangs[id]; g != nil && !g.busy && g.grants == nil {
		return g.gaps
	}
	return nil
}

// Decides and Lasts may be asked at any time.
func (a authority) Decides() bool { return a.decides.Load() }

func (authority) Lasts(id string) bool { return strings.HasPrefix(id, servicePrefix) }
