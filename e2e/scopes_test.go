package e2e_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-scheduler/berth/internal/testkit/plugintest"
	"github.com/berth-scheduler/berth/queue"
)

const scopedTokens = `
[profiles.default]
[queues.research]
[queues.vision]
parent = "research"
preempt = ["lower-priority"]
[queues.speech]
preempt = ["lower-priority"]
[queueing]
grace = "1h"
[tokens]
reader = { file = "reader", scopes = ["read"] }
vision = { file = "vision", scopes = ["submit"], queues = ["vision"] }
research = { file = "research", scopes = ["submit"], queues = ["research"] }
speech = { file = "speech", scopes = ["submit"], queues = ["speech"] }
agent = { file = "agent", scopes = ["candidates"] }
both = { file = "both", scopes = ["candidates", "submit"], queues = ["default", "vision"] }
admin = { file = "admin", scopes = ["admin"] }
`

var tokenFiles = []string{"reader", "vision", "research", "speech", "agent", "both", "admin", "released"}

func secretOf(name string) string { return "secret-of-" + name }

// tokenDir returns a folder with a configuration, and with the tokenFiles.
func tokenDir(t testing.TB, config string) string {
	dir := t.TempDir()
	write(t, dir, "berth.toml", []byte(config))
	for _, name := range tokenFiles {
		write(t, dir, name, []byte(secretOf(name)+"\n"))
	}
	return dir
}

// as returns a client of the daemon that sends the secret of a name, or none for "nobody".
func (d *daemon) as(name string) *daemon {
	client := &daemon{t: d.t, dir: d.dir, url: d.url, client: d.client, header: http.Header{}}
	if name != "nobody" {
		client.header.Set("Authorization", "Bearer "+secretOf(name))
	}
	return client
}

// statusOf is try for a route whose answer may never end.
func (d *daemon) statusOf(route, body string) int {
	response, err := d.client.Do(d.request(route, body))
	require.NoError(d.t, err)
	defer response.Body.Close()
	return response.StatusCode
}

// changeable returns all that a call could change.
func (d *daemon) changeable() string {
	return d.ok("GET /v1/candidates", "") + d.ok("GET /v1/reservations", "") + d.ok("GET /v1/requests", "")
}

