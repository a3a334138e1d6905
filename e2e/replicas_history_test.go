//go:build etcd

package e2e_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"math/bits"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/anishathalye/porcupine"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/engine"
	"github.com/berth-scheduler/berth/internal/testkit/plugintest"
	"github.com/berth-scheduler/berth/queue"
)

// This file has the clients that work while replicas fail, and the checks of what they were told.
//
// Most compete for pools. A pool is a candidate with room for three of the six requests that may use it.
const pools, slotsInPool, requestsInPool = 8, 3, 6

type verb string

const (
	reserve verb = "reserve"
	dryRun  verb = "dry run"
	release verb = "release"
	look    verb = "look"
	count   verb = "count"
)

type poolCall struct {
	verb          verb
	pool, request int
}

// A poolAnswer is how many members a pool has. For other calls it is 1 for placed, released or found, and otherwise 0.
type poolAnswer int

const unknown poolAnswer = -1

// poolModel is one scheduler that never fails. Its state has a bit for each request of a pool that has room.
var poolModel = porcupine.Model{
	Partition: func(history []porcupine.Operation) [][]porcupine.Operation {
		byPool := make([][]porcupine.Operation, pools)
		for _, op := range history {
			pool := op.Input.(poolCall).pool
			byPool[pool] = append(byPool[pool], op)
		}
		return byPool
	},
	Init: func() any { return uint(0) },
	Step: func(state, input, output any) (bool, any) {
		held, call := state.(uint), input.(poolCall)
		own, right := uint(1)<<call.request, 0
		switch call.verb {
		case reserve:
			if held&own != 0 || bits.OnesCount(held) < slotsInPool {
				right, held = 1, held|own
			}
		case dryRun: // it takes the id to be new
			right = min(slotsInPool-bits.OnesCount(held), 1)
		case release:
			right, held = bits.OnesCount(held&own), held&^own
		case look:
			right = bits.OnesCount(held & own)
		case count:
			right = bits.OnesCount(held)
		}
		return output == unknown || output == poolAnswer(right), held
	},
}

type workload struct {
	*replicaSet
	began  time.Time
	client *http.Client
	stop   func()

	mu      sync.Mutex
	history []porcupine.Operation
	// submitted has the requests that the queue has acknowledged. Each is sent until it is.
	submitted []string
	// told has the event with each number, as a reader first got it.
	told          map[uint64]string
	misnumbered   string
	inDoubt, gone int
}

const poolClients = 9

func (s *replicaSet) startWork() *workload {
	w := &workload{replicaSet: s, began: time.Now(), told: map[uint64]string{}, client: &http.Client{Timeout: time.Minute, Transport: &http.Transport{MaxIdleConnsPerHost: 16}}}
	s.at(0).ok("POST /v1/candidates", jsonList(pools, func(i int) string { return fmt.Sprintf(`{"id": "%d", "capacity": {"slots": %d}}`, i, slotsInPool) }))
	s.at(1).ok("PUT /v1/candidates/roomy", `{"capacity": {"seats": 1000000}}`)
	seed, randoms := plugintest.Seed(s.t), make([]*rand.Rand, poolClients)
	for i := range randoms {
		randoms[i] = rand.New(rand.NewPCG(seed, uint64(i)))
	}
	var lastEvent uint64
	w.stop = load(poolClients+2, func(client, i int) {
		switch client {
		case poolClients:
			w.submit(i)
		case poolClients + 1:
			lastEvent = w.readEvents(i, lastEvent)
		default:
			w.usePool(client, randoms[client])
		}
		time.Sleep(10 * time.Millisecond)
	})
	s.t.Cleanup(w.stop)
	return w
}

