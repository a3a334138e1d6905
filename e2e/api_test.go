package e2e_test

import (
	"fmt"
	"net/http"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/internal/testkit/plugintest"
)

const spreading = anyPort + "[profiles.default]\nscorers = [{ plugin = 'builtin:least-allocated' }]\n"

func TestTheLifeOfAReservation(t *testing.T) {
	d := serve(t, spreading, nil)
	assert.JSONEq(t, `{"count": 2}`, d.ok("POST /v1/candidates", `[{"id": "a", "capacity": {"cpu": 4}}, {"id": "b", "capacity": {"cpu": 1}}]`))
	const request, path = `{"id": "team/job 1", "demand": {"cpu": 1}, "ttl": "1h"}`, " /v1/reservations/team%2Fjob%201"
	assert.Contains(t, d.ok("POST /v1/schedule?dry_run=true&explain=true", request), `"explain":{"candidates":[{"id":"a","total":0.75`)
	d.expect(404, "GET"+path, "")

	for range 2 {
		assert.JSONEq(t, `{"request": "team/job 1", "status": "placed", "placements": [{"candidate": "a", "count": 1, "score": 0.75}]}`, d.ok("POST /v1/schedule", request))
	}
	assert.JSONEq(t, `{"id": "a", "capacity": {"cpu": 4}, "reserved": {"cpu": 1}, "members": 1}`, d.ok("GET /v1/candidates/a", ""))
	d.expect(409, "POST /v1/schedule", `{"id": "team/job 1"}`)
	assert.Contains(t, d.ok("POST /v1/schedule", `{"id": "big", "demand": {"cpu": 9}}`), `"status":"unschedulable"`)

	assert.Contains(t, d.ok("GET"+path, ""), `"request":"team/job 1"`)
	assert.Contains(t, d.ok("POST"+path+"/renew", `{"ttl": "3h"}`), `"renewed_for":"3h`)
	assert.NotContains(t, d.ok("POST"+path+"/renew", ""), "renewed_for")
	d.expect(204, "DELETE"+path, "")
	d.expect(404, "DELETE"+path, "")

	d.ok("POST /v1/schedule", request)
	d.ok("POST"+path+"/renew", `{"ttl": "1ns"}`)
	d.expect(404, "POST"+path+"/renew", "")
}

func TestDrainingACandidate(t *testing.T) {
	d := serve(t, spreading, nil)
	d.ok("PUT /v1/candidates/a", `{"capacity": {"cpu": 4}, "labels": {"zone": "a", "old": "yes"}, "metrics": {"load": 1, "heat": 2}}`)
	d.ok("POST /v1/schedule", `{"id": "one", "demand": {"cpu": 3}}`)
	assert.JSONEq(t, `{"id": "a", "cordoned": true, "labels": {"zone": "a"}, "capacity": {"cpu": 1}, "metrics": {"load": 1, "fans": 3}, "reserved": {"cpu": 3}, "members": 1}`,
		d.ok("PATCH /v1/candidates/a", `{"cordoned": true, "labels": {"old": null}, "capacity": {"cpu": 1}, "metrics": {"heat": null, "fans": 3}}`))
	d.ok("PUT /v1/candidates/a", d.ok("GET /v1/candidates/a", ""))
	assert.JSONEq(t, `{"id": "a", "cordoned": true, "reserved": {"cpu": 3}, "members": 1}`, d.ok("PUT /v1/candidates/a", `{}`))
	assert.Contains(t, d.ok("POST /v1/schedule", `{"id": "two"}`), "1 cordoned")

	assert.Len(t, all[struct{}](d, "/v1/reservations?candidate=a"), 1)
	assert.JSONEq(t, `{"requests": ["one"]}`, d.ok("DELETE /v1/candidates/a", ""))
	d.expect(404, "GET /v1/reservations/one", "")
	assert.JSONEq(t, `{"id": "a", "reserved": {}, "members": 0}`, d.ok("PUT /v1/candidates/a", `{}`))
}

func TestListsArePaged(t *testing.T) {
	d := serve(t, spreading, nil)
	var want []berth.Candidate
	for i := range 7 {
		want = append(want, berth.Candidate{ID: fmt.Sprint("a&b=", i)})
		d.ok("POST /v1/candidates", fmt.Sprintf(`[{"id": %q}]`, want[i].ID))
		d.ok("POST /v1/schedule", fmt.Sprintf(`{"id": "%d", "only": ["a&b=%d"]}`, i, i%2))
	}
	assert.Equal(t, want, all[berth.Candidate](d, "/v1/candidates?limit=3"))
	assert.Equal(t, []struct{ Request string }{{"1"}, {"3"}, {"5"}}, all[struct{ Request string }](d, "/v1/reservations?limit=1&candidate=a%26b%3D1"))
}

