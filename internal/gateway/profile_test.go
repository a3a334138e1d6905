package gateway_test

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const withSessions = "headers = { x-conversation = 'session' }"

var (
	// tinyPrompt is shorter than a block, so no server ever has it cached.
	tinyPrompt    = `{"model": "m", "prompt": "hi"}`
	cachingPrompt = `{"model": "m", "prompt": "` + strings.Repeat("a long system prompt ", 200) + `"}`
)

func inSession(id any) http.Header { return http.Header{"X-Conversation": {fmt.Sprint(id)}} }

// keepOpen routes a request that stays in flight until the test ends, and returns its server.
func keepOpen(t *testing.T, r rig, body string, header http.Header) string {
	route, err := r.route(body, header)
	require.NoError(t, err)
	t.Cleanup(func() { route.Done() })
	return route.Destinations[0]
}

func TestACachedPromptIsWorthAFewRequests(t *testing.T) {
	r := start(t, endpoints(queues(t, 0, 0, 0, 0)...))
	cached := r.pick(cachingPrompt, nil)
	for range 4 {
		assert.Equal(t, cached, keepOpen(t, r, cachingPrompt, nil))
	}
	for range 5 {
		keepOpen(t, r, cachingPrompt, nil)
	}
	assert.Less(t, r.inFlight()[cached], 9)
}

func TestAServerThatOthersHaveBackedUpIsAvoided(t *testing.T) {
	r := start(t, withSessions+endpoints(queues(t, 0, 40)...))
	for session := range 20 {
		keepOpen(t, r, cachingPrompt, inSession(session))
	}
	assert.Len(t, r.inFlight(), 1)
}

func TestASessionStaysAtASmallGapAndSpillsInABurst(t *testing.T) {
	for name, body := range map[string]string{"no prefix": tinyPrompt, "a cached prefix": cachingPrompt} {
		t.Run(name, func(t *testing.T) {
			r := start(t, withSessions+endpoints(queues(t, 0, 0)...))
			home := r.pick(body, inSession("s"))
			for range 5 {
				assert.Equal(t, home, keepOpen(t, r, body, inSession("s")))
			}
			for range 35 {
				keepOpen(t, r, body, inSession("s"))
			}
			assert.LessOrEqual(t, r.inFlight()[home], 30)
		})
	}
}

func TestSessionsStayWhenQueuesDifferALittle(t *testing.T) {
	r, homes := start(t, withSessions+endpoints(queues(t, 0, 1, 2)...)), map[string]bool{}
	for session := range 100 {
		first, err := r.route(tinyPrompt, inSession(session))
		require.NoError(t, err)
		homes[first.Destinations[0]] = true
		assert.Equal(t, first.Destinations[0], r.pick(tinyPrompt, inSession(session)))
		first.Done()
	}
	assert.Len(t, homes, 3, "the servers with a queue have sessions too")
}

func TestAPromptCachedElsewhereDoesNotMoveASession(t *testing.T) {
	r := start(t, withSessions+endpoints(queues(t, 0, 0, 0, 0)...))
	r.pick(cachingPrompt, nil)
	for session := range 20 {
		assert.Equal(t, r.pick(tinyPrompt, inSession(session)), r.pick(cachingPrompt, inSession(session)))
	}
}

func TestRequestsWithoutASessionSpreadEvenly(t *testing.T) {
	for name, c := range map[string]struct {
		keys   string
		header http.Header
	}{
		"the header is not sent":         {withSessions, nil},
		"the header gives another label": {"headers = { x-conversation = 'tenant' }", inSession("s")},
	} {
		t.Run(name, func(t *testing.T) {
			r := start(t, c.keys+endpoints(queues(t, 0, 0, 0)...))
			for range 6 {
				keepOpen(t, r, tinyPrompt, c.header)
			}
			assert.Equal(t, []int{2, 2, 2}, slices.Collect(maps.Values(r.inFlight())))
		})
	}
}
