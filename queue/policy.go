package queue

import (
	"context"
	"math"
	"slices"

	"github.com/berth-scheduler/berth/engine"
)

// A Policy runs plugins on a batch in which each row is a request, as [engine.Engine.ScoreRows] does.
// It returns a total for each row, which is NaN if a filter rejected the row.
//
// A row has the request's id and labels, and its demand and devices over all members as capacity. Its metrics are priority, members,
// estimate, preemptions, and either waited or ran. Times are in seconds.
type Policy func(ctx context.Context, r engine.Request, rows []engine.Candidate) (totals []float64, err error)

func (m *Machine) rowsOf(jobs []*job) []engine.Candidate {
	rows := make([]engine.Candidate, len(jobs))
	for i, j := range jobs {
		r := m.requestOf(j)
		metrics := map[string]float64{"priority": float64(j.priority), "preemptions": float64(j.Preemptions)}
		if j.estimate > 0 {
			metrics["estimate"] = j.estimate.Seconds()
		}
		members := membersOf(j.placements)
		if j.State == StateWaiting {
			members, metrics["waited"] = r.Members(), m.now.Sub(j.Arrived).Seconds()
		} else {
			metrics["ran"] = m.now.Sub(j.Since).Seconds()
		}
		metrics["members"] = float64(members)
		rows[i] = engine.Candidate{ID: j.ID, Labels: r.Labels, Capacity: j.footprint.needOf(j.placements).renamed(withoutPoolPrefix).resources(), Metrics: metrics}
	}
	return rows
}

// rowsPerAdvance is how many waiting requests are ranked for each call of Advance that has work, on average.
// So a short queue is ranked before every pass, and a long one only now and then.
const rowsPerAdvance = 256

// rankIfAffordable asks the order plugins about all waiting requests. If they fail, priority and age decide.
func (m *Machine) rankIfAffordable(ctx context.Context) {
	waiting := m.queues.root.waiting
	if m.config.Order == nil || waiting < 2 {
		return
	}
	m.rankingCredit += rowsPerAdvance
	if m.rankingCredit < waiting {
		return
	}
	m.rankingCredit = 0
	jobs := make([]*job, 0, waiting)
	for _, q := range m.queues.leaves {
		jobs = slices.AppendSeq(jobs, q.inOrder.All())
	}
	totals, err := m.config.Order(ctx, engine.Request{ID: "order"}, m.rowsOf(jobs))
	if ctx.Err() != nil {
		return
	}
	failing := slices.Collect(m.failing.All())
	for i, j := range jobs {
		j.orderTotal = 0
		if err == nil && !math.IsNaN(totals[i]) {
			j.orderTotal = totals[i]
		}
	}
	for _, q := range m.queues.leaves {
		own := jobs[:q.inOrder.Len()]
		jobs = jobs[len(own):]
		q.reorder(own)
	}
	slices.SortFunc(failing, soonestRetryFirst) // their first requests may be others now
	m.failing.Reset(failing)
}

// reorder sorts a queue again after its jobs have got new totals. It is given all that wait, in their old order.
func (q *queueNode) reorder(jobs []*job) {
	if slices.IsSortedFunc(jobs, nextFirst) {
		return
	}
	slices.SortFunc(jobs, nextFirst)
	q.inOrder.Reset(jobs)
	for _, j := range jobs {
		if j.shape != nil {
			j.shape.jobs = j.shape.jobs[:0]
		}
	}
	var shapes []*shape
	for _, j := range jobs {
		if s := j.shape; s != nil {
			s.jobs = append(s.jobs, j)
			if len(s.jobs) == 1 && s.failure == nil {
				shapes = append(shapes, s)
			}
		}
	}
	q.line.reset(shapes)
}
