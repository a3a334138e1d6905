package gateway_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-scheduler/berth/internal/testkit/modelsim"
	"github.com/berth-scheduler/berth/internal/testkit/plugintest"
)

func simulated(t testing.TB, n int, step time.Duration) (servers []*server) {
	for i := range n {
		servers = append(servers, newServer(t, "", modelsim.New(fmt.Sprint(i), "m", step)))
	}
	return servers
}

func TestOpenAIsOwnClient(t *testing.T) {
	r := start(t, endpoints(simulated(t, 1, 0)...))
	front := r.proxy()
	client := openai.NewClient(option.WithBaseURL(front.URL+"/v1"), option.WithAPIKey("any"), option.WithHTTPClient(front.Client()), option.WithMaxRetries(0))
	chat := openai.ChatCompletionNewParams{Model: "m", Messages: []openai.ChatCompletionMessageParamUnion{openai.UserMessage(strings.Repeat("hello ", 20))}}

	whole, err := client.Chat.Completions.New(t.Context(), chat)
	require.NoError(t, err)
	assert.Equal(t, "This is simulated server 0, which had 0 of 2 blocks cached.", whole.Choices[0].Message.Content)

	stream, text := client.Chat.Completions.NewStreaming(t.Context(), chat), ""
	for stream.Next() {
		text += stream.Current().Choices[0].Delta.Content
	}
	require.NoError(t, stream.Err())
	require.NoError(t, stream.Close())
	assert.Equal(t, "This is simulated server 0, which had 2 of 2 blocks cached.", text)

	models, err := client.Models.List(t.Context())
	require.NoError(t, err)
	assert.Equal(t, "m", models.Data[0].ID)

	chat.Messages = nil
	_, err = client.Chat.Completions.New(t.Context(), chat)
	var refused *openai.Error
	require.ErrorAs(t, err, &refused)
	assert.Equal(t, []any{400, "invalid_request_error", "messages is missing or empty"}, []any{refused.StatusCode, refused.Type, refused.Message})
	r.becomesIdle()
}

func TestBodiesPassThroughAndOurHeadersDoNot(t *testing.T) {
	steering := []string{"X-Gateway-Destination-Endpoint", "X-Prefiller-Host-Port", "X-Kv-Cache-Source-Host-Port", "X-Data-Parallel-Host-Port"}
	echo := newServer(t, load(0, 0), http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		fmt.Fprintf(w, "%s|%s|", r.URL, r.Header.Get("X-Own"))
		for _, name := range append(steering, "Authorization") {
			fmt.Fprint(w, r.Header.Get(name))
		}
		fmt.Fprintf(w, "|%s", body)
	}))
	other, token := newServer(t, load(9, 0.9), http.NotFoundHandler()), filepath.Join(t.TempDir(), "token")
	require.NoError(t, os.WriteFile(token, []byte("secret"), 0o600))
	front := start(t, fmt.Sprintf("token_file = %q\nmax_body = '1KiB'", token)+endpoints(echo, other)).proxy()
	header := http.Header{"Authorization": {"Bearer secret"}, "X-Own": {"kept"}}
	for _, name := range steering {
		header.Set(name, other.address)
	}

	const body = "{ \"messages\":[{\"role\":\"user\",\"content\":\"\\u00e9 <é> \\ud83d\"}],\r\n\"model\":\"m\", \"temperature\": 1.0 }\n"
	_, text := post(front, "/v1/chat/completions?x=1", body, header)
	assert.Equal(t, "/v1/chat/completions?x=1|kept||"+body, text)

	for _, c := range []struct {
		status     int
		path, body string
	}{
		{400, "/v1/completions", `{"model": "m", "prompt": "private`},
		{400, "/v1/completions", `{"model": "m", "model": "other", "prompt": "private"}`},
		{413, "/v1/completions", completion("m", strings.Repeat("private", 200))},
		{404, "/v1/../sleep", ""},
	} {
		status, text := post(front, c.path, c.body, header)
		assert.Equal(t, c.status, status)
		assert.Regexp(t, `^\{"error":\{"message":".+","type":"invalid_request_error","param":null,"code":"\w+"\}\}$`, text)
		assert.NotContains(t, text, "private")
	}
	status, _ := post(front, "/v1/chat/completions", body, nil)
	assert.Equal(t, 401, status)
}

