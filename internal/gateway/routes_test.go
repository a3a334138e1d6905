package gateway_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func keyFile(t *testing.T, setting, key string) string {
	path := filepath.Join(t.TempDir(), "key")
	require.NoError(t, os.WriteFile(path, []byte(key+"\n"), 0o600))
	return fmt.Sprintf("%s = %q\n", setting, path)
}

func TestOtherRoutesAreForwardedToTheirModelAndAdministrationIsNot(t *testing.T) {
	echo := serving(t, func(w http.ResponseWriter, r *http.Request) { _, _ = io.Copy(w, r.Body) })
	wrong := newServer(t, strings.ReplaceAll(load(0, 0), `"m"`, `"other"`), answering(418, ""))
	front := start(t, endpoints(echo, wrong)).proxy()
	const form = "--x\r\nContent-Disposition: form-data; name=\"model\"\r\n\r\nm\r\n--x--\r\n"
	for path, body := range map[string]string{"/v1/rerank": `{"model": "m", "query": "cat"}`, "/tokenize": hi, "/v1/audio/transcriptions": form} {
		header := http.Header{}
		if body == form {
			header.Set("Content-Type", "multipart/form-data; boundary=x")
		}
		for range 5 {
			_, text := post(front, path, body, header)
			assert.Equal(t, body, text)
		}
	}
	status, _ := post(front, "/v1/completions", `{"prompt": "no model"}`, nil)
	assert.Contains(t, []int{200, 418}, status)
	for _, path := range []string{"/v1/load_lora_adapter", "/sleep", "/metrics", "/anything"} {
		status, _ := post(front, path, hi, nil)
		assert.Equal(t, 404, status, path)
	}
	assert.EqualValues(t, 16, echo.requests.Load()+wrong.requests.Load())
}

func TestTheTokenMayComeAsAnAPIKeyAndAServerGetsOnlyItsOwnKey(t *testing.T) {
	locked := newServer(t, "", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer own" || r.Header.Get("X-Api-Key") != "" {
			w.WriteHeader(http.StatusUnauthorized)
		}
		fmt.Fprint(w, load(3, 0))
	}))
	r := start(t, keyFile(t, "token_file", "secret")+endpoints(locked)+keyFile(t, "api_key_file", "own"))
	front := r.proxy()
	assert.Equal(t, 3.0, r.endpoint(locked).Metrics["queue_depth"])
	for key, want := range map[string]int{"secret": 200, "own": 401, "": 401} {
		status, _ := post(front, "/v1/completions", hi, http.Header{"X-Api-Key": {key}})
		assert.Equal(t, want, status, key)
	}
}

// storing returns a server that keeps responses, as vLLM does.
func storing(t *testing.T, name string) *server {
	var made atomic.Int64
	return serving(t, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		switch asked := r.URL.Path + string(body); {
		case strings.Contains(asked, "resp_") && !strings.Contains(asked, "resp_"+name):
			http.NotFound(w, r)
		case strings.Contains(asked, "stream"):
			fmt.Fprintf(w, "event: response.created\ndata: {\"response\": {\"id\": \"resp_%s%d\"}}\n\n", name, made.Add(1))
		default:
			fmt.Fprintf(w, `{"id": "resp_%s%d"}`, name, made.Add(1))
		}
	})
}

func TestAStoredResponseIsAskedForWhereItIs(t *testing.T) {
	servers := []*server{storing(t, "a"), storing(t, "b"), storing(t, "c"), storing(t, "d")}
	asked := func() (all int64) {
		for _, s := range servers {
			all += s.requests.Load()
		}
		return all
	}
	r := start(t, endpoints(servers...))
	front := r.proxy()
	for i := range 10 {
		_, text := post(front, "/v1/responses", `{"model": "m", "input": "`+[]string{"hi", "stream"}[i%2]+`"}`, nil)
		id := regexp.MustCompile(`resp_\w+`).FindString(text)
		read, _ := get(front, "/v1/responses/"+id)
		cancelled, _ := post(front, "/v1/responses/"+id+"/cancel", "", nil)
		continued, _ := post(front, "/v1/responses", fmt.Sprintf(`{"model": "m", "input": "more", "previous_response_id": %q}`, id), nil)
		require.Equal(t, []int{200, 200, 200}, []int{read, cancelled, continued})
	}
	assert.EqualValues(t, 40, asked())

	for _, name := range []string{"a", "b", "c", "d"} { // as if another gateway had routed them
		status, _ := get(front, "/v1/responses/resp_"+name+"999")
		assert.Equal(t, 200, status)
	}
	status, _ := get(front, "/v1/responses/resp_nowhere")
	assert.Equal(t, 404, status)
	assert.Zero(t, r.metric("errors_total"))
}

func TestAResponseCanBeCancelledOnAFullServer(t *testing.T) {
	c := start(t, oneAtATime+endpoints(storing(t, "a"))).crowd()
	c.send("runs", hi, nil)
	c.send("waits", hi, nil)
	status, _ := post(c.proxy(), "/v1/responses/resp_a1/cancel", "", nil)
	assert.Equal(t, 200, status)
	assert.Equal(t, "runs, waits", c.serve(2))
}

func TestBodiesThatHaveBeenSentRefuseNoNewRequest(t *testing.T) {
	const requests = 50 // of the largest size, and the limit on all bodies is 16 of those
	s := serving(t, hang)
	r := start(t, "max_body = '10KiB'"+endpoints(s))
	front := r.proxy()
	ctx, leave := context.WithCancel(t.Context())
	var clients sync.WaitGroup
	for sent := range int64(requests) {
		clients.Go(func() {
			status, text := call(ctx, front, "POST", "/v1/completions", completion("m", strings.Repeat("x", 10_000)), nil)
			assert.Zero(t, status, text)
		})
		r.eventually(func() bool { return s.requests.Load() > sent || t.Failed() })
	}
	leave()
	clients.Wait()
}

func TestMetricsCountEachModelAndEndpointAndNoNameOfAClients(t *testing.T) {
	s := newServer(t, "vllm:num_requests_waiting 0", answering(200, `data: {"usage": {"prompt_tokens": 12, "completion_tokens": 34}}`)).listing(`{"id": "m"}`)
	r := start(t, endpoints(s))
	front := r.proxy()
	for _, model := range []string{"m", "m", "made up"} {
		status, _ := post(front, "/v1/completions", completion(model, "hi"), nil)
		require.Equal(t, 200, status)
	}
	r.becomesIdle()
	assert.Equal(t, []float64{24, 68, 34, 2, 0}, []float64{
		r.metric("tokens_total", "m", s.address, "prompt"), r.metric("tokens_total", "m", s.address, "output"), r.metric("tokens_total", "other", "output"),
		r.metric("time_to_first_token_seconds", "m", s.address, "true"), r.metric("tokens_total", "made up"),
	})
}
