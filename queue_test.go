package berth_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/queue"
)

func parseQueues(config string) (berth.Config, error) {
	return berth.ParseConfig(strings.NewReader(config+"\n[profiles.default]\nfilters = [{ plugin = 'builtin:label-selector' }]"), "berth.toml")
}

// openQueue returns a queue on one candidate with 4 GPUs.
func openQueue(t *testing.T, config string, o berth.QueueOptions) (*berth.Scheduler, *berth.Queue) {
	parsed, err := parseQueues(config)
	require.NoError(t, err)
	s, err := berth.New(t.Context(), parsed, berth.WithoutCache())
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, s.Close()) })
	require.NoError(t, s.Put(berth.Candidate{ID: "n", Capacity: berth.Resources{"gpu": berth.Units(4)}}))
	q, err := s.OpenQueue(o)
	require.NoError(t, err)
	return s, q
}

func wanting(id string, gpus int64) berth.Request {
	return berth.Request{ID: id, Demand: berth.Resources{"gpu": berth.Units(gpus)}}
}

func submit(t *testing.T, q *berth.Queue, r berth.Request) queue.State {
	status, err := q.Submit(t.Context(), r)
	require.NoError(t, err)
	return status.State
}

func TestMistakesInQueuesAreNamed(t *testing.T) {
	for config, want := range map[string]string{
		"[queues.a]\nparent = 'b'":                                                 `queues.a.parent: there is no queue "b"`,
		"[queues.a]\nparent = 'b'\n[queues.b]\nparent = 'a'":                       "queues.a.parent: the parents form a cycle",
		"[queues.a]\nquota = { gpu = 9 }\nlimit = { gpu = 8 }":                     "queues.a.quota: 9 gpu is above the queue's limit of 8",
		"[queues.a]\nquota = { gpu = -1 }":                                         "queues.a.quota.gpu",
		"[queues.a]\nquota = { nvidia.com = 1 }":                                   "put a name that has a dot in quotes",
		"[queues.a.b]\nquota = { gpu = 1 }":                                        `queues.a.b: tables of queues don't nest`,
		"[queues.a]\nweight = 0":                                                   "queues.a.weight",
		"[queues.a]\nnamespaces = ['Speech']":                                      "queues.a.namespaces",
		"[queues.a]\npreempt = ['all']":                                            `queues.a.preempt: found "all"`,
		"[queues.a]\nqouta = { gpu = 1 }":                                          `did you mean "quota"`,
		"[queueing]\nbackfill = 'easy'":                                            `queueing.backfill: found "easy"`,
		"[queueing]\norder = [{ plugin = 'builtin:max-score' }]":                   "queueing.order[0] (max-score)",
		"[queueing]\nprotect = [{ plugin = 'builtin:taints', on_error = 'skip' }]": "always protects",
		"[queues.p]\nlimit = { gpu = 8 }\n[queues.a]\nparent = 'p'\nquota = { gpu = 5 }\n[queues.b]\nparent = 'p'\nquota = { gpu = 4 }": "queues.p.limit: 8 gpu is less than the quotas of its children, which add up to 9",
	} {
		parsed, err := parseQueues(config)
		if err == nil {
			_, err = berth.New(t.Context(), parsed, berth.WithoutCache())
		}
		assert.ErrorContains(t, err, want)
	}
}

func TestAReloadChangesQueuesButRemovesNoneThatHasWork(t *testing.T) {
	s, q := openQueue(t, "[queues.a]\nlimit = { gpu = 1 }", berth.QueueOptions{})
	reconfigure := func(config string) error {
		parsed, err := parseQueues(config)
		require.NoError(t, err)
		_, err = s.Reconfigure(t.Context(), parsed)
		return err
	}
	r := wanting("r", 2)
	r.Queue = "a"
	assert.Equal(t, queue.StateWaiting, submit(t, q, r))
	require.ErrorContains(t, reconfigure("[queues.b]"), `the queue "a" has 1 waiting and 0 running`)

	_, err := s.Reconfigure(t.Context(), berth.Config{Profiles: map[string]berth.Profile{"other": {}}, Queues: map[string]queue.Settings{"a": {}}})
	require.ErrorContains(t, err, `waiting requests need the profile "default"`)

	require.NoError(t, reconfigure("[queues.a]\nlimit = { gpu = 2 }"))
	status, err := q.Wait(t.Context(), "r")
	require.NoError(t, err)
	assert.Equal(t, queue.StatePlaced, status.State)
	require.ErrorContains(t, reconfigure("[queues.a]\n[queues.b]\nparent = 'a'"), `the queue "a" has 0 waiting and 1 running`)

	require.NoError(t, q.Cancel(t.Context(), "r"))
	require.NoError(t, reconfigure("[queues.b]"))
	_, err = q.Submit(t.Context(), r)
	require.ErrorIs(t, err, berth.ErrInvalid)
}

