package e2e_test

import (
	"bufio"
	"fmt"
	"io"
	"iter"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-scheduler/berth/internal/testkit/plugintest"
	"github.com/berth-scheduler/berth/queue"
)

const twoTeams = anyPort + `
[profiles.default]
[queues.vision]
quota = { gpu = 4 }
preempt = ["lower-priority", "borrowers"]
[queues.speech]
quota = { gpu = 4 }
[queueing]
grace = "1h"
`

func (d *daemon) submit(status int, id, fields string) queue.Status {
	d.t.Helper()
	return parse[queue.Status](d.t, d.expect(status, "POST /v1/requests", fmt.Sprintf(`{"id": %q, %s}`, id, fields)))
}

func (d *daemon) status(id string) queue.Status {
	d.t.Helper()
	return parse[queue.Status](d.t, d.ok("GET /v1/requests/"+id, ""))
}

// events opens a stream. It ends when the daemon closes it. The status is 0 if no answer came.
func (d *daemon) events(query string) (status int, events iter.Seq[queue.Event]) {
	response, err := d.client.Do(d.request("GET /v1/events"+query, ""))
	if err != nil {
		return 0, nil
	}
	d.t.Cleanup(func() { _ = response.Body.Close() })
	return response.StatusCode, eventsIn(d.t, response.Body)
}

func eventsIn(t testing.TB, stream io.Reader) iter.Seq[queue.Event] {
	lines := bufio.NewReader(stream)
	return func(yield func(queue.Event) bool) {
		for {
			line, err := lines.ReadString('\n')
			if data, found := strings.CutPrefix(line, "data: "); err != nil || found && !yield(parse[queue.Event](t, data)) {
				return
			}
		}
	}
}

// story tells the next events of a stream, as in "1 placed a".
func story(events iter.Seq[queue.Event], count int) (lines []string) {
	for e := range events {
		if lines = append(lines, strings.TrimSpace(fmt.Sprintf("%d %s %s", e.Seq, e.Kind, e.Request))); len(lines) == count {
			break
		}
	}
	return lines
}

func TestATeamTakesBackItsQuotaAcrossACrash(t *testing.T) {
	d := serve(t, twoTeams, nil)
	d.ok("PUT /v1/candidates/n", `{"capacity": {"gpu": 8}}`)
	_, live := d.events("")
	d.submit(200, "own", `"queue": "speech", "demand": {"gpu": 4}, "estimate": "2h"`)
	d.submit(200, "borrowed", `"queue": "speech", "demand": {"gpu": 4}, "estimate": "2h", "labels": {"user": "a=b"}`)
	next := d.submit(202, "next", `"queue": "speech", "demand": {"gpu": 4}`)
	assert.Equal(t, []any{1, "0 of 1 candidates fit: 1 insufficient gpu"}, []any{next.Position, next.Reason})
	assert.WithinDuration(t, time.Now().Add(2*time.Hour), next.ExpectedStart, 10*time.Minute)
	d.submit(202, "train", `"queue": "vision", "demand": {"gpu": 4}`)
	assert.Equal(t, []string{"1 placed own", "2 placed borrowed", "3 waiting next", "4 waiting train", "5 preempted borrowed"}, story(live, 5))
	d.eventually(func() bool { return d.metric(`berth_queue_preemptions_total{queue="speech"}`) == 1 })
	assert.Equal(t, []float64{1, 8, 4, 2}, []float64{
		d.metric(`berth_queue_waiting{queue="vision"}`), d.metric(`berth_queue_used{queue="speech",resource="gpu"}`),
		d.metric(`berth_queue_quota{queue="speech",resource="gpu"}`), d.metric(`berth_queue_wait_seconds_count{queue="speech"}`),
	})

	d = d.crashAndRestart()
	d.expect(410, "GET /v1/events?after=4", "")
	d.header.Set("Last-Event-ID", "5")
	_, live = d.events("?after=1")
	victims := all[queue.Status](d, "/v1/requests?state=preempted&queue=speech&label=user=a=b")
	require.Len(t, victims, 1)
	assert.Equal(t, []string{"borrowed", "train"}, []string{victims[0].ID, victims[0].By})
	assert.Equal(t, queue.StateWaiting, d.status("train?wait=10ms").State)

	time.AfterFunc(20*time.Millisecond, func() { d.try("DELETE /v1/reservations/borrowed?if_preempted=true", "") })
	assert.Equal(t, queue.StatePlaced, d.status("train?wait=1m").State)
	d.expect(204, "DELETE /v1/requests/next", "")
	d.expect(204, "DELETE /v1/requests/own", "")
	assert.Equal(t, []string{"6 waiting borrowed", "7 placed train", "8 withdrawn next", "9 released own", "10 placed borrowed"}, story(live, 5))
	assert.Equal(t, 1, all[queue.Summary](d, "/v1/queues")[1].Running)
	assert.Zero(t, d.stop(syscall.SIGTERM), "an open stream doesn't hold up the stop")
}