func TestFailuresAreProblemsThatSayWhoIsAtFault(t *testing.T) {
	d := serve(t, anyPort+"[profiles.default]\nfilters = [{ plugin = 'builtin:label-selector' }, { plugin = 'traps' }]", map[string][]byte{"traps": plugintest.Misbehaving(t, "(unreachable)", "")})
	before := d.ok("PUT /v1/candidates/a", `{"metrics": {"load": 1}}`)
	for _, c := range []struct {
		status            int
		route, body, want string
	}{
		{400, "POST /v1/schedule", ``, "it is empty; want a JSON object"},
		{400, "POST /v1/schedule", `{"id": "r", "count": 0}`, "count is 0"},
		{400, "POST /v1/schedule", `{"id": "r", "profile": "gold"}`, "there is no profile"},
		{400, "POST /v1/schedule", `{"id": "r", "spec": {"selector": 1}}`, "spec.selector"},
		{400, "POST /v1/schedule?dryrun=true", `{"id": "r"}`, "dryrun"},
		{400, "POST /v1/schedule?dry_run=yes", `{"id": "r"}`, "want true or false"},
		{500, "POST /v1/schedule", `{"id": "r", "labels": {"mark": ""}}`, "filter traps: trap: unreachable"},
		{400, "POST /v1/candidates", `[{"id": "b"},` + "\n" + `{"id": "b"}]`, "line 2: the id"},
		{400, "PUT /v1/candidates/a", `{"id": "b"}`, "id is"},
		{400, "PUT /v1/candidates/a", `null`, "found null"},
		{400, "PATCH /v1/candidates/a", `{"metrics": {"load": 2}, "capacity": {"cpu": -1}}`, "capacity.cpu: amount -1 is negative"},
		{400, "PATCH /v1/candidates/a", `{"metrics": {"load": "high"}, "cordoned": true}`, "metrics.load: found a string"},
		{400, "PATCH /v1/candidates/a", `{"cordon": true}`, "unknown field"},
		{404, "PATCH /v1/candidates/b", `{"metrics": {"load": 1}}`, "there is no candidate"},
		{400, "GET /v1/candidates?limit=0", "", "limit is"},
		{404, "GET /v2", "", "no such route"},
		{405, "GET /v1/schedule", "", "takes POST"},
	} {
		assert.Contains(t, d.expect(c.status, c.route, c.body), c.want)
	}
	assert.JSONEq(t, `{"items": [`+before+`], "next": ""}`, d.ok("GET /v1/candidates", ""))
	assert.Empty(t, all[struct{}](d, "/v1/reservations"))
	assert.Equal(t, 1.0, d.metric(`berth_plugin_faults_total{kind="trap",plugin="traps",profile="default"}`))
	assert.Equal(t, 1.0, d.metric(`berth_decisions_total{dry_run="false",profile="",status="error"}`), "a made-up profile makes no series")
}

func TestEachMetricIsDocumented(t *testing.T) {
	d := serve(t, anyPort+"decision_log = 'log'\n[profiles.default]\nfilters = [{ plugin = 'traps' }]\nshadow = 'next'\n[profiles.next]\n[queues.q]\nquota = { gpu = 1 }\nlimit = { gpu = 2 }",
		map[string][]byte{"traps": plugintest.Misbehaving(t, "(unreachable)", "")})
	d.ok("PUT /v1/candidates/a", `{"capacity": {"gpu": 1}}`)
	d.expect(http.StatusInternalServerError, "POST /v1/schedule", `{"id": "r", "labels": {"mark": ""}}`)
	d.ok("GET /openapi.json", "")
	names := func(pattern, text string) (names []string) {
		for _, found := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
			names = append(names, found[1])
		}
		return names
	}
	page, err := os.ReadFile("../docs/daemon.md")
	require.NoError(t, err)
	assert.ElementsMatch(t, names("(?m)^\\| `(berth_\\w+)`", string(page)), names(`# TYPE (berth_\w+)`, d.ok("GET /metrics", "")))
}

func TestTheDaemonExampleAnswersTheDocumentedFirstRun(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(dir, os.DirFS("../examples/daemon")))
	require.NoError(t, os.RemoveAll(dir+"/state"))
	config, err := os.ReadFile(dir + "/berth.toml")
	require.NoError(t, err)
	write(t, dir, "berth.toml", []byte(strings.NewReplacer("../..", plugintest.Root(), ":7070", ":0").Replace(string(config))))
	d := serveIn(t, dir)

	page, err := os.ReadFile("../docs/daemon.md")
	require.NoError(t, err)
	calls := regexp.MustCompile(`(?m)^curl -X (\w+) localhost:7070(\S+)(?: -d '(.*)')?\n(?:# (\{.*))?`).FindAllStringSubmatch(string(page), -1)
	require.NotEmpty(t, calls)
	for _, c := range calls {
		a := d.try(c[1]+" "+c[2], c[3])
		assert.Less(t, a.status, 300, c[0])
		assert.Contains(t, a.body, c[4])
	}
}

func TestDeepJSONIsRefusedAlikeOnEveryRoute(t *testing.T) {
	d := serve(t, spreading, nil)
	d.ok("PUT /v1/candidates/a", "{}")
	nested := func(depth int) string { return strings.Repeat(`{"labels":`, depth) + "1" + strings.Repeat("}", depth) }
	for _, route := range []string{"PATCH /v1/candidates/a", "PUT /v1/candidates/a", "POST /v1/candidates", "POST /v1/schedule", "POST /v1/reservations/r/renew"} {
		for _, depth := range []int{101, 9000, 20_000} {
			assert.Contains(t, d.expect(400, route, nested(depth)), "nested too deep; the limit is 100 levels", route)
		}
	}
	assert.Contains(t, d.expect(400, "PATCH /v1/candidates/a", nested(50)), "too deep for a part of a candidate")
}

func TestTheJSONLogEscapesWhatWouldReorderText(t *testing.T) {
	d := serve(t, anyPort+"[profiles.default]\nfilters = [{ plugin = 'says' }]", map[string][]byte{
		"says": plugintest.Misbehaving(t, "", `(data (i32.const 512) "a\e2\80\aeb") (func $say (call $log (i32.const 2) (i32.const 512) (i32.const 5))) (start $say)`),
	})
	assert.Contains(t, d.logged(), `a\u202eb`)
	assert.NotContains(t, d.logged(), "\u202e")
}
