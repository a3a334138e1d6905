package queue_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/internal/testkit/plugintest"
	"github.com/berth-scheduler/berth/queue"
)

func TestASubmissionIsSafeToRepeatAndABadOneChangesNothing(t *testing.T) {
	w := newWorld(t, "[queueing]\nmax_waiting = 2\n[queues.lab]\n[queues.vision]\nparent = 'lab'", node("n", 1))
	w.submit(gpus("runs", 1), gpus("first", 1), gpus("second", 1), gpus("runs", 1), gpus("first", 1))
	for _, c := range []struct {
		work
		kind error
		text string
	}{
		{gpus("first", 2), berth.ErrConflict, `a different request is waiting under the id "first"`},
		{gpus("runs", 1).priority(1), berth.ErrConflict, `a different request is placed under the id "runs"`},
		{gpus("r", 1).in("vison"), berth.ErrInvalid, `there is no queue "vison"; did you mean "vision"?`},
		{gpus("r", 1).in("lab"), berth.ErrInvalid, `the queue "lab" has children`},
		{gpus("r", 1).estimated(-1), berth.ErrInvalid, "estimate"},
		{gpus("third", 1), queue.ErrFull, "2 requests are waiting, and max_waiting is 2"},
	} {
		err := w.Submit(w.now, c.Request)
		require.ErrorIs(t, err, c.kind)
		require.ErrorContains(t, err, c.text)
	}
	require.ErrorIs(t, w.Cancel(w.now, "third"), berth.ErrNotFound)
	require.NoError(t, w.Cancel(w.now, "first"))
	w.submit(gpus("third", 1))
	assert.Equal(t, "placed runs 0, waiting first 0, waiting second 0, withdrawn first 0, waiting third 0", w.story(queue.EventPlaced, queue.EventWaiting, queue.EventWithdrawn))
}

func TestALeaseBeginsWithThePlacementAndEndsTheRequest(t *testing.T) {
	leased := gpus("leased", 1)
	leased.TTL = berth.Duration(10 * time.Second)
	w := newWorld(t, "", node("n", 1)).submit(gpus("runs", 1).lasting(100), leased, gpus("last", 1)).runToEnd()
	assert.Equal(t, "placed runs 0, placed leased 100, expired leased 110, placed last 110", w.story(queue.EventPlaced, queue.EventExpired))
}

func TestARequestWhoseDecisionFailsHoldsUpNobodyAndIsTriedAgain(t *testing.T) {
	w := newWorld(t, backfill("none"), node("n", 4))
	w.submit(gpus("broken", 1).with("selector", `7`), gpus("sound", 1)).at(10)
	assert.Equal(t, "sound 0", w.starts())
	assert.Contains(t, w.status("broken").Reason, "its decision failed, and will be tried again")
	assert.Equal(t, 5, w.attempts, "sound once, and broken after 0, 1, 3 and 7 seconds")
}

func TestListsAreFilteredAndPaged(t *testing.T) {
	w := newWorld(t, "[queues.lab]\n[queues.a]\nparent = 'lab'\n[queues.b]\nparent = 'lab'", node("n", 1))
	w.submit(gpus("r1", 1).in("a"), gpus("r2", 1).in("b").labelled("user", "x"), gpus("r3", 1).labelled("user", "x"))
	ids := func(f queue.Filter, page berth.Page) (ids []string) {
		statuses, err := w.List(w.now, f, page)
		require.NoError(t, err)
		for _, s := range statuses {
			ids = append(ids, s.ID)
		}
		return ids
	}
	assert.Equal(t, []string{"r1", "r2"}, ids(queue.Filter{Queue: "lab"}, berth.Page{}))
	assert.Equal(t, []string{"r2", "r3"}, ids(queue.Filter{State: queue.StateWaiting}, berth.Page{}))
	assert.Equal(t, []string{"r3"}, ids(queue.Filter{Queue: "default", Labels: map[string]string{"user": "x"}}, berth.Page{}))
	assert.Equal(t, []string{"r2"}, ids(queue.Filter{}, berth.Page{After: "r1", Limit: 1}))
	for _, f := range []queue.Filter{{Queue: "c"}, {State: "running"}} {
		_, err := w.List(w.now, f, berth.Page{})
		require.ErrorIs(t, err, berth.ErrInvalid)
	}
}

func TestStepsThatAreTakenBackLeaveNoTrace(t *testing.T) {
	plugintest.Check(t, func(t *rapid.T) {
		s := drawScenario(t, oneOf(t, "reserve", "any", "none"))
		w := s.newWorld(t)
		audit := newAudit(w)
		s.play(w, func() {
			if !oneIn(t, 3) {
				return
			}
			before := w.lastingState()
			var steps []queue.Step
			for i := range between(t, 1, 3) {
				other := oneOf(t, s.arrivals...)
				switch between(t, 0, 3) {
				case 0:
					other.ID, other.Priority = fmt.Sprint("never-", i), 3
					require.NoError(t, w.Submit(w.now, other.Request))
				case 1:
					_ = w.Cancel(w.now, other.ID) // it may not be there
				case 2:
					_ = w.scheduler.Release(other.ID)
				default:
					_, _ = w.scheduler.Remove(oneOf(t, s.fleet...).ID)
				}
				require.NoError(t, w.Advance(t.Context(), w.now, nil))
				steps = append(steps, w.TakeStep(w.now))
			}
			require.NoError(t, w.Revert(w.now, steps...))
			require.Empty(t, w.takeStep())
			require.Equal(t, before, w.lastingState())
		})
		audit.checkEvents()
	})
}
