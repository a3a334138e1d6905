package berth_test

import (
	"context"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/queue"
	"github.com/berth-scheduler/berth/sdk"
)

func TestAClosedQueueMakesWayForAStandbyThatFollowsReloads(t *testing.T) {
	s, first := openQueue(t, "", berth.QueueOptions{})
	submit(t, first, wanting("running", 4))
	_, err := s.OpenStandby(nil)
	require.ErrorIs(t, err, berth.ErrConflict)
	first.Close()
	_, err = first.Submit(t.Context(), wanting("late", 1))
	require.ErrorIs(t, err, berth.ErrClosed)

	earlier, err := s.OpenStandby(nil)
	require.NoError(t, err)
	standby, err := s.OpenStandby(nil) // the reservation has no record, as in a file of the first release
	require.NoError(t, err)
	require.ErrorIs(t, earlier.Check(), berth.ErrClosed)
	first.Close() // it leaves the standby alone
	_, err = s.OpenQueue(berth.QueueOptions{})
	require.ErrorIs(t, err, berth.ErrConflict)

	waiting := wanting("waiting", 4)
	waiting.Queue = "new"
	require.NoError(t, standby.Update(map[string]*queue.Record{"waiting": {ID: "waiting", State: queue.StateWaiting, Request: &waiting, Turn: 7}}))
	_, err = standby.TakeOver(berth.QueueOptions{})
	require.ErrorContains(t, err, `its queue "new" is gone`)
	reload := func(text string) error {
		config, err := parseQueues(text)
		require.NoError(t, err)
		_, err = s.Reconfigure(t.Context(), config)
		return err
	}
	require.NoError(t, reload("[queues.new]"))
	require.NoError(t, standby.Check())
	require.ErrorContains(t, reload(""), `the queue "new" has 1 waiting`)

	q, err := standby.TakeOver(berth.QueueOptions{Saved: queue.Saved{Seq: 5}, Events: []queue.Event{{Seq: 2}, {Seq: 4}, {Seq: 5}}})
	require.NoError(t, err)
	require.ErrorIs(t, standby.Update(nil), berth.ErrClosed)
	_, err = q.Events(t.Context(), 2)
	require.ErrorIs(t, err, berth.ErrGone)
	require.NoError(t, q.Cancel(t.Context(), "running"))
	events, err := q.Events(t.Context(), 3)
	require.NoError(t, err)
	require.Len(t, events, 4)
	assert.Equal(t, []any{queue.EventPlaced, "waiting", uint64(7)}, []any{events[3].Kind, events[3].Request, events[3].Seq})
}

func TestAQueueOpensWhileAReloadLoads(t *testing.T) {
	s, q := openQueue(t, "", berth.QueueOptions{})
	loading, opened := make(chan struct{}), make(chan struct{})
	builtins := berth.Builtins()
	slow := builtins[slices.IndexFunc(builtins, func(p sdk.Plugin) bool { return p.Manifest.Name == "least-allocated" })]
	start := slow.Start
	slow.Start = func(ctx context.Context, c sdk.Config) (*sdk.Instance, error) {
		select {
		case loading <- struct{}{}:
		case <-opened:
		}
		<-opened
		return start(ctx, c)
	}
	reloaded := make(chan struct{})
	go func() {
		defer close(reloaded)
		_, err := s.Reconfigure(t.Context(), berth.Config{Profiles: map[string]berth.Profile{"default": {Scorers: []berth.Entry{{Native: &slow}}}}})
		assert.NoError(t, err)
	}()
	<-loading
	q.Close()
	_, err := s.OpenQueue(berth.QueueOptions{})
	assert.NoError(t, err)
	close(opened)
	<-reloaded
}
