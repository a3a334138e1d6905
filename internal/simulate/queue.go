package simulate

import (
	"encoding/json"
	"math/big"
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
	demand demand
	// barred has a bit for each candidate that a filter rejects at any load, as of a value of the ledger's described.
	barred    big.Int
	described int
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
		l = &line{shape: string(shape), demand: q.ledger.survey.demandOf(v.Demand)}
		q.lines[l.shape] = l
	}
	if l.visits = append(l.visits, v); len(l.visits) == 1 {
		q.park(l, q.learn(l))
	}
}

func (q *queue) park(l *line, want demand) {
	q.heads[l.visits[0].turn] = l
	q.wants.set(l.visits[0].turn, want)
}

// learn notes what the refusal of a line's head shows, and returns what the line wants.
func (q *queue) learn(l *line) demand {
	v := l.visits[0]
	eachRejected := q.local && v.Count <= 1 && noneFits.MatchString(v.refusal)
	if !eachRejected || v.byLoad || l.described != q.ledger.described {
		l.barred, l.described = big.Int{}, q.ledger.described
	}
	if !eachRejected && anyFits(q.ledger.accounts, l.demand) {
		return demand{}
	}
	for _, a := range q.ledger.accounts {
		if eachRejected && !v.byLoad && a.fits(l.demand) {
			l.barred.SetBit(&l.barred, a.index, 1)
		}
	}
	return l.demand
}

// isBarred reports whether each changed candidate that has room for a line is known to be rejected.
func (q *queue) isBarred(l *line, changed []*account) bool {
	open := func(a *account) bool { return l.barred.Bit(a.index) == 0 && a.fits(l.demand) }
	return l.barred.Sign() != 0 && l.described == q.ledger.described && !slices.ContainsFunc(changed, open)
}

// retry tries those that some changed candidates may now take, and returns how many have left the queue.
func (q *queue) retry(changed []*account, decide func(*visit) (done bool)) (left int) {
	fits := func(d demand) bool { return len(d) == 0 || anyFits(changed, d) }
	for turn := q.wants.first(0, fits); turn >= 0; turn = q.wants.first(turn+1, fits) {
		l := q.heads[turn]
		if q.isBarred(l, changed) {
			continue
		}
		if !decide(l.visits[0]) {
			q.park(l, q.learn(l))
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
