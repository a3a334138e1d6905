package e2e_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-scheduler/berth/internal/testkit/plugintest"
	"github.com/berth-scheduler/berth/queue"
)

// An owner submits and ends requests, and remembers what the daemon last told it of each.
type owner struct {
	name   string
	random *rand.Rand
	made   int
	knows  map[string]queue.Status
	// unanswered is the call that a crash cut off. It is sent again.
	unanswered struct{ id, route, body string }
}

func (o *owner) chooseCall() {
	c, ids := &o.unanswered, slices.Sorted(maps.Keys(o.knows))
	if len(ids) < 4 {
		o.made++
		c.id, c.route = fmt.Sprint(o.name, "-", o.made), "POST /v1/requests"
		c.body = fmt.Sprintf(`{"id": %q, "queue": %q, "priority": %d, "demand": {"gpu": %d}}`, c.id, []string{"vision", "speech"}[o.random.IntN(2)], o.random.IntN(3), 1+o.random.IntN(2))
		return
	}
	c.id, c.body = ids[o.random.IntN(len(ids))], ""
	switch {
	case o.knows[c.id].State == queue.StatePreempted:
		c.route = "DELETE /v1/reservations/" + c.id
	case o.random.IntN(3) == 0:
		c.route = "DELETE /v1/requests/" + c.id
	default:
		c.route = "GET /v1/requests/" + c.id
	}
}

// step returns false if the daemon did not answer.
func (o *owner) step(t *testing.T, d *daemon) bool {
	c := &o.unanswered
	if c.route == "DELETE /v1/reservations/"+c.id { // it may have been placed again, and a second release would end it
		c.route = "GET /v1/requests/" + c.id
	}
	retried := c.route != ""
	if !retried {
		o.chooseCall()
	}
	a := d.try(c.route, c.body)
	switch {
	case a.status == 0:
		return false
	case c.route == "DELETE /v1/requests/"+c.id:
		assert.True(t, a.status == http.StatusNoContent || retried && a.status == http.StatusNotFound, a.body)
		delete(o.knows, c.id)
	case c.route == "DELETE /v1/reservations/"+c.id:
		assert.Equal(t, http.StatusNoContent, a.status, a.body)
		o.knows[c.id] = queue.Status{State: queue.StateWaiting, Preemptions: o.knows[c.id].Preemptions}
	default:
		assert.Less(t, a.status, 300, a.body)
		o.knows[c.id] = parse[queue.Status](t, a.body)
	}
	c.route = ""
	return true
}

func TestNoAcknowledgedRequestOrEventIsLostToACrash(t *testing.T) {
	d := serve(t, twoTeams, nil)
	d.ok("POST /v1/candidates", `[{"id": "a", "capacity": {"gpu": 6}}, {"id": "b", "capacity": {"gpu": 6}}]`)
	var owners []*owner
	seed := plugintest.Seed(t)
	for i := range 6 {
		owners = append(owners, &owner{name: fmt.Sprint("owner", i), random: rand.New(rand.NewPCG(uint64(i), seed)), knows: map[string]queue.Status{}})
	}
	var seen uint64
	var preemptions, underWay int
	for round := range 20 {
		status, events := d.events(fmt.Sprint("?after=", seen))
		resynced := status == http.StatusGone
		if resynced {
			_, events = d.events("")
		}
		var answered atomic.Int64
		var running sync.WaitGroup
		running.Go(func() {
			for e := range events {
				assert.True(t, e.Seq == seen+1 || resynced && e.Seq > seen, "event %d follows event %d", e.Seq, seen)
				if seen, resynced = e.Seq, false; e.Kind == queue.EventPreempted {
					preemptions++
				}
			}
		})
		for _, o := range owners {
			running.Go(func() {
				for o.step(t, d) {
					if answered.Add(1) == int64(150+7*round) {
						assert.NoError(t, d.cmd.Process.Kill())
					}
				}
			})
		}
		running.Wait()
		d = d.crashAndRestart()

		known := map[string]queue.Status{}
		for _, o := range owners {
			require.True(t, o.step(t, d))
			maps.Copy(known, o.knows)
		}
		underWay += requireAllAsTold(t, d, known)
	}
	t.Logf("%d events, %d preemptions, and %d of those known to be under way at a crash", seen, preemptions, underWay)
	assert.Positive(t, underWay)
}

// requireAllAsTold returns how many of the requests were known to be preempted.
func requireAllAsTold(t *testing.T, d *daemon, known map[string]queue.Status) (underWay int) {
	stored, taken := all[queue.Status](d, "/v1/requests"), map[string]int64{}
	require.Len(t, stored, len(known))
	for _, s := range stored {
		told, found := known[s.ID]
		require.True(t, found, s.ID)
		require.GreaterOrEqual(t, s.Preemptions, told.Preemptions)
		if told.State != queue.StateWaiting { // only its owner frees its room, because the grace is long
			require.Equal(t, told.Placements, s.Placements, s.ID)
		}
		if told.State == queue.StatePreempted {
			require.Equal(t, []any{queue.StatePreempted, told.By}, []any{s.State, s.By})
			underWay++
		}
		for _, p := range s.Placements {
			taken[p.Candidate] += s.Demand["gpu"].Milli()
			require.LessOrEqual(t, taken[p.Candidate], int64(6000))
		}
	}
	return underWay
}
