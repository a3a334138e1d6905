package e2e_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	health "google.golang.org/grpc/health/grpc_health_v1"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/engine"
	"github.com/berth-scheduler/berth/internal/testkit/loopback"
	"github.com/berth-scheduler/berth/internal/testkit/plugintest"
)

func TestTheInferenceExample(t *testing.T) {
	dir := t.TempDir()
	build := exec.Command("go", "build", "-o", filepath.Join(dir, "example"), "../examples/inference")
	output, err := build.CombinedOutput()
	require.NoError(t, err, string(output))
	text, err := os.ReadFile("../examples/inference/berth.toml")
	require.NoError(t, err)
	moved := regexp.MustCompile(`127\.0\.0\.1:\d+`).ReplaceAllStringFunc(string(text), func(string) string { return loopback.FreeAddress(t) })
	moved = strings.Replace(moved, "../..", plugintest.Root(), 1) + "[server]\nlisten = '" + loopback.FreeAddress(t) + "'\n"
	config, err := berth.ReadConfig(write(t, dir, "berth.toml", []byte(moved)))
	require.NoError(t, err)

	cmd := command("-c", filepath.Join(dir, "berth.toml"))
	cmd.Path = filepath.Join(dir, "example")
	d := launch(t, dir, cmd)
	d.url = "http://" + config.Server.Listen
	d.eventually(func() bool { return strings.Contains(d.logged(), "key=server.listen") })
	front := &daemon{t: t, url: "http://" + config.Gateway.Listen, client: d.client, header: http.Header{}}
	ask := func() string {
		return front.try("POST /v1/completions", `{"model": "simulated", "prompt": "`+strings.Repeat("private ", 80)+`"}`).body
	}
	assert.Contains(t, ask(), "had 0 of 10 blocks cached")
	assert.Contains(t, ask(), "had 10 of 10 blocks cached")
	assert.Len(t, all[engine.CandidateState](d, "/v1/endpoints"), 3)
	assert.Empty(t, all[engine.CandidateState](d, "/v1/candidates"))
	assert.Equal(t, 3.0, d.metric(`berth_gateway_endpoints{state="ready"}`))
	assert.Zero(t, d.metric(`berth_store_writes_total{result="ok"}`))

	write(t, dir, "berth.toml", []byte(strings.Replace(moved, "[profiles.gateway]", "[profiles.gateway]\nfilters = [{ plugin = 'label-selector', config = { selector = { zone = 'b' } } }]", 1)))
	d.ok("POST /v1/reload", "")
	assert.Contains(t, ask(), "3 zone is not b")

	conn, err := grpc.NewClient(config.Gateway.ExtProc, grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy())
	require.NoError(t, err)
	checked, err := health.NewHealthClient(conn).Check(t.Context(), &health.HealthCheckRequest{Service: "readiness"})
	require.NoError(t, err)
	require.NoError(t, conn.Close())
	assert.Equal(t, health.HealthCheckResponse_SERVING, checked.GetStatus())
	assert.Zero(t, d.stop(syscall.SIGTERM))
	assert.NotContains(t, d.logged(), "private")
}

func TestTheGatewayFollowsAServersKeyFileAndRefusesWaitingRequestsWhenItStops(t *testing.T) {
	var up atomic.Bool
	up.Store(true)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !up.Load() {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
		fmt.Fprint(w, r.Header.Get("Authorization"))
	}))
	defer server.Close()
	dir, api, proxy := t.TempDir(), loopback.FreeAddress(t), loopback.FreeAddress(t)
	write(t, dir, "key", []byte("first\n"))
	config := write(t, dir, "berth.toml", fmt.Appendf(nil, `
		server = { listen = %q }
		gateway = { listen = %q, wait = "1h", endpoints = [{ addresses = [%q], api_key_file = "key" }] }`, api, proxy, server.Listener.Addr()))
	d := launch(t, dir, command("serve", "-c", config))
	d.url = "http://" + api
	d.eventually(func() bool { return strings.Contains(d.logged(), "key=server.listen") })
	front := &daemon{t: t, url: "http://" + proxy, client: d.client, header: http.Header{}}
	const body = `{"model": "m", "prompt": "hi"}`
	assert.Equal(t, "Bearer first", front.try("POST /v1/completions", body).body)
	write(t, dir, "key", []byte("second\n"))
	d.eventually(func() bool { return front.try("POST /v1/completions", body).body == "Bearer second" })

	up.Store(false)
	d.eventually(func() bool { return d.metric(`berth_gateway_endpoints{state="unreachable"}`) == 1 })
	refusal := make(chan string)
	go func() { refusal <- front.try("POST /v1/completions", body).body }()
	d.eventually(func() bool { return d.metric(`berth_gateway_requests_waiting{model="other"}`) == 1 })
	assert.Zero(t, d.stop(syscall.SIGTERM))
	assert.Contains(t, <-refusal, "the gateway is stopping")
}

func TestTheExampleForEnvoyFitsItsAPI(t *testing.T) {
	check := exec.Command("go", "run", ".", filepath.Join(plugintest.Root(), "examples", "inference", "envoy.yaml"))
	check.Dir = filepath.Join("testdata", "envoy")
	r := finish(t, check, "")
	assert.Equal(t, "valid\n", r.stdout, r.stderr)
}

// These are refused before anything is bound or reached.
func TestBadGatewaySettingsAreRefused(t *testing.T) {
	const one = "\n[[gateway.endpoints]]\naddresses = ['127.0.0.1:1']\n"
	for settings, want := range map[string]string{
		"":                               "there are no endpoints",
		"listen = ':7080'" + one:         "other machines can reach",
		"ext_proc = ':9002'" + one:       "other machines can reach",
		"profile = 'mine'" + one:         "gateway.profile: there is no such profile",
		"prefill_profile = 'mine'" + one: "gateway.prefill_profile: there is no such profile",
		"prefill_profile = 'prefill'" + one + "labels = { 'llm-d.ai/role' = 'prefil' }": `llm-d.ai/role is "prefil"`,
		"retries = -1" + one:                                        "retries is -1",
		"wait = 60" + one:                                           "gateway.wait: found 60; want a duration",
		"max_in_flight = 0" + one:                                   "want a whole number above 0",
		one + "api_key_file = 'missing'":                            "api_key_file: ",
		"body_mode = 'streamed'" + one:                              "body_mode is",
		one + "engine = 'tgi'":                                      `endpoints[0]: engine is "tgi"`,
		one + "dns = 'localhost:1'":                                 "want one of addresses, dns and selector",
		one + "metrics = { queue_depth = 'a b' }":                   "metrics.queue_depth is",
		"[[gateway.endpoints]]\naddresses = ['http://127.0.0.1:1']": "want a host and a port",
	} {
		r := run(t, "", "check", "-c", write(t, t.TempDir(), "berth.toml", fmt.Append(nil, "[gateway]\n", settings)))
		assert.Equal(t, 2, r.status)
		assert.Contains(t, r.stderr, want)
	}
}
