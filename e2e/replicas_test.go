//go:build etcd

package e2e_test

import (
	"bufio"
	"crypto/sha512"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/engine"
	"github.com/berth-scheduler/berth/internal/testkit/etcdtest"
	"github.com/berth-scheduler/berth/internal/testkit/loopback"
	"github.com/berth-scheduler/berth/internal/testkit/plugintest"
	"github.com/berth-scheduler/berth/queue"
)

var teamsOnReplicas = strings.TrimPrefix(twoTeams, anyPort)

func TestReplicasCarryAPreemptionAndItsEventsThroughAFailover(t *testing.T) {
	t.Parallel()
	s := startReplicas(t, replicaOptions{config: teamsOnReplicas})
	leader := s.settle()
	a, b := s.at(leader+1), s.at(leader+2)
	assert.Equal(t, []string{s.at(leader).url, a.url}, []string{a.cluster().Leader, a.cluster().Self})
	a.ok("GET /v1/cluster", "")

	a.ok("PUT /v1/candidates/rack%2Fn", `{"capacity": {"gpu": 8}, "metrics": {"load": 1}}`)
	_, live := b.events("")
	a.submit(200, "own", `"queue": "speech", "demand": {"gpu": 4}`)
	b.submit(200, "borrowed", `"queue": "speech", "demand": {"gpu": 4}`)
	a.submit(202, "next", `"queue": "speech", "demand": {"gpu": 4}`)
	b.submit(202, "train", `"queue": "vision", "demand": {"gpu": 4}`)
	assert.Equal(t, []string{"1 placed own", "2 placed borrowed", "3 waiting next", "4 waiting train", "5 preempted borrowed"}, story(live, 5))
	a.expect(409, "POST /v1/requests", `{"id": "own"}`)
	a.expect(400, "POST /v1/schedule", `{"id": 1`)
	a.expect(404, "GET /v1/requests/none", "")
	assert.Contains(t, b.ok("GET /v1/candidates/rack%2Fn", ""), `"metrics":{"load":1}`)
	a.eventually(func() bool { return a.metric("berth_reservations") == 2 })
	assert.Equal(t, []float64{1, 0, 3}, []float64{s.at(leader).metric("berth_replica_leading"), a.metric("berth_replica_leading"), a.metric("berth_replicas")})
	before := b.ok("GET /v1/requests", "")

	// A paused leader closes no connection, so the followers must end these calls themselves.
	waited := make(chan answer)
	go func() { waited <- a.try("GET /v1/requests/train?wait=1h", "") }()
	require.NoError(t, s.at(leader).cmd.Process.Signal(syscall.SIGSTOP))
	assert.Contains(t, a.expect(503, "DELETE /v1/requests/none", ""), "it is in doubt")
	assert.Empty(t, story(live, 1))
	assert.Equal(t, 503, (<-waited).status)
	s.at(leader).stop(syscall.SIGKILL)

	s.successor(leader)
	assert.JSONEq(t, before, b.ok("GET /v1/requests", ""))
	assert.NotContains(t, b.ok("GET /v1/candidates/rack%2Fn", ""), "metrics")
	a.expect(410, "GET /v1/events?after=6", "")
	_, live = a.events("?after=3")
	time.AfterFunc(20*time.Millisecond, func() { a.try("DELETE /v1/reservations/borrowed?if_preempted=true", "") })
	assert.Equal(t, queue.StatePlaced, b.status("train?wait=1m").State)
	assert.Equal(t, []string{"4 waiting train", "5 preempted borrowed", "6 waiting borrowed", "7 placed train"}, story(live, 4))
	assert.Zero(t, a.stop(syscall.SIGTERM), "an open stream doesn't hold up the stop")
}

// It runs alone, because a call is held for only so long, and other tests could starve the replicas.
func TestReplicasHandOverWithoutFailingACall(t *testing.T) {
	// With this lease, a replica that had to wait for it would fail the test.
	s := startReplicas(t, replicaOptions{lease: time.Hour})
	s.at(0).ok("PUT /v1/candidates/n", `{"capacity": {"seats": 1000000}}`)
	var numbers atomic.Int64
	for range 4 { // the fourth leader is one that has been restarted
		leader := s.settle()
		stop := load(4, func(client, _ int) {
			s.at(leader+1+client%2).must("POST /v1/schedule", fmt.Sprintf(`{"id": "%d", "demand": {"seats": 1}}`, numbers.Add(1)))
			time.Sleep(time.Millisecond)
		})
		someCalls := func() {
			enough := numbers.Load() + 100
			s.at(0).eventually(func() bool { return numbers.Load() > enough })
		}
		someCalls()
		assert.Zero(t, s.at(leader).stop(syscall.SIGTERM))
		someCalls()
		stop()
		s.restart(leader)
	}
	assert.EqualValues(t, numbers.Load(), parse[engine.CandidateState](t, s.at(0).ok("GET /v1/candidates/n", "")).Members)
}

