package gateway_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-scheduler/berth/internal/gateway"
)

const splitting = "prefill_profile = 'prefill'\n"

var longPrompt = strings.Repeat("a long prompt ", 300)

func withRole(role string) string { return fmt.Sprintf("labels = { 'llm-d.ai/role' = %q }\n", role) }

func tellPrefiller(w http.ResponseWriter, r *http.Request) {
	fmt.Fprint(w, "prefiller ", r.Header.Get(gateway.PrefillerHeader))
}

func TestOnlyAPromptThatTheDecodeServerLacksIsPrefilledElsewhere(t *testing.T) {
	decode, prefill := newServer(t, load(9, 0.9), http.HandlerFunc(tellPrefiller)), newServer(t, load(0, 0), nil)
	r := start(t, splitting+endpoints(decode)+endpoints(prefill)+withRole("prefill"))
	front := r.proxy()
	for _, c := range [][3]string{
		{"/v1/completions", completion("m", "hi"), ""},
		{"/v1/completions", completion("m", longPrompt), prefill.address},
		{"/v1/completions", completion("m", longPrompt+"and a little more"), ""},
		{"/v1/completions", completion("m", longPrompt+longPrompt), prefill.address},
		{"/v1/embeddings", `{"model": "m", "input": "new ` + longPrompt + `"}`, ""},
	} {
		_, text := post(front, c[0], c[1], http.Header{"X-Prefiller-Host-Port": {"10.0.0.1:1"}})
		assert.Equal(t, "prefiller "+c[2], text, len(c[1]))
	}
	assert.Zero(t, prefill.requests.Load())
	r.becomesIdle()
}

func TestThePrefillServerIsBusyUntilTheFirstTokenAndIfItIsFullTheDecodeServerDoesBoth(t *testing.T) {
	s := queues(t, 0, 0, 0)
	r := start(t, splitting+"max_in_flight = 1"+endpoints(s[:2]...)+withRole("decode")+endpoints(s[2])+withRole("prefill"))
	first, second := r.occupy(completion("m", longPrompt)), r.occupy(completion("m", "new"+longPrompt))
	assert.Equal(t, []string{s[2].address, ""}, []string{first.Prefiller(), second.Prefiller()})
	first.Responded(200)
	assert.Len(t, r.inFlight(), 3)
	first.Received([]byte("data: {}"))
	assert.Equal(t, map[string]int{s[0].address: 1, s[1].address: 1}, r.inFlight())
	assert.Equal(t, "429", r.pick(hi, nil), "a prefill server never decodes")
}

func TestWhoMayPrefill(t *testing.T) {
	const byOwnLabels = `[profiles.prefill]
		filters = [{ plugin = "builtin:label-selector", config = { selector = { job = "read" } } }]`
	for keys, want := range map[string]bool{
		"": false, withRole("decode"): false, withRole("encode"): false, withRole("prefill-decode"): true, withRole("both"): true,
		withRole("prefill") + "models = ['other']": false, "labels = { job = 'read' }\n" + byOwnLabels: true,
	} {
		decode, other := newServer(t, load(0, 0), nil), newServer(t, "vllm:num_requests_waiting 9", nil)
		route := start(t, splitting+endpoints(decode)+endpoints(other)+keys).occupy(completion("m", longPrompt))
		assert.Equal(t, map[bool]string{true: other.address}[want], route.Prefiller(), keys)
	}
	alone := start(t, splitting+endpoints(queues(t, 0)...)+withRole("both"))
	assert.Empty(t, alone.occupy(completion("m", longPrompt)).Prefiller(), "a server doesn't prefill for itself")
}

func failsWithPrefiller(w http.ResponseWriter, r *http.Request) {
	answering(map[bool]int{true: 502, false: 200}[r.Header.Get(gateway.PrefillerHeader) != ""], "")(w, r)
}

func TestAFailureIsHeldAgainstWhicheverOfTheTwoServersCausedIt(t *testing.T) {
	for name, first := range map[string]http.HandlerFunc{"prefill": failsWithPrefiller, "decode": answering(500, "")} {
		decode, prefill := serving(t, first), newServer(t, load(0, 0), nil)
		r := start(t, splitting+"take_out_for = '1h'"+endpoints(decode, secondChoice(t))+endpoints(prefill)+withRole("prefill"))
		front := r.proxy()
		for i := range 10 {
			status, _ := post(front, "/v1/completions", completion("m", fmt.Sprint(i, longPrompt)), nil)
			require.Equal(t, 200, status)
		}
		assert.Equal(t, []bool{name == "decode", name == "prefill"}, []bool{r.endpoint(decode).Cordoned, r.endpoint(prefill).Cordoned}, name)
		r.becomesIdle()
	}
}

func TestWithoutRetriesAFailingPrefillServerIsStillTakenOut(t *testing.T) {
	decode, prefill := serving(t, failsWithPrefiller), newServer(t, load(0, 0), nil)
	r := start(t, splitting+"retries = 0\ntake_out_for = '1h'"+endpoints(decode)+endpoints(prefill)+withRole("prefill"))
	front, statuses := r.proxy(), []int{}
	for i := range 9 {
		status, _ := post(front, "/v1/completions", completion("m", fmt.Sprint(i, longPrompt)), nil)
		statuses = append(statuses, status)
		r.becomesIdle()
	}
	assert.Equal(t, []int{502, 502, 502, 200, 502, 200, 502, 200, 200}, statuses)
	assert.True(t, r.endpoint(prefill).Cordoned)
}
