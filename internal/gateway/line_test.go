package gateway_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/internal/gateway"
	"github.com/berth-scheduler/berth/internal/gateway/discovery"
	"github.com/berth-scheduler/berth/internal/gateway/paths"
	"github.com/berth-scheduler/berth/internal/testkit/plugintest"
)

const oneAtATime = "wait = '1h'\nmax_in_flight = 1\npriorities = { chat = 1, batch = -1 }\n"

func from(tenant, objective string) http.Header {
	return http.Header{"X-Llm-D-Inference-Fairness-Id": {tenant}, "X-Llm-D-Inference-Objective": {objective}}
}

type outcome struct {
	name  string
	route *gateway.Route
	err   error
}

// A crowd sends requests one after the other, and tells their outcomes in order.
type crowd struct {
	rig
	outcomes chan outcome
}

func (r rig) crowd() crowd { return crowd{r, make(chan outcome, 100)} }

// send returns once the request waits, or some request has an outcome.
func (c crowd) send(name, body string, header http.Header) {
	progress := func() float64 { return c.metric("requests_waiting") + float64(len(c.outcomes)) }
	before := progress()
	go func() {
		route, err := c.route(body, header)
		c.outcomes <- outcome{name, route, err}
	}()
	c.eventually(func() bool { return progress() > before })
}

// serve ends each request as soon as it is placed, and returns the outcomes of so many.
func (c crowd) serve(requests int) string {
	var names []string
	for range requests {
		o := <-c.outcomes
		if o.err != nil {
			o.name += fmt.Sprint(" ", gateway.RefusalOf(o.err).Status)
		} else {
			o.route.Received([]byte("{}"))
			o.route.Done()
		}
		names = append(names, o.name)
	}
	return strings.Join(names, ", ")
}

// overflow sends a request to a full line, and returns the outcome of the one that has to go.
func (c crowd) overflow(name, body string, header http.Header) string {
	c.send(name, body, header)
	return c.serve(1)
}

func (r rig) occupy(body string) *gateway.Route {
	route, err := r.route(body, nil)
	require.NoError(r.t, err)
	return route
}

var hi = completion("m", "hi")

func TestHigherPrioritiesGoFirstAndTenantsTakeTurns(t *testing.T) {
	c := start(t, oneAtATime+endpoints(queues(t, 10)...)).crowd()
	c.send("first", hi, nil)
	c.send("batch", hi, from("b", "batch"))
	for i := range 4 {
		c.send(fmt.Sprint("a", i), completion("m", strings.Repeat("x", 300*i+1)), from("a", ""))
	}
	c.send("b0", hi, from("b", "unknown"))
	c.send("b1", hi, http.Header{"X-Gateway-Inference-Fairness-Id": {"b"}})
	c.send("chat", hi, http.Header{"X-Gateway-Inference-Objective": {"chat"}})
	assert.Equal(t, "first, chat, a0, b0, a1, b1, a2, a3, batch", c.serve(9))
	assert.Equal(t, 8.0, c.metric("wait_seconds", "m"))
}

func TestTheServerIsPickedAfterTheWait(t *testing.T) {
	c := start(t, oneAtATime+endpoints(queues(t, 0, 9)...)).crowd()
	preferred, other := c.occupy(hi), c.occupy(hi)
	c.send("waits", hi, nil)
	other.Done()
	assert.Equal(t, other.Destinations[0], (<-c.outcomes).route.Destinations[0])
	preferred.Done()
}

func TestARequestThatCannotGoHoldsUpNoOtherOfItsTenant(t *testing.T) {
	a, b := newServer(t, load(0, 0), nil), newServer(t, strings.ReplaceAll(load(0, 0), `"m"`, `"other"`), nil)
	c := start(t, oneAtATime+endpoints(a, b)).crowd()
	onA, onB := c.occupy(hi), c.occupy(completion("other", "hi"))
	c.send("m", hi, nil)
	c.send("other", completion("other", "hi"), nil)
	onB.Done()
	assert.Equal(t, "other", c.serve(1))
	assert.Equal(t, "404", c.pick(completion("unknown", "hi"), nil))
	onA.Done()
	assert.Equal(t, "m", c.serve(1))
}

func TestAFullLineDropsTheNewestRequestOfWhoeverHasMostWaiting(t *testing.T) {
	c := start(t, oneAtATime+"max_waiting = 3"+endpoints(queues(t, 0)...)).crowd()
	running := c.occupy(hi)
	for _, name := range []string{"a0", "a1", "a2"} {
		c.send(name, hi, from("a", ""))
	}
	assert.Equal(t, "a3 429", c.overflow("a3", hi, from("a", "")))
	assert.Equal(t, "a2 429", c.overflow("b0", hi, from("b", "")))
	assert.Equal(t, "batch 429", c.overflow("batch", hi, from("c", "batch")))
	assert.Equal(t, "a1 429", c.overflow("chat", hi, from("a", "chat")))
	running.Done()
	assert.Equal(t, "chat, a0, b0", c.serve(3))
	assert.Equal(t, 4.0, c.metric("refusals_total", "saturated"))
}