func TestReplicasGiveLeasesAndCandidatesTheirTimeAfterAnOutage(t *testing.T) {
	t.Parallel()
	s := startReplicas(t, replicaOptions{lease: shortLease})
	leader := s.settle()
	d := s.at(leader + 1)
	const ttl = 6 * time.Second
	d.ok("PUT /v1/candidates/steady", `{"capacity": {"cpu": 1}}`)
	d.ok("PUT /v1/candidates/silent", fmt.Sprintf(`{"ttl": "%v"}`, ttl))
	d.ok("POST /v1/schedule", `{"id": "leased", "demand": {"cpu": 1}, "ttl": "1h"}`)
	d.ok("POST /v1/reservations/leased/renew", fmt.Sprintf(`{"ttl": "%v"}`, ttl))

	s.at(leader).stop(syscall.SIGKILL)
	s.etcd.Members[0].Kill()
	time.Sleep(ttl)
	assert.EqualValues(t, 1, d.metric("berth_reservations"), "a follower ends no lease")
	back := time.Now()
	s.etcd.Members[0].Start()
	s.successor(leader)

	lease := parse[struct{ Expires time.Time }](t, d.ok("GET /v1/reservations/leased", ""))
	assert.True(t, lease.Expires.After(back.Add(ttl)), lease.Expires)
	assert.NotContains(t, d.ok("GET /v1/candidates/silent", ""), "lost")
	_, live := d.events("")
	assert.Equal(t, []string{"2 expired leased"}, story(live, 1))
	d.eventually(func() bool { return strings.Contains(d.ok("GET /v1/candidates/silent", ""), `"lost":true`) })
	for _, i := range []int{leader + 1, leader + 2} {
		d.eventually(func() bool { return s.at(i).metric("berth_reservations") == 0 })
	}
}

func TestReplicasTakeChangesFarOverEtcdsLimits(t *testing.T) {
	t.Parallel()
	s := startReplicas(t, replicaOptions{config: "[profiles.default]\n"})
	leader := s.settle()
	d := s.at(leader + 1)
	// Random text doesn't shrink much, so both changes stay over 1.5 MiB.
	id := func(i int) string {
		return fmt.Sprintf("%x", sha512.Sum512(fmt.Append(nil, i))) + fmt.Sprintf("%x", sha512.Sum384(fmt.Append(nil, i)))
	}
	for first := 0; first < 10_000; first += 5000 {
		d.ok("POST /v1/candidates", jsonList(5000, func(i int) string {
			return fmt.Sprintf(`{"id": %q, "capacity": {"gpu": 8}, "labels": {"noise": %q}}`, id(first+i), id(-i)+id(-i-5000)+id(-i-10_000))
		}))
	}
	gang := parse[berth.Decision](t, d.ok("POST /v1/schedule", `{"id": "gang", "count": 10000, "demand": {"gpu": 8}}`))
	require.Len(t, gang.Placements, 10_000)
	reservation := d.ok("GET /v1/reservations/gang", "")

	s.at(leader).stop(syscall.SIGKILL)
	s.successor(leader)
	assert.Equal(t, reservation, d.ok("GET /v1/reservations/gang", ""))
	assert.EqualValues(t, 10_000, d.metric("berth_candidates"))
	assert.Contains(t, d.ok("POST /v1/schedule", `{"id": "more", "demand": {"gpu": 1}}`), "unschedulable")
}

func TestReplicasSayWhenTheyDiffer(t *testing.T) {
	t.Parallel()
	s := startReplicas(t, replicaOptions{})
	leader := s.settle()
	edit := func(i int, before, after string) {
		path := filepath.Join(s.at(i).dir, "berth.toml")
		text, err := os.ReadFile(path)
		require.NoError(t, err)
		write(t, s.at(i).dir, "berth.toml", []byte(strings.Replace(string(text), before, after, 1)))
		s.at(i).ok("POST /v1/reload", "")
	}
	install := func(i int, stock string) {
		module, err := os.ReadFile(filepath.Join(plugintest.Root(), "bin", "plugins", stock+".wasm"))
		require.NoError(t, err)
		write(t, s.at(i).dir, "plugins/policy.wasm", module)
		s.at(i).ok("POST /v1/reload", "")
	}
	awaitDiffering := func(want ...float64) {
		t.Helper()
		for i, count := range want {
			s.at(i).eventually(func() bool { return s.at(leader+i).metric("berth_replicas_differing") == count })
		}
	}
	awaitDiffering(0, 0, 0)

	for i := range 3 {
		install(i, "least-allocated")
		edit(i, "[profiles.default]", fmt.Sprintf("# replica %d\n[profiles.default]\nscorers = [{ plugin = 'policy' }]\n#queues", i))
	}
	awaitDiffering(0, 0, 0)
	install(leader+1, "most-allocated")
	awaitDiffering(1, 2, 1)
	assert.Regexp(t, `another replica differs.*"in":"plugins","replica":"`+s.at(leader+1).url, s.at(leader).logged())
	install(leader+1, "least-allocated")

	// Work in a queue that only the leader has yet.
	edit(leader, "#queues", "[queues.new]")
	awaitDiffering(2, 1, 1)
	s.at(leader+1).ok("PUT /v1/candidates/n", "{}")
	s.at(leader+1).submit(200, "r", `"queue": "new"`)
	for _, d := range []*daemon{s.at(leader + 1), s.at(leader + 2)} {
		d.eventually(func() bool { return d.metric("berth_replica_can_lead") == 0 })
		assert.Contains(t, d.logged(), `there is no queue \"new\"`)
		d.ok("GET /readyz", "")
	}
	// The next in line lacks the queue, so it must stand aside for the one that gets it.
	edit(leader+2, "#queues", "[queues.new]")
	s.at(leader).stop(syscall.SIGTERM)
	assert.Equal(t, (leader+2)%3, s.successor(leader))
	assert.Equal(t, queue.StatePlaced, s.at(leader+1).status("r").State)
}

