package e2e_test

import (
	"cmp"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func tokenTable(name, file, scope string) string {
	return fmt.Sprintf("[tokens.%s]\nfile = %q\nscopes = [%q]\n", name, file, scope)
}

func TestMistakesInTokensStopTheCheckAndTheStart(t *testing.T) {
	for config, want := range map[string]string{
		tokenTable("a", "missing", "read"):                                    "berth.toml: tokens.a.file: open",
		tokenTable("a", "reader", "raed"):                                     `tokens.a.scopes: there is no scope "raed"`,
		tokenTable("a", "reader", "submit") + "queues = ['none']":             `tokens.a.queues: there is no queue "none"`,
		tokenTable("a", "reader", "read") + tokenTable("b", "reader", "read"): "tokens.b.file: it holds the same secret as tokens.a.file",
		"token_file = 'reader'\n" + tokenTable("a", "reader", "read"):         "tokens.a.file: it holds the same secret as server.token_file",
	} {
		path := filepath.Join(tokenDir(t, anyPort+config), "berth.toml")
		for _, command := range []string{"check", "serve"} {
			r := run(t, "", command, "-c", path)
			assert.Equal(t, 2, r.status)
			assert.Contains(t, r.stderr, want)
			assert.NotContains(t, r.stderr, "secret-of")
		}
	}
	dir := tokenDir(t, "[server]\nlisten = ':7070'\n"+tokenTable("a", "reader", "read"))
	assert.Zero(t, run(t, "", "check", "-c", filepath.Join(dir, "berth.toml")).status, "a named token is enough for an address that others can reach")
}

// await waits until the secret of a name gets a status from a route that reads.
func (d *daemon) await(name string, status int) {
	d.t.Helper()
	d.eventually(func() bool { return d.as(name).try("GET /v1/queues", "").status == status })
}

func TestTokensFollowTheFilesAndNeverOpenTheAPI(t *testing.T) {
	const base = anyPort + "[profiles.default]\n"
	const refused = base + "filters = [{ plugin = 'missing' }]\nunknown = 1\n"
	d := serveIn(t, tokenDir(t, base))
	configure := func(text string) {
		require.NoError(t, os.Rename(write(t, d.dir, "next.toml", []byte(text)), filepath.Join(d.dir, "berth.toml")))
	}
	admin, reader := tokenTable("admin", "admin", "admin"), tokenTable("reader", "reader", "read")
	d.await("nobody", 200)

	t.Log("The first token closes the API, though the rest of its file is refused.")
	configure(refused + admin + reader)
	d.await("nobody", 401)
	d.as("reader").ok("GET /v1/queues", "")
	d.as("admin").expect(422, "POST /v1/reload", "")

	t.Log("A file that is not TOML keeps the tables, and their secrets can still be replaced and deleted.")
	configure(base + admin + "[tokens.rea")
	d.as("admin").expect(422, "POST /v1/reload", "")
	d.as("reader").ok("GET /v1/queues", "")
	write(t, d.dir, "reader", []byte("\ufeff"+secretOf("next")+"\r\n"))
	d.await("next", 200)
	d.await("reader", 401)
	require.NoError(t, os.Remove(filepath.Join(d.dir, "reader")))
	d.await("next", 401)
	write(t, d.dir, "reader", []byte(secretOf("reader")))
	d.await("reader", 200)

	t.Log("A secret that two tokens have stays with the one that had it, or else works for neither.")
	configure(base + admin + reader + tokenTable("a", "reader", "admin") + tokenTable("z", "reader", "admin") + tokenTable("b", "agent", "read") + tokenTable("c", "agent", "admin"))
	d.as("admin").expect(422, "POST /v1/reload", "")
	assert.Contains(t, d.as("reader").expect(403, "GET /v1/backup", ""), "[tokens.reader]")
	d.as("agent").expect(401, "GET /v1/queues", "")

	t.Log("A mistyped scope doesn't keep the earlier one.")
	configure(base + tokenTable("admin", "admin", "raed") + reader)
	d.await("admin", 401)

	t.Log("Without tokens, nobody gets in.")
	for _, text := range []string{base, ""} {
		configure(text)
		d.await("reader", 401)
		d.as("nobody").expect(401, "GET /v1/queues", "")
		configure(base + reader)
		d.await("reader", 200)
	}
	d.stop(syscall.SIGTERM)
	assert.Contains(t, d.logged(), "no token is left")
	assert.NotContains(t, d.logged(), "secret-of")
}

// checkRevokingEndsWaits revokes the token reader on a daemon with the scopedTokens.
func checkRevokingEndsWaits(t *testing.T, d *daemon) {
	vision, reader := d.as("vision"), d.as("reader")
	vision.submit(202, "waits", `"queue": "vision", "demand": {"tpu": 1}`)
	waited := make(chan answer, 1)
	go func() { waited <- reader.try("GET /v1/requests/waits?wait=1h", "") }()
	_, revoked := reader.events("")
	_, kept := vision.events("")

	write(t, d.dir, "reader", []byte("another"))
	d.as("admin").ok("POST /v1/reload", "")
	assert.Equal(t, http.StatusUnauthorized, (<-waited).status)
	for e := range revoked { // it must end
		assert.Empty(t, e.Request)
	}
	vision.expect(204, "DELETE /v1/requests/waits", "")
	for e := range kept {
		if e.Request == "waits" {
			return
		}
	}
	t.Error("the stream of a token that stayed has ended")
}

func TestRevokingATokenEndsItsStreamsAndWaits(t *testing.T) {
	checkRevokingEndsWaits(t, serveIn(t, tokenDir(t, anyPort+scopedTokens)))
}

// loggedCalls stops the daemon, and returns its log lines of one message, as in "agent PUT /v1/candidates/{id} n".
func (d *daemon) loggedCalls(message string) (calls []string) {
	d.stop(syscall.SIGTERM)
	for line := range strings.Lines(d.logged()) {
		l := parse[struct {
			Message          string `json:"@message"`
			Token, Route, ID string
			Count, Cordoned  int
		}](d.t, line)
		if l.Message == message {
			call := fmt.Sprintf("%s %s %s", l.Token, l.Route, cmp.Or(l.ID, fmt.Sprint(l.Count)))
			calls = append(calls, call+strings.Repeat(" cordoned", l.Cordoned))
		}
	}
	return calls
}

func makeChanges(agent, team, admin *daemon) {
	for i := range 3 { // all but the first are reports
		agent.ok("POST /v1/candidates", fmt.Sprintf(`[{"id": "m"}, {"id": "n", "capacity": {"gpu": 4}, "used": {"gpu": %d}}]`, i))
		agent.ok("PUT /v1/candidates/m", `{"labels": {}}`)
		agent.ok("PATCH /v1/candidates/n", `{"metrics": {"load": 1}}`)
	}
	team.ok("POST /v1/schedule?dry_run=true", `{"id": "dry", "queue": "vision"}`)
	team.ok("POST /v1/schedule", `{"id": "too-large", "queue": "vision", "demand": {"gpu": 9}}`)
	team.ok("POST /v1/schedule", `{"id": "a", "queue": "vision", "ttl": "1h"}`)
	team.ok("POST /v1/reservations/a/renew", "")
	team.expect(204, "DELETE /v1/reservations/a", "")
	team.expect(404, "DELETE /v1/requests/a", "")
	team.submit(200, "b", `"queue": "vision"`)
	admin.expect(204, "DELETE /v1/requests/b", "")
	admin.ok("PATCH /v1/candidates/n", `{"cordoned": true}`)
	admin.ok("POST /v1/reload", "")
}

func TestAChangeIsLoggedWithItsTokensName(t *testing.T) {
	d := serveIn(t, tokenDir(t, anyPort+"token_file = 'released'"+scopedTokens))
	makeChanges(d.as("agent"), d.as("vision"), d.as("released"))
	const attempts = 300
	for range attempts {
		d.as("reader").try("POST /v1/reload", "")
	}
	assert.Equal(t, []string{
		"agent POST /v1/candidates 2",
		"vision POST /v1/schedule a",
		"vision DELETE /v1/reservations/{id} a",
		"vision POST /v1/requests b",
		"server.token_file DELETE /v1/requests/{id} b",
		"server.token_file PATCH /v1/candidates/{id} n cordoned",
		"server.token_file POST /v1/reload 0",
	}, d.loggedCalls("change"))
	refusals := d.loggedCalls("call refused")
	assert.Contains(t, refusals, "reader POST /v1/reload 0")
	assert.Less(t, len(refusals), attempts)
	assert.NotContains(t, d.logged(), "secret-of")
}

func TestWithoutNamedTokensOnlyAnOperatorsChangesAreLogged(t *testing.T) {
	d := serve(t, anyPort+"[profiles.default]\n[queues.vision]", nil)
	makeChanges(d, d, d)
	assert.Equal(t, []string{
		"(none) POST /v1/candidates 2",
		"(none) DELETE /v1/requests/{id} b",
		"(none) PATCH /v1/candidates/{id} n cordoned",
		"(none) POST /v1/reload 0",
	}, d.loggedCalls("change"))
}
