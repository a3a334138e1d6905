package gateway_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const takenOut = "keeps failing, and is taken out"

func drop(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }

func hang(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }

// secondChoice returns a good server whose metrics make the profile prefer any other.
func secondChoice(t *testing.T) *server { return newServer(t, load(10, 0.9), answering(200, "good")) }

func TestAServerThatFailsIsHiddenFromClientsTakenOutAndLogged(t *testing.T) {
	for name, fail := range map[string]http.HandlerFunc{
		"500": answering(500, "bad"), "503": answering(503, ""), "429": answering(429, "bad"), "drops": drop, "hangs": hang,
		"drops after its headers": func(w http.ResponseWriter, r *http.Request) { flush(w, ""); drop(w, r) },
		"hangs after its headers": func(w http.ResponseWriter, r *http.Request) { flush(w, ""); hang(w, r) },
		"streams an error":        answering(200, `data: {"error": {"message": "the engine is dead"}}`),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			bad, timeout := serving(t, fail), map[bool]string{true: "500ms", false: "1h"}[strings.HasPrefix(name, "hangs")]
			r := start(t, fmt.Sprintf("take_out_for = '1h'\nfirst_byte_timeout = %q", timeout)+endpoints(bad, secondChoice(t)))
			front := r.proxy()
			for range 20 {
				status, text := ask(front)
				require.Equal(t, "200 good", fmt.Sprint(status, " ", text))
			}
			assert.EqualValues(t, 5, bad.requests.Load())
			assert.Equal(t, []int{5, 1}, []int{r.log.count("a request failed on an endpoint"), r.log.count(takenOut)})
			assert.Equal(t, []float64{5, 5, 1}, []float64{r.metric("errors_total", "m", bad.address), r.metric("retries_total", "m", bad.address), r.metric("endpoints", "taken_out")})
			assert.True(t, r.endpoint(bad).Cordoned)
			r.becomesIdle()
		})
	}
}

func TestAServerThatBreaksOffItsAnswersIsTakenOut(t *testing.T) {
	for name, then := range map[string]http.HandlerFunc{"dropped": drop, "timeout": hang} {
		bad := serving(t, func(w http.ResponseWriter, r *http.Request) { flush(w, "data: {}\n\n"); then(w, r) })
		r := start(t, "take_out_for = '1h'\nfirst_byte_timeout = '1h'\nidle_timeout = '200ms'"+endpoints(bad, secondChoice(t)))
		front, statuses := r.proxy(), []int{}
		for range 7 {
			status, _ := ask(front)
			statuses = append(statuses, status)
		}
		assert.Equal(t, []int{0, 0, 0, 0, 0, 200, 200}, statuses, "the client sees that the answer is not whole")
		assert.Equal(t, 5.0, r.metric("errors_total", name))
	}
}

func TestAServerThatIsTakenOutIsTriedWithOneRequestAtATimeAndComesBack(t *testing.T) {
	var healed atomic.Bool
	finish := make(chan struct{})
	bad := serving(t, func(w http.ResponseWriter, _ *http.Request) {
		if !healed.Load() {
			w.WriteHeader(http.StatusInternalServerError)
			return
		}
		<-finish
		fmt.Fprint(w, "healed")
	})
	r := start(t, "take_out_for = '10ms'"+endpoints(bad, secondChoice(t)))
	front := r.proxy()
	r.eventually(func() bool {
		status, _ := ask(front)
		return assert.Equal(t, 200, status) && r.log.count(takenOut) == 5
	})
	for _, pause := range []string{"10ms", "20ms", "40ms"} {
		assert.Equal(t, 1, r.log.count("for="+pause))
	}
	assert.Equal(t, 2, r.log.count("for=60ms"))

	healed.Store(true)
	r.eventually(func() bool { return !r.endpoint(bad).Cordoned })
	var trial sync.WaitGroup
	trial.Go(func() { ask(front) })
	r.eventually(func() bool { return r.inFlight()[bad.address] == 1 })
	_, text := ask(front)
	assert.Equal(t, "good", text)
	close(finish)
	trial.Wait()
	_, text = ask(front)
	assert.Equal(t, "healed", text)
	assert.Equal(t, 1, r.log.count("an endpoint serves again"))
}

