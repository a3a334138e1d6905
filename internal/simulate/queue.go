package simulate

import (
	"cmp"
	"encoding/json"
	"fmt"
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
	local   bool
	lines   map[string]*line
	shelves map[string]*shelf
	heads   []*line // by the turn of the head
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
	shelf     *shelf // nil but for a gang
	shelved   bool
}

// A shelf has the lines of gangs of one count and demand that all the free room is too
// little for, whatever their labels. The oldest stands for them all.
type shelf struct{ lines []*line }

func (l *line) turn() int { return l.visits[0].turn }

func newQueue(l *ledger, plugins []berth.PluginInfo) *queue {
	looksAround := func(p berth.PluginInfo) bool {
		return p.Manifest.Class != abi.Pure && slices.Contains(p.Roles, "filter")
	}
	return &queue{
		ledger: l, local: !slices.ContainsFunc(plugins, looksAround), lines: map[string]*line{}, shelves: map[string]*shelf{},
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
		if q.lines[l.shape] = l; v.Count > 1 {
			size := fmt.Sprint(v.Count, l.demand)
			l.shelf = cmp.Or(q.shelves[size], new(shelf))
			q.shelves[size] = l.shelf
		}
	}
	if l.visits = append(l.visits, v); len(l.visits) == 1 {
		q.park(l, q.learn(l))
	}
}

func (q *queue) park(l *line, want demand) {
	q.heads[l.turn()] = l
	q.wants.set(l.turn(), want)
}

// lacksRoom reports whether a line is of gangs that cannot fit, and keeps its shelf in step with that.
func (q *queue) lacksRoom(l *line) bool {
	s := l.shelf
	if s == nil {
		return false
	}
	lacks := !q.ledger.hasRoom(l.demand, l.visits[0].Count)
	switch {
	case lacks && !l.shelved:
		i, _ := slices.BinarySearchFunc(s.lines, l.turn(), func(other *line, turn int) int { return other.turn() - turn })
		s.lines = slices.Insert(s.lines, i, l)
		if len(s.lines) > 1 {
			q.park(s.lines[max(i, 1)], nil)
		}
	case !lacks && l.shelved:
		s.lines = s.lines[1:]
	default:
		return lacks
	}
	if l.shelved = lacks; len(s.lines) > 0 {
		q.park(s.lines[0], l.demand)
	}
	return lacks
}

// learn notes what the refusal of a line's head shows, and returns what the line wants.
func (q *queue) learn(l *line) demand {
	v := l.visits[0]
	eachRejected := q.local && v.Count <= 1 && noneFits.MatchString(v.refusal)
	atAnyLoad := eachRejected && !v.byLoad
	if !atAnyLoad || l.described != q.ledger.described {
		l.barred, l.described = big.Int{}, q.ledger.described
	}
	if atAnyLoad {
		for _, a := range q.ledger.accounts {
			if a.fits(l.demand) {
				l.barred.SetBit(&l.barred, a.index, 1)
			}
		}
	} else if !eachRejected && anyFits(q.ledger.accounts, l.demand) {
		return demand{}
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
		if q.isBarred(l, changed) || q.lacksRoom(l) {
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