func TestMistakesAtTheQueueGetClearAnswers(t *testing.T) {
	d := serve(t, twoTeams+"max_waiting = 1", nil)
	for range 2 {
		assert.Contains(t, fmt.Sprint(d.submit(202, "r", `"spec": {"selectr": {}}`).Warnings), `reads the spec key "selectr"`)
	}
	for _, c := range []struct {
		status            int
		route, body, says string
	}{
		{429, "POST /v1/requests", `{"id": "more"}`, "max_waiting is 1"},
		{409, "POST /v1/requests", `{"id": "r"}`, "a different request is waiting"},
		{409, "POST /v1/schedule", `{"id": "r"}`, "a request waits under the id"},
		{400, "POST /v1/requests", `{"id": "x", "queue": "vison"}`, `did you mean \"vision\"`},
		{400, "POST /v1/schedule", `{"id": "x", "queue": "vison"}`, `did you mean \"vision\"`},
		{400, "POST /v1/requests", `{"id": "x", "priority": 1.5}`, "priority"},
		{400, "POST /v1/requests", `{"id": "x", "estimate": 60}`, "estimate"},
		{409, "DELETE /v1/reservations/r?if_preempted=true", "", "is waiting, and not preempted"},
		{404, "DELETE /v1/reservations/r", "", "withdraws it"},
		{400, "GET /v1/requests?state=running", "", "want one of"},
		{400, "GET /v1/requests?label=user", "", "want KEY=VALUE"},
		{400, "GET /v1/requests/r?wait=30", "", "want a time"},
		{400, "GET /v1/events?after=-1", "", "want the seq"},
		{404, "GET /v1/requests/x?wait=1m", "", "there is no request"},
		{404, "DELETE /v1/requests/x", "", "there is no request"},
		{410, "GET /v1/events?after=99", "", "begin again from now"},
	} {
		assert.Contains(t, d.expect(c.status, c.route, c.body), c.says)
	}
}

func TestQueuesAndTheirOrderChangeByAReload(t *testing.T) {
	d := serve(t, twoTeams, map[string][]byte{"ranking": plugintest.Stock(t, "aging")})
	d.submit(202, "long", `"queue": "speech", "estimate": "10h"`)
	d.submit(202, "short", `"queue": "speech", "estimate": "1m"`)
	write(t, d.dir, "berth.toml", []byte(twoTeams+"order = [{ plugin = 'ranking' }]"))
	d.eventually(func() bool { return d.status("short").Position == 1 })
	write(t, d.dir, "plugins/ranking.wasm", plugintest.Guest(t, `"hooks": ["score"]`, `(func (export "berth_score") (param i32) (result i32) (unreachable))`))
	d.eventually(func() bool { return d.status("short").Position == 2 })

	write(t, d.dir, "berth.toml", []byte(anyPort+"[profiles.default]"))
	assert.Contains(t, d.expect(422, "POST /v1/reload", ""), `the queue \"speech\" has 2 waiting and 0 running`)
}

func TestAQueueThatHasStoredWorkMustBeThereAtTheStart(t *testing.T) {
	for _, demand := range []string{"1", "9"} {
		d := serve(t, twoTeams, nil)
		d.ok("PUT /v1/candidates/n", `{"capacity": {"gpu": 8}}`)
		d.try("POST /v1/requests", `{"id": "r", "queue": "speech", "demand": {"gpu": `+demand+`}}`)
		d.stop(syscall.SIGKILL)
		write(t, d.dir, "other.toml", []byte(anyPort+"[profiles.default]"))
		refused := launch(t, d.dir, command("serve", "-c", d.dir+"/other.toml"))
		<-refused.exited
		assert.Contains(t, refused.logged(), "put the queue back")
		assert.Equal(t, "speech", serveIn(t, d.dir).status("r").Queue)
	}
}

