package queue_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/engine"
	"github.com/berth-scheduler/berth/queue"
)

const (
	takesLower = "[queues.default]\npreempt = ['lower-priority']\n"
	twoTeams   = `
		[queues.a]
		quota = { gpu = 4 }
		preempt = ["borrowers"]
		[queues.b]
		quota = { gpu = 4 }
		preempt = ["borrowers"]
	`
)

func TestAVictimIsToldFirstAndItsRoomIsKept(t *testing.T) {
	for stopsAfter, freed := range map[time.Duration]int{0: 40, 5 * time.Second: 15} {
		w := newWorld(t, takesLower, node("n", 4))
		w.stopsAfter = stopsAfter
		w.submit(gpus("victim", 2).running(100), gpus("older", 4).running(1))
		w.at(10).submit(gpus("urgent", 4).priority(9).lasting(20), gpus("sneak", 2).priority(-1).lasting(1))

		victim, urgent := w.status("victim"), w.status("urgent")
		assert.Equal(t, []any{queue.StatePreempted, "urgent", epoch.Add(40 * time.Second)}, []any{victim.State, victim.By, victim.Deadline})
		assert.Contains(t, urgent.Reason, "preempted to stop: victim")
		d, _ := w.scheduler.Schedule(t.Context(), gpus("direct", 1).lasting(1).Request)
		assert.Equal(t, berth.StatusUnschedulable, d.Status)

		w.at(float64(freed))
		assert.Equal(t, []int{1, 1}, []int{w.status("victim").Position, w.status("victim").Preemptions}, "it keeps its first arrival")
		assert.Contains(t, w.runToEnd().starts(), fmt.Sprintf("victim 0, urgent %d, victim %d", freed, freed+20))
	}
}

func TestWhoIsPreempted(t *testing.T) {
	one, two := []berth.Candidate{node("n", 4)}, []berth.Candidate{node("x", 4), node("y", 4)}
	for name, c := range map[string]struct {
		config  string
		fleet   []berth.Candidate
		running []work
		comes   work
		want    string
	}{
		"nobody, unless the queue asks": {"", one, []work{gpus("low", 4)}, gpus("r", 1).priority(1), ""},
		"nobody of the same priority":   {takesLower, one, []work{gpus("same", 4)}, gpus("r", 1), ""},
		"nobody in another queue":       {takesLower + "[queues.b]", one, []work{gpus("low", 4).in("b")}, gpus("r", 1).priority(1), ""},
		"nobody if it would not help":   {takesLower, one, []work{gpus("low", 2), gpus("exempt", 2).exempt()}, gpus("r", 3).priority(1), ""},
		"nobody if a filter says no":    {takesLower, one, []work{gpus("low", 4)}, gpus("r", 1).priority(1).with("selector", `{"zone": "z"}`), ""},
		"the lowest priority":           {takesLower, one, []work{gpus("lowest", 2).priority(-1), gpus("low", 2)}, gpus("r", 2).priority(1), "lowest 10"},
		"the newest":                    {takesLower, one, []work{gpus("old", 2), gpus("new", 2)}, gpus("r", 2).priority(1), "new 10"},
		"no more than are needed":       {takesLower, one, []work{gpus("large", 3), gpus("small", 1).priority(-1)}, gpus("r", 3).priority(1), "large 10"},
		"only where the room is needed": {takesLower, two, []work{gpus("x", 4).on("x"), gpus("y", 4).on("y").priority(-1)}, gpus("r", 1).on("x").priority(1), "x 10"},
		"the place of the fewest members": {
			takesLower, two, []work{gpus("whole", 4).on("x"), gpus("gang", 1).times(4).on("y")}, gpus("r", 4).priority(1), "whole 10",
		},
		"to stay under a limit": {
			takesLower + "limit = { gpu = 4 }", two, []work{gpus("low", 4)}, gpus("r", 1).priority(1), "low 10",
		},
		"after min_runtime":          {takesLower + "min_runtime = '1m'", one, []work{gpus("low", 4)}, gpus("r", 1).priority(1), "low 60"},
		"a borrower of any priority": {twoTeams, two, []work{gpus("own", 4).in("b"), gpus("borrowed", 4).in("b").priority(9)}, gpus("r", 4).in("a"), "own 10"},
		"no borrower for a borrower": {twoTeams, two, []work{gpus("b", 4).times(2).in("b")}, gpus("r", 1).times(5).in("a"), ""},
		"only while it is above its quota": {
			twoTeams + "[queues.c]\nquota = { gpu = 2 }", two,
			[]work{gpus("c", 2).in("c"), gpus("b1", 2).in("b"), gpus("b2", 2).in("b"), gpus("b3", 2).in("b")}, gpus("r", 2).times(2).in("a"), "",
		},
		"work of a queue without a quota": {twoTeams, one, []work{gpus("guest", 4)}, gpus("r", 1).in("a"), "guest 10"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, c.config, c.fleet...)
			for i, k := range c.running {
				require.Equal(t, queue.StatePlaced, w.at(float64(i)).submit(k).status(k.ID).State)
			}
			w.at(10).submit(c.comes).runToEnd()
			assert.Equal(t, c.want, w.victims())
			assert.Equal(t, c.want != "", w.status("r").State == queue.StatePlaced)
		})
	}
}

