package queue

import (
	"math"
	"slices"
	"time"

	"github.com/berth-scheduler/berth/engine"
)

// Promises live in three places:
//
//   - A pass makes them afresh, in the order of the turns. Each binds only the requests that come after it.
//   - The machine has those of the last pass, to tell of, to use again while nothing has changed, and to wake those whom they held up.
//   - The engine has the same, and those of the preemptors, to bind decisions that don't go through the queue.

// A promise is a place for a request, once some running jobs have ended.
type promise struct {
	owner      *job
	request    *engine.Request // the owner's, or that of its replacements
	queue      *queueNode
	placements []engine.Placement
	nodes      map[string]bool
	after      []string
	// at is the expected end of the last of those jobs, which may be never. It is atOnce if no request may use the room meanwhile.
	at int64
}

const atOnce = math.MinInt64

func (m *Machine) newPromise(owner *job, r *engine.Request, placements []engine.Placement, at int64) *promise {
	p := &promise{owner: owner, request: r, queue: m.queues.of(r), placements: placements, nodes: map[string]bool{}, at: at}
	for _, placement := range placements {
		p.nodes[placement.Candidate] = true
	}
	return p
}

// dueIn is the longest estimate that the promise lets through.
func (p *promise) dueIn(now time.Time) time.Duration {
	if p.at == atOnce {
		return 0
	}
	return time.Duration(p.at - now.UnixNano())
}

// include notes that a job ends before the promise falls due, if that frees any of the promised room.
func (p *promise) include(j *job) {
	if p.queue.sharesLimitWith(j.queue) || slices.ContainsFunc(j.placements, func(on engine.Placement) bool { return p.nodes[on.Candidate] }) {
		p.after = append(p.after, j.ID)
	}
}

func (p *promise) includeIfEarlier(j *job) {
	if j.expectedEnd != never && j.expectedEnd <= p.at {
		p.include(j)
	}
}

func forEngine(promises []*promise) engine.Promises {
	converted := make([]engine.Promise, len(promises))
	for i, p := range promises {
		converted[i] = engine.Promise{Reservation: engine.Reservation{Request: *p.request, Placements: p.placements}, After: p.after}
		if p.at != atOnce {
			converted[i].At = time.Unix(0, min(p.at, never-1)) // a request whose estimate is past the end of time doesn't get through
		}
	}
	all, _ := engine.Promises{}.With(converted...) // the placements came from a cycle, or were checked when they were restored
	return all
}

// withNewer returns some newer promises, and then those older ones whose owners have no newer one.
func withNewer(older, newer []*promise) []*promise {
	for _, old := range older {
		if !slices.ContainsFunc(newer, func(p *promise) bool { return p.owner == old.owner }) {
			newer = append(newer, old)
		}
	}
	return newer
}

// openPromises returns those whose owners still wait for the room, and have not preempted for it since.
func (m *Machine) openPromises() []*promise {
	return slices.DeleteFunc(slices.Clone(m.promises), func(p *promise) bool { return p.owner.shape == nil && !m.degraded[p.owner] })
}

func (p *pass) promisesChanged() {
	p.keeping, p.room.known = forEngine(slices.Concat(p.firm, p.made)), false
}

// publishPromises makes the promises bind those who use the engine directly.
func (m *Machine) publishPromises() {
	all := append(m.keptForPreemptors(nil), m.openPromises()...)
	if len(all) > 0 || m.published {
		m.engine.SetPromises(forEngine(all))
	}
	m.published = len(all) > 0
}

// forecast takes running jobs away in the order of their expected ends, until the request is placed. It returns nil if it never is.
func (t *trial) forecast(owner *job) *promise {
	others := func(yield func(*job) bool) {
		for j := range t.byEnd.All() {
			if j != owner && !yield(j) {
				return
			}
		}
	}
	last, place := t.firstRoomAmong(others)
	if place == nil { // plugins want more than room
		running := slices.Collect(others)
		var count int
		if count, place = t.fewestToGo(running); place == nil {
			return nil
		}
		last = running[count-1]
	}
	p := t.newPromise(owner, t.request, place, max(last.expectedEnd, t.now.UnixNano())) // work past its estimate may end at any moment
	for j := range others {
		if j.expectedEnd > p.at { // so those that end together with the last one count too
			break
		}
		if p.include(j); j == last && p.at == never {
			break
		}
	}
	if t.config.backfill() == BackfillNone {
		p.at = atOnce
	}
	return p
}
