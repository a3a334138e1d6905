package gateway_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-scheduler/berth/internal/gateway"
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
		"sends a web page":        answering(200, "<html>"), "sends an error as an answer": answering(200, `{"error": "no model"}`),
		"cuts its answer short": func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Content-Length", "100")
			flush(w, `{"id"`)
			drop(w, r)
		},
		"streams an error": answering(200, `data: {"error": {"message": "the engine is dead"}}`),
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
	for _, c := range []struct {
		cause  string
		then   http.HandlerFunc
		status int // 0 if the client sees that the answer is not whole
	}{
		{"dropped", drop, 0}, {"timeout", hang, 0},
		{"status", func(w http.ResponseWriter, _ *http.Request) {
			flush(w, "data: {\"text\": \""+strings.Repeat("x", 600)+"\"}\n\n")
			flush(w, `data: {"error": {"code": 500}}`)
		}, 200},
	} {
		bad := serving(t, func(w http.ResponseWriter, r *http.Request) { flush(w, "data: {}\n\n"); c.then(w, r) })
		r := start(t, "take_out_for = '1h'\nfirst_byte_timeout = '1h'\nidle_timeout = '200ms'"+endpoints(bad, secondChoice(t)))
		front := r.proxy()
		for range 10 {
			status, text := ask(front)
			assert.True(t, text == "good" || status == c.status, "%s: %d", c.cause, status)
			r.becomesIdle()
		}
		assert.Equal(t, []float64{5, 5, 1}, []float64{float64(bad.requests.Load()), r.metric("errors_total", c.cause), r.metric("endpoints", "taken_out")}, c.cause)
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
		assert.Equal(t, status == 500, sent > 125, "only an error that is likely the server's is tried elsewhere")
		assert.True(t, sent == 105 || status != 400 && status != 422)
	}
}

func TestAServerThatRefusesWhatOthersServeIsTakenOut(t *testing.T) {
	for _, status := range []int{401, 403, 404, 501} {
		r := start(t, "take_out_for = '1h'"+endpoints(serving(t, answering(status, "")), secondChoice(t)))
		front, statuses := r.proxy(), []int{}
		for range 3 {
			ask(front)
		}
		served, err := r.Route(t.Context(), gateway.Request{Header: http.Header{}.Get, Subset: []string{r.config.Endpoints[0].Addresses[1]}})
		require.NoError(t, err)
		served.Received(nil)
		served.Done()
		for range 6 {
			got, _ := ask(front)
			statuses = append(statuses, got)
		}
		assert.Equal(t, slices.Repeat([]int{200}, 6), statuses, status)
		assert.Equal(t, 1, r.log.count(takenOut), status)
	}
}

func TestAScrapeThatFailsIsLoggedOnce(t *testing.T) {
	s := newServer(t, "llamacpp:requests_deferred 0", nil)
	r := start(t, quick+endpoints(s))
	s.metrics.Store(new(load(0, 0)))
	r.eventually(func() bool { return r.log.count("answers again") == 1 })
	assert.Equal(t, 1, r.log.count("check engine"))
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
	assert.InDelta(t, 20, retries, 2+5*time.Since(began).Seconds(), "20 at once, and 5 a second")
	assert.Equal(t, 3.0, r.metric("endpoints", "ready"))
}

func TestTheLastServerOfAModelGetsRequestsEvenIfItIsTakenOut(t *testing.T) {
	bad, good := serving(t, answering(500, "bad")), secondChoice(t)
	r := start(t, quick+"take_out_for = '1h'"+endpoints(bad, good, newServer(t, strings.ReplaceAll(load(0, 0), `"m"`, `"other"`), nil)))
	front := r.proxy()
	r.eventually(func() bool { ask(front); return r.endpoint(bad).Cordoned })
	good.Close()
	r.eventually(func() bool { return !r.endpoint(bad).Cordoned })
	_, text := ask(front)
	assert.Equal(t, "bad", text)
}

func TestWithoutRetriesARequestThatReachedAServerIsNotSentAgain(t *testing.T) {
	r := start(t, "retries = 0\ntake_out_for = '1h'"+endpoints(serving(t, answering(500, "bad")), secondChoice(t)))
	front, statuses := r.proxy(), []int{}
	for range 9 {
		status, _ := ask(front)
		statuses = append(statuses, status)
		r.becomesIdle()
	}
	assert.Equal(t, []int{500, 500, 500, 200, 500, 200, 500, 200, 200}, statuses)
}