func TestASilentCandidateIsLostButNotThroughAnOutage(t *testing.T) {
	d := serve(t, twoTeams, nil)
	d.ok("POST /v1/candidates", `[{"id": "steady", "capacity": {"gpu": 1}}, {"id": "mortal", "capacity": {"gpu": 1}}]`)
	d.submit(200, "gang", `"count": 2, "demand": {"gpu": 1}`)
	d.ok("PATCH /v1/candidates/mortal", `{"ttl": "2s"}`)
	d.stop(syscall.SIGKILL)
	time.Sleep(2 * time.Second)

	d = serveIn(t, d.dir)
	started := time.Now()
	_, live := d.events("?after=1")
	assert.Equal(t, []string{"2 lost gang", "3 degraded gang"}, story(live, 2))
	assert.Greater(t, time.Since(started), 200*time.Millisecond, "it gets its time again after the start")
	assert.Contains(t, d.ok("GET /v1/candidates/mortal", ""), `"lost":true`)
	d.eventually(func() bool {
		return d.metric("berth_candidates_lost") == 1 && d.metric(`berth_queue_losses_total{queue="default"}`) == 1
	})
	assert.Contains(t, d.logged(), "a candidate is lost")

	d = d.crashAndRestart()
	_, live = d.events("")
	assert.Equal(t, 1, d.status("gang").Missing)
	assert.NotContains(t, d.ok("PATCH /v1/candidates/mortal", `{}`), "lost")
	assert.Equal(t, []string{"4 repaired gang"}, story(live, 1))
}

func TestAStalledReaderHoldsUpNobody(t *testing.T) {
	d := serve(t, twoTeams, nil)
	var fleet []string
	for i := range 2000 {
		fleet = append(fleet, fmt.Sprintf(`{"id": "%0200d", "capacity": {"gpu": 1}}`, i))
	}
	d.ok("POST /v1/candidates", "["+strings.Join(fleet, ",")+"]")
	_, stalled := d.events("")
	const rounds = 250 // their events are far more than a socket holds, and more than the daemon keeps
	for range rounds {
		require.Equal(t, http.StatusOK, d.try("POST /v1/requests", `{"id": "wide", "count": 2000, "demand": {"gpu": 1}}`).status)
		require.Equal(t, http.StatusNoContent, d.try("DELETE /v1/requests/wide", "").status)
	}
	var seen uint64
	for e := range stalled {
		seen++
		require.Equal(t, seen, e.Seq)
		require.Less(t, seen, uint64(2*rounds), "the reader was never cut off")
	}
	d.expect(410, fmt.Sprint("GET /v1/events?after=", seen), "")
}

func TestTheTeamsExampleIsReplayedAgainstAnotherConfiguration(t *testing.T) {
	dir := t.TempDir()
	other := write(t, dir, "plain.toml", []byte("[profiles.default]\n[queues.speech]\n[queues.vision]"))
	events, page := filepath.Join(dir, "events.jsonl"), filepath.Join(dir, "report.html")
	args := append([]string{"simulate"}, example("teams", "", "--queue")[1:]...)
	out := run(t, "", append(args, "--against", other, "--events", events, "--report", page)...)
	require.Zero(t, out.status, out.stderr)
	assert.Contains(t, out.stdout, `with backfill "reserve" against "any" (there is no [queueing] table)`)
	assert.Regexp(t, `Running time lost to preemption +29 min +0 s`, out.stdout)
	assert.Regexp(t, `vision +plain.toml:default +1 +3.5 h / 3.5 h / 3.5 h +4.5 / 4.5 / 4.5 +0`, out.stdout)
	for path, want := range map[string]string{
		events: `"event":"preempted","request":"asr-2","queue":"speech","by":"detect","deadline":"2000-01-01T00:30:00Z","profile":"berth.toml:default","at":1800}`,
		page:   "<figcaption>vision: gpu</figcaption>",
	} {
		written, err := os.ReadFile(path)
		require.NoError(t, err)
		assert.Contains(t, string(written), want)
	}

	for says, flags := range map[string][]string{
		"--events would overwrite":      {"--against", other, "--events", other},
		"--events needs --queue":        {"--events", events, "--queue=false"},
		"add the table [queues.speech]": {"--against", write(t, dir, "bare.toml", []byte("[profiles.default]"))},
	} {
		assert.Contains(t, run(t, "", slices.Concat(args, flags)...).stderr, says)
	}
}
