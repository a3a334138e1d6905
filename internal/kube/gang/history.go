package gang

import (
	"fmt"
	"slices"
	"time"

	"github.com/berth-scheduler/berth/queue"
)

// A history is what outlasts a gang's pods when Berth evicts them. It is in the leader's memory only.
// Without it, the gang has the place of its new pods' age, and may try once more where it has failed.
type history struct {
	family string
	// turn is the gang's place in its queue, or 0 if it has none yet.
	turn        uint64
	arrived     time.Time
	preemptions int
	yieldedTo   []string
	// attempts counts its placements, so that the Events of each are different.
	attempts int
	// interrupted is set from an eviction until the gang runs whole again.
	interrupted bool

	// failures counts the placements in a row that did not start. failedOn has their nodes.
	failures   int
	failedOn   []string
	avoidUntil time.Time // zero until the gang is ready for its next placement
}

func (c *Controller) takeHistory(id string) (h history) {
	if kept, found := c.histories.Get(id); found {
		h, _ = kept.(history)
		c.histories.Delete(id)
	}
	return h
}

func (c *Controller) keepHistory(g *gang) {
	const keptFor = time.Hour // far longer than a Job's back-off
	if g.interrupted {
		c.histories.Set(g.id, g.history, keptFor)
	}
}

// follow starts afresh when another piece of work has taken over the gang's name.
// After an eviction it is taken to be the same work, because a JobSet then restarts as a new family.
func (h *history) follow(r *roster) {
	if !slices.Contains(r.families, h.family) && !h.interrupted {
		*h = history{}
	}
	h.family = r.families[0]
}

func (h *history) started() { h.interrupted, h.failures, h.failedOn = false, 0, nil }

// failed notes the nodes on which pods of an evicted gang were not bound.
func (h *history) failed(nodes []string) {
	h.interrupted, h.avoidUntil = true, time.Time{}
	if len(nodes) > 0 {
		h.failures++
		h.failedOn = slices.Compact(slices.Sorted(slices.Values(slices.Concat(h.failedOn, nodes))))
	}
}

// avoided returns the nodes that the gang must keep off now. If there are no others, that is its back-off.
// It lasts 2 bind timeouts after one failure, 4 after two, and 8 after more.
func (h *history) avoided(now time.Time, bindTimeout time.Duration) []string {
	const mostDoublings = 3
	if h.failures > 0 && h.avoidUntil.IsZero() {
		h.avoidUntil = now.Add(bindTimeout << min(h.failures, mostDoublings))
	}
	if now.Before(h.avoidUntil) {
		return h.failedOn
	}
	return nil
}

// attempt names a placement in an Event, unless it is the first.
func attempt(number int) string {
	if number <= 1 {
		return ""
	}
	return fmt.Sprintf(" (attempt %d)", number)
}

// baseRecord gives the gang a turn by the age of its pods, so that every replica has the same order.
func (c *Controller) baseRecord(g *gang) queue.Record {
	const bitsForTies = 20
	if g.turn == 0 {
		c.turns++
		g.arrived = g.created().UTC()
		g.turn = queue.LeastAssumedTurn + uint64(max(g.arrived.Unix(), 0))<<bitsForTies + c.turns%(1<<bitsForTies)
	}
	return queue.Record{ID: g.id, Turn: g.turn, Arrived: g.arrived, Preemptions: g.preemptions, YieldedTo: g.yieldedTo}
}