func TestOneClientsBadRequestsDoNotCostAnotherItsRetries(t *testing.T) {
	var broken atomic.Bool
	judge := func(w http.ResponseWriter, r *http.Request) {
		if body, _ := io.ReadAll(r.Body); strings.Contains(string(body), "bad") {
			w.WriteHeader(http.StatusInternalServerError)
		}
	}
	breaks := serving(t, func(w http.ResponseWriter, r *http.Request) {
		if judge(w, r); broken.Load() {
			drop(w, r)
		}
	})
	r := start(t, "take_out_for = '1h'"+endpoints(breaks, serving(t, judge), serving(t, judge)))
	front := r.proxy()
	for range 100 {
		post(front, "/v1/completions", completion("m", "bad"), nil)
	}
	for range 30 {
		ask(front)
	}
	broken.Store(true)
	r.eventually(func() bool {
		post(front, "/v1/completions", completion("m", "bad"), nil)
		status, _ := ask(front)
		return assert.Equal(t, 200, status) && r.endpoint(breaks).Cordoned
	})
}

func TestARequestThatIsMerelyLongIsNeitherRetriedNorHeldAgainstItsServer(t *testing.T) {
	busy, other := serving(t, func(w http.ResponseWriter, r *http.Request) {
		if body, _ := io.ReadAll(r.Body); strings.Contains(string(body), "long") {
			hang(w, r)
		}
	}), newServer(t, load(100, 0.9), answering(200, "good"))
	r := start(t, "first_byte_timeout = '1s'"+endpoints(busy, other))
	front := r.proxy()
	var clients sync.WaitGroup
	for range 6 {
		clients.Go(func() {
			status, _ := post(front, "/v1/completions", completion("m", "long"), nil)
			assert.Equal(t, 504, status)
		})
	}
	r.eventually(func() bool { return busy.requests.Load() == 6 })
	ask(front)
	clients.Wait()
	assert.Zero(t, other.requests.Load())
	assert.Zero(t, r.log.count(takenOut))
}

// giveUpOn routes requests, and ends those on some servers without an answer, as clients do that lose patience.
func (r rig) giveUpOn(requests int, hung ...*server) {
	var abandoned []*gateway.Route
	for range requests {
		route := r.occupy(hi)
		route.Responded(http.StatusOK) // the headers alone are no answer
		if slices.ContainsFunc(hung, func(s *server) bool { return s.address == route.Destinations[0] }) {
			abandoned = append(abandoned, route)
		} else {
			route.Received([]byte("good"))
			route.Done()
		}
	}
	time.Sleep(time.Second)
	for _, route := range abandoned {
		route.Done()
	}
}

func TestClientsThatGiveUpShowAHangButNotIfAllServersAreSlow(t *testing.T) {
	for hung, want := range map[int]int{1: 1, 3: 0} {
		t.Run(fmt.Sprint(hung, " of 3 hang"), func(t *testing.T) {
			t.Parallel()
			s := queues(t, 0, 3, 3)
			r := start(t, "take_out_for = '1h'"+endpoints(s...))
			for range 3 {
				r.giveUpOn(18, s[:hung]...)
			}
			assert.Equal(t, want, r.log.count(takenOut))
			assert.Zero(t, r.metric("errors_total"))
		})
	}
}

func TestManyClientsThatCancelAtOnceTakeNoServerOut(t *testing.T) {
	t.Parallel()
	s := queues(t, 0, 9)
	r := start(t, endpoints(s...))
	r.giveUpOn(9, s[0])
	r.giveUpOn(9)
	assert.Zero(t, r.log.count(takenOut))
	assert.Equal(t, s[0].address, r.pick(hi, nil))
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

func TestAChangeToAStoredConversationIsNeverSentTwice(t *testing.T) {
	s := serving(t, func(w http.ResponseWriter, r *http.Request) {
		if strings.HasSuffix(r.URL.Path, "/items") {
			drop(w, r)
		}
		fmt.Fprint(w, `{"id": "conv_1"}`)
	})
	front := start(t, endpoints(s, secondChoice(t))).proxy()
	post(front, "/v1/conversations", "{}", nil)
	status, _ := post(front, "/v1/conversations/conv_1/items", "{}", nil)
	assert.Equal(t, []int{502, 2}, []int{status, int(s.requests.Load())})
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
