package e2e_test

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-scheduler/berth/engine"
	"github.com/berth-scheduler/berth/internal/testkit/loopback"
	"github.com/berth-scheduler/berth/internal/testkit/plugintest"
	"github.com/berth-scheduler/berth/queue"
)

const clientQueues = `
[queueing]
grace = "1h"
[queues.research]
limit = { gpu = 100 }
[queues.vision]
parent = "research"
quota = { gpu = 8, memory = "256Gi" }
preempt = ["lower-priority"]
[queues.speech]
parent = "research"
[queues.small]
limit = { gpu = 2 }
[profiles.default]
filters = [{ plugin = "builtin:label-selector" }]
`

const clientNodes = `[
	{"id": "n1", "labels": {"zone": "a"}, "capacity": {"gpu": 8, "memory": "256Gi"}},
	{"id": "n2", "labels": {"zone": "b"}, "capacity": {"gpu": 8, "memory": "256Gi"}}]`

func serveTwoNodes(t *testing.T) *daemon {
	d := serve(t, anyPort+clientQueues, nil)
	d.ok("POST /v1/candidates", clientNodes)
	return d
}

// serveTwoNodesOnOnePort is for a daemon that must be at the same address after a restart.
func serveTwoNodesOnOnePort(t *testing.T) *daemon {
	d := serve(t, fmt.Sprintf("[server]\nlisten = '%s'\n", loopback.FreeAddress(t))+clientQueues, nil)
	d.ok("POST /v1/candidates", clientNodes)
	return d
}

// submits takes the flags of berth submit that follow --id.
func (d *daemon) submits(flags string) string {
	d.t.Helper()
	return d.says(append([]string{"submit", "--id"}, strings.Fields(flags)...)...)
}

func TestClientSubmitsListsAndCancels(t *testing.T) {
	d := serveTwoNodes(t)
	assert.Equal(t, "train: placed on n2 ×2\n",
		d.submits(`train --queue vision --count 2 --demand gpu=4,memory=64Gi --priority 3 --estimate 2h --label team=a --preemptible=false --spec {"selector":{"zone":"b"}}`))
	assert.JSONEq(t, d.ok("GET /v1/requests/train", ""), d.says("get", "request", "train", "--json"))
	assert.Contains(t, d.ok("GET /v1/requests/train", ""), `"queue":"vision","priority":3,"estimate":"2h0m0s","preemptible":false`)

	lines := "\ufeff" + `{"id": "a", "demand": {"gpu": 8}, "at": 5}` + "\r\n" + `{"id": "b", "demand": {"gpu": 8}, "queue": "default"}` + "\r\n\r\n"
	fromStdin := finish(t, clientCommand(d.url, "submit", "--queue", "speech"), lines)
	containsEach(t, fromStdin.stdout, "a: placed on n1\n", "b: waiting at position 1 of the queue default: ")
	again := d.says("submit", "--queue", "speech", "--json", write(t, d.dir, "requests.jsonl", []byte(lines)))
	assert.Regexp(t, `^\{"id":"a".*"state":"placed".*\n\{"id":"b".*"state":"waiting".*\n$`, again)

	firstColumn := func(args string) (ids []string) {
		for line := range strings.Lines(d.says(strings.Fields("get " + args)...)) {
			ids = append(ids, strings.Fields(line)[0])
		}
		return ids[1:]
	}
	for args, want := range map[string][]string{
		"requests": {"a", "b", "train"}, "requests --state waiting": {"b"}, "requests --queue research": {"a", "train"},
		"requests --label team=a": {"train"}, "requests --candidate n1": {"a"},
		"reservations --candidate n2": {"train"}, "reservations --queue speech": {"a"}, "reservations -l team=a": {"train"}, "reservation a": {"a"},
		"candidates --label zone=b": {"n2"}, "candidate n1": {"n1"}, "queue small": {"small"}, "resources": {"gpu", "memory"}, "plugin label-selector": {"default"},
	} {
		assert.Equal(t, want, firstColumn(args), args)
	}
	assert.Contains(t, d.says("get", "candidates"), "n2 ready 2 gpu=8/8,memory=128Gi/256Gi zone=b\n")
	for kind, route := range map[string]string{"candidates": "candidates", "queues": "queues", "plugins": "plugins", "replicas": "cluster", "reservations": "reservations"} {
		assert.JSONEq(t, d.ok("GET /v1/"+route, ""), d.says("get", kind, "--json"))
	}

	cancelled := d.cli("cancel", "b", "unknown", "a")
	assert.Equal(t, result{"b: cancelled\na: cancelled\n", `berth: there is no request "unknown"; it may have ended; list the requests with: berth get requests` + "\n", 2}, cancelled)
	assert.Equal(t, result{"", "berth: found no requests\n", 0}, d.cli("get", "requests", "--state", "waiting"))
	assert.JSONEq(t, `{"items": [], "next": ""}`, d.says("get", "requests", "--state", "waiting", "--json"))
}

