package simulate

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math/big"
	"slices"

	"github.com/berth-scheduler/berth/engine"
)

// A queue holds the requests that wait, oldest first. One that doesn't fit holds up none behind it.
//
// Trying each request again at each departure would take quadratic time. So requests that
// differ only in their ids form a line. Only the head of a line is tried, and only after
// a change that could lift its last refusal.
type queue struct {
	fleet *fleet
	lines map[string]*line
	sizes map[string]*gangSize
	heads []*line // by the turn of the line's head
	// wants has, by that turn, the demand that must fit on a changed candidate for the head to be tried.
	wants *demandTree
}

type line struct {
	shape    string
	arrivals []*arrival
	demand   demand
	// rejected has a bit for each candidate that a filter rejects at any load.
	// It is valid while the fleet's version has this value.
	rejected big.Int
	version  int
	size     *gangSize // nil unless the requests are gangs
	tooLarge bool      // it is among its size's lines
}

// A gangSize is one count and one demand. It lists the lines of such gangs that all the
// free room together is too small for. Only the oldest of them needs to be watched.
type gangSize struct{ tooLarge []*line }

func (l *line) turn() int { return l.arrivals[0].turn }

func newQueue(f *fleet) *queue {
	return &queue{
		fleet: f, lines: map[string]*line{}, sizes: map[string]*gangSize{},
		heads: make([]*line, f.survey.requests), wants: newDemandTree(f.survey.requests),
	}
}

func (q *queue) add(v *arrival) {
	anonymous := v.Request
	anonymous.ID = ""
	shape, _ := json.Marshal(anonymous) // it was read from JSON
	l := q.lines[string(shape)]
	if l == nil {
		l = &line{shape: string(shape), demand: q.fleet.survey.demandOf(v.Demand)}
		q.lines[l.shape] = l
		if v.Count > 1 {
			size := fmt.Sprint(v.Count, l.demand)
			l.size = cmp.Or(q.sizes[size], new(gangSize))
			q.sizes[size] = l.size
		}
	}
	l.arrivals = append(l.arrivals, v)
	if len(l.arrivals) == 1 {
		q.watch(l, q.learn(l))
	}
}

// Two special demands for a line to wait for.
var (
	wakeNever       demand
	wakeOnAnyChange = demand{}
)

// watch sets the demand that wakes a line.
func (q *queue) watch(l *line, want demand) {
	q.heads[l.turn()] = l
	q.wants.set(l.turn(), want)
}

// checkSize reports whether a line is of gangs that cannot fit, and keeps the list of its size up to date.
func (q *queue) checkSize(l *line) (tooLarge bool) {
	s := l.size
	if s == nil {
		return false
	}
	lacks := !q.fleet.hasRoom(l.demand, l.arrivals[0].Count)
	if lacks == l.tooLarge {
		return lacks
	}
	l.tooLarge = lacks
	if lacks {
		i, _ := slices.BinarySearchFunc(s.tooLarge, l.turn(), func(other *line, turn int) int { return other.turn() - turn })
		s.tooLarge = slices.Insert(s.tooLarge, i, l)
		if len(s.tooLarge) > 1 {
			q.watch(s.tooLarge[max(i, 1)], wakeNever)
		}
	} else {
		s.tooLarge = s.tooLarge[1:]
	}
	if len(s.tooLarge) > 0 {
		q.watch(s.tooLarge[0], l.demand)
	}
	return lacks
}

// learn notes what the refusal of a line's head shows, and returns the demand that should wake the line.
func (q *queue) learn(l *line) demand {
	refusal := l.arrivals[0].refusal
	local := !refusal.LiftedBy().Has(engine.LiftElsewhere)
	atAnyLoad := local && !slices.ContainsFunc(refusal.Causes, func(c engine.Cause) bool {
		return c.By != engine.RejectedByCapacity && c.LiftedBy.Has(engine.LiftLoad)
	})
	if !atAnyLoad || l.version != q.fleet.version {
		l.rejected, l.version = big.Int{}, q.fleet.version
	}
	if atAnyLoad {
		for _, n := range q.fleet.nodes {
			if n.fits(l.demand) {
				l.rejected.SetBit(&l.rejected, n.index, 1)
			}
		}
	} else if !local && anyFits(q.fleet.nodes, l.demand) {
		return wakeOnAnyChange
	}
	return l.demand
}

// isRejected reports whether each changed candidate that has room for a line is known to be rejected.
func (q *queue) isRejected(l *line, changed []*node) bool {
	open := func(n *node) bool { return l.rejected.Bit(n.index) == 0 && n.fits(l.demand) }
	return l.rejected.Sign() != 0 && l.version == q.fleet.version && !slices.ContainsFunc(changed, open)
}

// retry tries the requests that some changed candidates may now take, and returns how many have left the queue.
func (q *queue) retry(changed []*node, decide func(*arrival) (done bool)) (left int) {
	fits := func(d demand) bool { return len(d) == 0 || anyFits(changed, d) }
	for turn := q.wants.first(0, fits); turn >= 0; turn = q.wants.first(turn+1, fits) {
		l := q.heads[turn]
		if q.checkSize(l) || q.isRejected(l, changed) { // checkSize must come first, because it may wake the next line of that size
			continue
		}
		if !decide(l.arrivals[0]) {
			q.watch(l, q.learn(l))
			continue
		}
		left++
		q.heads[turn] = nil
		q.wants.set(turn, wakeNever)
		l.arrivals = l.arrivals[1:]
		if len(l.arrivals) > 0 {
			q.watch(l, wakeOnAnyChange) // its turn comes later in this loop
		} else {
			delete(q.lines, l.shape)
		}
	}
	return left
}

// waiting lists those that still wait, oldest first. A nil queue has none.
func (q *queue) waiting() (arrivals []*arrival) {
	if q == nil {
		return nil
	}
	for _, l := range q.lines {
		arrivals = append(arrivals, l.arrivals...)
	}
	slices.SortFunc(arrivals, func(a, b *arrival) int { return a.turn - b.turn })
	return arrivals
}
