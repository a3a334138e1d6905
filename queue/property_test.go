package queue_test

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/engine"
	"github.com/berth-scheduler/berth/internal/testkit/plugintest"
	"github.com/berth-scheduler/berth/queue"
)

// A scenario is a random fleet, tree of queues and list of arrivals.
type scenario struct {
	config     string
	leaves     []string
	fleet      []berth.Candidate
	arrivals   []arrival
	stopsAfter time.Duration
	// mishaps are what else happens just before an arrival, by its index.
	mishaps map[int]func(*world)
}

func between(t *rapid.T, least, most int) int { return rapid.IntRange(least, most).Draw(t, "number") }
func oneIn(t *rapid.T, n int) bool            { return between(t, 1, n) == n }

func oneOf[T any](t *rapid.T, choices ...T) T { return rapid.SampledFrom(choices).Draw(t, "choice") }

func drawScenario(t *rapid.T, kind string) *scenario {
	s := &scenario{config: backfill(kind) + fmt.Sprintf("grace = '%ds'\nrepair_timeout = '9s'\n", oneOf(t, 0, 3)), stopsAfter: oneOf(t, 0, time.Second)}
	s.drawTree(t)
	s.drawFleet(t)
	s.drawArrivals(t)
	switch between(t, 0, 3) {
	case 2:
		s.drawRoles(t)
	case 3:
		s.drawDevices(t)
	}
	return s
}

// drawRoles gives some requests a leader.
func (s *scenario) drawRoles(t *rapid.T) {
	for i, a := range s.arrivals {
		if oneIn(t, 2) {
			s.arrivals[i].work = a.ledBy(oneOf(t, "cpu", "gpu"), int64(oneOf(t, 1, 2, 4)))
		}
	}
}

// drawDevices turns all GPUs into devices, and some demands into shares of one.
func (s *scenario) drawDevices(t *rapid.T) {
	for _, c := range s.fleet {
		maps.Copy(c.Capacity, deviceNode(c.ID, int(c.Capacity["gpu"].Float())).Capacity)
		delete(c.Capacity, "gpu")
	}
	for i, a := range s.arrivals {
		shared := onDevices(a.ID, oneOf(t, a.Demand["gpu"].Float(), 0.5, 0.3))
		delete(a.Demand, "gpu")
		s.arrivals[i].Profile, s.arrivals[i].Spec = shared.Profile, shared.Spec
	}
}

func (s *scenario) drawTree(t *rapid.T) {
	s.config += "[queues.lab]\n" + oneOf(t, "", "limit = { gpu = 16 }\n", "quota = { gpu = 6 }\n")
	for i := range between(t, 1, 4) {
		name := fmt.Sprint("q", i)
		s.leaves = append(s.leaves, name)
		s.config += "[queues." + name + "]\n" + strings.Join([]string{
			oneOf(t, "", "parent = 'lab'"), oneOf(t, "", "quota = { gpu = 2 }", "quota = { gpu = 4, cpu = 8 }"),
			oneOf(t, "", "", "limit = { gpu = 6 }"), oneOf(t, "", "weight = 3"), oneOf(t, "", "", "min_runtime = '4s'"),
			oneOf(t, "preempt = ['lower-priority', 'borrowers']", "preempt = ['borrowers']", "preempt = ['lower-priority']", ""), "",
		}, "\n")
	}
}

func (s *scenario) drawFleet(t *rapid.T) {
	for i := range between(t, 1, 6) {
		c := node(fmt.Sprint("n", i), int64(oneOf(t, 4, 8, 2, 0)), "rack", oneOf(t, "a", "b"))
		c.Capacity["cpu"] = berth.Units(int64(oneOf(t, 16, 4)))
		c.Metrics = map[string]float64{"tiebreak": float64(i) / 10} // a random choice depends on the order of the candidates, which a restart may change
		s.fleet = append(s.fleet, c)
	}
}

func (s *scenario) drawArrivals(t *rapid.T) {
	at := 0
	for i := range between(t, 10, 50) {
		k := gpus(fmt.Sprintf("r%02d", i), int64(oneOf(t, 1, 2, 4, 3, 0, 8))).times(oneOf(t, 1, 1, 2, 3)).in(oneOf(t, s.leaves...)).priority(between(t, 0, 2))
		k.Demand["cpu"] = berth.Units(int64(oneOf(t, 1, 0, 4)))
		switch between(t, 0, 9) {
		case 6:
			k = k.with("selector", oneOf(t, `{"rack": "a"}`, `{"rack": "b"}`))
		case 7:
			k = k.inOneRack()
		case 8:
			k = k.on(oneOf(t, s.fleet...).ID)
		case 9:
			k.Preemptible = new(false)
		}
		runs := oneOf(t, 20, 5, 1, 11, 50)
		at += oneOf(t, 1, 0, 2, 7)
		s.arrivals = append(s.arrivals, arrival{float64(at), k.running(runs).estimated(oneOf(t, runs, 0, 2*runs, runs/2))})
	}
}

