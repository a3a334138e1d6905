package queue_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-scheduler/berth"
)

func TestInsideAQueuePriorityComesBeforeAge(t *testing.T) {
	w := newWorld(t, "", node("n", 1))
	w.submit(gpus("runs", 1).lasting(1), gpus("low", 1).priority(-1).lasting(1), gpus("old", 1).lasting(1), gpus("new", 1).lasting(1), gpus("high", 1).priority(1).lasting(1))
	assert.Equal(t, "runs 0, high 1, old 2, new 3, low 4", w.runToEnd().starts())
}

func TestQueuesThatAllWantMoreDivideTheFleet(t *testing.T) {
	for name, c := range map[string]struct {
		config string
		want   map[string]int64
	}{
		"equally":            {"[queues.a]\n[queues.b]", map[string]int64{"a": 6, "b": 6}},
		"by weight":          {"[queues.a]\nweight = 2\n[queues.b]", map[string]int64{"a": 8, "b": 4}},
		"above their quotas": {"[queues.a]\nquota = { gpu = 6 }\n[queues.b]\nquota = { gpu = 2 }", map[string]int64{"a": 8, "b": 4}},
		"up to a limit":      {"[queues.a]\nlimit = { gpu = 2 }\n[queues.b]", map[string]int64{"a": 2, "b": 10}},
		"from the root down": {"[queues.lab]\n[queues.a]\nparent = 'lab'\n[queues.b]\nparent = 'lab'\n[queues.c]", map[string]int64{"a": 3, "b": 3, "c": 6}},
		"up to a parent's limit": {
			"[queues.lab]\nlimit = { gpu = 4 }\n[queues.a]\nparent = 'lab'\n[queues.b]\nparent = 'lab'\n[queues.c]", map[string]int64{"a": 2, "b": 2, "c": 8},
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, c.config, node("n", 12))
			for _, queue := range []string{"a", "b", "c"}[:len(c.want)] {
				for i := range 12 {
					w.add(gpus(fmt.Sprint(queue, i), 1).in(queue).priority(int(queue[0]))) // a priority counts only inside its queue
				}
			}
			w.settle()
			for _, summary := range w.Queues(w.now) {
				if want, listed := c.want[summary.Name]; listed {
					assert.Equal(t, berth.Units(want), summary.Used["gpu"], summary.Name)
					assert.Equal(t, []int64{want, 12 - want}, []int64{int64(summary.Running), int64(summary.Waiting)})
				}
			}
		})
	}
}

func TestDevicesAndAllocationsCountTowardsALimit(t *testing.T) {
	w := newWorld(t, `
		[queues.team]
		limit = { gpu = 2 }
		[profiles.claims]
		filters = [{ plugin = "builtin:prioritized-list" }]`,
		berth.Candidate{ID: "n", Capacity: berth.Resources{"gpu": berth.Units(8), "gpu/0": berth.Units(1), "gpu/1": berth.Units(1)}})
	device := func(id, name string) work {
		return work{Request: berth.Request{ID: id, Queue: "team", Demand: berth.Resources{name: berth.Units(1)}}}
	}
	claim := work{Request: berth.Request{ID: "claim", Queue: "team", Profile: "claims"}}.with("claims", `[{"name": "x", "first_available": [{"name": "gpu", "demand": {"gpu": 1}}]}]`)
	w.submit(device("first", "gpu/0"), device("second", "gpu/1"), claim)
	assert.Equal(t, "first 0, second 0", w.starts())

	require.NoError(t, w.at(5).Cancel(w.now, "second"))
	w.submit(device("third", "gpu/1"))
	assert.Equal(t, "first 0, second 0, claim 5", w.starts())
}

func TestARequestThatCannotStartDoesNotHideTheQuotaOfThoseBehindIt(t *testing.T) {
	for _, kind := range []string{"any", "reserve", "none"} {
		w := newWorld(t, backfill(kind)+"[queues.owner]\nquota = { gpu = 4 }", node("n", 4))
		w.add(gpus("guest", 4).lasting(10))
		w.add(gpus("huge", 5).in("owner"))
		w.add(gpus("entitled", 4).in("owner").lasting(10))
		assert.Equal(t, "entitled 0, guest 10", w.runToEnd().starts(), kind)
	}
}
