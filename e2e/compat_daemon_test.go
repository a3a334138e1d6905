//go:build compat

package e2e_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/getkin/kin-openapi/routers/gorillamux"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-scheduler/berth/internal/testkit/loopback"
)

// folder returns a new folder with a daemon's configuration, for the release's own plugins.
func (b build) folder(t testing.TB, more string) string {
	dir := t.TempDir()
	write(t, dir, "seeds.jsonl", []byte(`{"id": "seeded", "labels": {"zone": "b"}, "capacity": {"cpu": 1}}`))
	write(t, dir, "berth.toml", fmt.Appendf(nil, `plugin_dir = %q
		%sstate_dir = "state"
		candidates = "seeds.jsonl"
		decision_log = "decisions.jsonl"
		[limits]
		timeout = "1m"
		[profiles.default]
		filters = [{ plugin = "label-selector" }, { plugin = "prioritized-list" }]
		scorers = [{ plugin = "least-allocated" }]
		picker = { plugin = "max-score", config = { fallbacks = 1 } }
		%s`, b.path("bin", "plugins"), anyPort, more))
	return dir
}

// No two candidates are alike, so no decision is left to chance.
const fleet = `[
	{"id": "a", "labels": {"zone": "a", "note": "<é&>"}, "capacity": {"cpu": 64, "memory": "1Ti", "h100": 2}, "used": {"cpu": "1500m"}, "sets": {"images": ["x"]}},
	{"id": "b", "labels": {"zone": "a"}, "capacity": {"cpu": 41, "memory": "100Gi"}},
	{"id": "c", "capacity": {"cpu": 7}, "cordoned": true}]`

var requests = []string{
	`{"id": "plain"}`,
	`{"id": "lease", "ttl": "1h", "demand": {"cpu": "250m"}, "only": ["b"]}`,
	`{"id": "gang/é", "profile": "default", "count": 3, "demand": {"cpu": 2, "memory": "1Gi"}, "labels": {"app": "web"}, "exclude": ["c"], "spec": {"selector": {"zone": "a"}}}`,
	`{"id": "claim", "demand": {"cpu": 1}, "spec": {"claims": [{"name": "gpu", "first_available": [{"name": "big", "demand": {"h100": 1}}]}]}}`,
}

// everyRoute is a client's day. Each step is a route and a body.
var everyRoute = [][2]string{
	{"POST /v1/candidates", fleet},
	{"PUT /v1/candidates/d", `{"capacity": {"cpu": 3}, "metrics": {"load": 0.5}}`},
	{"PATCH /v1/candidates/d", `{"labels": {"zone": "c"}, "metrics": {"queue": 2}, "cordoned": true}`},
	{"POST /v1/schedule?explain=true&dry_run=true", requests[2]},
	{"POST /v1/schedule", requests[1]},
	{"POST /v1/schedule", requests[2]},
	{"POST /v1/schedule?explain=true", requests[3]},
	{"POST /v1/schedule?explain=true", `{"id": "huge", "demand": {"cpu": 999}}`},
	{"POST /v1/schedule", `{"id": "lease", "demand": {"cpu": 9}}`},
	{"POST /v1/schedule", `{"id": ""}`},
	{"POST /v1/reservations/lease/renew", `{"ttl": "2h"}`},
	{"GET /v1/reservations/lease"},
	{"GET /v1/reservations/none"},
	{"GET /v1/reservations?candidate=a&limit=1&after=a"},
	{"GET /v1/candidates?limit=2&after=a"},
	{"GET /v1/candidates/a"},
	{"DELETE /v1/reservations/lease"},
	{"POST /v1/requests", `{"id": "waits", "demand": {"cpu": 999}}`},
	{"GET /v1/requests/waits?wait=1ms"},
	{"GET /v1/requests?state=waiting"},
	{"GET /v1/requests/waits/explain"},
	{"GET /v1/queues"},
	{"GET /v1/queues/default/waiting"},
	{"GET /v1/resources"},
	{"GET /v1/fleet"},
	{"GET /v1/events?after=999999"},
	{"DELETE /v1/requests/waits"},
	{"DELETE /v1/candidates/a"},
	{"GET /v1/endpoints?limit=1&after=0"},
	{"POST /v1/reload"},
	{"POST /v1/rollback"},
	{"DELETE /v1/rollback"},
	{"GET /v1/shadows"},
	{"GET /v1/cluster"},
	{"GET /v1/plugins"},
	{"GET /v1/backup"},
	{"GET /healthz"},
	{"GET /readyz"},
	{"GET /metrics"},
	{"GET /openapi.json"},
	{"GET /ui"},
	{"GET /ui/main.js"},
}