// send returns the status 0 if no answer came. It says whether the call surely changed nothing.
func (w *workload) send(replica int, route, body string) (a answer, changedNothing bool) {
	response, err := w.client.Do(w.at(replica).request(route, body))
	if err != nil {
		return a, errors.Is(err, syscall.ECONNREFUSED)
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if err != nil {
		return a, false
	}
	a = answer{status: response.StatusCode, body: string(text)}
	assert.Contains(w.t, []int{200, 204, 404, 503}, a.status, "%s: %s", route, a.body)
	return a, a.status == http.StatusServiceUnavailable && strings.Contains(a.body, "nothing has changed")
}

// usePool begins at the client's own replica, and sends a call that got no answer to the next.
func (w *workload) usePool(client int, random *rand.Rand) {
	verbs := []verb{reserve, reserve, reserve, release, release, dryRun, look, count}
	call := poolCall{verbs[random.IntN(len(verbs))], random.IntN(pools), random.IntN(requestsInPool)}
	for replica := client; replica < client+3 && !w.record(client, replica, call); replica++ {
		time.Sleep(20 * time.Millisecond)
	}
}

func (w *workload) record(client, replica int, call poolCall) (answered bool) {
	id := fmt.Sprint(call.pool, "-", call.request)
	request := fmt.Sprintf(`{"id": %q, "demand": {"slots": 1}, "only": ["%d"]}`, id, call.pool)
	exchange := map[verb][2]string{
		reserve: {"POST /v1/schedule", request}, dryRun: {"POST /v1/schedule?dry_run=true", request},
		release: {"DELETE /v1/reservations/" + id}, look: {"GET /v1/reservations/" + id}, count: {fmt.Sprint("GET /v1/candidates/", call.pool)},
	}[call.verb]
	op := porcupine.Operation{ClientId: client, Input: call, Call: int64(time.Since(w.began))}
	a, changedNothing := w.send(replica, exchange[0], exchange[1])
	op.Return, op.Output = int64(time.Since(w.began)), poolAnswer(0)
	answered = a.status != 0 && a.status != http.StatusServiceUnavailable
	switch {
	case !answered && (changedNothing || call.verb != reserve && call.verb != release):
		return false
	case !answered: // it may take effect at any later time, or never
		op.Return, op.Output = math.MaxInt64, unknown
	case call.verb == count:
		op.Output = poolAnswer(parse[engine.CandidateState](w.t, a.body).Members)
	case a.status != http.StatusNotFound && !strings.Contains(a.body, `"unschedulable"`):
		op.Output = poolAnswer(1)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.history = append(w.history, op); !answered {
		w.inDoubt++
	}
	return answered
}

// submit sends the next request, which is the same as before until that one is acknowledged.
func (w *workload) submit(replica int) (acknowledged bool) {
	id := fmt.Sprint("job-", len(w.submitted))
	a, _ := w.send(replica, "POST /v1/requests", fmt.Sprintf(`{"id": %q, "demand": {"seats": 1}}`, id))
	if a.status == http.StatusOK {
		w.submitted = append(w.submitted, id)
	}
	return a.status == http.StatusOK
}

// readEvents reads for a moment, and returns where to go on. It begins a little earlier, to see that a number keeps its meaning.
func (w *workload) readEvents(replica int, last uint64) uint64 {
	ctx, cancel := context.WithTimeout(w.t.Context(), 300*time.Millisecond)
	defer cancel()
	after := last - min(last, 5)
	response, err := w.client.Do(w.at(replica).request(fmt.Sprint("GET /v1/events?after=", after), "").WithContext(ctx))
	if err != nil {
		return last
	}
	defer response.Body.Close()
	if response.StatusCode == http.StatusGone {
		w.gone++
		text, _ := io.ReadAll(response.Body)
		_, rest, _ := strings.Cut(string(text), "the last event is ")
		_, _ = fmt.Sscanf(rest, "%d", &last)
		return last
	}
	for e := range eventsIn(w.t, response.Body) {
		after++
		said := fmt.Sprint(e.Kind, " ", e.Request, " ", e.Time)
		if earlier := cmp.Or(w.told[after], said); e.Seq != after || earlier != said {
			w.misnumbered = fmt.Sprintf("event %d is %q; want event %d, which is %q", e.Seq, said, after, earlier)
		}
		w.told[after] = said
	}
	return max(last, after)
}

// progress returns once the clients have had a good number of answers.
func (w *workload) progress() {
	w.t.Helper()
	answers := func() int {
		w.mu.Lock()
		defer w.mu.Unlock()
		return len(w.history) - w.inDoubt
	}
	enough := answers() + 300
	require.Eventually(w.t, func() bool { return answers() >= enough }, 2*time.Minute, 10*time.Millisecond, "the clients are served")
}

// linearizable stops the clients, reads every pool once more, and checks the whole history.
func (w *workload) linearizable() porcupine.CheckResult {
	w.stop()
	for pool := range pools {
		for request := range requestsInPool {
			require.Eventually(w.t, func() bool { return w.record(0, request, poolCall{look, pool, request}) }, time.Minute, time.Millisecond)
		}
	}
	result := porcupine.CheckOperationsTimeout(poolModel, w.history, 2*time.Minute)
	w.t.Logf("%d calls, of which %d were in doubt: %s. %d submissions, %d events, and %d times a 410", len(w.history), w.inDoubt, result, len(w.submitted), len(w.told), w.gone)
	return result
}

func (w *workload) check() {
	require.Equal(w.t, porcupine.Ok, w.linearizable())
	assert.Empty(w.t, w.misnumbered)

	d := w.at(w.settle())
	require.Eventually(w.t, func() bool { return w.submit(0) }, time.Minute, time.Millisecond, "the last one may be in doubt")
	var booked []string
	for _, r := range all[berth.Decision](d, "/v1/reservations?candidate=roomy") {
		booked = append(booked, r.Request)
	}
	assert.Equal(w.t, slices.Sorted(slices.Values(w.submitted)), booked)
	assert.Equal(w.t, len(booked), parse[engine.CandidateState](w.t, d.ok("GET /v1/candidates/roomy", "")).Members)
	placed := map[string]bool{}
	for _, said := range w.told {
		if fields := strings.Fields(said); fields[0] == string(queue.EventPlaced) && strings.HasPrefix(fields[1], "job-") {
			assert.False(w.t, placed[fields[1]], "%s was placed twice", fields[1])
			placed[fields[1]] = true
		}
	}
	assert.NotEmpty(w.t, placed)
}