// The routes are taken from openapi.json, which a test in its package holds to the daemon's own table.
func TestEveryRouteAgainstEveryScope(t *testing.T) {
	callers := append([]string{"nobody", "stranger"}, tokenFiles...)
	var (
		everyone = callers
		anyToken = tokenFiles
		admins   = []string{"admin", "released"}
		owners   = []string{"vision", "research", "both", "admin", "released"} // of the queue vision
		agents   = []string{"agent", "both", "admin", "released"}
	)
	// Before each call, the queue vision has the lease "runs" on the candidate "n", and the request "waits".
	table := map[string]struct {
		allowed  []string
		id, body string
		status   int // for those who are allowed; default: 200
	}{
		"POST /v1/schedule":                {allowed: owners, body: `{"id": "new", "queue": "vision"}`},
		"POST /v1/requests":                {allowed: owners, body: `{"id": "new", "queue": "vision"}`},
		"DELETE /v1/requests/{id}":         {allowed: owners, id: "waits", status: 204},
		"DELETE /v1/reservations/{id}":     {allowed: owners, id: "runs", status: 204},
		"POST /v1/reservations/{id}/renew": {allowed: owners, id: "runs"},
		"POST /v1/candidates":              {allowed: agents, body: `[{"id": "n"}]`},
		"PUT /v1/candidates/{id}":          {allowed: agents, id: "n", body: `{}`},
		"PATCH /v1/candidates/{id}":        {allowed: agents, id: "n", body: `{"cordoned": true}`},
		"DELETE /v1/candidates/{id}":       {allowed: agents, id: "n"},
		"POST /v1/reload":                  {allowed: admins},
		"POST /v1/rollback":                {allowed: admins, status: 409}, // there is no earlier version
		"DELETE /v1/rollback":              {allowed: admins, status: 404},
		"GET /v1/shadows":                  {allowed: anyToken},
		"GET /v1/backup":                   {allowed: admins},
		"GET /v1/requests":                 {allowed: anyToken},
		"GET /v1/requests/{id}":            {allowed: anyToken, id: "waits"},
		"GET /v1/requests/{id}/explain":    {allowed: anyToken, id: "waits"},
		"GET /v1/queues":                   {allowed: anyToken},
		"GET /v1/queues/{name}/waiting":    {allowed: anyToken, id: "vision"},
		"GET /v1/fleet":                    {allowed: anyToken},
		"GET /ui":                          {allowed: everyone},
		"GET /ui/{file}":                   {allowed: everyone, id: "main.js"},
		"GET /v1/resources":                {allowed: anyToken},
		"GET /v1/events":                   {allowed: anyToken},
		"GET /v1/reservations":             {allowed: anyToken},
		"GET /v1/reservations/{id}":        {allowed: anyToken, id: "runs"},
		"GET /v1/candidates":               {allowed: anyToken},
		"GET /v1/candidates/{id}":          {allowed: anyToken, id: "n"},
		"GET /v1/endpoints":                {allowed: anyToken, status: 404}, // there is no gateway
		"GET /v1/cluster":                  {allowed: anyToken},
		"GET /v1/plugins":                  {allowed: anyToken},
		"GET /metrics":                     {allowed: anyToken},
		"GET /openapi.json":                {allowed: anyToken},
		"GET /healthz":                     {allowed: everyone},
		"GET /readyz":                      {allowed: everyone},
	}

	d := serveIn(t, tokenDir(t, anyPort+"token_file = 'released'"+scopedTokens))
	admin := d.as("admin")
	var served []string
	for path, methods := range parse[struct {
		Paths map[string]map[string]json.RawMessage
	}](t, admin.ok("GET /openapi.json", "")).Paths {
		for method := range methods {
			if method != "parameters" {
				served = append(served, strings.ToUpper(method)+" "+path)
			}
		}
	}
	require.Len(t, served, len(table), "each route needs a row: %q", served)

	reset := func() string {
		for _, id := range []string{"new", "waits", "runs"} {
			admin.try("DELETE /v1/requests/"+id, "")
		}
		admin.ok("PUT /v1/candidates/n", `{"capacity": {"gpu": 1}, "cordoned": false}`)
		admin.submit(200, "runs", `"queue": "vision", "demand": {"gpu": 1}, "ttl": "1h"`)
		admin.submit(202, "waits", `"queue": "vision", "demand": {"gpu": 2}`)
		return admin.changeable()
	}
	before := reset()
	for _, route := range served {
		row, found := table[route]
		require.True(t, found, "%s needs a row", route)
		for _, caller := range callers {
			want := http.StatusForbidden
			if slices.Contains(row.allowed, caller) {
				want = cmp.Or(row.status, http.StatusOK)
			} else if !slices.Contains(anyToken, caller) {
				want = http.StatusUnauthorized
			}
			call := strings.NewReplacer("{id}", row.id, "{name}", row.id, "{file}", row.id).Replace(route)
			assert.Equal(t, want, d.as(caller).statusOf(call, row.body), "%s as %s", route, caller)
			if slices.Contains(row.allowed, caller) && !strings.HasPrefix(route, "GET ") {
				before = reset()
			} else {
				require.Equal(t, before, admin.changeable(), "%s as %s", route, caller)
			}
		}
	}
}

