package gateway_test

import (
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const quick = "scrape_every = '5ms'\nstale_after = '20ms'\n"

func TestABurstSpreadsOutBeforeAnyMetricMoves(t *testing.T) {
	for _, prompt := range []string{"short", strings.Repeat("all the same ", 1000)} {
		r := start(t, endpoints(queues(t, 0, 1, 1, 1)...))
		var burst sync.WaitGroup
		for range 100 {
			burst.Go(func() {
				_, err := r.route(completion("m", prompt), nil)
				assert.NoError(t, err)
			})
		}
		burst.Wait()
		require.Len(t, r.inFlight(), 4)
		for _, requests := range r.inFlight() {
			assert.LessOrEqual(t, requests, 35)
		}
	}
}

func TestAServerThatStoppedReportingLosesAndOneThatIsDownIsLeftOut(t *testing.T) {
	a, b := newServer(t, load(0, 0), nil), newServer(t, load(3, 0.5), nil)
	r, request := start(t, quick+endpoints(a, b)), completion("m", "hi")
	assert.Equal(t, a.address, r.pick(request, nil))

	a.metrics.Store(new("something_else 1"))
	r.eventually(func() bool { return len(r.endpoint(a).Metrics) == 0 })
	assert.Equal(t, b.address, r.pick(request, nil))
	b.metrics.Store(new("vllm:num_requests_waiting garbage"))
	r.eventually(func() bool { return len(r.endpoint(b).Metrics) == 0 })
	assert.Contains(t, []string{a.address, b.address}, r.pick(request, nil), "a pick is still made")

	a.metrics.Store(new("down"))
	b.Close()
	r.eventually(func() bool { return r.pick(request, nil) == "503" })
	a.metrics.Store(new(load(0, 0)))
	r.eventually(func() bool { return r.pick(request, nil) == a.address })
}

func TestARequestGoesOnlyWhereItsModelIs(t *testing.T) {
	const lora = `vllm:lora_requests_info{max_lora="2",running_lora_adapters="sql",waiting_lora_adapters=""} 1`
	plain, adaptable := newServer(t, load(0, 0), nil), newServer(t, strings.ReplaceAll(load(9, 0.9), `"m"`, `"big"`)+lora, nil)
	listed := newServer(t, "sglang:num_queue_reqs 0", nil)
	r := start(t, quick+endpoints(plain, adaptable)+endpoints(listed)+"engine = 'sglang'\nmodels = ['third']\nadapters = ['poems']\nlabels = { zone = 'a' }")
	for model, want := range map[string][]string{
		"m": {plain.address}, "big": {adaptable.address}, "sql": {adaptable.address}, "not-yet-loaded": {adaptable.address},
		"third": {listed.address}, "poems": {listed.address, adaptable.address},
	} {
		route, err := r.route(completion(model, "hi"), nil)
		require.NoError(t, err)
		assert.ElementsMatch(t, want, route.Destinations, model)
	}
	assert.Equal(t, map[string]string{"zone": "a"}, r.endpoint(listed).Labels)
	adaptable.Close()
	r.eventually(func() bool { return r.endpoint(adaptable).Cordoned && len(r.endpoint(adaptable).Metrics) == 0 })
	assert.Equal(t, "503", r.pick(completion("sql", "hi"), nil))
	assert.Equal(t, "404", start(t, endpoints(plain)).pick(completion("other", "hi"), nil))
}

func TestPluginsSeeHeadersAndThePromptsSizeButNotThePrompt(t *testing.T) {
	r := start(t, "headers = { X-Session-Id = 'session' }"+endpoints(queues(t, 0)...))
	_, err := r.route(completion("m", strings.Repeat("secret  ", 100)), http.Header{"X-Session-Id": {"s1"}})
	require.NoError(t, err)
	held, err := r.engine.Reservation("1")
	require.NoError(t, err)
	assert.Equal(t, map[string]string{"model": "m", "session": "s1"}, held.Request.Labels)
	assert.Len(t, held.Request.Spec, 2)
	assert.Equal(t, "200", string(held.Request.Spec["prompt_tokens"]))
	assert.Regexp(t, `^"([0-9a-f]{16}){3}"$`, string(held.Request.Spec["prefix"]))
}

func TestAConversationReturnsToItsServer(t *testing.T) {
	r, turn := start(t, endpoints(queues(t, 0, 0, 0, 0)...)), strings.Repeat("one turn ", 100)
	first := r.pick(completion("m", turn), nil)
	for turns := 2; turns < 20; turns++ {
		assert.Equal(t, first, r.pick(completion("m", strings.Repeat(turn, turns)), nil))
	}
}

func TestWhatIsShed(t *testing.T) {
	r := start(t, "max_concurrent = 2\npriorities = { batch = -1 }"+endpoints(queues(t, 10, 0)...))
	assert.Equal(t, "429", r.pick(completion("m", "hi"), http.Header{"X-Gateway-Inference-Objective": {"batch"}}))
	for range 2 {
		_, err := r.route(completion("m", "hi"), nil)
		require.NoError(t, err)
	}
	assert.Equal(t, "429", r.pick(completion("m", "hi"), nil))
}