// drawMishaps adds candidates that die and return, cancellations, and requests whose filter counts other work.
func (s *scenario) drawMishaps(t *rapid.T) {
	s.mishaps = map[int]func(*world){}
	for i, a := range s.arrivals {
		c, other := oneOf(t, s.fleet...), s.arrivals[between(t, 0, i)].ID
		switch between(t, 0, 14) {
		case 10:
			s.mishaps[i] = func(w *world) { _, _ = w.scheduler.Remove(c.ID) }
		case 11, 12:
			s.mishaps[i] = func(w *world) { require.NoError(t, w.scheduler.Put(s.fleet...)) }
		case 13:
			s.mishaps[i] = func(w *world) { _ = w.Cancel(w.now, other) }
		case 14:
			if a.Spec == nil {
				s.arrivals[i].work = a.labelled("app", "web").with("spread", `{"by": "app", "over": "rack", "max_per_domain": 2}`)
			}
		}
	}
}

func (s *scenario) newWorld(t *rapid.T) *world {
	w := newWorld(t, s.config, s.fleet...)
	w.stopsAfter = s.stopsAfter
	t.Cleanup(func() {
		w.close()
		if t.Failed() {
			s.log(t, w.events)
		}
	})
	return w
}

func (s *scenario) log(t *rapid.T, events []queue.Event) {
	line := func(value any) string { return strings.Join(strings.Fields(asJSON(t, value)), " ") }
	t.Log(s.config, line(s.fleet))
	for i, a := range s.arrivals {
		t.Log("at", a.at, "for", a.runs, line(a.Request), "after a mishap:", s.mishaps[i] != nil)
	}
	for _, e := range events {
		t.Log("at", e.Time.Sub(epoch), e.Kind, e.Request, e.Placements, e.By)
	}
}

// play calls a function whenever the machine has come to rest after an arrival.
func (s *scenario) play(w *world, atRest func()) {
	for i, a := range s.arrivals {
		w.moveTo(a.at)
		if mishap := s.mishaps[i]; mishap != nil {
			mishap(w)
		}
		w.submit(a.work)
		atRest()
	}
	w.runToEnd()
}

func (w *world) fits(r berth.Request, options ...engine.Option) bool {
	d, err := w.scheduler.Schedule(w.t.(*rapid.T).Context(), r, append(options, berth.DryRun())...)
	require.NoError(w.t, err)
	return d.Status == berth.StatusPlaced
}

func TestTheRulesHoldAndAllThatCanFitRuns(t *testing.T) {
	plugintest.Check(t, func(t *rapid.T) {
		kind := oneOf(t, "reserve", "any", "none")
		s := drawScenario(t, kind)
		s.drawMishaps(t)
		w := s.newWorld(t)
		audit := newAudit(w)
		noneIsOverlooked := func() {
			for _, waiting := range w.list(queue.StateWaiting) {
				// A preemptor may wait out the grace, if its own preemption has moved the promise that was in its way.
				hasRoomKept := len(w.saved.Records[waiting.ID].Kept) > 0
				require.False(t, kind != "none" && !hasRoomKept && w.fits(waiting.Request), "%s fits beside the promises, but waits", waiting.ID)
			}
		}
		s.play(w, noneIsOverlooked)
		audit.checkEvents()
		for _, left := range w.list("") {
			require.Equal(t, queue.StateWaiting, left.State)
			require.False(t, w.fits(left.Request, engine.Keeping(engine.Promises{})), "%s never ran", left.ID)
		}
	})
}

func TestNoVictimCouldBeSpared(t *testing.T) {
	plugintest.Check(t, func(t *rapid.T) {
		s := drawScenario(t, "any")
		s.config = strings.Replace(s.config, "grace = '0s'", "grace = '2s'", 1)
		w := s.newWorld(t)
		w.afterStep = func(events []queue.Event) {
			i := slices.IndexFunc(events, func(e queue.Event) bool { return e.Kind == queue.EventPreempted })
			if i < 0 {
				return
			}
			preemptor, promises := w.saved.Records[events[i].By], engine.Promises{}
			inTurn := func(a, b *queue.Record) int {
				return cmp.Or(b.Request.Priority-a.Request.Priority, cmp.Compare(a.Turn, b.Turn))
			}
			for _, other := range slices.SortedFunc(maps.Values(w.saved.Records), inTurn) {
				if other != preemptor && len(other.Kept) > 0 {
					promises, _ = promises.With(engine.Promise{Reservation: berth.Reservation{Request: *other.Request, Placements: other.Kept}, After: other.Victims})
				}
			}
			fitsWithout := func(ids []string) bool {
				return w.fits(*preemptor.Request, engine.WhatIf(engine.Overlay{Without: ids}), engine.Keeping(promises))
			}
			require.True(t, fitsWithout(preemptor.Victims))
			for i, spared := range preemptor.Victims {
				require.False(t, fitsWithout(slices.Delete(slices.Clone(preemptor.Victims), i, i+1)), "%s could have spared %s", preemptor.ID, spared)
			}
		}
		s.play(w, func() {})
	})
}

