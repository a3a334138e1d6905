package gateway_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/engine"
	"github.com/berth-scheduler/berth/internal/gateway"
	"github.com/berth-scheduler/berth/internal/gateway/paths"
	"github.com/berth-scheduler/berth/internal/gateway/proxy"
	"github.com/berth-scheduler/berth/internal/guard"
	"github.com/berth-scheduler/berth/internal/testkit/plugintest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// A server is a fake model server. The test sets its metrics and its list of models, and a handler serves all other paths.
type server struct {
	*httptest.Server
	address string
	// The metrics may be "down" for a 503 on both pages, "broken" for a 500, or "slow". With "", the handler serves both pages.
	metrics atomic.Pointer[string]
	models  atomic.Pointer[string] // nil for a 404
	// requests counts those that are for neither page.
	requests atomic.Int64
}

func newServer(t testing.TB, metrics string, h http.Handler) *server {
	s := new(server)
	s.metrics.Store(&metrics)
	s.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		text, isMetrics, isModels := *s.metrics.Load(), r.URL.Path == "/metrics", r.URL.Path == "/v1/models"
		switch {
		case !isMetrics && !isModels:
			s.requests.Add(1)
			h.ServeHTTP(w, r)
		case text == "":
			h.ServeHTTP(w, r)
		case text == "down":
			w.WriteHeader(http.StatusServiceUnavailable)
		case text == "broken":
			w.WriteHeader(http.StatusInternalServerError)
		case text == "slow":
			<-r.Context().Done()
		case isMetrics:
			fmt.Fprintln(w, text)
		case s.models.Load() == nil:
			http.NotFound(w, r)
		default:
			fmt.Fprintf(w, `{"object": "list", "data": [%s]}`, *s.models.Load())
		}
	}))
	s.address = s.Listener.Addr().String()
	t.Cleanup(s.Close)
	return s
}

func (s *server) listing(entries string) *server {
	s.models.Store(&entries)
	return s
}

// serving returns an idle server of the model m.
func serving(t testing.TB, h http.HandlerFunc) *server {
	return newServer(t, load(0, 0), http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body) // a server notices that a client has left only after it has read the body
		r.Body = io.NopCloser(bytes.NewReader(body))
		h(w, r)
	}))
}

func answering(status int, text string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(status)
		fmt.Fprint(w, text)
	}
}

func flush(w http.ResponseWriter, text string) {
	fmt.Fprint(w, text)
	_ = http.NewResponseController(w).Flush()
}

// logged collects a log that several goroutines write.
type logged struct {
	sync.Mutex
	text strings.Builder
}

func (l *logged) Write(p []byte) (int, error) {
	l.Lock()
	defer l.Unlock()
	return l.text.Write(p)
}

func (l *logged) count(words string) int {
	l.Lock()
	defer l.Unlock()
	return strings.Count(l.text.String(), words)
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
	t         testing.TB
	engine    *engine.Engine
	access    *guard.Access
	bodies    *guard.Bodies
	config    *berth.GatewayConfig
	log       *logged
	scheduler *berth.Scheduler
}

// start runs a router whose [gateway] table has these keys.
func start(t testing.TB, keys string, plugins ...string) rig {
	return startWith(t, nil, keys, plugins...)
}

func startWith(t testing.TB, pods gateway.Pods, keys string, plugins ...string) rig {
	config, err := berth.ParseConfig(strings.NewReader("[gateway]\n"+keys), "berth.toml")
	require.NoError(t, err)
	config.PluginDir, config.CacheDir, config.Limits.Timeout = plugintest.Dir(t, plugins...), plugintest.CacheDir(), plugintest.Patience
	s, err := berth.New(t.Context(), config, berth.WithSeed(1))
	require.NoError(t, err)
	g, r := config.Gateway, rig{t: t, config: config.Gateway, log: new(logged), scheduler: s, bodies: &guard.Bodies{Limit: config.Gateway.MaxBody, Timeout: config.Gateway.ReadTimeout}}
	r.access, err = guard.NewAccess(guard.Settings{Listen: "127.0.0.1:0", TokenFile: g.TokenFile, TLSCert: g.TLSCert, TLSKey: g.TLSKey})
	require.NoError(t, err)
	r.Router, err = gateway.New(g, pods, hclog.New(&hclog.LoggerOptions{Output: r.log}))
	require.NoError(t, err)
	r.engine, err = s.Sibling()
	require.NoError(t, err)
	require.NoError(t, r.Start(r.engine, s.Plugins()))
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
	return r.Route(r.t.Context(), gateway.Request{Route: paths.Route{Kind: paths.Completions}, Header: header.Get, Body: []byte(body)})
}

// pick routes a request and releases it at once. It returns the chosen address, or the HTTP
// status if the request is refused.
func (r rig) pick(body string, header http.Header) string {
	route, err := r.route(body, header)
	if err != nil {
		return fmt.Sprint(gateway.RefusalOf(err).Status)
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
	all := r.Endpoints(berth.Page{})
	return all[slices.IndexFunc(all, func(e engine.CandidateState) bool { return e.ID == s.address })]
}

// metric adds up the series of a metric that have all of some label values. A histogram gives its count.
func (r rig) metric(name string, values ...string) (sum float64) {
	registry := prometheus.NewPedanticRegistry()
	registry.MustRegister(r.Collectors()...)
	families, err := registry.Gather()
	require.NoError(r.t, err)
	for _, family := range families {
		for _, m := range family.GetMetric() {
			lacks := func(value string) bool {
				return !slices.ContainsFunc(m.GetLabel(), func(l *dto.LabelPair) bool { return l.GetValue() == value })
			}
			if family.GetName() == "berth_gateway_"+name && !slices.ContainsFunc(values, lacks) {
				sum += m.GetCounter().GetValue() + m.GetGauge().GetValue() + float64(m.GetHistogram().GetSampleCount())
			}
		}
	}
	return sum
}

func (r rig) awaitWaiting(requests int) {
	r.t.Helper()
	r.eventually(func() bool { return r.metric("requests_waiting") == float64(requests) })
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
	p := proxy.New(r.config, r.Router, r.access, r.bodies, func(int) {})
	s := httptest.NewServer(p)
	r.t.Cleanup(func() {
		s.Close()
		p.Close()
	})
	return s
}

// post returns the status 0 if the response was missing or incomplete.
func post(s *httptest.Server, path, body string, header http.Header) (status int, text string) {
	return call(context.Background(), s, http.MethodPost, path, body, header)
}

func get(s *httptest.Server, path string) (status int, text string) {
	return call(context.Background(), s, http.MethodGet, path, "", nil)
}

// ask sends a short completion for the model m.
func ask(s *httptest.Server) (status int, text string) {
	return post(s, "/v1/completions", completion("m", "hi"), nil)
}

func call(ctx context.Context, s *httptest.Server, method, path, body string, header http.Header) (status int, text string) {
	request, _ := http.NewRequestWithContext(ctx, method, s.URL+path, strings.NewReader(body))
	if header != nil {
		request.Header = header.Clone()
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