func TestAQueueMeetsItsDeadlinesWithoutBeingCalled(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, q := openQueue(t, "[queues.default]\npreempt = ['lower-priority']", berth.QueueOptions{})
		began, urgent := time.Now(), wanting("urgent", 4)
		urgent.Priority, urgent.TTL = 1, berth.Duration(time.Minute)
		submit(t, q, wanting("victim", 4))
		submit(t, q, urgent)
		for _, next := range []struct {
			id    string
			after time.Duration
		}{{"urgent", 30 * time.Second}, {"victim", 90 * time.Second}} {
			_, err := q.Wait(t.Context(), next.id)
			require.NoError(t, err)
			assert.Equal(t, next.after, time.Since(began))
		}

		submit(t, q, wanting("last", 4))
		time.AfterFunc(time.Hour, func() { assert.NoError(t, s.Close()) })
		_, err := q.Wait(t.Context(), "last")
		require.ErrorIs(t, err, berth.ErrClosed)
	})
}

func TestARequestThatAPluginFindsMalformedIsRefused(t *testing.T) {
	_, q := openQueue(t, "", berth.QueueOptions{})
	r := wanting("r", 1)
	r.Spec = map[string]json.RawMessage{"selector": json.RawMessage(`7`)}
	for _, besides := range []string{"an empty fleet", "a full fleet"} {
		_, err := q.Submit(t.Context(), r)
		require.ErrorIs(t, err, berth.ErrInvalid, besides)
		assert.False(t, q.IsWaiting("r"))
		submit(t, q, wanting("filler", 4))
	}
}

func TestTheSpecOfARoleIsCheckedOnSubmit(t *testing.T) {
	_, q := openQueue(t, "", berth.QueueOptions{})
	submit(t, q, wanting("filler", 4))
	withSpec := func(key string) berth.Request {
		role := berth.Role{Name: "worker", Count: 2, Demand: wanting("", 1).Demand, Spec: map[string]json.RawMessage{key: json.RawMessage(`7`)}}
		return berth.Request{ID: "r", Roles: []berth.Role{role}}
	}
	_, err := q.Submit(t.Context(), withSpec("selector"))
	require.ErrorIs(t, err, berth.ErrInvalid)
	status, err := q.Submit(t.Context(), withSpec("selecter"))
	require.NoError(t, err)
	assert.Contains(t, strings.Join(status.Warnings, "\n"), `did you mean "selector"?`)
}

func TestManyOwnersShareAQueueAndAReaderMissesNothing(t *testing.T) {
	const owners, each = 8, 50
	s, q := openQueue(t, "", berth.QueueOptions{})
	var all sync.WaitGroup
	for owner := range owners {
		all.Go(func() {
			for i := range each {
				r := wanting(fmt.Sprint(owner, "-", i), int64(1+i%4))
				_, err := q.Submit(t.Context(), r)
				_, waitErr := q.Wait(t.Context(), r.ID)
				assert.NoError(t, errors.Join(err, waitErr, s.Release(r.ID)))
			}
		})
	}
	counts := map[queue.EventKind]int{}
	for seq := uint64(0); counts[queue.EventReleased] < owners*each; {
		events, err := q.Events(t.Context(), seq)
		require.NoError(t, err)
		for _, e := range events {
			seq++
			require.Equal(t, seq, e.Seq)
			counts[e.Kind]++
		}
	}
	all.Wait()
	assert.Equal(t, owners*each, counts[queue.EventPlaced])
	_, err := q.Events(t.Context(), q.LastEvent()+1)
	require.ErrorIs(t, err, berth.ErrGone)
}

func TestNothingIsToldBeforeItIsStored(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		steps := make(chan uint64, 10)
		journal := func(number uint64, _ queue.Step) { steps <- number }
		s, q := openQueue(t, "", berth.QueueOptions{Journal: journal})
		q.Resume()
		answers := make(chan error, 1)
		send := func(id string) {
			go func() {
				_, err := q.Submit(context.Background(), wanting(id, 1))
				answers <- err
			}()
			synctest.Wait()
			require.Empty(t, answers)
		}
		send("stored")
		assert.Zero(t, q.LastEvent())
		q.Confirm(<-steps)
		require.NoError(t, <-answers)

		send("lost")
		full := errors.New("the disk is full")
		q.Revert(full, journal)
		require.ErrorIs(t, <-answers, full)
		_, reservations := s.Size()
		assert.Equal(t, []int{1, 1}, []int{reservations, int(q.LastEvent())})
	})
}