func TestReplicasApplyTheCandidatesFileAndRecordOnlyWhileTheyLead(t *testing.T) {
	t.Parallel()
	cluster, dir := etcdtest.Start(t, etcdtest.Options{Members: 1}), t.TempDir()
	write(t, dir, "fleet.jsonl", []byte(`{"id": "n", "capacity": {"cpu": 4}, "metrics": {"load": 1}}`))
	config := strings.Replace(replicaConfig(loopback.FreeAddress(t), cluster.Addresses()...), "[etcd]", "candidates = 'fleet.jsonl'\ndecision_log = 'log.jsonl'\n[etcd]", 1)
	write(t, dir, "berth.toml", []byte("[profiles.default]"+config))
	d := serveIn(t, dir)
	for term := range 3 {
		d.eventually(func() bool {
			return d.metric("berth_replica_terms_total") == float64(term+1) && d.try("GET /readyz", "").status == http.StatusOK
		})
		assert.Regexp(t, `"metrics":\{"load":1\}`, d.ok("GET /v1/candidates/n", ""), "the file's metrics return, and the others don't")
		d.ok("POST /v1/schedule", fmt.Sprintf(`{"id": "r%d", "demand": {"cpu": 1}}`, term))
		d.ok("PATCH /v1/candidates/n", `{"metrics": {"load": 2, "heat": 3}}`)
		assert.EqualValues(t, term+1, d.metric(`berth_queue_running{queue="default"}`))
		deleteOldestKey(t, cluster)
	}
	assert.Zero(t, d.stop(syscall.SIGTERM))
	recorded, err := os.ReadFile(filepath.Join(dir, "log.jsonl"))
	require.NoError(t, err)
	assert.Equal(t, 3, strings.Count(string(recorded), `"event":"placed"`), string(recorded))
}

func TestReplicasNoticeABrokenWayToTheLeaderAndALostPlaceWithoutACall(t *testing.T) {
	t.Parallel()
	cluster, address := etcdtest.Start(t, etcdtest.Options{Members: 1}), loopback.FreeAddress(t)
	wire := etcdtest.NewWire(t, address)
	leader := serve(t, strings.Replace(replicaConfig(address, cluster.Addresses()...), "http://"+address, "http://"+wire.Address, 1), nil)
	leader.ok("PUT /v1/candidates/n", "{}")
	follower := serve(t, replicaConfig(loopback.FreeAddress(t), cluster.Addresses()...), nil)
	follower.ok("PUT /v1/candidates/n", "{}")

	wire.Cut()
	assert.Contains(t, follower.expect(503, "PUT /v1/candidates/n", "{}"), "the leader http://"+wire.Address+" gave no answer")
	assert.Contains(t, follower.expect(503, "GET /readyz", ""), "cannot reach the leader")
	wire.Mend()
	follower.eventually(func() bool { return follower.try("GET /readyz", "").status == http.StatusOK })
	follower.ok("GET /v1/candidates/n", "")

	_, live := leader.events("")
	deleteOldestKey(t, cluster)
	assert.Empty(t, story(live, 1), "the stream ends")
	leader.eventually(func() bool { return leader.cluster().Leader == follower.url })
}

func TestReplicasExampleStartsWithOneCommand(t *testing.T) {
	t.Parallel()
	const firstPort = 9301 // below those of the other tests
	cmd := exec.Command(filepath.Join(plugintest.Root(), "examples", "replicas", "run"))
	cmd.Env = append(os.Environ(), fmt.Sprint("FIRST_PORT=", firstPort))
	output, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	stop := sync.OnceFunc(func() { assert.NoError(t, errors.Join(cmd.Process.Signal(syscall.SIGTERM), cmd.Wait())) })
	defer stop()
	var script, printed string
	for lines := bufio.NewScanner(output); !strings.Contains(printed, "Ctrl-C"); printed += lines.Text() + "\n" {
		require.True(t, lines.Scan(), printed)
		if strings.HasPrefix(lines.Text(), "  curl ") {
			script += lines.Text() + "\n"
		}
	}
	assert.Regexp(t, `(?s)"leader":"http://127.0.0.1:930[123]".*"request":"job-1","status":"placed"`, shell(t, t.TempDir(), script))
	stop()
	for _, process := range regexp.MustCompile(`process (\d+)`).FindAllStringSubmatch(printed, -1) {
		assert.ErrorIs(t, syscall.Kill(parse[int](t, process[1]), 0), syscall.ESRCH, "no process is left")
	}
}
