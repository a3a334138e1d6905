package e2e_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/engine"
	"github.com/berth-scheduler/berth/internal/testkit/plugintest"
)

func (d *daemon) shadowAfter(decisions int) (report engine.ShadowReport) {
	d.eventually(func() bool {
		report = parse[struct{ Items []engine.ShadowReport }](d.t, d.try("GET /v1/shadows", "").body).Items[0]
		return report.Compared+report.Skipped >= int64(decisions)
	})
	require.EqualValues(d.t, decisions, report.Compared+report.Skipped)
	return all[engine.ShadowReport](d, "/v1/shadows")[0]
}

type runningPolicy struct {
	Version  string
	Rollback *berth.Rollback
}

func (d *daemon) policy() runningPolicy {
	return parse[runningPolicy](d.t, d.ok("GET /v1/plugins", ""))
}

func markedRequest(id string) string {
	return fmt.Sprintf(`{"id": %q, "demand": {"cpu": 1}, "labels": {"mark": ""}}`, id)
}

func TestAShadowThatMisbehavesChangesNoDecisionAndHoldsNoRoom(t *testing.T) {
	const requests = 30
	filter := "filters = [{ plugin = 'bad', timeout = '20ms', memory = '1MiB' }]"
	for name, shadow := range map[string]struct {
		profile string
		module  []byte
		fails   bool
	}{
		"spins":           {filter, plugintest.Misbehaving(t, "(loop (br 0))", ""), true},
		"traps":           {filter, plugintest.Misbehaving(t, "(unreachable)", ""), true},
		"grows":           {filter, plugintest.Misbehaving(t, "(loop (br_if 0 (i32.ge_s (memory.grow (i32.const 1)) (i32.const 0)))) (unreachable)", ""), true},
		"allocates a GPU": {"filters = [{ plugin = 'builtin:devices' }]", nil, false},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			d := serve(t, anyPort+"[rollback]\nautomatic = true\n[profiles.default]\npicker = { plugin = 'first' }\n", map[string][]byte{"first": plugintest.Preferring(t, 0), "bad": shadow.module})
			write(t, d.dir, "berth.toml", []byte(anyPort+"[rollback]\nautomatic = true\n[profiles.default]\npicker = { plugin = 'first' }\nshadow = 'next'\n[profiles.next]\n"+shadow.profile))
			d.ok("POST /v1/reload", "")
			d.ok("POST /v1/candidates", `[{"id": "a", "capacity": {"cpu": 100, "gpu/0": 1}}, {"id": "b", "capacity": {"cpu": 100, "gpu/0": 1}}]`)
			for i := range requests {
				request := strings.Replace(markedRequest(fmt.Sprint(i)), "{", `{"spec": {"devices": {"gpu": 1}}, `, 1)
				decision := parse[berth.Decision](t, d.ok("POST /v1/schedule", request))
				require.Equal(t, []berth.Placement{{Candidate: "a", Count: 1}}, decision.Placements)
			}

			report := d.shadowAfter(requests)
			assert.Positive(t, report.Compared)
			assert.Equal(t, report.Compared, report.Different)
			assert.Equal(t, shadow.fails, report.Failed == report.Compared, report.Examples[0])
			assert.Equal(t, []engine.ResourceUse{
				{Name: "cpu", Capacity: 200, Reserved: requests, Free: 200 - requests}, {Name: "gpu", Capacity: 2, Free: 2},
			}, all[engine.ResourceUse](d, "/v1/resources"))
			assert.InDelta(t, report.Failed, d.metric(`berth_shadow_decisions_total{outcome="failed",profile="default",shadow="next"}`), 0)
			assert.Nil(t, d.policy().Rollback)
			assert.Zero(t, d.stop(syscall.SIGTERM))
		})
	}
}

func TestAShadowIsAskedAboutWhatTheQueuePlacesAndACanaryIsListed(t *testing.T) {
	t.Parallel()
	d := serve(t, anyPort+`[profiles.default]
picker = { plugin = "first" }
shadow = "next"
[profiles.trial]
canary = { profile = "next", percent = 100 }
[profiles.next]
picker = { plugin = "second" }
`, map[string][]byte{"first": plugintest.Preferring(t, 0), "second": plugintest.Preferring(t, 1)})
	d.ok("POST /v1/candidates", `[{"id": "a"}, {"id": "b"}]`)
	d.ok("POST /v1/requests", `{"id": "job"}`)
	example := d.shadowAfter(1).Examples[0]
	assert.Equal(t, []string{"job", "a", "b"}, []string{example.Request, example.Live.Placements[0].Candidate, example.Shadow.Placements[0].Candidate})

	assert.Contains(t, d.ok("GET /v1/shadows", ""), `"canaries":[{"profile":"trial","canary":"next","percent":100}]`)
	assert.JSONEq(t, `{"request": "tried", "status": "placed", "placements": [{"candidate": "b", "count": 1, "score": 0}], "canary": "next"}`,
		d.ok("POST /v1/schedule", `{"id": "tried", "profile": "trial"}`))
	assert.Contains(t, d.ok("GET /v1/requests/tried/explain", ""), `"profile":"next"`)
}

