package gang

import (
	"cmp"
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/internal/kube/events"
	"github.com/berth-scheduler/berth/internal/kube/mirror"
	"github.com/berth-scheduler/berth/internal/kube/objects"
	"github.com/berth-scheduler/berth/queue"
)

// A gang is what the controller knows of one. Only a pass touches it: a write is given the roster, which never changes.
type gang struct {
	*roster
	findings
	// request is set while the gang has no seats and is ready to wait in a queue.
	request *request
	// gaps are the orders of a running gang, as the queue takes them.
	gaps      []queue.Gap
	vacancies vacancies
	history   history
	progress

	// busy is set while a write is under way. The gang is not read meanwhile.
	busy bool
	// dueAt is when it is read again, even if none of its pods changes. It may be zero.
	dueAt time.Time
}

// progress is what a leader keeps of a gang for its own term.
type progress struct {
	// stageStarts is when each unbound pod reached its stage.
	stageStarts map[stage]time.Time
	late        *corev1.Pod // one that has been at its stage for too long
	stranded    map[int]stranding

	// These are what the queue has decided, until it is written.
	grants     []grant
	promised   []berth.Placement
	preemption preemption
	// victims has the ids of the gangs that it waits for as a preemptor.
	victims []string
	// promiseIsOut is set once the write of what is promised has been tried.
	promiseIsOut bool

	// These keep a step from being repeated too soon.
	noPlanUntil, noPinUntil, noEvictionUntil, noPromiseUntil, explainAt time.Time
	// sparedUntil is set when the API server has refused to evict it for a preemptor.
	sparedUntil time.Time
}

// retryAfter is how soon a failed step is tried again.
const retryAfter = 15 * time.Second

// read brings the controller up to date with the mirror. It returns the gangs that the queue must be told of, the oldest first.
func (c *Controller) read(ctx context.Context, now time.Time) (changed, gone []*gang) {
	changes := c.Mirror.Changes(c.dueGroups(now))
	for name, node := range changes.Nodes {
		c.neighbours.Set("node "+name, node.Ordinary)
	}
	toRead := map[*gang]bool{}
	for _, group := range changes.Groups {
		gone = append(gone, c.regroup(group)...)
		c.tellOfMissingGates(group)
		for _, g := range c.groups[group.NamespacedName] {
			toRead[g] = true
		}
	}
	affected := c.neighbours.TakeAffected()
	c.fleet.update(changes.Nodes, affected)
	for _, g := range c.gangs {
		if !g.busy && (toRead[g] || affected != nil && slices.ContainsFunc(g.unended(), affected)) {
			changed = append(changed, g)
		}
	}
	slices.SortFunc(changed, func(a, b *gang) int { return cmp.Or(a.created.Compare(b.created), cmp.Compare(a.id, b.id)) })
	for _, g := range changed {
		c.examine(ctx, g, now)
	}
	return changed, gone
}

func (c *Controller) dueGroups(now time.Time) (names []types.NamespacedName) {
	budgetChanged := c.budgets.takeChanged()
	for name, gangs := range c.groups {
		isDue := func(g *gang) bool { return !g.busy && !g.dueAt.IsZero() && !g.dueAt.After(now) }
		if c.allAreDue || budgetChanged[name.Namespace] || budgetChanged[allNamespaces] || slices.ContainsFunc(gangs, isDue) {
			names = append(names, name)
		}
	}
	c.allAreDue = false
	return names
}

// tellOfMissingGates is for a pod whose gate is misspelled. It never reaches the extender, which tells the pods that have no gate at all.
func (c *Controller) tellOfMissingGates(group mirror.Group) {
	for _, p := range group.Pods {
		if p.Planner != nil || !isUnbound(p) || objects.Gated(p.Pod) || !objects.Live(p.Pod) {
			continue
		}
		if _, err := objects.Request(p.Pod, ""); err != nil {
			c.Events.Tell(events.BadAnnotation, err.Error(), p.Pod)
		}
	}
}

// regroup gives each gang of a group its new roster, and returns the gangs that are no more.
func (c *Controller) regroup(group mirror.Group) (gone []*gang) {
	var present []*gang
	for _, r := range splitGroup(group, c.Mirror.Profiles().Gangs) {
		g := c.gangs[r.id]
		if g == nil {
			g = &gang{history: c.takeHistory(r)}
			c.gangs[r.id] = g
		}
		present = append(present, g)
		if !g.busy {
			g.roster = r
			c.neighbours.Set(r.id, r.unended())
		}
	}
	for _, g := range c.groups[group.NamespacedName] {
		switch {
		case slices.Contains(present, g):
		case g.busy:
			present = append(present, g)
		default:
			gone = append(gone, g)
			delete(c.gangs, g.id)
			c.neighbours.Set(g.id, nil)
		}
	}
	c.groups[group.NamespacedName] = present
	if present == nil {
		delete(c.groups, group.NamespacedName)
	}
	return gone
}

// examine works out what a gang needs. It may run plugins, so the queue is not locked meanwhile.
func (c *Controller) examine(ctx context.Context, g *gang, now time.Time) {
	g.history.follow(g.roster)
	g.vacancies.follow(g.roster, now, c.BindTimeout)
	c.lookups.askForVolumes(g.waiting)
	g.findings = findOrders(g.roster, c.environment(g, now))
	g.notices = append(g.notices, g.unreadable...)
	for slot := range g.replacements { // the queue now finds it room, there or elsewhere
		delete(g.vacancies.bySlot, slot)
	}
	g.request, g.grants = nil, nil
	if len(g.seated) == 0 {
		g.preemption = preemption{}
	} else if by := g.markedFor(); by != "" {
		g.preemption = preemption{by, preemptionBegun}
	} else if g.isWhole() {
		g.history.started()
	}
	if len(g.seated) == 0 && len(g.orders) > 0 {
		c.prepare(ctx, g, now)
	}
	g.stageStarts, g.late = overdue(g.roster, g.replacements, g.stageStarts, now, c.BindTimeout)
	c.watchMembers(g, now)
	g.dueAt = g.nextLook(now)
}

// nextLook returns when time alone may have changed what the gang needs.
func (g *gang) nextLook(now time.Time) time.Time {
	switch {
	case len(g.stageStarts) > 0:
		return now.Add(settleTime / 4)
	case len(g.stranded)+len(g.vacancies.bySlot) > 0 || g.preemption.by != "" || len(g.waiting) > 0 && g.request == nil:
		return now.Add(time.Second)
	case len(g.waiting)+len(g.unreadable) > 0 || now.Before(g.sparedUntil) || now.Before(g.noPlanUntil):
		return now.Add(retryAfter / 3)
	}
	return time.Time{}
}

func (c *Controller) environment(g *gang, now time.Time) environment {
	return environment{
		now: now, levels: c.settings.levels,
		queueOf:       c.settings.queueOf,
		volumeOf:      c.lookups.volumeOf(g.Namespace),
		whyNotCreated: func(like objects.Member) string { return c.lookups.fullQuota(like.Pod) },
	}
}