// operations lists a daemon's documented routes, and which of them a step calls.
func operations(d *daemon) (all []string, of func(route string) string) {
	document, err := openapi3.NewLoader().LoadFromData([]byte(d.try("GET /openapi.json", "").body))
	require.NoError(d.t, err)
	for path, item := range document.Paths.Map() {
		for method := range item.Operations() {
			all = append(all, method+" "+path)
		}
	}
	router, err := gorillamux.NewRouter(document)
	require.NoError(d.t, err)
	return all, func(route string) string {
		if found, _, err := router.FindRoute(d.request(route, "")); err == nil {
			return found.Method + " " + found.Path
		}
		return ""
	}
}

// seriesOf lists Berth's metrics, each with the names of its labels.
func seriesOf(page string) []string {
	return regexp.MustCompile(`(?m)^berth_\S+`).FindAllString(regexp.MustCompile(`="[^"]*"`).ReplaceAllString(page, ""), -1)
}

func TestCompatEveryRouteAnswersAsItDid(t *testing.T) {
	eachRelease(t, func(t *testing.T, released build) {
		// The default profile may improve, so this is the first release's, as docs/inference.md gives it.
		const gateway = `
			[profiles.gateway]
			scorers = [
			  { plugin = "builtin:in-flight", weight = 11 },
			  { plugin = "builtin:prefix-cache", weight = 8 },
			  { plugin = "builtin:queue-depth" },
			  { plugin = "builtin:kv-cache" },
			]
			picker = { plugin = "builtin:max-score", config = { fallbacks = 2 } }
			[gateway]
			listen = "127.0.0.1:0"
			`
		endpoint := fmt.Sprintf("endpoints = [{ addresses = [%q], labels = { zone = 'a' } }]", loopback.FreeAddress(t))
		before, after := released.serve(t, released.folder(t, gateway+endpoint)), today.serve(t, released.folder(t, gateway+endpoint))
		promised, operationOf := operations(before)
		documented, _ := operations(after)
		assertNoneGone(t, "documented routes", promised, documented)

		var called []string
		for _, step := range everyRoute {
			route, body := step[0], step[1]
			if operationOf(route) == "" {
				continue // it came with a later release
			}
			called = append(called, operationOf(route))
			want, got := before.try(route, body), after.try(route, body)
			require.Equal(t, want.status, got.status, "%s: %s", route, got.body)
			assert.Equal(t, want.header.Get("Content-Type"), got.header.Get("Content-Type"), route)
			if route == "GET /metrics" {
				assertNoneGone(t, "metrics", seriesOf(want.body), seriesOf(got.body))
			} else if strings.HasSuffix(want.header.Get("Content-Type"), "json") && route != "GET /openapi.json" {
				assertKept(t, route, want.body, got.body, "expires", "time", "arrived", "memory_bytes", "detail", "leader", "self")
			}
		}
		assert.Subset(t, called, promised, "everyRoute needs a step for each route of the release")
	})
}

func (d *daemon) state() string {
	return d.try("GET /v1/candidates?limit=1000", "").body + d.try("GET /v1/reservations?limit=1000", "").body
}

func TestCompatStoredStateOpensWholeAndARetryIsRecognized(t *testing.T) {
	eachRelease(t, func(t *testing.T, released build) {
		dir := released.folder(t, "")
		before := released.serve(t, dir)
		before.ok("POST /v1/candidates", fleet)
		before.ok("PATCH /v1/candidates/seeded", `{"labels": {"zone": "edited"}}`)
		placed := map[string]string{}
		for _, request := range requests {
			placed[request] = before.ok("POST /v1/schedule", request)
			require.Contains(t, placed[request], `"status":"placed"`)
		}
		for i := range 300 { // so that the file has pages of each kind
			before.must("POST /v1/schedule", fmt.Sprintf(`{"id": "filler-%d", "demand": {"cpu": "1m"}}`, i))
		}
		state := before.state()
		before.stop(syscall.SIGKILL)

		after := today.serve(t, dir)
		assertKept(t, "the state", state, after.state())
		assert.NotContains(t, after.logged(), `"@level":"warn"`)
		for _, request := range requests {
			first := parse[struct{ Placements []placement }](t, placed[request])
			assert.Equal(t, first, parse[struct{ Placements []placement }](t, after.ok("POST /v1/schedule", request)))
		}
		assertKept(t, "the state after the retries", state, after.crashAndRestart().state())
	})
}

