package simulate

import (
	"encoding/json"
	"slices"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/abi"
)

// A queue holds the requests that wait, oldest first. One that doesn't fit holds up none behind it.
//
// To try each again at each departure would take quadratic time. So requests that
// differ only in their ids form a line, of which only the head is tried, and that
// only if what has changed could matter to it.
type queue struct {
	ledger *ledger
	// local is set if no filter's verdict on a candidate can depend on another.
	local bool
	lines map[string]*line
	heads []*line // by the turn of the head
	// wants has, by that turn, what must fit on a changed candidate; an empty demand for any change at all.
	wants *demandTree
}

type line struct {
	shape  string
	visits []*visit
}

func newQueue(l *ledger, plugins []berth.PluginInfo) *queue {
	looksAround := func(p berth.PluginInfo) bool {
		return p.Manifest.Class != abi.Pure && slices.Contains(p.Roles, "filter")
	}
	return &queue{
		ledger: l, local: !slices.ContainsFunc(plugins, looksAround), lines: map[string]*line{},
		heads: make([]*line, l.survey.requests), wants: newDemandTree(l.survey.requests),
	}
}

func (q *queue) add(v *visit) {
	anonymous := v.Request
	anonymous.ID = ""
	shape, _ := json.Marshal(anonymous) // it was read from JSON
	l := q.lines[string(shape)]
	if l == nil {
		l = &line{shape: string(shape)}
		q.lines[l.shape] = l
	}
	if l.visits = append(l.visits, v); len(l.visits) == 1 {
		q.park(l, q.want(v))
	}
}

func (q *queue) park(l *line, want demand) {
	q.heads[l.visits[0].turn] = l
	q.wants.set(l.visits[0].turn, want)
}

func (q *queue) want(v *visit) demand {
	d := q.ledger.survey.demandOf(v.Demand)
	if q.local && noneFits.MatchString(v.refusal) && v.Count <= 1 || !anyFits(q.ledger.accounts, d) {
		return d
	}
	return demand{}
}

// retry tries those that some changed candidates may now take, and returns how many have left the queue.
func (q *queue) retry(changed []*account, decide func(*visit) (done bool)) (left int) {
	fits := func(d demand) bool { return len(d) == 0 || anyFits(changed, d) }
	for turn := q.wants.first(0, fits); turn >= 0; turn = q.wants.first(turn+1, fits) {
		l := q.heads[turn]
		if !decide(l.visits[0]) {
			q.park(l, q.want(l.visits[0]))
			continue
		}
		left++
		q.heads[turn] = nil
		q.wants.set(turn, nil)
		if l.visits = l.visits[1:]; len(l.visits) > 0 {
			q.park(l, demand{}) // its turn comes later in this loop
		} else {
			delete(q.lines, l.shape)
		}
	}
	return left
}

// left lists those that still wait, oldest first. A nil queue has none.
func (q *queue) left() (visits []*visit) {
	if q == nil {
		return nil
	}
	for _, l := range q.lines {
		visits = append(visits, l.visits...)
	}
	slices.SortFunc(visits, func(a, b *visit) int { return a.turn - b.turn })
	return visits
}
