package queue

import (
	"cmp"
	"context"
	"errors"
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

// QueueOf returns the queue of the request that waits or has room under an id, if there is one.
func (m *Machine) QueueOf(now time.Time, id string) (name string, found bool) {
	m.catchUp(now)
	if j := m.jobs[id]; j != nil {
		return j.queue.name, true
	}
	return "", false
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
	s.reason, s.heldByPromise = d.Reason, false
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
	if a := m.options.Authority; a != nil && !a.Decides() {
		const rest = "only the replica that leads knows of promises and preemptions"
		if s == nil || s.reason == "" {
			return rest
		}
		return s.reason + "; " + rest
	}
	switch {
	case s == nil:
		victims := m.victimsLeft(j)
		if len(victims) > named {
			victims = append(victims[:named], fmt.Sprintf("and %d more", len(victims)-named))
		}
		return "room is kept for it, and it waits for the work that it has preempted to stop: " + strings.Join(victims, ", ")
	case errors.Is(s.failure, errResting):
		return fmt.Sprintf("%s; that search was long, so it is repeated at most every %v", s.reason, restAfterLongSearch)
	case s.failure != nil:
		return "its decision failed, and will be tried again: " + s.reason
	case s.heldBackByServices:
		return "it would not fit even if only the services were running: " + s.reason
	case s.hopeless:
		return "it would not fit even in an empty fleet: " + s.reason
	case m.isTooLarge(s):
		return "it would not fit even in an empty fleet: " + cmp.Or(s.reason, "it is too large")
	case s.reason != "" && s.heldByPromise:
		return s.reason + "; " + m.whoIsAhead(j) + m.whyNoVictims(s)
	case s.reason != "":
		return s.reason + m.whyNoVictims(s)
	}
	return m.whoIsAhead(j) + m.whyNoVictims(s)
}

// whoIsAhead is the reason of a request for which there is room.
func (m *Machine) whoIsAhead(j *job) string {
	for _, p := range m.promises {
		switch due := p.dueIn(m.now).Truncate(time.Second); {
		case p.owner == j:
		case m.config.backfill() == BackfillNone:
			return "it waits behind " + p.owner.ID
		case due <= 0:
			return "the free room is promised to a request before it, such as " + p.owner.ID
		case p.at == never:
			return "the free room is promised to a request before it, such as " + p.owner.ID + ", which lets only requests with an estimate go ahead"
		default:
			return fmt.Sprintf("the free room is promised to a request before it, such as %s, which lets only estimates of up to %v go ahead", p.owner.ID, due)
		}
	}
	if len(m.preemptors) > 0 {
		return "the free room is kept for a request that has preempted others"
	}
	return "it waits for its turn"
}

// whyNoVictims continues the reason of a request whose queue preempts.
func (m *Machine) whyNoVictims(s *shape) string {
	const lead = "; it preempts nobody, because "
	q := s.head().queue
	holder := q.quotaHolder()
	switch {
	case len(q.Preempt) == 0:
		return ""
	case s.head().Request.NeverPreempts:
		return lead + "it asks never to preempt"
	case len(m.preemptors) >= maxPreemptors:
		return lead + fmt.Sprintf("%d preemptions are under way, which is the limit", maxPreemptors)
	case s.whyNoVictims != "":
		return lead + "too much work is exempt: " + s.whyNoVictims
	case !slices.Contains(q.Preempt, PreemptBorrowers):
		return lead + "the work of lower priority would not make room for it"
	case holder != nil && holder.staysWithinQuota(s.total):
		return lead + "the work that it may preempt would not make room for it"
	case slices.Contains(q.Preempt, PreemptLowerPriority):
		return lead + "it would not stay within a quota, and the work of lower priority would not make room for it"
	}
	return lead + "it would not stay within a quota"
}

func (e exemptions) String() string {
	var parts []string
	for why, count := range map[string]int{
		"not preemptible": e.notPreemptible, "within min_runtime": e.young, "that it has yielded to": e.yieldedTo, "protected by a filter": e.protected,
	} {
		if count > 0 {
			parts = append(parts, fmt.Sprint(count, " ", why))
		}
	}
	slices.Sort(parts)
	return strings.Join(parts, ", ")
}

// List tells of a page of the requests that match a filter, sorted by id.
func (m *Machine) List(now time.Time, f Filter, page engine.Page) ([]Status, error) {
	m.catchUp(now)
	under := m.queues.root
	if f.Queue != "" {
		if under = m.queues.byName[f.Queue]; under == nil {
			return nil, m.noQueue(engine.ErrInvalid, f.Queue)
		}
	}
	if !slices.Contains(states, f.State) && f.State != "" {
		return nil, failure(engine.ErrInvalid, "the state is %.40q; want one of %v", f.State, states)
	}
	statuses, match := []Status{}, strings.ToLower(f.Match)
	for j := range m.byID.From(func(j *job) bool { return j.ID > page.After }, nil) {
		if (f.State == "" || j.State == f.State) && under.contains(j.queue) && m.hasLabels(j, f.Labels) && hasInID(j, match) {
			statuses = append(statuses, m.statusOf(j))
		}
		if page.Limit > 0 && len(statuses) == page.Limit {
			break
		}
	}
	return statuses, nil
}

func (m *Machine) noQueue(kind error, name string) error {
	return failure(kind, "there is no queue %.100q; the queues are: %.300s", name, strings.Join(slices.Sorted(maps.Keys(m.queues.byName)), ", "))
}

// Waiting tells of the requests that wait in one queue, in order. It begins after a position, and a limit of 0 is none.
// No request waits in a queue that has children.
func (m *Machine) Waiting(now time.Time, queue string, after, limit int) ([]Status, error) {
	m.catchUp(now)
	q := m.queues.byName[queue]
	if q == nil {
		return nil, m.noQueue(engine.ErrNotFound, queue)
	}
	statuses := []Status{}
	for j := range q.inOrder.From(func(j *job) bool { return q.inOrder.Rank(j) >= after }, nil) {
		statuses = append(statuses, m.statusOf(j))
		if len(statuses) == limit {
			break
		}
	}
	return statuses, nil
}

func hasInID(j *job, lowerCase string) bool {
	return lowerCase == "" || strings.Contains(strings.ToLower(j.ID), lowerCase)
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
			Preempt: slices.Clone(q.Preempt), MinRuntime: engine.Duration(q.MinRuntime), Namespaces: slices.Clone(q.Namespaces),
			Used: q.use().resources(), Share: q.share(&m.fleet), Waiting: q.waiting, Running: q.running,
		})
	}
	return summaries
}