func TestClientSubmitsNothingOfAFileWithAMistake(t *testing.T) {
	d := serveTwoNodes(t)
	finish(t, clientCommand(d.url, "submit", "-"), `{"id": "a"}`+"\n"+`{"id": "b", "demands": {}}`).failsInOneLine(t, 2, "standard input:2: unknown field")
	assert.Empty(t, all[queue.Status](d, "/v1/requests"))

	// Only the daemon knows its queues, so it refuses that one request.
	r := finish(t, clientCommand(d.url, "submit"), `[{"id": "a", "queue": "none"}, {"id": "b"}]`)
	assert.Equal(t, 2, r.status)
	assert.Contains(t, r.stderr, `"a" is not submitted: `)
	assert.Contains(t, r.stdout, "b: placed")
}

func TestClientFollowsAllPages(t *testing.T) {
	d := serve(t, anyPort+"[profiles.default]", nil)
	var nodes []string
	for i := range 2500 {
		nodes = append(nodes, fmt.Sprintf(`{"id": "n&%04d"}, {"id": "n%04d"}`, i, i))
	}
	d.ok("POST /v1/candidates", "["+strings.Join(nodes, ",")+"]")
	assert.Equal(t, all[engine.CandidateState](d, "/v1/candidates"), parse[struct{ Items []engine.CandidateState }](t, d.says("get", "candidates", "--json")).Items)
	assert.Len(t, d.completions("cordon", "n"), 2500)
	assert.Equal(t, []string{"n2499"}, d.completions("cordon", "n2499"))
}

func TestClientHandlesOddIDs(t *testing.T) {
	d := serve(t, anyPort+"[profiles.default]", nil)
	ids := []string{"ns/job", ".", "..", "../queues", "a b", "50%?#", "-x", "\x1b[2Jred\n", "$(id)", "`id`", "a;b", "_activeHelp_x", "\u202eabc"}
	var shown string
	for _, id := range ids {
		quoted := jsonText(t, id)
		d.ok("POST /v1/candidates", `[{"id": `+quoted+`, "labels": {"x": `+quoted+`}}]`)
		shown += d.says("cordon", "--", id) + d.says("submit", "--id", id) + d.says("why", "--", id)
		assert.Equal(t, id, parse[queue.Status](t, d.cli("get", "request", "--json", "--", id).stdout).ID)
	}
	for _, c := range all[engine.CandidateState](d, "/v1/candidates") {
		assert.True(t, c.Cordoned, c.ID)
	}
	assert.Equal(t, []string{".", "..", "../queues", "ns/job"}, d.completions("why", ""))

	shown += d.says(append([]string{"uncordon", "--"}, ids...)...) + d.says("get", "candidates") + d.says("get", "requests") + d.says("get", "reservations")
	shown += d.says(append([]string{"cancel", "--"}, ids...)...)
	assert.Empty(t, all[queue.Status](d, "/v1/requests"))
	events := d.inBackground("events", "--after", "0")
	for range 1 + 2*len(ids) {
		shown += events.next(events.stdout)
	}
	assert.False(t, strings.ContainsAny(shown, "\x1b\u202e"))
	assert.Contains(t, shown, `"\x1b[2Jred\n": cancelled`)
	d.cli("why", "\x1b[2J\n").failsInOneLine(t, 2, "there is no request")
}