type placement struct {
	Candidate string
	Count     int
}

func TestCompatTheWayBackToTheFirstReleaseKeepsLaterWork(t *testing.T) {
	first := buildRelease(t, releaseCommits(t)[0])
	dir := first.folder(t, "")
	d := today.serve(t, dir)
	d.ok("POST /v1/candidates", fleet)
	for _, request := range requests {
		d.ok("POST /v1/schedule", request)
	}
	d.ok("POST /v1/reservations/lease/renew", `{"ttl": "2h"}`)
	state, backup := d.state(), d.try("GET /v1/backup?format=1", "")
	require.Equal(t, http.StatusOK, backup.status)
	require.Zero(t, d.stop(syscall.SIGTERM))
	assert.Contains(t, first.run(t, "serve", "-c", filepath.Join(dir, "berth.toml")).stderr, "format version", "it refuses a newer file")

	write(t, dir, "state/berth.db", []byte(backup.body))
	assertKept(t, "the state", first.serve(t, dir).state(), state)
}

func TestCompatRolesKeepTheirRoomOnTheWayBack(t *testing.T) {
	first := buildRelease(t, releaseCommits(t)[0])
	dir := first.folder(t, "")
	d := today.serve(t, dir)
	d.ok("POST /v1/candidates", fleet)
	assert.Contains(t, d.ok("POST /v1/schedule", `{"id": "led", "roles": [{"name": "leader", "count": 1, "demand": {"memory": "1Gi"}},
		{"name": "worker", "count": 2, "demand": {"cpu": 30}, "spec": {"claims": [{"name": "role", "first_available": [{"name": "x", "demand": {"h100": 1}}]}]}}]}`), `"status":"placed"`)
	candidates, backup := d.ok("GET /v1/candidates", ""), d.try("GET /v1/backup?format=1", "")
	require.Zero(t, d.stop(syscall.SIGTERM))

	write(t, dir, "state/berth.db", []byte(backup.body))
	assertKept(t, "the candidates", first.serve(t, dir).ok("GET /v1/candidates", ""), candidates)
}

func TestCompatADecisionLogReplaysAlikeAndCanBeContinued(t *testing.T) {
	eachRelease(t, func(t *testing.T, released build) {
		dir := released.folder(t, "")
		before := released.serve(t, dir)
		for _, step := range everyRoute {
			before.try(step[0], step[1])
		}
		require.Zero(t, before.stop(syscall.SIGTERM))
		log := filepath.Join(dir, "decisions.jsonl")
		args := []string{"simulate", "-c", filepath.Join(dir, "berth.toml"), "--requests", log, "--seed", "1", "--json"}
		replayed := released.succeed(t, args...)
		assertKept(t, "the replay", replayed, today.succeed(t, args...), "seconds")

		written, err := os.ReadFile(log)
		require.NoError(t, err)
		after := today.serve(t, dir)
		after.ok("POST /v1/schedule", `{"id": "later"}`)
		require.Zero(t, after.stop(syscall.SIGTERM))
		continued, err := os.ReadFile(log)
		require.NoError(t, err)
		assert.True(t, strings.HasPrefix(string(continued), string(written)))
		count := func(result string) int { return parse[struct{ Requests int }](t, result).Requests }
		assert.Equal(t, count(replayed)+1, count(today.succeed(t, args...)))
	})
}

// BenchmarkCompatDurableDecisions gives the latest release and today's code a second each, in turn.
func BenchmarkCompatDurableDecisions(b *testing.B) {
	commits := releaseCommits(b)
	daemons := []*daemon{thousandOf(b, buildRelease(b, commits[len(commits)-1]).dir), thousandOf(b, today.dir)}
	var numbers atomic.Int64
	var rates [2]float64
	order := []int{0, 1}
	for b.Loop() {
		for _, i := range order {
			rates[i] += rate(clients, func(n int64) { daemons[i].must("POST /v1/schedule", distinct(n)) }, &numbers)
		}
		slices.Reverse(order)
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(rates[0]/float64(b.N), "released/s")
	b.ReportMetric(rates[1]/float64(b.N), "today/s")
	b.ReportMetric(rates[1]/rates[0], "today/released")
}