func TestAGangPreemptsInsideOneRack(t *testing.T) {
	w := newWorld(t, takesLower, node("a1", 4, "rack", "a"), node("a2", 4, "rack", "a"), node("b1", 4, "rack", "b"), node("b2", 4, "rack", "b"))
	w.submit(gpus("a1", 4).on("a1").priority(-2), gpus("a2", 4).on("a2").priority(9), gpus("b1", 4).on("b1"), gpus("b2", 4).on("b2").priority(-1))
	w.submit(gpus("gang", 4).times(2).inOneRack().priority(1)).runToEnd()
	assert.Equal(t, "b2 0, b1 0", w.victims())
}

func TestTwoPreemptorsDoNotCountOnTheSameRoom(t *testing.T) {
	w := newWorld(t, takesLower, node("n", 4))
	w.submit(gpus("old", 2), gpus("new", 2), gpus("first", 2).priority(1), gpus("second", 2).priority(1), gpus("third", 2).priority(1)).runToEnd()
	assert.Equal(t, "new 0, old 0", w.victims())
	assert.Equal(t, "old 0, new 0, first 30, second 30", w.starts())
}

func TestAPreemptorThatIsWithdrawnLeavesItsVictimToWaitAgain(t *testing.T) {
	w := newWorld(t, takesLower, node("n", 4))
	w.submit(gpus("victim", 4), gpus("urgent", 4).priority(1))
	require.NoError(t, w.Cancel(w.now, "urgent"))
	assert.Equal(t, "victim 0, victim 30", w.runToEnd().starts())
}

func TestAVictimThatIsCancelledDoesNotWaitAgain(t *testing.T) {
	w := newWorld(t, takesLower, node("n", 4))
	w.submit(gpus("victim", 4), gpus("urgent", 4).priority(1).lasting(1))
	require.NoError(t, w.at(3).Cancel(w.now, "victim"))
	assert.Equal(t, "victim 0, urgent 3", w.runToEnd().starts())
}

// Kueue's test/performance/scheduler, with each cohort on a candidate of its own.
func TestKueuesScaleTestEndsWithin80Seconds(t *testing.T) {
	config, fleet := "[queueing]\ngrace = '0s'\n", []berth.Candidate{}
	var arrivals []arrival
	for cohort := range 5 {
		fleet = append(fleet, node(fmt.Sprint("cohort", cohort), 120))
		config += fmt.Sprintf("[queues.cohort%d]\nlimit = { gpu = 120 }\n", cohort)
		for i := range 6 {
			name := fmt.Sprintf("q%d-%d", cohort, i)
			config += fmt.Sprintf("[queues.%s]\nparent = 'cohort%d'\nquota = { gpu = 20 }\nlimit = { gpu = 120 }\npreempt = ['lower-priority', 'borrowers']\n", name, cohort)
			for _, class := range []struct{ count, size, priority, every, runs int }{{350, 1, 50, 100, 200}, {100, 5, 100, 500, 500}, {50, 20, 200, 1200, 1000}} {
				for n := range class.count {
					k := gpus(fmt.Sprintf("%s-%d-%d", name, class.size, n), int64(class.size)).in(name).priority(class.priority).on(fleet[cohort].ID)
					k.runs = time.Duration(class.runs) * time.Millisecond
					arrivals = append(arrivals, arrival{float64(n*class.every) / 1000, k})
				}
			}
		}
	}
	w := newWorld(t, config, fleet...)
	audit := newAudit(w)
	w.replay(arrivals)
	audit.checkEvents()
	t.Logf("it took %v, with %d preemptions", w.now.Sub(epoch), audit.preemptions)
	assert.Empty(t, w.list(""))
	assert.Positive(t, audit.preemptions)
	assert.LessOrEqual(t, w.now.Sub(epoch), 80*time.Second)
}