func TestAPromiseIsKeptWhenEstimatesAreTrue(t *testing.T) {
	plugintest.Check(t, func(t *rapid.T) {
		s := &scenario{config: "[queues.q]\n" + oneOf(t, "", "limit = { gpu = 9 }"), leaves: []string{"q"}}
		s.drawFleet(t)
		s.drawArrivals(t)
		if oneIn(t, 3) {
			s.drawRoles(t)
		}
		for i, a := range s.arrivals { // nothing may come that has the right to go first
			s.arrivals[i].work = a.priority(0).estimated(int(a.runs.Seconds()) * oneOf(t, 1, 2))
		}
		w, promised := s.newWorld(t), map[string]time.Time{}
		s.play(w, func() {
			for _, waiting := range w.list(queue.StateWaiting) {
				if w.fits(waiting.Request, engine.WhatIf(engine.Overlay{WithoutAny: true}), engine.Keeping(engine.Promises{})) {
					require.NotZero(t, waiting.ExpectedStart, waiting.ID)
					if earlier, found := promised[waiting.ID]; found {
						require.False(t, waiting.ExpectedStart.After(earlier), "the promise to %s has moved back", waiting.ID)
					}
					promised[waiting.ID] = waiting.ExpectedStart
					return
				}
			}
		})
		for _, e := range w.events {
			if latest, found := promised[e.Request]; found && e.Kind == queue.EventPlaced {
				require.False(t, e.Time.After(latest), "%s started late", e.Request)
			}
		}
	})
}

func TestARestartAtAnyStepLeavesTheSameState(t *testing.T) {
	plugintest.Check(t, func(t *rapid.T) {
		kind := oneOf(t, "reserve", "any", "none")
		s := drawScenario(t, kind)
		s.drawMishaps(t)
		steady, restarted := s.newWorld(t), s.newWorld(t)
		audit := newAudit(restarted)
		s.play(steady, func() {})

		restarted.afterStep = func(events []queue.Event) {
			if len(events) > 0 && oneIn(t, 4) {
				before := restarted.lastingState()
				restarted.restart()
				require.Equal(t, before, restarted.lastingState())
			}
		}
		s.play(restarted, func() {})
		audit.checkEvents()
		// A restart begins a new pass. That may give the turn to another queue, promise another place
		// that is as good, or find room for a preemptor before its grace is over. Otherwise the history is the same too.
		if len(s.leaves) == 1 && kind != "reserve" && strings.Contains(s.config, "grace = '0s'") {
			all := []queue.EventKind{queue.EventPlaced, queue.EventPreempted, queue.EventReleased, queue.EventRepaired}
			require.Equal(t, strings.Split(steady.story(all...), ", "), strings.Split(restarted.story(all...), ", "))
		}
	})
}

// easyStarts is a plain model of EASY backfilling on one pool.
func easyStarts(size int64, arrivals []arrival) map[string]float64 {
	type running struct {
		ends, expected float64
		size           int64
	}
	var waiting []arrival
	var runs []running
	starts := map[string]float64{}
	for now := 0.0; len(arrivals)+len(waiting) > 0; now++ {
		changed := len(runs)
		runs = slices.DeleteFunc(runs, func(r running) bool { return r.ends <= now })
		for changed -= len(runs); len(arrivals) > 0 && arrivals[0].at <= now; changed++ {
			waiting, arrivals = append(waiting, arrivals[0]), arrivals[1:]
		}
		freeAt := func(t float64) int64 {
			free := size
			for _, r := range runs {
				if r.expected > t {
					free -= r.size
				}
			}
			return free
		}
		blocked, due, spare := false, 0.0, int64(0)
		waiting = slices.DeleteFunc(waiting, func(a arrival) bool {
			need, expected := a.Demand["gpu"].Milli()/1000, now+time.Duration(a.Estimate).Seconds()
			if changed > 0 && need <= freeAt(now) && (!blocked || expected <= due || need <= spare) {
				if expected > due {
					spare -= need
				}
				runs, starts[a.ID] = append(runs, running{now + a.runs.Seconds(), expected, need}), now
				return true
			}
			if changed > 0 && !blocked {
				for blocked, due = true, now; freeAt(due) < need; {
					due++
				}
				spare = freeAt(due) - need
			}
			return false
		})
	}
	return starts
}

func TestOnOnePoolReserveIsEASYBackfilling(t *testing.T) {
	plugintest.Check(t, func(t *rapid.T) {
		var arrivals []arrival
		for i, at := 0, 0; i < 60; i, at = i+1, at+between(t, 0, 6) {
			runs := between(t, 1, 30)
			arrivals = append(arrivals, arrival{float64(at), gpus(fmt.Sprint(i), int64(between(t, 1, 16))).running(runs).estimated(runs + between(t, 0, 20))})
		}
		w := newWorld(t, "", node("pool", 16))
		defer w.close()
		w.replay(arrivals)
		starts := map[string]float64{}
		for _, e := range w.events {
			if e.Kind == queue.EventPlaced {
				starts[e.Request] = e.Time.Sub(epoch).Seconds()
			}
		}
		require.Equal(t, easyStarts(16, arrivals), starts)
	})
}