func TestTheBytesThatWaitAreLimited(t *testing.T) {
	c := start(t, oneAtATime+"max_waiting_bytes = 2500"+endpoints(queues(t, 0)...)).crowd()
	running, large := c.occupy(hi), completion("m", strings.Repeat("x", 1100))
	for range 3 {
		c.send("small", hi, from("b", ""))
	}
	c.send("a0", large, from("a", ""))
	c.send("a1", large, from("a", ""))
	assert.Equal(t, "huge 429", c.overflow("huge", completion("m", strings.Repeat("x", 2500)), from("c", "chat")))
	assert.Equal(t, "a1 429", c.overflow("c0", large, from("c", "")))
	running.Done()
	assert.Equal(t, "small, a0, c0, small, small", c.serve(5))
}

func TestARefusalSaysWhyAndWhenToTryAgain(t *testing.T) {
	for _, c := range []struct {
		keys, metrics string
		status        int
		reason        string
	}{
		{"max_in_flight = 1", load(0, 0), 429, "rejected-saturated"},
		{"max_in_flight = 1\nwait = '10ms'", load(0, 0), 429, "rejected-ttl-expired"},
		{"", "down", 503, "rejected-no-endpoints"},
		{"wait = '10ms'", "down", 503, "rejected-no-endpoints"},
	} {
		r := start(t, c.keys+endpoints(newServer(t, c.metrics, nil)))
		_, _ = r.route(hi, nil)
		front := r.proxy()
		response, err := front.Client().Post(front.URL+"/v1/completions", "", strings.NewReader(hi))
		require.NoError(t, err)
		require.NoError(t, response.Body.Close())
		assert.Equal(t, []any{c.status, c.reason, "1"}, []any{response.StatusCode, response.Header.Get("X-Llm-D-Request-Dropped-Reason"), response.Header.Get("Retry-After")})
		assert.Zero(t, r.metric("requests_waiting"))
	}
}

func TestAClientThatLeavesGivesUpItsPlace(t *testing.T) {
	s := serving(t, answering(200, "good"))
	r := start(t, oneAtATime+endpoints(s))
	front, running := r.proxy(), r.occupy(hi)
	ctx, leave := context.WithCancel(t.Context())
	go call(ctx, front, "POST", "/v1/completions", hi, nil)
	r.awaitWaiting(1)
	leave()
	r.awaitWaiting(0)
	running.Done()
	assert.Empty(t, r.inFlight())
	assert.Zero(t, s.requests.Load())
}

// A source reports whatever the test sends it.
type source chan []*server

func (s source) Watch(ctx context.Context, report func([]discovery.Endpoint)) {
	for report(nil); ; {
		select {
		case <-ctx.Done():
			return
		case servers := <-s:
			var found []discovery.Endpoint
			for _, each := range servers {
				found = append(found, discovery.Endpoint{Address: each.address})
			}
			report(found)
		}
	}
}

func startEmpty(t *testing.T, keys, groupKeys string) (crowd, source) {
	pods := make(source)
	return startWith(t, func(berth.EndpointsConfig) (discovery.Source, error) { return pods, nil }, keys+"\n[[gateway.endpoints]]\nselector = 'app'\n"+groupKeys).crowd(), pods
}

func TestAPoolWithoutServersHoldsItsRequestsUntilOneComes(t *testing.T) {
	c, pods := startEmpty(t, "wait = '1h'\n"+quick, "")
	c.send("typo", completion("n", "hi"), nil)
	c.send("m", hi, nil)
	assert.Equal(t, 2.0, c.metric("requests_waiting", "other"))
	s := newServer(t, "down", nil)
	pods <- []*server{s}
	c.eventually(func() bool { return c.metric("endpoints", "unreachable") == 1 })
	assert.Empty(t, c.outcomes)
	s.metrics.Store(new(load(0, 0)))
	assert.ElementsMatch(t, []string{"typo 404", "m"}, strings.Split(c.serve(2), ", "))
	assert.Zero(t, c.metric("requests_waiting"))
	assert.Equal(t, 1.0, c.metric("time_to_first_token_seconds", "m"), "by then the name is known")

	pods <- nil
	c.eventually(func() bool { return len(c.Endpoints(berth.Page{})) == 0 })
	c.send("again", hi, nil)
	assert.Equal(t, 1.0, c.metric("requests_waiting", "m"), "the name is remembered")
	c.Drain()
	assert.Equal(t, "again 503", c.serve(1))
}