func TestAServerThatFailsFastIsTakenOutBeforeASlowRetryEnds(t *testing.T) {
	bad := serving(t, answering(500, ""))
	r := start(t, "take_out_for = '1h'"+endpoints(bad, newServer(t, load(100, 0.9), serving(t, hang).Config.Handler)))
	front := r.proxy()
	ctx, leave := context.WithCancel(t.Context())
	var clients sync.WaitGroup
	for range 5 {
		clients.Go(func() { call(ctx, front, "POST", "/v1/completions", completion("m", "hi"), nil) })
	}
	r.eventually(func() bool { return r.endpoint(bad).Cordoned })
	leave()
	clients.Wait()
}

func TestTheOneGoodServerIsFoundAmongManyThatFail(t *testing.T) {
	servers := []*server{secondChoice(t)}
	for range 5 {
		servers = append(servers, serving(t, answering(500, "")))
	}
	r := start(t, "take_out_for = '1h'"+endpoints(servers...))
	front, failed := r.proxy(), 0
	for range 60 {
		if status, _ := ask(front); status != 200 {
			failed++
		}
	}
	assert.LessOrEqual(t, failed, 2, "only until each server has failed once")
	assert.Equal(t, 5, r.log.count(takenOut))
}

func TestAClientsOwnBadRequestsCountAgainstNoServer(t *testing.T) {
	for _, status := range []int{400, 404, 422, 500, 501} {
		judge := func(w http.ResponseWriter, r *http.Request) {
			if body, _ := io.ReadAll(r.Body); strings.Contains(string(body), "bad") {
				answering(status, "your fault")(w, r)
			}
		}
		servers := []*server{serving(t, judge), serving(t, judge), serving(t, judge), serving(t, judge)}
		r := start(t, endpoints(servers...))
		front, sent := r.proxy(), int64(0)
		for i := range 100 {
			if i%20 == 0 {
				ask(front)
			}
			got, text := post(front, "/v1/completions", completion("m", "bad"), nil)
			require.Equal(t, fmt.Sprint(status, "your fault"), fmt.Sprint(got, text))
		}
		for _, s := range servers {
			sent += s.requests.Load()
		}
		assert.Zero(t, r.log.count(takenOut), status)
		assert.Equal(t, status != 500, sent == 105, "only an error that may be the server's is tried elsewhere")
	}
}

func TestRetriesThatFailAreLimitedAndTheLastServersStay(t *testing.T) {
	a, b, c := serving(t, answering(500, "bad")), serving(t, answering(500, "bad")), serving(t, answering(500, "bad"))
	r := start(t, endpoints(a, b, c))
	front, began := r.proxy(), time.Now()
	for range 200 {
		status, text := ask(front)
		require.Equal(t, "500bad", fmt.Sprint(status, text))
	}
	retries := float64(a.requests.Load()+b.requests.Load()+c.requests.Load()) - 200
	assert.InDelta(t, 20, retries, 1+5*time.Since(began).Seconds(), "20 at once, and 5 a second")
	assert.Equal(t, 3.0, r.metric("endpoints", "ready"))
}

func TestTheLastServerOfAModelGetsRequestsEvenIfItIsTakenOut(t *testing.T) {
	only := serving(t, func(w http.ResponseWriter, r *http.Request) { flush(w, "data"); drop(w, r) })
	r := start(t, "take_out_for = '1h'"+endpoints(only, newServer(t, strings.ReplaceAll(load(0, 0), `"m"`, `"other"`), nil)))
	front := r.proxy()
	for range 10 {
		ask(front)
	}
	assert.GreaterOrEqual(t, only.requests.Load(), int64(10))
	assert.Positive(t, r.log.count(takenOut))
	assert.False(t, r.endpoint(only).Cordoned)
}

func TestWithoutRetriesARequestThatReachedAServerIsNotSentAgain(t *testing.T) {
	bad, good := serving(t, answering(500, "bad")), secondChoice(t)
	front, statuses := start(t, "retries = 0\ntake_out_for = '1h'"+endpoints(bad, good)).proxy(), []int{}
	for range 6 {
		status, _ := ask(front)
		statuses = append(statuses, status)
	}
	assert.Equal(t, []int{500, 500, 500, 500, 500, 200}, statuses)
}

