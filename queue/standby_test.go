package queue_test

import (
	"context"
	"fmt"
	"maps"
	"reflect"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/berth-scheduler/berth/engine"
	"github.com/berth-scheduler/berth/internal/testkit/plugintest"
	"github.com/berth-scheduler/berth/queue"
)

// A mirror is an engine that is kept in line with a world's, as a replica's is.
type mirror struct {
	*engine.Engine
	of      *world
	state   *engine.Snapshot
	records map[string]*queue.Record
}

func newMirror(w *world, config queue.Config) *mirror {
	e, err := w.scheduler.Sibling()
	require.NoError(w.t, err)
	require.NoError(w.t, e.SetQueues(config.Limits()))
	return &mirror{Engine: e, of: w, state: e.Snapshot()}
}

// catchUp returns the records that have changed.
func (m *mirror) catchUp() map[string]*queue.Record {
	state, changed := m.of.scheduler.Snapshot(), map[string]*queue.Record{}
	var x engine.Exchange
	for _, c := range sortedValues(state.Candidates) {
		if !reflect.DeepEqual(c, m.state.Candidates[c.ID]) {
			x.Put = append(x.Put, c)
		}
	}
	for _, r := range sortedValues(m.state.Reservations) {
		if !reflect.DeepEqual(r, state.Reservations[r.Request.ID]) {
			x.Release = append(x.Release, r.Request.ID)
		}
	}
	for _, r := range sortedValues(state.Reservations) {
		if !reflect.DeepEqual(r, m.state.Reservations[r.Request.ID]) {
			x.Restore = append(x.Restore, r)
		}
	}
	require.NoError(m.of.t, m.Exchange(x))
	for _, c := range sortedValues(m.state.Candidates) {
		if _, kept := state.Candidates[c.ID]; !kept {
			_, err := m.Remove(c.ID)
			require.NoError(m.of.t, err)
		}
	}
	for _, records := range []map[string]*queue.Record{m.records, m.of.saved.Records} {
		for id := range records {
			if r := m.of.saved.Records[id]; r != m.records[id] {
				changed[id] = r
			}
		}
	}
	m.state, m.records = state, maps.Clone(m.of.saved.Records)
	return changed
}

// future tells what a machine knows, and what it does while the work that has room ends, one request after the other.
func (m *mirror) future(machine *queue.Machine) (told []string) {
	t, now := m.of.t, m.of.now
	for range 60 {
		require.NoError(t, machine.Advance(context.Background(), now, nil))
		statuses, err := machine.List(now, queue.Filter{}, engine.Page{})
		require.NoError(t, err)
		for i := range statuses {
			statuses[i].Placements = nil // a tie between two candidates may go either way
		}
		for _, e := range machine.TakeStep(now).Events {
			told = append(told, fmt.Sprint(e.Seq, e.Kind, e.Request, e.By))
		}
		told = append(told, asJSON(t, statuses), asJSON(t, machine.Queues(now)))
		running := m.Reservations("", engine.Page{Limit: 1})
		if len(running) == 0 {
			break
		}
		require.NoError(t, m.Release(running[0].Request.ID))
		now = now.Add(time.Second)
	}
	return told
}

func TestAStandbyBecomesTheMachineThatARestartWouldMake(t *testing.T) {
	plugintest.Check(t, func(t *rapid.T) {
		kind := oneOf(t, "reserve", "any", "none")
		s := drawScenario(t, kind)
		s.drawMishaps(t)
		w := s.newWorld(t)
		config := queue.Config{Backfill: queue.Backfill(kind), Queues: parse(t, s.config).Queues, Grace: 3 * time.Second, RepairTimeout: 9 * time.Second}

		var warm *mirror
		var standby *queue.Standby
		joinsAt, takesOverAt := between(t, 0, 10), between(t, 10, len(s.arrivals))-1
		joinsAt, arrivals := min(joinsAt, takesOverAt), 0
		s.arrivals = s.arrivals[:takesOverAt+1]
		w.afterStep = func([]queue.Event) {
			if standby != nil && !oneIn(t, 3) { // several steps may be stored in one write
				standby.Update(warm.catchUp())
			}
		}
		s.play(w, func() {
			var err error
			if arrivals == joinsAt {
				warm = newMirror(w, config)
				standby, err = queue.NewStandby(warm.Engine, w.now, config, warm.catchUp())
				require.NoError(t, err)
			}
			if standby != nil && oneIn(t, 10) {
				require.NoError(t, standby.Configure(config))
			}
			if arrivals++; arrivals <= takesOverAt {
				return
			}
			standby.Update(warm.catchUp())
			tookOver, err := standby.TakeOver(w.now, queue.Options{Saved: queue.Saved{Seq: w.saved.Seq}})
			require.NoError(t, err)
			standby = nil
			cold := newMirror(w, config)
			restarted, err := queue.New(cold.Engine, w.now, config, queue.Options{Saved: queue.Saved{Records: cold.catchUp(), Seq: w.saved.Seq}})
			require.NoError(t, err)
			require.Equal(t, cold.future(restarted), warm.future(tookOver))
		})
	})
}
