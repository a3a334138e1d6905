package gang

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-scheduler/berth/internal/kube/objects"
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

// historyKey is the same for a gang and for the one that its controller makes after an eviction.
// That is its id, unless it is a pod alone, whose successor has another name.
func historyKey(r *roster) string {
	pod := r.Pods[0].Pod
	if owner := objects.Owner(pod); isAlone(pod) && owner.UID != "" {
		index, _ := objects.Index(pod)
		return fmt.Sprint(owner.UID, " ", index)
	}
	return r.id
}

func isAlone(pod *corev1.Pod) bool { return pod.Labels[objects.GroupLabel] == "" }

func (c *Controller) takeHistory(r *roster) (h history) {
	if kept, found := c.histories.Get(historyKey(r)); found {
		h, _ = kept.(history)
		h.turn = 0 // the evicted gang may still have it
		c.histories.Delete(historyKey(r))
	}
	return h
}

// noteEviction keeps the history of a pod alone at once, because its successor may come before it has stopped.
func (c *Controller) noteEviction(g *gang, failedOn []string) {
	g.history.failed(failedOn)
	if isAlone(g.Pods[0].Pod) {
		c.keepHistory(g)
		g.history.interrupted = false
	}
}

func (c *Controller) keepHistory(g *gang) {
	const keptFor = time.Hour // far longer than a Job's back-off
	if g.history.interrupted {
		c.histories.Set(historyKey(g.roster), g.history, keptFor)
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

// startBackOff is for a gang that is ready to be placed again. It avoids the nodes of its failures for
// 2 bind timeouts after one failure, 4 after two, and 8 after more. If there are no other nodes, it waits that long.
func (h *history) startBackOff(now time.Time, bindTimeout time.Duration) {
	const mostDoublings = 3
	if h.failures > 0 && h.avoidUntil.IsZero() {
		h.avoidUntil = now.Add(bindTimeout << min(h.failures, mostDoublings))
	}
}

func (h *history) avoided(now time.Time) []string {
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
	if g.history.turn == 0 {
		c.turns++
		g.history.arrived = cmp.Or(g.history.arrived, g.created.UTC())
		g.history.turn = queue.LeastAssumedTurn + uint64(max(g.history.arrived.Unix(), 0))<<bitsForTies + c.turns%(1<<bitsForTies)
	}
	return queue.Record{ID: g.id, Turn: g.history.turn, Arrived: g.history.arrived, Preemptions: g.history.preemptions, YieldedTo: g.history.yieldedTo}
}