func TestClientsThatGiveUpShowAHangButNotIfAllServersAreSlow(t *testing.T) {
	for name, c := range map[string]struct {
		other   http.HandlerFunc
		takeOut int
	}{"one hangs": {answering(200, "good"), 1}, "all are slow": {hang, 0}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			hung, other := serving(t, hang), serving(t, c.other)
			r := start(t, endpoints(hung, other))
			front := r.proxy()
			ctx, leave := context.WithCancel(t.Context())
			var clients sync.WaitGroup
			for sent := int64(1); r.inFlight()[hung.address] < 5 || other.requests.Load() == 0; sent++ {
				other.metrics.Store(new(load(int(sent), 0))) // so that the hung server keeps being picked
				clients.Go(func() { call(ctx, front, "POST", "/v1/completions", completion("m", "hi"), nil) })
				r.eventually(func() bool { return hung.requests.Load()+other.requests.Load() == sent })
			}
			time.Sleep(1100 * time.Millisecond)
			leave()
			clients.Wait()
			r.becomesIdle()
			r.eventually(func() bool { return r.log.count(takenOut) == c.takeOut })
			assert.Equal(t, c.takeOut == 0, r.metric("errors_total") == 0)
		})
	}
}

func TestAConnectionThatTheServerHasClosedIsNoFailure(t *testing.T) {
	var used sync.Map
	s := serving(t, func(w http.ResponseWriter, r *http.Request) {
		if _, again := used.LoadOrStore(r.RemoteAddr, true); again {
			drop(w, r)
		}
		fmt.Fprint(w, "good")
	})
	r := start(t, endpoints(s))
	front := r.proxy()
	for range 100 {
		status, _ := ask(front)
		require.Equal(t, 200, status)
	}
	assert.Greater(t, s.requests.Load(), int64(100))
	assert.Zero(t, r.metric("errors_total"))
}

func TestASilentServerGivesA504(t *testing.T) {
	status, text := ask(start(t, "idle_timeout = '10ms'"+endpoints(serving(t, hang))).proxy())
	assert.Equal(t, 504, status)
	assert.Contains(t, text, "first_byte_timeout")
}

func TestAClientThatStopsReadingIsCutOffAndIsNoFaultOfTheServers(t *testing.T) {
	endless := serving(t, func(w http.ResponseWriter, r *http.Request) {
		for r.Context().Err() == nil {
			flush(w, strings.Repeat("data ", 10_000))
		}
	})
	r := start(t, "idle_timeout = '500ms'\nfirst_byte_timeout = '1h'"+endpoints(endless))
	conn, err := net.Dial("tcp", r.proxy().Listener.Addr().String())
	require.NoError(t, err)
	defer conn.Close()
	body := completion("m", "hi")
	fmt.Fprintf(conn, "POST /v1/completions HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n%s", len(body), body)
	line, err := bufio.NewReader(conn).ReadString('\n')
	require.NoError(t, err)
	assert.Contains(t, line, "200")
	r.becomesIdle()
	assert.Zero(t, r.metric("errors_total"))
}

func TestAPoolWhoseMetricsFailStillServes(t *testing.T) {
	for _, fault := range []string{"slow", "broken"} {
		t.Run(fault, func(t *testing.T) {
			t.Parallel()
			a, b := newServer(t, fault, answering(200, "a")), newServer(t, fault, answering(200, "b"))
			r := start(t, quick+endpoints(a, b))
			front := r.proxy()
			status, _ := ask(front)
			assert.Equal(t, 200, status)

			b.metrics.Store(new(load(10, 0.9)))
			r.eventually(func() bool { return r.endpoint(a).Cordoned })
			_, text := ask(front)
			assert.Equal(t, "b", text, "a server that answers nothing is only the last resort")
		})
	}
}

func TestAServerThatListsItsModelsStaysWithoutMetrics(t *testing.T) {
	busy := newServer(t, "", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		answering(map[bool]int{true: 503, false: 200}[r.URL.Path == "/metrics"], `{"data": [{"id": "m"}]}`)(w, r)
	}))
	r := start(t, endpoints(busy, secondChoice(t)))
	assert.Contains(t, r.destinations("m"), busy.address)
	assert.False(t, r.endpoint(busy).Cordoned)
}
