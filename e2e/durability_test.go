package e2e_test

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"path/filepath"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/engine"
	"github.com/berth-scheduler/berth/internal/state/store"
	"github.com/berth-scheduler/berth/internal/testkit/plugintest"
)

type held struct {
	Request    string
	Placements []berth.Placement
	Expires    time.Time
}

// A client remembers what was acknowledged, and retries the one call that was not.
type client struct {
	name        string
	random      *rand.Rand
	holds       map[string]held
	order       []string
	generation  string // of its own candidate
	sent        int
	route, body string
	note        func(answer)
}

func (c *client) choose(t *testing.T) {
	c.sent++
	switch id, choice := fmt.Sprint(c.name, "-", c.sent), c.random.IntN(10); {
	case choice == 0:
		c.route, c.body = "PUT /v1/candidates/"+c.name, fmt.Sprintf(`{"labels": {"generation": %q}}`, id)
		c.note = func(answer) { c.generation = id }
	case choice == 1 && len(c.order) > 0:
		c.route, c.body = "POST /v1/reservations/"+c.order[0]+"/renew", `{"ttl": "2h"}`
		c.note = func(a answer) { c.holds[c.order[0]] = parse[held](t, a.body) }
	case choice < 5 && len(c.order) > 0:
		c.route, c.body = "DELETE /v1/reservations/"+c.order[0], ""
		c.note = func(answer) { delete(c.holds, c.order[0]); c.order = c.order[1:] }
	default:
		c.route, c.body = "POST /v1/schedule", fmt.Sprintf(`{"id": %q, "count": %d, "demand": {"cpu": 1}}`, id, 1+c.random.IntN(3))
		c.note = func(a answer) {
			if h := parse[held](t, a.body); len(h.Placements) > 0 {
				c.holds[id], c.order = h, append(c.order, id)
			}
		}
	}
}

func (c *client) step(t *testing.T, d *daemon) (acknowledged bool) {
	retry := c.route != ""
	if !retry {
		c.choose(t)
	}
	a := d.try(c.route, c.body)
	if a.status == 0 {
		return false
	}
	releasedBefore := retry && a.status == http.StatusNotFound && c.body == ""
	assert.True(t, a.status < 300 || releasedBefore, "%s: %s", c.route, a.body)
	c.note(a)
	c.route = ""
	return true
}

func TestNothingAcknowledgedIsLostToACrash(t *testing.T) {
	const capacity = 20
	d := serve(t, spreading, nil)
	d.ok("POST /v1/candidates", fmt.Sprintf(`[{"id": "a", "capacity": {"cpu": %d}}, {"id": "b", "capacity": {"cpu": %[1]d}}]`, capacity))
	var clients []*client
	seed := plugintest.Seed(t)
	for i := range 8 {
		clients = append(clients, &client{name: fmt.Sprint("client", i), random: rand.New(rand.NewPCG(uint64(i), seed)), holds: map[string]held{}})
	}
	for round := range 20 {
		var acknowledged atomic.Int64
		var running sync.WaitGroup
		for _, c := range clients {
			running.Go(func() {
				for c.step(t, d) {
					if acknowledged.Add(1) == int64(100+7*round) {
						assert.NoError(t, d.cmd.Process.Kill())
					}
				}
			})
		}
		running.Wait()
		d = d.crashAndRestart()

		want, got, members := map[string]held{}, map[string]held{}, map[string]int{}
		for _, c := range clients {
			require.True(t, c.step(t, d))
			maps.Copy(want, c.holds)
			if c.generation != "" {
				require.Contains(t, d.ok("GET /v1/candidates/"+c.name, ""), c.generation+`"`)
			}
		}
		for _, h := range all[held](d, "/v1/reservations") {
			got[h.Request] = h
			for _, p := range h.Placements {
				members[p.Candidate] += p.Count
			}
		}
		require.Equal(t, want, got)
		for _, c := range all[engine.CandidateState](d, "/v1/candidates") {
			require.Equal(t, berth.Units(int64(members[c.ID])), c.Reserved["cpu"])
			require.LessOrEqual(t, members[c.ID], capacity)
		}
	}
}

