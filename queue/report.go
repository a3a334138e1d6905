package queue

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/berth-scheduler/berth/engine"
)

// Status tells of a request. For one that waits, the reason is that of its latest try.
func (m *Machine) Status(now time.Time, id string) (Status, error) {
	m.catchUp(now)
	j := m.jobs[id]
	if j == nil {
		return Status{}, noRequest(id)
	}
	return m.statusOf(j), nil
}

// IsWaiting reports whether a request waits under an id.
func (m *Machine) IsWaiting(id string) bool {
	j := m.jobs[id]
	return j != nil && j.State == StateWaiting
}

// Explain is [Machine.Status] with a reason that is worked out afresh. That takes up to two cycles.
func (m *Machine) Explain(ctx context.Context, now time.Time, id string) (Status, error) {
	m.catchUp(now)
	if j := m.jobs[id]; j != nil && j.shape != nil && j.shape.failure == nil {
		m.refreshReason(ctx, j.shape)
	}
	return m.Status(now, id)
}

func (m *Machine) refreshReason(ctx context.Context, s *shape) {
	if m.checkHope(ctx, s) != nil || s.hopeless {
		m.wake.due = m.wake.due || m.config.backfill() == BackfillNone
		return
	}
	d, _ := m.engine.Schedule(ctx, *s.head().Request, engine.DryRun(), engine.Keeping(engine.Promises{})) // the reason tells of an error
	s.reason = d.Reason
}

func (m *Machine) statusOf(j *job) Status {
	status := Status{
		Request: m.requestOf(j).Clone(), State: j.State, Arrived: j.Arrived,
		By: j.By, Missing: j.Missing, Deadline: j.Deadline, Preemptions: j.Preemptions,
	}
	if j.State != StateWaiting {
		res, _ := m.engine.Reservation(j.ID) // for a copy that the caller may keep
		status.Started, status.Placements = j.Since, res.Placements
		if j.State == StateDegraded {
			status.Reason = j.repairRefusal
		}
		return status
	}
	status.Position, status.Reason = j.queue.inOrder.Rank(j)+1, m.reasonOf(j)
	for _, p := range m.promises {
		if p.owner == j && p.at != never && p.at != atOnce {
			status.ExpectedStart = time.Unix(0, max(p.at, m.now.UnixNano())).UTC()
		}
	}
	if m.preemptors[j] {
		status.ExpectedStart = m.now
		for _, id := range m.victimsLeft(j) {
			if deadline := m.jobs[id].Deadline; deadline.After(status.ExpectedStart) {
				status.ExpectedStart = deadline
			}
		}
	}
	return status
}

func (m *Machine) reasonOf(j *job) string {
	const named = 3
	s := j.shape
	switch {
	case s == nil:
		victims := m.victimsLeft(j)
		if len(victims) > named {
			victims = append(victims[:named], fmt.Sprintf("and %d more", len(victims)-named))
		}
		return "room is kept for it, and it waits for the work that it has preempted to stop: " + strings.Join(victims, ", ")
	case s.failure != nil:
		return "its decision failed, and will be tried again: " + s.reason
	case s.hopeless:
		return "it would not fit even in an empty fleet: " + s.reason
	case m.isTooLarge(s):
		return "it would not fit even in an empty fleet: " + cmp.Or(s.reason, "it is too large")
	case s.reason != "":
		return s.reason
	}
	for _, p := range m.promises {
		if p.owner != j && m.config.backfill() == BackfillNone {
			return "it waits behind " + p.owner.ID
		} else if p.owner != j {
			return "the free room is promised to a request before it, such as " + p.owner.ID
		}
	}
	if len(m.preemptors) > 0 {
		return "the free room is kept for a request that has preempted others"
	}
	return "it waits for its turn"
}

// List tells of a page of the requests that match a filter, sorted by id.
func (m *Machine) List(now time.Time, f Filter, page engine.Page) ([]Status, error) {
	m.catchUp(now)
	under := m.queues.root
	if f.Queue != "" {
		if under = m.queues.byName[f.Queue]; under == nil {
			return nil, failure(engine.ErrInvalid, "there is no queue %.100q; the queues are: %.300s", f.Queue, strings.Join(slices.Sorted(maps.Keys(m.queues.byName)), ", "))
		}
	}
	if !slices.Contains(states, f.State) && f.State != "" {
		return nil, failure(engine.ErrInvalid, "the state is %.40q; want one of %v", f.State, states)
	}
	statuses := []Status{}
	for j := range m.byID.From(func(j *job) bool { return j.ID > page.After }, nil) {
		if (f.State == "" || j.State == f.State) && under.contains(j.queue) && m.hasLabels(j, f.Labels) {
			statuses = append(statuses, m.statusOf(j))
		}
		if page.Limit > 0 && len(statuses) == page.Limit {
			break
		}
	}
	return statuses, nil
}

func (m *Machine) hasLabels(j *job, wanted map[string]string) bool {
	for key, value := range wanted {
		if own, has := m.requestOf(j).Labels[key]; !has || own != value {
			return false
		}
	}
	return true
}

// Queues tells of each queue, sorted by name.
func (m *Machine) Queues(now time.Time) (summaries []Summary) {
	m.catchUp(now)
	for _, name := range slices.Sorted(maps.Keys(m.queues.byName)) {
		q := m.queues.byName[name]
		summaries = append(summaries, Summary{
			Name: name, Parent: q.Parent, Quota: maps.Clone(q.Quota), Limit: maps.Clone(q.Limit), Weight: q.Weight,
			Preempt: slices.Clone(q.Preempt), MinRuntime: engine.Duration(q.MinRuntime),
			Used: q.use().resources(), Share: q.share(&m.fleet), Waiting: q.waiting, Running: q.running,
		})
	}
	return summaries
}