func TestClientCompletes(t *testing.T) {
	d := serveTwoNodes(t)
	d.submits("job-1")
	d.submits("job-2")
	assert.Equal(t, []string{"requests", "reservations", "resources", "replicas"}, d.completions("get", "re"))
	assert.Equal(t, []string{"job-1", "job-2"}, d.completions("get", "reservation", "j"))
	assert.Equal(t, []string{"job-2"}, d.completions("cancel", "job-1", ""))
	assert.Equal(t, []string{"small", "speech"}, d.completions("submit", "--queue", "s"))
	assert.Equal(t, []string{"ready", "cordoned", "lost"}, d.completions("get", "candidates", "--state", ""))

	require.NoError(t, d.cmd.Process.Signal(syscall.SIGSTOP))
	assert.Equal(t, ":4\n", d.says("__complete", "why", ""), "a daemon that hangs")
}

func TestCordoningIsNoSignOfLife(t *testing.T) {
	d := serve(t, anyPort+"[profiles.default]", nil)
	d.ok("PUT /v1/candidates/n1", `{"ttl": "200ms"}`)
	d.eventually(func() bool {
		return strings.Contains(d.try("PATCH /v1/candidates/n1", `{"cordoned": null}`).body, `"lost":true`)
	})
	assert.Equal(t, "n1: cordoned; it is lost until it is heard from again\n", d.says("cordon", "n1"))
	assert.Contains(t, d.says("get", "candidates", "--state", "lost"), "n1 lost,cordoned")
	assert.Equal(t, "n1: uncordoned; it is lost until it is heard from again\n", d.says("uncordon", "n1"))
	assert.Contains(t, d.submits("job"), "job: waiting")
	assert.Contains(t, d.expect(400, "PATCH /v1/candidates/n1", `{"cordoned": "yes"}`), "cordoned: found a string")

	assert.NotContains(t, d.ok("PATCH /v1/candidates/n1", `{"cordoned": true, "ttl": "1h"}`), "lost")
}

func TestClientStatusTellsOfProblems(t *testing.T) {
	d := serve(t, anyPort+clientQueues+"[profiles.bad]\nfilters = [{ plugin = 'traps' }]\n", map[string][]byte{"traps": plugintest.Misbehaving(t, "(unreachable)", "")})
	d.ok("POST /v1/candidates", clientNodes)
	d.says("cordon", "n2")
	d.submits("train --queue vision --demand gpu=4,memory=64Gi")
	containsEach(t, d.says("status", "--strict"), "is ready, with no problems", "\ngpu 25% 16 4 0 8 4\n", "\nmemory 12% 512Gi 64Gi 0 256Gi 192Gi\n",
		"\nresearch 0 1 0 gpu 4 - 100\n", "\nvision 0 1 0 gpu 4 8 -\nmemory 64Gi 256Gi -\n", "has no replicas")
	assert.Equal(t, "reloaded; no plugin had to be started\n", d.says("reload"))

	d.try("POST /v1/schedule", `{"id": "probe", "profile": "bad", "labels": {"mark": ""}}`)
	write(t, d.dir, "berth.toml", []byte("[profiles"))
	d.cli("reload").failsInOneLine(t, 2, "keeps its last good configuration", "berth.toml")
	containsEach(t, d.says("status"), "is ready, with 2 problems", "! the last reload was refused", "! the plugin bad/traps is failing: ")
	strict := d.cli("status", "--strict", "--json")
	assert.Equal(t, 1, strict.status)
	assert.Len(t, parse[struct{ Problems []string }](t, strict.stdout).Problems, 2)
	assert.Contains(t, strict.stdout, `"last_reload":{`)
}

