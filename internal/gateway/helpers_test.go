package gateway_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/engine"
	"github.com/berth-scheduler/berth/internal/gateway"
	"github.com/berth-scheduler/berth/internal/gateway/proxy"
	"github.com/berth-scheduler/berth/internal/guard"
	"github.com/berth-scheduler/berth/internal/testkit/plugintest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// A server is a fake model server. The test sets its metrics, and a handler serves all other
// paths.
type server struct {
	*httptest.Server
	address string
	metrics atomic.Pointer[string]
}

func newServer(t testing.TB, metrics string, h http.Handler) *server {
	s := new(server)
	s.metrics.Store(&metrics)
	s.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if text := *s.metrics.Load(); r.URL.Path != "/metrics" || text == "" {
			h.ServeHTTP(w, r)
		} else if text == "down" {
			w.WriteHeader(http.StatusServiceUnavailable)
		} else {
			fmt.Fprintln(w, text)
		}
	}))
	s.address = s.Listener.Addr().String()
	t.Cleanup(s.Close)
	return s
}

func load(waiting int, usage float64) string {
	return fmt.Sprintf("vllm:num_requests_waiting{model_name=\"m\"} %d\nvllm:kv_cache_usage_perc{model_name=\"m\"} %g\n", waiting, usage)
}

func queues(t testing.TB, depths ...int) (servers []*server) {
	for _, depth := range depths {
		servers = append(servers, newServer(t, load(depth, 0), http.NotFoundHandler()))
	}
	return servers
}

func endpoints(servers ...*server) string {
	text := "\n[[gateway.endpoints]]\naddresses = ["
	for _, s := range servers {
		text += fmt.Sprintf("%q,", s.address)
	}
	return text + "]\n"
}

type rig struct {
	*gateway.Router
	t      testing.TB
	engine *engine.Engine
	access *guard.Access
	bodies *guard.Bodies
}

// start runs a router whose [gateway] table has these keys.
func start(t testing.TB, keys string, plugins ...string) rig {
	config, err := berth.ParseConfig(strings.NewReader("[gateway]\n"+keys), "berth.toml")
	require.NoError(t, err)
	config.PluginDir, config.CacheDir, config.Limits.Timeout = plugintest.Dir(t, plugins...), plugintest.CacheDir(), plugintest.Patience
	s, err := berth.New(t.Context(), config, berth.WithSeed(1))
	require.NoError(t, err)
	g, r := config.Gateway, rig{t: t, bodies: &guard.Bodies{Limit: config.Gateway.MaxBody, Timeout: config.Gateway.ReadTimeout}}
	r.access, err = guard.NewAccess(guard.Settings{Listen: "127.0.0.1:0", TokenFile: g.TokenFile, TLSCert: g.TLSCert, TLSKey: g.TLSKey})
	require.NoError(t, err)
	r.Router, err = gateway.New(g, nil, hclog.NewNullLogger())
	require.NoError(t, err)
	r.engine, err = s.Sibling()
	require.NoError(t, err)
	r.Start(r.engine)
	t.Cleanup(func() {
		assert.NoError(t, r.Close())
		assert.NoError(t, s.Close())
	})
	return r
}

func completion(model, prompt string) string {
	return fmt.Sprintf(`{"model": %q, "prompt": %q}`, model, prompt)
}

func (r rig) route(body string, header http.Header) (*gateway.Route, error) {
	return r.Route(r.t.Context(), gateway.Request{Path: "/v1/completions", Header: header.Get, Body: []byte(body)})
}

// pick routes a request and releases it at once. It returns the chosen address, or the HTTP
// status if the request is refused.
func (r rig) pick(body string, header http.Header) string {
	route, err := r.route(body, header)
	if err != nil {
		return fmt.Sprint(gateway.StatusOf(err))
	}
	defer route.Done()
	return route.Destinations[0]
}

func (r rig) inFlight() map[string]int {
	counts := map[string]int{}
	for _, e := range r.Endpoints(berth.Page{}) {
		if e.Members > 0 {
			counts[e.ID] = e.Members
		}
	}
	return counts
}

func (r rig) endpoint(s *server) engine.CandidateState {
	state, _ := r.engine.Candidate(s.address)
	return state
}

func (r rig) eventually(condition func() bool) {
	r.t.Helper()
	require.Eventually(r.t, condition, time.Minute, time.Millisecond)
}

func (r rig) becomesIdle() {
	r.t.Helper()
	r.eventually(func() bool { return len(r.inFlight()) == 0 })
}

func (r rig) proxy() *httptest.Server {
	p := proxy.New(r.Router, r.access, r.bodies, func(int) {})
	s := httptest.NewServer(p)
	r.t.Cleanup(func() {
		s.Close()
		p.Close()
	})
	return s
}

// post returns the status 0 if the response was missing or incomplete.
func post(s *httptest.Server, path, body string, header http.Header) (status int, text string) {
	request, _ := http.NewRequest(http.MethodPost, s.URL+path, strings.NewReader(body))
	if header != nil {
		request.Header = header
	}
	response, err := s.Client().Do(request)
	if err != nil {
		return 0, err.Error()
	}
	defer response.Body.Close()
	data, err := io.ReadAll(response.Body)
	if err != nil {
		return 0, err.Error()
	}
	return response.StatusCode, string(data)
}