func TestAnEndpointThatLeavesAndReturnsKeepsItsCount(t *testing.T) {
	c, pods := startEmpty(t, oneAtATime, "models = ['m']")
	s := queues(t, 0)
	pods <- s
	running := c.occupy(hi)
	pods <- nil
	c.eventually(func() bool { return c.endpoint(s[0]).Cordoned })
	pods <- s
	c.eventually(func() bool { return !c.endpoint(s[0]).Cordoned })
	c.send("next", hi, nil)
	assert.Empty(t, c.outcomes)
	running.Done()
	next := <-c.outcomes
	pods <- nil
	c.eventually(func() bool { return c.endpoint(s[0]).Cordoned })
	next.route.Done()
	assert.Empty(t, c.Endpoints(berth.Page{}))
}

func TestARequestThatAFilterRefusesGoesWhenThePluginsChange(t *testing.T) {
	s := newServer(t, load(9, 0), nil)
	profile := func(filter string) string {
		return "wait = '1h'\n" + quick + endpoints(s) + "[profiles.gateway]\nfilters = [" + filter + "]"
	}
	c := start(t, profile("{ plugin = 'builtin:label-selector', config = { selector = { zone = 'b' } } }")).crowd()
	c.send("waits", hi, nil)
	assert.Empty(t, c.outcomes)
	config, err := berth.ParseConfig(strings.NewReader("[gateway]\n"+profile("")), "berth.toml")
	require.NoError(t, err)
	_, err = c.scheduler.Reconfigure(t.Context(), config)
	require.NoError(t, err)
	c.Reloaded(c.scheduler.Plugins())
	assert.Equal(t, "waits", c.serve(1))
}

func TestARetryWaitsForRoomAheadOfItsPriority(t *testing.T) {
	bad, good := newServer(t, load(10, 0.9), nil), newServer(t, load(0, 0), nil)
	r := start(t, oneAtATime+endpoints(bad, good))
	running, retried, c := r.occupy(hi), r.occupy(hi), r.crowd()
	c.send("takes the failed server's room", hi, from("a", ""))
	c.send("b", hi, from("b", ""))
	found := make(chan bool)
	go func() { found <- retried.Retry(t.Context(), retried.FaultOf(500, nil)) }()
	onFailed := <-c.outcomes
	r.awaitWaiting(2)
	running.Done()
	assert.True(t, <-found)
	assert.Equal(t, []string{bad.address, good.address}, []string{onFailed.route.Destinations[0], retried.Destinations[0]})
	retried.Done()
	assert.Equal(t, "b", c.serve(1))
}

func TestUnderRandomLoadNoServerPassesItsLimitAndNoneIdles(t *testing.T) {
	const limit, clients = 3, 40
	other := strings.ReplaceAll(load(0, 0), `"m"`, `"other"`)
	servers := append(queues(t, 0, 1, 2), newServer(t, other, nil))
	r := start(t, fmt.Sprintf("wait = '1h'\nmax_in_flight = %d\npriorities = { chat = 1 }\nscrape_every = '5ms'", limit)+endpoints(servers...))
	counts := map[string]*atomic.Int64{}
	for _, s := range servers {
		counts[s.address] = new(atomic.Int64)
	}
	var load sync.WaitGroup
	var hold sync.RWMutex // while it is locked, no request ends
	var served atomic.Int64
	seed := plugintest.Seed(t)
	for client := range uint64(clients) {
		load.Go(func() {
			random, model := rand.New(rand.NewPCG(client, seed)), []string{"m", "other"}[client%2]
			for served.Load() < 3000 {
				ctx, cancel := context.WithTimeout(t.Context(), []time.Duration{time.Hour, time.Hour, time.Duration(random.IntN(2000)) * time.Microsecond}[random.IntN(3)])
				header := from(fmt.Sprint(random.IntN(3)), []string{"", "chat"}[random.IntN(2)])
				route, err := r.Route(ctx, gateway.Request{Route: paths.Route{Kind: paths.Completions}, Header: header.Get, Body: []byte(completion(model, "hi"))})
				if cancel(); err != nil {
					assert.ErrorIs(t, err, context.DeadlineExceeded)
					continue
				}
				assert.LessOrEqual(t, counts[route.Destinations[0]].Add(1), int64(limit))
				hold.RLock()
				counts[route.Destinations[0]].Add(-1)
				served.Add(1)
				hold.RUnlock()
				route.Done()
			}
		})
	}
	for mark := int64(100); mark < 3000; mark += 300 {
		r.eventually(func() bool { return served.Load() > mark })
		hold.Lock()
		r.eventually(func() bool {
			return served.Load() >= 3000 || r.metric("requests_in_flight") == float64(limit*len(servers))
		})
		hold.Unlock()
	}
	load.Wait()
	assert.Empty(t, r.inFlight())
	assert.Zero(t, r.metric("requests_waiting"))
}
