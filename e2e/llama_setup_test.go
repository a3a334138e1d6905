//go:build llama

package e2e_test

import (
	"fmt"
	"net"
	"net/http"
	"os/exec"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"
	"github.com/stretchr/testify/require"

	"github.com/berth-scheduler/berth/internal/testkit/loopback"
	"github.com/berth-scheduler/berth/internal/testkit/tinymodel"
)

const (
	tiny = "tiny"
	// llamaSlots is how many requests a server works on at once. It defers the others.
	llamaSlots = 4
	// slotTokens is the most that a prompt and its answer may add up to.
	slotTokens = 16384
)

// A llamaServer is one llama-server on loopback. Its answers repeat its letter.
type llamaServer struct {
	*daemon // nil until it is started
	t       *testing.T
	letter  string
	address string
	// These may be changed before it is started.
	model, apiKey string
}

// newLlama gives a server its address, but doesn't start it.
func newLlama(t *testing.T, letter rune) *llamaServer {
	return &llamaServer{t: t, letter: string(letter), address: loopback.FreeAddress(t), model: tiny}
}

// start returns once the model is loaded. It also starts a server again that was killed.
func (s *llamaServer) start() *llamaServer {
	program, err := exec.LookPath("llama-server")
	require.NoError(s.t, err, "run these tests with make e2e-inference")
	host, port, err := net.SplitHostPort(s.address)
	require.NoError(s.t, err)
	dir := s.t.TempDir()
	cmd := exec.Command(program, "--host", host, "--port", port, "--offline", "--no-webui", "--metrics",
		"--model", write(s.t, dir, "model.gguf", tinymodel.Repeating(rune(s.letter[0]))), "--alias", s.model,
		"--chat-template", "chatml", "--embeddings", "--pooling", "mean", "--threads", "1",
		"--parallel", fmt.Sprint(llamaSlots), "--ctx-size", fmt.Sprint(llamaSlots*slotTokens))
	if s.apiKey != "" {
		cmd.Args = append(cmd.Args, "--api-key", s.apiKey)
	}
	s.daemon = launch(s.t, dir, cmd)
	s.url = "http://" + s.address
	if s.apiKey != "" {
		s.header.Set("Authorization", "Bearer "+s.apiKey)
	}
	for deadline := time.After(time.Minute); s.try("GET /health", "").status != http.StatusOK; {
		select {
		case <-s.exited:
			s.t.Fatal("llama-server ended:", s.logged())
		case <-deadline:
			s.t.Fatal("llama-server did not load its model:", s.logged())
		case <-time.After(5 * time.Millisecond):
		}
	}
	return s
}

// requests returns how many the server has, in its slots or deferred, by its own count.
func (s *llamaServer) requests() float64 {
	metrics := s.try("GET /metrics", "")
	require.Equal(s.t, http.StatusOK, metrics.status, metrics.body)
	return sumOfSeries(s.t, metrics.body, "llamacpp:requests_processing") + sumOfSeries(s.t, metrics.body, "llamacpp:requests_deferred")
}

// A llamaGateway is berth serve in front of some servers.
type llamaGateway struct {
	*daemon
	// front is for requests that OpenAI's client cannot send.
	front  *daemon
	openai openai.Client
}

// serveLlamas starts a gateway with more settings for [gateway]. It returns once the servers that
// have been started are ready.
func serveLlamas(t *testing.T, settings string, servers ...*llamaServer) *llamaGateway {
	address, started := loopback.FreeAddress(t), 0
	config := fmt.Sprintf("%s[gateway]\nlisten = %q\n%s\n", anyPort, address, settings)
	for _, s := range servers {
		config += fmt.Sprintf("[[gateway.endpoints]]\nengine = 'llama.cpp'\naddresses = [%q]\n", s.address)
		if s.apiKey != "" {
			config += fmt.Sprintf("api_key_file = %q\n", write(t, t.TempDir(), "key", []byte(s.apiKey+"\n")))
		}
		if s.daemon != nil {
			started++
		}
	}
	g := &llamaGateway{daemon: serve(t, config, nil)}
	g.front = &daemon{t: t, url: "http://" + address, client: g.client, header: http.Header{}}
	// The client's own retries would hide a failure of the gateway.
	g.openai = openai.NewClient(option.WithBaseURL(g.front.url+"/v1"), option.WithAPIKey("unused"), option.WithMaxRetries(0),
		option.WithHTTPClient(&http.Client{Transport: g.client.Transport, Timeout: time.Minute}))
	g.eventually(func() bool { return g.ready() == started })
	return g
}

func (g *llamaGateway) ready() int {
	return int(g.metric(`berth_gateway_endpoints{state="ready"}`))
}

// sum adds up the gateway's series of a metric that have all the labels, such as `kind="prompt"`.
func (g *llamaGateway) sum(name string, labels ...string) float64 {
	return sumOfSeries(g.t, g.ok("GET /metrics", ""), name, labels...)
}

// awaitIdle waits until neither the gateway nor the servers count a request.
func (g *llamaGateway) awaitIdle(servers ...*llamaServer) {
	g.t.Helper()
	g.eventually(func() bool { return g.metric("berth_gateway_requests_in_flight") == 0 })
	for _, s := range servers {
		g.eventually(func() bool { return s.requests() == 0 })
	}
}

// label picks the server's series among the gateway's metrics.
func (s *llamaServer) label() string { return fmt.Sprintf("endpoint=%q", s.address) }

func sumOfSeries(t testing.TB, metrics, name string, labels ...string) (sum float64) {
	for line := range strings.Lines(metrics) {
		matches := strings.HasPrefix(line, name+" ") || strings.HasPrefix(line, name+"{")
		for _, label := range labels {
			matches = matches && strings.Contains(line, label)
		}
		if matches {
			fields := strings.Fields(line)
			value, err := strconv.ParseFloat(fields[len(fields)-1], 64)
			require.NoError(t, err)
			sum += value
		}
	}
	return sum
}
