package gateway_test

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func (r rig) destinations(model string) []string {
	route, err := r.route(completion(model, "hi"), nil)
	if err != nil {
		return nil
	}
	defer route.Done()
	return route.Destinations
}

func TestAliasesAndAdaptersAreFoundInTheServersOwnLists(t *testing.T) {
	const slots = `vllm:lora_requests_info{max_lora="2"} 1`
	a := newServer(t, load(0, 0), nil).listing(`{"id": "m"}, {"id": "alias"}, {"id": "sql", "parent": "m"}`)
	b := newServer(t, load(0, 0)+slots, nil).listing(`{"id": "m"}`)
	sglang := newServer(t, `sglang:num_queue_reqs{model_name="s"} 0`, nil).listing(`{"id": "s"}, {"id": "poems", "parent": "s"}`)
	llama := newServer(t, "llamacpp:requests_deferred 0", nil).listing(`{"id": "l", "aliases": ["l", "tiny"]}`)
	r := start(t, endpoints(a, b)+endpoints(sglang)+"engine = 'sglang'"+endpoints(llama)+"engine = 'llama.cpp'")
	for model, want := range map[string][]string{
		"m": {a.address, b.address}, "alias": {a.address}, "sql": {a.address}, "s:poems": {sglang.address}, "tiny": {llama.address}, "unknown": {b.address},
	} {
		assert.ElementsMatch(t, want, r.destinations(model), model)
	}
	r = start(t, endpoints(a)+endpoints(sglang)+"engine = 'sglang'"+endpoints(llama)+"engine = 'llama.cpp'")
	assert.Equal(t, []string{sglang.address}, r.destinations("s:unlisted"))
	assert.Equal(t, "404", r.pick(completion("m:unlisted", "hi"), nil))
}

func TestAnAdapterCanBeUsedAsSoonAsItIsLoadedAndNoLongerOnceItIsUnloaded(t *testing.T) {
	s := newServer(t, load(0, 0), nil).listing(`{"id": "m"}`)
	r := start(t, "scrape_every = '1h'"+endpoints(s))
	s.listing(`{"id": "m"}, {"id": "sql", "parent": "m"}`)
	assert.Equal(t, s.address, r.pick(completion("sql", "hi"), nil))

	r = start(t, quick+"resolve_every = '5ms'"+endpoints(s))
	s.listing(`{"id": "m"}`)
	r.eventually(func() bool { return r.pick(completion("sql", "hi"), nil) == "404" })
}

func TestWhatAServerReportsOnlyWhileItIsBusyIsRemembered(t *testing.T) {
	s := newServer(t, load(1, 0)+`vllm:lora_requests_info{max_lora="2",running_lora_adapters="sql"} 1`, nil)
	r := start(t, quick+endpoints(s)+"adapters = []")
	s.metrics.Store(new("vllm:num_requests_waiting 0"))
	r.eventually(func() bool { return len(r.endpoint(s).Sets["active_adapters"]) == 0 })
	assert.Equal(t, []string{s.address, "404"}, []string{r.pick(completion("sql", "hi"), nil), r.pick(completion("other", "hi"), nil)})
	assert.Equal(t, []string{"m"}, r.endpoint(s).Sets["models"])
}

func TestAServerDecidesForItselfIfTheGatewayCannotSeeAllThatItServes(t *testing.T) {
	nameless := newServer(t, "vllm:num_requests_waiting 0", nil).listing(`{"id": "m"}`)
	locked := newServer(t, "", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		answering(map[bool]int{true: 200, false: 401}[r.URL.Path == "/metrics"], load(0, 0))(w, r)
	}))
	for _, s := range []*server{nameless, locked} {
		assert.Equal(t, s.address, start(t, endpoints(s)).pick(completion("alias", "hi"), nil))
	}
	status, _ := get(start(t, endpoints(locked)).proxy(), "/v1/models")
	assert.Equal(t, 401, status, "the question goes to the server")
}

func TestTheListOfModelsIsThatOfTheWholePool(t *testing.T) {
	a := newServer(t, load(0, 0), nil).listing(`{"id": "m", "max_model_len": 8192}, {"id": "org/<b>"}`)
	b := newServer(t, load(0, 0), nil).listing(`{"id": "m", "max_model_len": 8192}, {"id": "sql", "parent": "m"}, 7, {"id": 7}`)
	r := start(t, quick+endpoints(a, b)+endpoints(newServer(t, "down", nil))+"models = ['asleep']")
	front := r.proxy()
	_, text := get(front, "/v1/models")
	const asleep = `{"id": "asleep", "object": "model", "created": 0, "owned_by": "berth"}`
	assert.JSONEq(t, fmt.Sprintf(`{"object": "list", "data": [%s, {"id": "m", "max_model_len": 8192}, {"id": "org/<b>"}, {"id": "sql", "parent": "m"}]}`, asleep), text)
	_, text = get(front, "/v1/models/org/%3Cb%3E")
	assert.JSONEq(t, `{"id": "org/<b>"}`, text)

	b.Close()
	r.eventually(func() bool { return r.endpoint(b).Cordoned })
	status, _ := get(front, "/v1/models/sql")
	require.Equal(t, 404, status)
}
