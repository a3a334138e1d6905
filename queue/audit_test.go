package queue_test

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/engine"
	"github.com/berth-scheduler/berth/queue"
)

type arrival struct {
	at float64
	work
}

// replay submits all that arrives at one time before anything is placed, and runs to the end.
func (w *world) replay(arrivals []arrival) {
	slices.SortStableFunc(arrivals, func(a, b arrival) int { return cmp.Compare(a.at, b.at) })
	for _, a := range arrivals {
		w.moveTo(a.at)
		w.add(a.work)
	}
	w.runToEnd()
}

// An audit checks a world's events against the rules. It keeps its own books, and asks the machine nothing.
type audit struct {
	*world
	queues   map[string]queue.Settings
	capacity map[string]berth.Resources

	read        int
	running     map[string]*auditedJob
	onNode      map[[2]string]int64 // by candidate and resource
	inQueue     map[[2]string]int64 // by queue and resource
	leaving     map[[2]string]int64 // the part of that which is preempted
	preempted   map[[2]string]bool  // by preemptor and victim
	preemptions int
}

type auditedJob struct {
	since      time.Time
	placements []berth.Placement
	leaving    bool
}

func newAudit(w *world) *audit {
	a := &audit{
		world: w, queues: parse(w.t, w.config).Queues, capacity: map[string]berth.Resources{}, running: map[string]*auditedJob{},
		onNode: map[[2]string]int64{}, inQueue: map[[2]string]int64{}, leaving: map[[2]string]int64{}, preempted: map[[2]string]bool{},
	}
	for id, c := range w.scheduler.Snapshot().Candidates {
		a.capacity[id] = c.Capacity
	}
	return a
}

// path returns a queue and those above it.
func (a *audit) path(name string) (names []string) {
	for name = cmp.Or(name, "default"); name != ""; name = a.queues[name].Parent {
		names = append(names, name)
	}
	return names
}

// takenByEach returns what each member of a placement takes.
func takenByEach(r berth.Request, p berth.Placement) berth.Resources {
	taken := berth.Resources{}
	for _, role := range r.AllRoles() {
		if role.Name == p.Role {
			maps.Copy(taken, role.Demand)
		}
	}
	for _, allocation := range p.Allocations {
		maps.Copy(taken, allocation.Demand)
	}
	return taken
}

func (a *audit) charge(books map[[2]string]int64, r berth.Request, placements []berth.Placement, sign int) {
	for _, p := range placements {
		for resource, amount := range takenByEach(r, p) {
			for _, name := range a.path(r.Queue) {
				books[[2]string{name, engine.ResourceKind(resource)}] += int64(sign*p.Count) * amount.Milli()
			}
		}
	}
}

func (a *audit) book(r berth.Request, placements []berth.Placement, sign int) {
	a.charge(a.inQueue, r, placements, sign)
	if a.running[r.ID].leaving {
		a.charge(a.leaving, r, placements, sign)
	}
	for _, p := range placements {
		for resource, amount := range takenByEach(r, p) {
			on := [2]string{p.Candidate, resource}
			a.onNode[on] += int64(sign*p.Count) * amount.Milli()
			require.LessOrEqual(a.t, a.onNode[on], a.capacity[p.Candidate][resource].Milli(), "%v is overbooked", on)
		}
	}
	for _, name := range a.path(r.Queue) {
		for resource, limit := range a.queues[name].Limit {
			require.LessOrEqual(a.t, a.inQueue[[2]string{name, resource}], limit.Milli(), "%s passes its limit", name)
		}
	}
}

func (a *audit) checkEvents() {
	for ; a.read < len(a.events); a.read++ {
		e := a.events[a.read]
		require.EqualValues(a.t, a.read+1, e.Seq)
		r, j := a.requests[e.Request].Request, a.running[e.Request]
		switch e.Kind {
		case queue.EventPlaced:
			require.Nil(a.t, j, "%s is placed twice", e.Request)
			a.running[e.Request] = &auditedJob{since: e.Time, placements: slices.Clone(e.Placements)}
			a.book(r, e.Placements, +1)
		case queue.EventRepaired:
			j.placements = append(j.placements, e.Placements...)
			a.book(r, e.Placements, +1)
		case queue.EventLost:
			j.placements = slices.DeleteFunc(j.placements, func(p berth.Placement) bool { return p.Candidate == e.Placements[0].Candidate })
			a.book(r, e.Placements, -1)
		case queue.EventPreempted:
			a.checkPreemption(a.requests[e.By].Request, r, e.Time.Sub(j.since))
			j.leaving = true
			a.charge(a.leaving, r, j.placements, +1)
		case queue.EventWaiting, queue.EventReleased:
			if j != nil {
				a.book(r, j.placements, -1)
				delete(a.running, e.Request)
			}
		}
	}
}

func (a *audit) checkPreemption(by, victim berth.Request, ran time.Duration) {
	a.preemptions++
	a.preempted[[2]string{by.ID, victim.ID}] = true
	own, other := a.path(by.Queue), a.path(victim.Queue)
	require.False(a.t, a.preempted[[2]string{victim.ID, by.ID}], "%s and %s preempt each other in turn", by.ID, victim.ID)
	require.True(a.t, victim.Preemptible == nil || *victim.Preemptible)
	require.GreaterOrEqual(a.t, ran, a.queues[other[0]].MinRuntime)
	if own[0] == other[0] {
		require.Contains(a.t, a.queues[own[0]].Preempt, queue.PreemptLowerPriority)
		require.Less(a.t, victim.Priority, by.Priority)
		return
	}
	require.Contains(a.t, a.queues[own[0]].Preempt, queue.PreemptBorrowers)
	holder := own[slices.IndexFunc(own, func(name string) bool { return len(a.queues[name].Quota) > 0 })]
	require.NotContains(a.t, other, holder)
	borrows := false
	for resource, quota := range a.queues[holder].Quota {
		wanted := int64(0)
		for _, role := range by.AllRoles() {
			wanted += (role.Demand[resource].Milli() + role.Devices()[resource].Milli()) * int64(role.Count)
		}
		if wanted > 0 {
			require.LessOrEqual(a.t, a.inQueue[[2]string{holder, resource}]+wanted, quota.Milli(), "%s is not within its quota", by.ID)
			key := [2]string{other[0], resource}
			borrows = borrows || a.inQueue[key]-a.leaving[key] > a.queues[other[0]].Quota[resource].Milli()
		}
	}
	require.True(a.t, borrows, "%s takes from %s, whose queue is not above its quota", by.ID, victim.ID)
}
