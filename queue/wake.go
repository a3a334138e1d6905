package queue

import "maps"

// Between two passes, no waiting request could start. A wake lists what has changed since,
// so that the next pass visits only the requests that those changes could help.
//
// So whatever makes a request wait must add to the wake when it goes away:
//
//   - Members that leave, and candidates that change, do so in observe.go.
//   - A promise does so when the next pass begins, because that pass may not make it again.
//   - A limit does so once it has been marked limitHeldBack.
//   - Time does so through a deadline, in passDeadlines.
//
// A pass takes the wake as its changes. If it doesn't finish, it puts them back.
type wake struct {
	due     bool
	reasons wakeReasons
	// nodes has the candidates that have more room, or another description.
	nodes map[*node]bool
	// limits has the queues whose limits held a request back, and now leave more room.
	limits map[*queueNode]bool
}

// wakeReasons is a set of kinds of change. Every request also wakes for a changed candidate that has room for it.
type wakeReasons uint8

const (
	wakeAlways    wakeReasons = 1 << iota // for a request that has not been tried, and for all after a start or a reload
	wakeOnRelease                         // members left, or a candidate changed, anywhere
	wakeOnArrival                         // members came, anywhere
	wakeOnMetrics
	wakeForVictims // a search for victims may now end differently
	wakeForSweep   // it is time for the next searches of a sweep
)

func (w *wake) add(reasons wakeReasons) { w.due, w.reasons = true, w.reasons|reasons }

// addQuietly notes a change that needs no pass of its own.
func (w *wake) addQuietly(reasons wakeReasons) { w.reasons |= reasons }

func (w *wake) addNode(n *node) {
	if w.nodes == nil {
		w.nodes = map[*node]bool{}
	}
	w.nodes[n] = true
}

func (w *wake) addLimitsOf(q *queueNode) {
	for ; q != nil; q = q.parent {
		if q.limitHeldBack {
			if w.limits == nil {
				w.limits = map[*queueNode]bool{}
			}
			w.limits[q], q.limitHeldBack = true, false
		}
	}
}

// putBack adds the changes of a pass that did not finish.
func (w *wake) putBack(earlier wake) {
	for n := range w.nodes {
		earlier.addNode(n)
	}
	if earlier.limits == nil {
		earlier.limits = w.limits
	} else {
		maps.Copy(earlier.limits, w.limits)
	}
	earlier.add(w.reasons)
	*w = earlier
}