func TestClientShowsARollout(t *testing.T) {
	const profiles = anyPort + `
[profiles.default]
picker = { plugin = "live" }
shadow = "next"
[profiles.next]
picker = { plugin = "next" }
[profiles.other]
canary = { profile = "next", percent = 5 }
`
	d := serve(t, profiles, map[string][]byte{"live": plugintest.Preferring(t, 0), "next": plugintest.Preferring(t, 1)})
	d.ok("POST /v1/candidates", threeCandidates)
	tries := 0
	d.eventually(func() bool { // a shadow may skip a request
		tries++
		d.try("POST /v1/schedule", fmt.Sprintf(`{"id": "job-%d"}`, tries))
		return strings.Contains(d.try("GET /v1/shadows", "").body, "job-")
	})
	containsEach(t, d.says("status"), "\ndefault next ", " (100%) ", "The canary next decides 5% of the requests of the profile other")
	containsEach(t, d.says("get", "shadow", "default"), "Where next differs from default", " ago placed on 0 placed on 1\n")
	assert.Contains(t, d.says("get", "shadows", "--json"), `"canaries":[{"profile":"other","canary":"next","percent":5}]`)

	write(t, d.dir, "plugins/live.wasm", plugintest.Preferring(t, 2))
	d.says("reload")
	d.ok("POST /v1/rollback", "")
	containsEach(t, d.says("status"), "! a rollback is in force", "An operator made it")
}

func TestClientWaitsAcrossARestart(t *testing.T) {
	d := serveTwoNodesOnOnePort(t)
	d.submits("first --count 2 --demand gpu=8")
	tooLong := d.cli("submit", "--id", "second", "--demand", "gpu=8", "--wait-timeout", "50ms", "--json")
	tooLong.failsInOneLine(t, 1, "1 request still in the queue")

	second, third := d.inBackground("submit", "--id", "second", "--demand", "gpu=8", "--wait"), d.inBackground("submit", "--id", "third", "--demand", "gpu=8", "--wait")
	assert.Contains(t, second.next(second.stdout), "second: waiting")
	assert.Contains(t, third.next(third.stdout), "third: waiting")
	d.says("cancel", "third")
	third.end().failsInOneLine(t, 1, "may have been cancelled")

	d.stop(syscall.SIGKILL)
	assert.Contains(t, second.next(second.stderr), "trying again")
	serveIn(t, d.dir).says("cancel", "first")
	placed := second.end()
	assert.Zero(t, placed.status)
	assert.Contains(t, placed.stdout, "second: placed on n")
}

func TestClientFollowsEventsAcrossARestart(t *testing.T) {
	d := serveTwoNodesOnOnePort(t)
	every, research, one := d.inBackground("events", "--json", "--after", "0"), d.inBackground("events", "--queue", "research"), d.inBackground("events", "--request", "c")
	assert.Contains(t, research.next(research.stdout), "SEQ")
	assert.Contains(t, one.next(one.stdout), "SEQ")
	seq := uint64(0)
	expect := func(request string) {
		seq++
		e := parse[queue.Event](t, every.next(every.stdout))
		assert.Equal(t, seq, e.Seq)
		assert.Equal(t, request, e.Request)
	}
	d.submits("a")
	d.submits("b --queue vision")
	d.submits("c --queue speech")
	expect("a")
	expect("b")
	expect("c")
	assert.Regexp(t, `^2 .* placed +b +vision +on n`, research.next(research.stdout))
	assert.Regexp(t, `^3 .* placed +c `, one.next(one.stdout))

	d = d.crashAndRestart()
	d.says("cancel", "a", "c")
	expect("a")
	expect("c")
	assert.Regexp(t, `^5 .* released +c `, one.next(one.stdout))
	every.signal(os.Interrupt)
	assert.Equal(t, result{"", fmt.Sprintf("berth: lost the connection to %s; trying again\nberth: connected again\n", d.url), 0}, every.end())

	// The restart has dropped the first events.
	d.cli("events", "--after", "1").failsInOneLine(t, 1, "those after 3 are kept", "--skip-gaps")
	skipping := d.inBackground("events", "--after", "1", "--skip-gaps")
	assert.Contains(t, skipping.next(skipping.stderr), "warning: the events after 1 are no longer kept")
	assert.Contains(t, skipping.next(skipping.stdout), "SEQ")
	d.says("cancel", "b")
	assert.Regexp(t, `^6 .* released +b `, skipping.next(skipping.stdout))
}