func TestMetricsCostNoWrite(t *testing.T) {
	d := serve(t, spreading, nil)
	d.ok("PUT /v1/candidates/a", `{"capacity": {"cpu": 1}}`)
	d.ok("PATCH /v1/candidates/a", `{"metrics": {"load": 1}}`)
	d.ok("PUT /v1/candidates/a", `{"capacity": {"cpu": 1}, "metrics": {"load": 2}}`)
	d.ok("POST /v1/schedule?dry_run=true", `{"id": "r"}`)
	assert.Equal(t, 1.0, d.metric(`berth_store_writes_total{result="ok"}`))
	assert.NotContains(t, d.crashAndRestart().ok("GET /v1/candidates/a", ""), "load")
}

func TestTheCandidatesFileDoesNotUndoTheAPI(t *testing.T) {
	dir := t.TempDir()
	write(t, dir, "berth.toml", []byte(anyPort+"candidates = 'seeds.jsonl'"))
	write(t, dir, "seeds.jsonl", []byte(`{"id": "edited"} {"id": "patched", "metrics": {"price": 2}} {"id": "removed"}`))
	d := serveIn(t, dir)
	d.ok("PATCH /v1/candidates/edited", `{"cordoned": true}`)
	d.ok("PATCH /v1/candidates/patched", `{"labels": {"by": "api"}}`)
	d.ok("DELETE /v1/candidates/removed", "")
	write(t, dir, "seeds.jsonl", []byte(`{"id": "edited", "labels": {"by": "file"}} {"id": "patched", "metrics": {"price": 3}} {"id": "removed"}`))
	assert.Contains(t, d.ok("POST /v1/reload", ""), `"needs_restart":["server.candidates"]`)
	d = d.crashAndRestart()
	assert.Equal(t, []berth.Candidate{
		{ID: "edited", Labels: map[string]string{"by": "file"}, Cordoned: true},
		{ID: "patched", Labels: map[string]string{"by": "api"}, Metrics: map[string]float64{"price": 3}},
	}, all[berth.Candidate](d, "/v1/candidates"))

	for _, seeds := range []string{"", `{"id": "removed"}`} {
		write(t, dir, "seeds.jsonl", []byte(seeds))
		d = d.crashAndRestart()
	}
	d.ok("GET /v1/candidates/removed", "")
}

func TestABackupRestoresAndASecondDaemonIsRefused(t *testing.T) {
	d := serve(t, spreading, nil)
	d.ok("PUT /v1/candidates/a", `{}`)
	d.ok("POST /v1/schedule", `{"id": "kept"}`)
	d.ok("POST /v1/schedule", `{"id": "brief", "ttl": "1ns"}`) // a restart gives it this ttl again
	second := run(t, "", "serve", "-c", filepath.Join(d.dir, "berth.toml"))
	assert.Equal(t, 2, second.status)
	assert.Contains(t, second.stderr, "is in use by another daemon")

	dir := t.TempDir()
	write(t, dir, "berth.toml", []byte(spreading))
	write(t, dir, "state/berth.db", []byte(d.ok("GET /v1/backup", "")))
	assert.Equal(t, []struct{ Request string }{{"kept"}}, all[struct{ Request string }](serveIn(t, dir), "/v1/reservations"))
	assert.Zero(t, d.stop(syscall.SIGTERM))
}

func TestALeaseOutlastsAnOutageOfTheDaemon(t *testing.T) {
	d := serve(t, spreading, nil)
	d.ok("PUT /v1/candidates/a", `{"capacity": {"cpu": 1}}`)
	d.ok("POST /v1/schedule", `{"id": "holder", "ttl": "1h", "demand": {"cpu": 1}}`)
	d.stop(syscall.SIGKILL)

	disk, err := store.Open(filepath.Join(d.dir, "state"), hclog.NewNullLogger())
	require.NoError(t, err)
	records, err := disk.Load()
	require.NoError(t, err)
	records.Reservations["holder"].Expires = time.Now().Add(-time.Hour) // as after two hours without the daemon
	require.NoError(t, errors.Join(disk.Write(records), disk.Close()))

	d = serveIn(t, d.dir)
	assert.Contains(t, d.ok("POST /v1/schedule", `{"id": "rival", "demand": {"cpu": 1}}`), "unschedulable")
	d.ok("POST /v1/reservations/holder/renew", "")
}
