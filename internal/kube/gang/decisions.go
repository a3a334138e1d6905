package gang

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/internal/kube/events"
	"github.com/berth-scheduler/berth/internal/kube/rules"
	"github.com/berth-scheduler/berth/queue"
)

// A grant is room that the queue has given to an order.
type grant struct {
	*request
	placements []berth.Placement
}

// longestTurn is how long the queue decides, and then explains, before the pass goes on to the writes.
const longestTurn = 50 * time.Millisecond

// decide lets the queue place and preempt, and notes the outcome for each gang.
func (c *Controller) decide(m *queue.Machine) error {
	began := time.Now()
	err := m.Advance(c.term, began, func() bool { return time.Since(began) > longestTurn })
	now, promised := time.Now(), m.Promised()
	for id, g := range c.gangs {
		if !slices.EqualFunc(g.promised, promised[id], samePlace) {
			g.promised, g.promiseIsOut = promised[id], false
		}
		r, placements := m.Record(now, id)
		if r == nil {
			g.victims = nil
			continue
		}
		g.victims = r.Victims
		switch {
		case r.State == queue.StatePreempted && r.By != "" && g.preemption.by == "" && len(g.seated) > 0:
			g.preemption.by, g.history.yieldedTo = r.By, r.YieldedTo
		case r.State == queue.StatePreempted && g.request != nil: // it was placed and preempted before anything was written
			g.dueAt = now
		case r.State == queue.StatePlaced && g.request != nil && !g.busy:
			g.grants = []grant{{g.request, placements}}
		}
	}
	if next, found := m.NextDeadline(); found && !next.After(now) { // it has more to do, so a reason might not last
		c.signal()
		if now.Sub(c.explainedAt) < time.Second {
			return err
		}
	}
	c.explain(m, now)
	return err
}

// explain tells the gangs that wait why they do, those that have waited longest for that first.
func (c *Controller) explain(m *queue.Machine, began time.Time) {
	c.explainedAt = began
	due := slices.DeleteFunc(slices.Collect(maps.Values(c.gangs)), func(g *gang) bool {
		return g.request == nil && g.gaps == nil || g.busy || g.grants != nil || g.explainAt.After(began)
	})
	slices.SortFunc(due, func(a, b *gang) int { return a.explainAt.Compare(b.explainAt) })
	for _, g := range due {
		if time.Since(began) > longestTurn || !c.Events.HasTimeFor(len(g.waiting)) {
			return
		}
		status, err := m.Explain(c.term, began, g.id)
		if err != nil || status.Reason == "" {
			continue
		}
		// The longer it has waited, the less often it is told, because the API server takes only so many Events for one object.
		g.explainAt = began.Add(min(max(began.Sub(status.Arrived)/10, 2*time.Second), time.Minute))
		c.Events.Tell(events.GroupDoesNotFit, whyWaiting(g, status, c.fleet.nodes), podsOf(g.waiting)...)
	}
}

// countdown is the part of a reason that changes every second, and would make an Event each time.
var countdown = regexp.MustCompile(`estimates of up to \S+`)

func whyWaiting(g *gang, status queue.Status, nodes map[string]*corev1.Node) string {
	status.Reason = countdown.ReplaceAllString(status.Reason, "gangs with a short enough estimate")
	if status.State != queue.StateWaiting {
		where, domains := "", g.orders[0].domains
		if labels := domains[len(domains)-1].labels; len(labels) > 0 {
			where = " in its " + labels[len(labels)-1]
		}
		return fmt.Sprintf("the group %s waits for room for a replacement%s: %s", g.Name, where, status.Reason)
	}
	if !strings.Contains(status.Reason, "candidates fit") && g.request != nil { // that form has the count of each cause
		status.Reason += ruledOut(g.request.nodes, nodes)
	}
	return fmt.Sprintf("the group %s%s is at position %d in the queue %s: %s", g.Name, attempt(g.history.attempts+1), status.Position, status.Queue, status.Reason)
}

// ruledOut counts the nodes that a picker never saw, and so says nothing of.
func ruledOut(allowed rules.Nodes, nodes map[string]*corev1.Node) string {
	whyRefused, counts := allowed.Check(), map[string]int{}
	for _, node := range nodes {
		counts[whyRefused(node)]++
	}
	delete(counts, "")
	var texts []string
	for _, why := range slices.Sorted(maps.Keys(counts)) {
		texts = append(texts, fmt.Sprint(counts[why], " ", why))
	}
	if texts == nil {
		return ""
	}
	return " (nodes ruled out: " + strings.Join(texts, ", ") + ")"
}