func TestAPreemptorKeepsOffRoomThatIsPromisedToOthers(t *testing.T) {
	w := newWorld(t, takesLower, node("x", 4), node("y", 3))
	w.submit(gpus("long", 2).on("x").priority(10).lasting(100), gpus("low", 3).on("y").lasting(5000))
	w.submit(gpus("big", 4).priority(10).lasting(10))
	require.Equal(t, epoch.Add(100*time.Second), w.status("big").ExpectedStart)
	w.submit(gpus("mid", 2).priority(5).lasting(1000).exempt())
	assert.Contains(t, w.runToEnd().starts(), "big 100,")
}

func TestAGangTakesBackItsQuotaFromSeveralBorrowers(t *testing.T) {
	for _, size := range []int{6, 12} {
		var fleet []berth.Candidate
		for i := range size + 1 {
			fleet = append(fleet, node(fmt.Sprint("n", i), 1))
		}
		w := newWorld(t, fmt.Sprintf("[queues.a]\nquota = { gpu = 2 }\npreempt = ['borrowers']\n[queues.b]\nquota = { gpu = %d }\n[queues.c]\n", size-1), fleet...)
		w.submit(gpus("c", 1).in("c"))
		for i := range size {
			w.at(float64(i + 1)).submit(gpus(fmt.Sprint("b", i), 1).in("b"))
		}
		w.submit(gpus("gang", 1).times(2).in("a")).runToEnd()
		assert.Equal(t, queue.StatePlaced, w.status("gang").State, "b has %d jobs; victims: %s", size, w.victims())
	}
}

func TestOnOneCandidateTheNewestGoesWhateverItsMembers(t *testing.T) {
	w := newWorld(t, takesLower, node("n", 4))
	w.submit(gpus("old", 2)).at(1000).submit(gpus("new", 1).times(2), gpus("r", 2).priority(1))
	assert.Equal(t, "new 1000", w.victims())
}

func TestAFilterCountsTheMembersOfOtherPreemptors(t *testing.T) {
	w := newWorld(t, takesLower, node("x", 4, "rack", "a"), node("y", 4, "rack", "a"))
	w.submit(gpus("low-x", 4).on("x"), gpus("low-y", 4).on("y"))
	for _, id := range []string{"web1", "web2"} {
		w.submit(gpus(id, 4).priority(1).labelled("app", "web").with("spread", `{"by": "app", "over": "rack", "max_per_domain": 1}`))
	}
	w.runToEnd()
	assert.Equal(t, 1, strings.Count(w.victims(), "low"), w.victims())
}

func TestWorkThatEndsDuringASearchIsNotPreempted(t *testing.T) {
	w := newWorld(t, "", node("n", 4))
	require.NoError(t, w.Configure(w.now, queue.Config{Grace: time.Minute, Queues: parse(t, takesLower).Queues,
		Protect: func(_ context.Context, _ engine.Request, rows []engine.Candidate) ([]float64, error) {
			_ = w.scheduler.Release("low") // stands for its owner, on another goroutine, during the search
			return make([]float64, len(rows)), nil
		}}))
	w.submit(gpus("low", 4), gpus("urgent", 4).priority(1).lasting(10)).runToEnd()
	assert.Equal(t, "placed low 0, released low 0, placed urgent 0, released urgent 10", w.story(queue.EventPlaced, queue.EventReleased, queue.EventPreempted, queue.EventWaiting))
}

func TestOnlyAPreemptedRequestYields(t *testing.T) {
	w := newWorld(t, takesLower, node("n", 4))
	w.submit(gpus("victim", 4), gpus("urgent", 4).priority(1).lasting(1))
	require.NoError(t, w.Yield(w.now, "victim"))
	require.ErrorIs(t, w.at(5).Yield(w.now, "victim"), berth.ErrConflict)
	assert.Equal(t, queue.StatePlaced, w.status("victim").State)
}

func TestARequestSaysWhyItPreemptsNobody(t *testing.T) {
	for config, want := range map[string]string{
		takesLower + "min_runtime = '1m'":                                 "too much work is exempt: 1 not preemptible, 1 within min_runtime",
		"[queues.default]\npreempt = ['borrowers']":                       "it would not stay within a quota",
		"[queues.default]\npreempt = ['borrowers']\nquota = { gpu = 99 }": "the work that it may preempt would not make room for it",
	} {
		w := newWorld(t, config, node("n", 4)).submit(gpus("young", 2), gpus("service", 2).exempt(), gpus("urgent", 2).priority(1))
		assert.Equal(t, "0 of 1 candidates fit: 1 insufficient gpu; it preempts nobody, because "+want, w.status("urgent").Reason)
	}
}