func TestATeamCannotTouchAnotherQueue(t *testing.T) {
	d := serveIn(t, tokenDir(t, anyPort+scopedTokens))
	admin, vision, speech := d.as("admin"), d.as("vision"), d.as("speech")
	admin.ok("PUT /v1/candidates/n", `{"capacity": {"gpu": 1}}`)
	const scheduled = `{"id": "scheduled", "queue": "speech", "ttl": "1h"}`
	speech.ok("POST /v1/schedule", scheduled)
	speech.submit(200, "preempted", `"queue": "speech", "demand": {"gpu": 1}`)
	speech.submit(202, "waits", `"queue": "speech", "demand": {"gpu": 1}, "priority": 1`)
	admin.submit(200, "unqueued", `"ttl": "1h"`)
	require.Equal(t, queue.StatePreempted, vision.status("preempted").State)
	before := admin.changeable()

	for _, id := range []string{"scheduled", "preempted", "waits", "unqueued"} {
		for _, route := range []string{"DELETE /v1/requests/%s", "DELETE /v1/reservations/%s", "DELETE /v1/reservations/%s?if_preempted=true"} {
			vision.expect(403, fmt.Sprintf(route, id), "")
		}
		vision.expect(403, "POST /v1/reservations/"+id+"/renew", `{"ttl": "1ms"}`)
		for _, route := range []string{"POST /v1/schedule", "POST /v1/requests"} {
			vision.expect(409, route, fmt.Sprintf(`{"id": %q, "queue": "vision"}`, id))
		}
	}
	for _, route := range []string{"POST /v1/schedule", "POST /v1/schedule?dry_run=true", "POST /v1/requests"} {
		for _, body := range []string{scheduled, `{"id": "new"}`, `{"id": "new", "queue": "speech"}`, `{"id": "new", "queue": "research"}`} {
			vision.expect(403, route, body)
		}
	}
	for _, route := range []string{"DELETE /v1/requests/none", "DELETE /v1/reservations/none", "POST /v1/reservations/none/renew"} {
		vision.expect(404, route, "")
	}
	assert.Equal(t, before, admin.changeable())

	detail := func(problem string) string { return parse[struct{ Detail string }](t, problem).Detail }
	assert.Regexp(t, `"waits" is in the queue "speech", but the token "vision" is only for \["vision"\].*\[tokens.vision\]`, detail(vision.expect(403, "DELETE /v1/requests/waits", "")))
	assert.Regexp(t, `the token "vision" lacks the scope "admin".*\[tokens.vision\]`, detail(vision.expect(403, "POST /v1/reload", "")))
	assert.Contains(t, speech.expect(404, "DELETE /v1/reservations/waits", ""), "is waiting")
	speech.expect(204, "DELETE /v1/reservations/preempted?if_preempted=true", "")
	d.as("both").expect(204, "DELETE /v1/requests/unqueued", "")
}

// A reservation withdraws a request that waits under its id. So a submission must not get in during a decision.
func TestASlowDecisionCannotWithdrawAnotherTeamsRequest(t *testing.T) {
	dir := tokenDir(t, anyPort+"max_concurrent = 1"+scopedTokens+"[profiles.slow]\nfilters = [{ plugin = 'spins', timeout = '500ms', on_error = 'skip' }]")
	write(t, dir, "plugins/spins.wasm", plugintest.Misbehaving(t, "(loop $l (br $l))", ""))
	d := serveIn(t, dir)
	d.as("agent").ok("PUT /v1/candidates/n", "{}")
	answers := make(chan answer, 2)
	for range 2 {
		go func() {
			answers <- d.as("vision").try("POST /v1/schedule", `{"id": "job", "queue": "vision", "profile": "slow", "labels": {"mark": ""}}`)
		}()
	}
	<-answers // one is turned away, because the other is under way
	submitted := d.as("speech").try("POST /v1/requests", `{"id": "job", "queue": "speech", "demand": {"gpu": 1}}`)
	<-answers
	winner := map[int]string{http.StatusAccepted: "speech", http.StatusConflict: "vision"}[submitted.status]
	assert.Equal(t, winner, d.as("reader").status("job").Queue, submitted.body)
}

func TestTeamsThatReuseOneIDEndOnlyTheirOwnWork(t *testing.T) {
	d := serveIn(t, tokenDir(t, anyPort+scopedTokens))
	d.as("agent").ok("PUT /v1/candidates/n", "{}")
	makes, ends := []string{"POST /v1/schedule", "POST /v1/requests"}, []string{"DELETE /v1/requests/job", "DELETE /v1/reservations/job"}
	vision, speech := d.as("vision"), d.as("speech")
	stopVision := load(6, func(worker, i int) {
		if worker == 0 {
			vision.try(makes[i%2], `{"id": "job", "queue": "vision"}`)
		}
		vision.try(ends[i%2], "")
	})
	defer stopVision()
	var rounds atomic.Int64
	stopSpeech := load(1, func(_, i int) {
		if speech.try(makes[i%2], `{"id": "job", "queue": "speech"}`).status == http.StatusOK {
			assert.Equal(t, http.StatusNoContent, speech.try(ends[i/2%2], "").status, "nobody else may have ended it")
			rounds.Add(1)
		}
	})
	defer stopSpeech()
	d.eventually(func() bool { return rounds.Load() >= 100 })
}