func TestTokensComeAsTheyAreMadeFromTheFallbackThatHoldsTheRequest(t *testing.T) {
	more := make(chan struct{})
	dead, alive := newServer(t, load(0, 0), nil), newServer(t, load(5, 0.5), http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintln(w, "first")
		assert.NoError(t, http.NewResponseController(w).Flush())
		<-more
	}))
	r := start(t, "scrape_every = '1h'"+endpoints(dead, alive))
	front := r.proxy()
	dead.Close()
	response, err := front.Client().Post(front.URL+"/v1/completions", "", strings.NewReader(completion("m", "hi")))
	require.NoError(t, err)
	defer response.Body.Close()
	line, err := bufio.NewReader(response.Body).ReadString('\n')
	require.NoError(t, err)
	assert.Equal(t, "first\n", line)
	assert.Equal(t, map[string]int{alive.address: 1}, r.inFlight())
	close(more)
	r.becomesIdle()

	alive.Close()
	status, _ := post(front, "/v1/completions", completion("m", "hi"), nil)
	assert.Equal(t, 502, status)
	r.becomesIdle()
}

func TestAServerThatDiesBeforeItHasAnsweredCostsNoRequest(t *testing.T) {
	const clients = 16
	var onIt, failed, answered atomic.Int64
	doomed := newServer(t, load(0, 0), http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		onIt.Add(1)
		<-r.Context().Done()
	}))
	r := start(t, "scrape_every = '1h'"+endpoints(append(simulated(t, 2, 100*time.Microsecond), doomed)...))
	front := r.proxy()
	var load sync.WaitGroup
	var calm sync.RWMutex // pauses new requests while the server dies, so that those on it can be counted
	for range clients {
		load.Go(func() {
			for answered.Load() < 1000 {
				calm.RLock()
				calm.RUnlock() //nolint:staticcheck // it only waits
				if status, _ := post(front, "/v1/completions", completion("m", "hi"), nil); status != http.StatusOK {
					failed.Add(1)
				}
				answered.Add(1)
			}
		})
	}
	r.eventually(func() bool { return onIt.Load() > 0 && answered.Load() > 100 })
	calm.Lock()
	r.eventually(func() bool {
		before := answered.Load()
		time.Sleep(100 * time.Millisecond)
		return answered.Load() == before && assert.ObjectsAreEqual(map[string]int{doomed.address: int(onIt.Load())}, r.inFlight())
	})
	require.NoError(t, doomed.Listener.Close())
	doomed.CloseClientConnections()
	calm.Unlock()
	load.Wait()
	assert.Zero(t, failed.Load())
	assert.GreaterOrEqual(t, r.metric("retries_total", doomed.address), float64(onIt.Load()))
	r.becomesIdle()
}

// TestMain checks for leaked goroutines.
func TestNothingIsHeldAfterRandomDisconnects(t *testing.T) {
	r := start(t, endpoints(simulated(t, 4, 50*time.Microsecond)...))
	front := r.proxy()
	var load sync.WaitGroup
	var finished atomic.Int64
	seed := plugintest.Seed(t)
	for client := range uint64(20) {
		load.Go(func() {
			random := rand.New(rand.NewPCG(client, seed))
			for range 500 {
				ctx, cancel := context.WithTimeout(t.Context(), []time.Duration{time.Minute, time.Duration(random.IntN(10_000)) * time.Microsecond}[random.IntN(2)])
				request, _ := http.NewRequestWithContext(ctx, http.MethodPost, front.URL+"/v1/completions", strings.NewReader(`{"model": "m", "prompt": "hi", "stream": true}`))
				if response, err := front.Client().Do(request); err == nil {
					if _, err := io.CopyN(io.Discard, response.Body, random.Int64N(2000)); err == io.EOF { //nolint:errorlint // as CopyN returns it
						finished.Add(1)
					}
					_ = response.Body.Close()
				}
				cancel()
			}
		})
	}
	load.Wait()
	r.becomesIdle()
	assert.InDelta(t, 5000, finished.Load(), 4900, "some ended, and some were cut off")
}
