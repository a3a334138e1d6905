package queue_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/queue"
)

func TestBackfill(t *testing.T) {
	for kind, want := range map[string]string{
		"none":    "first 0, large 100, long 150, short 150, small 150",
		"any":     "first 0, long 0, short 100, small 100, large 500",
		"reserve": "first 0, short 0, small 0, large 100, long 150",
	} {
		w := newWorld(t, backfill(kind), node("n", 10))
		w.submit(gpus("first", 6).lasting(100), gpus("large", 9).lasting(50), gpus("long", 4).lasting(500), gpus("short", 3).lasting(100), gpus("small", 1).lasting(400))
		assert.Equal(t, want, w.runToEnd().starts(), kind)
	}
}

func TestAStreamOfSmallRequestsStarvesNoGang(t *testing.T) {
	for _, estimate := range []int{0, 60} {
		w := newWorld(t, "", node("n", 8))
		w.submit(gpus("small-0", 1).running(60).estimated(estimate))
		w.at(1).submit(gpus("gang", 1).times(8).running(10))
		for i := 1; i < 10; i++ {
			w.at(float64(30 * i)).submit(gpus(fmt.Sprint("small-", i), 1).running(60).estimated(estimate))
		}
		if estimate == 0 {
			assert.Contains(t, w.starts(), "small-0 0, gang 60, small-1 70")
		} else {
			assert.Contains(t, w.starts(), "small-0 0, gang 60,")
		}
	}
}

func TestAWaitingRequestSaysWhyAndUntilWhen(t *testing.T) {
	w := newWorld(t, "", node("n", 8))
	w.submit(gpus("runs", 6).lasting(100), gpus("next", 8).lasting(10), gpus("behind", 2), gpus("huge", 9).priority(5))

	huge, next, behind := w.status("huge"), w.status("next"), w.status("behind")
	assert.Equal(t, []int{1, 2, 3}, []int{huge.Position, next.Position, behind.Position})
	assert.Contains(t, huge.Reason, "would not fit even in an empty fleet")
	assert.Contains(t, next.Reason, "insufficient gpu")
	assert.Equal(t, epoch.Add(100*time.Second), next.ExpectedStart)
	assert.Equal(t, "the free room is promised to a request before it, such as next, which lets only estimates of up to 1m40s go ahead", behind.Reason)
	assert.Zero(t, behind.ExpectedStart)
}

func TestAHopelessRequestHoldsUpNobodyUntilItCouldFit(t *testing.T) {
	for _, kind := range []string{"none", "reserve"} {
		w := newWorld(t, backfill(kind)+"[queues.small]\nlimit = { gpu = 2 }", node("n", 8))
		w.submit(gpus("huge", 16), gpus("picky", 1).with("selector", `{"zone": "b"}`), gpus("limited", 3).in("small"), gpus("plain", 8).lasting(10))
		assert.Equal(t, "plain 0", w.starts(), kind)

		require.NoError(t, w.at(20).scheduler.Put(node("large", 17, "zone", "b")))
		assert.Equal(t, "plain 0, huge 20, picky 20", w.runToEnd().starts(), kind)
	}
}

func TestThePromisedPlaceIsOneThatTheRealCycleChooses(t *testing.T) {
	w := newWorld(t, "", node("a1", 4, "rack", "a"), node("a2", 4, "rack", "a"), node("b1", 4, "rack", "b"), node("b2", 4, "rack", "b"))
	// Two nodes are free after 10 seconds, but a whole rack only after 50.
	w.submit(gpus("a1", 4).on("a1").lasting(10), gpus("a2", 4).on("a2").lasting(90), gpus("b1", 4).on("b1").lasting(50))
	w.submit(gpus("gang", 4).times(2).inOneRack().lasting(10), gpus("long", 4).lasting(200))
	assert.Equal(t, epoch.Add(50*time.Second), w.status("gang").ExpectedStart)
	assert.Equal(t, "a1 0, a2 0, b1 0, long 10, gang 50", w.runToEnd().starts())
}

func TestARequestThatWaitsForOtherRoomGetsAPromiseOfItsOwn(t *testing.T) {
	w := newWorld(t, "", node("a", 4, "zone", "a"), node("b", 4, "zone", "b"))
	inZone := func(k work, zone string) work { return k.with("selector", fmt.Sprintf(`{"zone": %q}`, zone)) }
	w.submit(inZone(gpus("on-a", 2), "a").lasting(100), inZone(gpus("on-b", 2), "b").lasting(20))
	w.submit(inZone(gpus("for-a", 4), "a").lasting(10), inZone(gpus("for-b", 4), "b").lasting(10), inZone(gpus("filler", 1), "b").lasting(50))
	assert.Equal(t, "on-a 0, on-b 0, for-b 20, filler 30, for-a 100", w.runToEnd().starts())
}

func TestALimitIsRoomLikeAnyOther(t *testing.T) {
	w := newWorld(t, "[queues.team]\nlimit = { gpu = 4 }", node("n", 100))
	w.submit(gpus("runs", 2).in("team").lasting(100), gpus("large", 4).in("team").lasting(10))
	w.submit(gpus("long", 1).in("team").lasting(200), gpus("short", 1).in("team").lasting(50), gpus("other", 50).lasting(500))
	assert.Contains(t, w.status("large").Reason, "the queue team would pass its limit of 4 gpu")
	assert.Equal(t, "runs 0, short 0, other 0, large 100, long 110", w.runToEnd().starts())
}

func TestWorkPastItsEstimateIsNotEndedAndLetsNothingAhead(t *testing.T) {
	w := newWorld(t, "", node("n", 4))
	w.submit(gpus("late", 2).running(100).estimated(10), gpus("large", 4).lasting(10))
	w.at(20).submit(gpus("short", 1).lasting(1))
	assert.Equal(t, "late 0, large 100, short 110", w.runToEnd().starts())
}

func TestADirectDecisionIsChargedAndRespectsPromises(t *testing.T) {
	w := newWorld(t, "[queues.team]\nlimit = { gpu = 3 }", node("n", 8))
	w.submit(gpus("runs", 4).lasting(100), gpus("large", 6))
	decide := func(k work) berth.Decision {
		d, err := w.scheduler.Schedule(t.Context(), k.Request)
		require.NoError(t, err)
		return d
	}
	assert.Contains(t, decide(gpus("greedy", 3)).Reason, "promised to a waiting request")
	assert.Equal(t, berth.StatusPlaced, decide(gpus("modest", 2).in("team")).Status)
	assert.Contains(t, decide(gpus("over", 2).in("team").lasting(50)).Reason, "limit of 3 gpu")
	assert.Equal(t, berth.StatusPlaced, decide(gpus("short", 2).lasting(50)).Status)
	assert.Equal(t, queue.StatePlaced, w.status("modest").State)
}