func TestTheClientRollsBackAndUndoesThat(t *testing.T) {
	t.Parallel()
	d := serve(t, anyPort+"[profiles.default]\npicker = { plugin = 'policy' }\n", map[string][]byte{"policy": plugintest.Preferring(t, 0)})
	d.ok("POST /v1/candidates", `[{"id": "old"}, {"id": "new"}]`)
	d.cli("rollback").failsInOneLine(t, 2, "no other good version has run")
	d.cli("rollback", "--undo").failsInOneLine(t, 2, "no rollback is in force")
	good := d.policy().Version
	write(t, d.dir, "plugins/policy.wasm", plugintest.Preferring(t, 1))
	d.says("reload")
	bad := d.policy().Version

	d.cli("rollback", "--from", good).failsInOneLine(t, 2, "nothing was rolled back")
	assert.Equal(t, "new", d.picked())
	containsEach(t, d.says("rollback"), "The version "+good+" is live, in place of "+bad, "default now has policy (")
	assert.JSONEq(t, d.ok("POST /v1/rollback?from="+bad, ""), d.says("rollback", "--json"))
	assert.Contains(t, d.says("reload"), "the rollback stays in force")
	assert.Equal(t, "old", d.picked())
	containsEach(t, d.says("rollback", "--undo"), "new or changed: default/policy", "the rollback has ended")
	assert.Equal(t, "new", d.picked())
	assert.Zero(t, d.metric("berth_rolled_back"))
}

// badRollout swaps in a filter that runs some instructions while clients send requests, and waits until the daemon has rolled it back.
// It returns how many requests got an error.
func badRollout(t testing.TB, instructions string, clients int) (d *daemon, failed, served int64) {
	d = serve(t, anyPort+"[rollback]\nautomatic = true\n[profiles.default]\nfilters = [{ plugin = 'policy' }]\n", map[string][]byte{"policy": plugintest.Misbehaving(t, "", "")})
	d.ok("PUT /v1/candidates/a", `{"capacity": {"cpu": 1000000}}`)
	var failures, successes atomic.Int64
	stop := load(clients, func(client, i int) {
		if d.try("POST /v1/schedule", markedRequest(fmt.Sprint(client, "-", i))).status == http.StatusOK {
			successes.Add(1)
		} else {
			failures.Add(1)
		}
	})
	defer stop()
	awaitSuccesses := func() {
		enough := successes.Load() + int64(20*clients)
		d.eventually(func() bool { return successes.Load() >= enough })
	}
	awaitSuccesses()
	write(t, d.dir, "plugins/policy.wasm", plugintest.Misbehaving(t, instructions, ""))
	d.eventually(func() bool { return strings.Contains(d.logged(), "ROLLED BACK") })
	awaitSuccesses()
	stop()
	return d, failures.Load(), successes.Load()
}

func TestABadVersionUnderLoadIsRolledBackUntilARestart(t *testing.T) {
	t.Parallel()
	d, failed, served := badRollout(t, "(unreachable)", 4)
	assert.GreaterOrEqual(t, failed, int64(5))
	assert.InDelta(t, failed, d.metric(`berth_plugin_faults_total{kind="trap",plugin="policy",profile="default"}`), 0)
	assert.InDelta(t, served, d.metric("berth_reservations"), 0)
	assert.InDelta(t, 1, d.metric("berth_rolled_back"), 0)
	policy := d.policy()
	assert.True(t, policy.Rollback.Automatic)
	assert.Contains(t, policy.Rollback.Cause, "default/policy")
	assert.Equal(t, policy.Version, policy.Rollback.To)

	assert.Contains(t, d.ok("POST /v1/reload", ""), `"rolled_back":true`)
	d.ok("POST /v1/schedule", markedRequest("after a reload"))

	d = d.crashAndRestart()
	assert.Equal(t, runningPolicy{Version: policy.Rollback.From}, d.policy())
	assert.Contains(t, d.expect(http.StatusConflict, "POST /v1/rollback", ""), "put the earlier files back")
	d.expect(http.StatusNotFound, "DELETE /v1/rollback", "")
}

// BenchmarkBadRollout counts the requests that a bad version touches before the daemon rolls it back.
func BenchmarkBadRollout(b *testing.B) {
	for name, instructions := range map[string]string{"traps": "(unreachable)", "spins": "(loop (br 0))"} {
		for _, clients := range []int{1, 8, 32} {
			b.Run(fmt.Sprintf("%s/clients=%d", name, clients), func(b *testing.B) {
				var touched []int64
				for b.Loop() {
					d, failed, _ := badRollout(b, instructions, clients)
					d.stop(syscall.SIGKILL)
					touched = append(touched, failed)
				}
				slices.Sort(touched)
				b.ReportMetric(0, "ns/op")
				b.ReportMetric(float64(touched[len(touched)/2]), "median-failed")
				b.ReportMetric(float64(touched[len(touched)-1]), "most-failed")
			})
		}
	}
}
