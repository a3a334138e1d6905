package queue_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/queue"
)

var lifeOfAGang = []queue.EventKind{queue.EventPlaced, queue.EventLost, queue.EventDegraded, queue.EventRepaired, queue.EventWaiting}

func TestASilentCandidateLosesItsWorkAndTakesNoMore(t *testing.T) {
	mortal := node("n", 4)
	mortal.TTL = berth.Duration(10 * time.Second)
	w := newWorld(t, "", mortal).submit(gpus("job", 4))
	require.NoError(t, w.at(8).scheduler.SetMetrics("n", nil))
	assert.Contains(t, w.at(30).status("job").Reason, "not heard from within its ttl")

	require.NoError(t, w.scheduler.SetMetrics("n", nil))
	assert.Equal(t, "placed job 0, lost job 18, waiting job 18, placed job 30", w.at(31).story(lifeOfAGang...))
}

// damagedGang has a gang in rack a that has lost a node at second 10. The rack's spare node is busy for a time, and rack b is free.
func damagedGang(t *testing.T, busyFor int) *world {
	w := newWorld(t, "[queueing]\nrepair_timeout = '1m'", node("a1", 4, "rack", "a"), node("a2", 4, "rack", "a"), node("a3", 4, "rack", "a"))
	w.submit(gpus("busy", 2).on("a3").lasting(busyFor), gpus("gang", 4).times(2).inOneRack())
	require.NoError(t, w.scheduler.Put(node("b1", 4, "rack", "b"), node("b2", 4, "rack", "b")))
	_, err := w.at(10).scheduler.Remove("a1")
	require.NoError(t, err)
	w.settle()
	return w
}

func TestAGangIsRepairedInsideItsTopologyAheadOfNewWork(t *testing.T) {
	w := damagedGang(t, 30)
	status := w.status("gang")
	assert.Equal(t, []any{queue.StateDegraded, 1, epoch.Add(70 * time.Second)}, []any{status.State, status.Missing, status.Deadline})

	w.submit(gpus("new", 2).on("a3").priority(100)).runToEnd()
	assert.Equal(t, "placed busy 0, placed gang 0, lost gang 10, degraded gang 10, waiting new 10, repaired gang 30", w.story(lifeOfAGang...))
	assert.Equal(t, []berth.Placement{{Candidate: "a2", Count: 1}, {Candidate: "a3", Count: 1}}, w.status("gang").Placements)
	assert.Equal(t, queue.StatePlaced, w.status("gang").State)
}

func TestAGangThatIsNotRepairedInTimeWaitsAgainAsAWhole(t *testing.T) {
	w := damagedGang(t, 500).runToEnd()
	assert.Equal(t, "placed busy 0, placed gang 0, lost gang 10, degraded gang 10, waiting gang 70, placed gang 70", w.story(lifeOfAGang...))
	assert.Equal(t, []berth.Placement{{Candidate: "b1", Count: 1}, {Candidate: "b2", Count: 1}}, w.status("gang").Placements)
}

func TestAfterAnOutageOwnersGetTheirTimeAgain(t *testing.T) {
	w := damagedGang(t, 5000)
	w.now = w.now.Add(time.Hour)
	w.restart()
	w.Resume(w.now)
	w.settle()
	assert.Equal(t, w.now.Add(time.Minute), w.status("gang").Deadline)
}

func TestAPreemptorKeepsOffTheRoomOfARepair(t *testing.T) {
	w := newWorld(t, takesLower, node("a1", 4, "rack", "a"), node("a2", 4, "rack", "a"), node("a3", 4, "rack", "a"))
	w.submit(gpus("busy", 4).on("a3").priority(9).lasting(20), gpus("gang", 4).times(2).inOneRack().priority(9))
	require.NoError(t, w.scheduler.Put(node("b1", 4, "rack", "b")))
	w.submit(gpus("low", 4).on("b1"))
	_, err := w.at(10).scheduler.Remove("a1")
	require.NoError(t, err)
	w.submit(gpus("new", 4).priority(1)).at(400)
	assert.Contains(t, w.story(append(lifeOfAGang, queue.EventPreempted)...), "repaired gang 20")
}
