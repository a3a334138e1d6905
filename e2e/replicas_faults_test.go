//go:build etcd

package e2e_test

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-scheduler/berth/internal/testkit/etcdtest"
	"github.com/berth-scheduler/berth/internal/testkit/plugintest"
)

const shortLease = 3 * time.Second

// Each fault is given the index of the leader. It returns with the fault mended.

func killLeader(w *workload, leader int) {
	w.at(leader).stop(syscall.SIGKILL)
	w.successor(leader)
	w.progress()
	w.restart(leader)
}

func stopLeader(w *workload, leader int) {
	assert.Zero(w.t, w.at(leader).stop(syscall.SIGTERM))
	w.progress()
	w.restart(leader)
}

// The leader's own clients wait for it, so it wakes to calls that it must not answer from its memory.
func pauseLeader(w *workload, leader int) {
	require.NoError(w.t, w.at(leader).cmd.Process.Signal(syscall.SIGSTOP))
	defer func() { require.NoError(w.t, w.at(leader).cmd.Process.Signal(syscall.SIGCONT)) }()
	w.successor(leader)
	w.progress()
}

// What the leader sent before it gave up reaches etcd when the wire is mended.
func cutLeaderOff(w *workload, leader int) {
	w.eachWire(leader, (*etcdtest.Wire).Cut)
	defer w.eachWire(leader, (*etcdtest.Wire).Mend)
	w.successor(leader)
	w.progress()
	w.at(leader).eventually(func() bool { return w.at(leader).try("GET /readyz", "").status == 503 })
}

func hideEtcdsAnswers(w *workload, leader int) {
	w.eachWire(leader, (*etcdtest.Wire).CutAnswers)
	defer w.eachWire(leader, (*etcdtest.Wire).Mend)
	w.successor(leader)
	w.progress()
}

// The leader's lease goes on, so nothing but the condition on its writes tells it that another leads.
func deleteLeadersKey(w *workload, leader int) {
	deleteOldestKey(w.t, w.etcd)
	w.successor(leader)
	w.progress()
}

func killEtcdsLeader(w *workload, _ int) {
	member := w.etcd.Leader()
	member.Kill()
	w.progress()
	member.Start()
}

func pauseEtcdsLeader(w *workload, _ int) {
	member := w.etcd.Leader()
	member.Signal(syscall.SIGSTOP)
	defer member.Signal(syscall.SIGCONT)
	w.progress()
}

// Each follower waits for its turn through one member. So each member is isolated once, while the leadership goes round.
func isolateEtcdsMembers(w *workload, _ int) {
	for _, member := range w.etcd.Members {
		leader := w.settle()
		rejoin := w.etcd.Isolate(member)
		w.progress()
		stopLeader(w, leader)
		rejoin()
	}
}

func stopAllOfEtcd(w *workload, _ int) {
	for _, member := range w.etcd.Members {
		member.Kill()
	}
	for i := range 3 {
		d := w.at(i)
		d.expect(503, "PUT /v1/candidates/new", "{}")
		d.eventually(func() bool { return strings.Contains(d.try("GET /readyz", "").body, "etcd does not answer") })
		d.eventually(func() bool {
			return strings.Contains(d.expect(503, "PUT /v1/candidates/new", "{}"), "nothing has changed")
		})
		d.ok("GET /healthz", "")
	}
	for _, member := range w.etcd.Members {
		member.Start()
	}
}

// Both followers miss some writes, whose history is gone when they come back. Then one of them must lead.
func compactUnderFollowers(w *workload, leader int) {
	followers := []int{(leader + 1) % 3, (leader + 2) % 3}
	for _, i := range followers {
		w.eachWire(i, (*etcdtest.Wire).Cut)
	}
	missedFrom := w.etcd.Revision()
	w.at(leader).eventually(func() bool { return w.etcd.Revision() > missedFrom+5 })
	_, err := w.etcd.Client.Compact(w.t.Context(), w.etcd.Revision())
	require.NoError(w.t, err)
	for _, i := range followers {
		w.eachWire(i, (*etcdtest.Wire).Reset)
		w.eachWire(i, (*etcdtest.Wire).Mend)
	}
	w.progress()
	stopLeader(w, leader)
}

func TestReplicasStayLinearizable(t *testing.T) {
	t.Parallel()
	for name, fault := range map[string]func(*workload, int){
		"the leader is killed":                     killLeader,
		"the leader is stopped":                    stopLeader,
		"the leader is paused":                     pauseLeader,
		"the leader is cut off from etcd":          cutLeaderOff,
		"the leader gets no answer to its writes":  hideEtcdsAnswers,
		"the leader's key is deleted":              deleteLeadersKey,
		"a member of etcd is killed":               killEtcdsLeader,
		"a member of etcd is paused":               pauseEtcdsLeader,
		"a member of etcd loses the others":        isolateEtcdsMembers,
		"all of etcd is stopped":                   stopAllOfEtcd,
		"the history is compacted under followers": compactUnderFollowers,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := startReplicas(t, replicaOptions{members: 3, lease: shortLease, wired: true}).startWork()
			for range 2 { // a replica that has been through the fault then takes part again
				w.progress()
				fault(w, w.settle())
				w.settle()
			}
			w.progress()
			w.check()
		})
	}
}

// This shows that the check above can fail, and that the condition is what makes it pass.
func TestReplicasWithoutTheLeadershipConditionFailTheCheck(t *testing.T) {
	t.Parallel()
	dir, source := t.TempDir(), filepath.Join(plugintest.Root(), "internal", "state", "etcd", "term.go")
	text, err := os.ReadFile(source)
	require.NoError(t, err)
	const conditional = "transact(ctx, leads, ops...)"
	require.Equal(t, 1, strings.Count(string(text), conditional))
	unconditional := write(t, dir, "term.go", []byte(strings.Replace(string(text), conditional, "transact(ctx, leads[:0], ops...)", 1)))
	overlay, err := json.Marshal(map[string]map[string]string{"Replace": {source: unconditional}})
	require.NoError(t, err)
	build := exec.Command("go", "build", "-trimpath", "-overlay", write(t, dir, "overlay.json", overlay), "-o", filepath.Join(dir, "berth"), "./cmd/berth")
	build.Dir, build.Env = plugintest.Root(), append(os.Environ(), "CGO_ENABLED=0") // as in make build, whose compiled packages it reuses
	output, err := build.CombinedOutput()
	require.NoError(t, err, string(output))

	for want, fault := range map[porcupine.CheckResult]func(*workload, int){porcupine.Ok: func(*workload, int) {}, porcupine.Illegal: deleteLeadersKey} {
		w := startReplicas(t, replicaOptions{lease: time.Minute, binary: filepath.Join(dir, "berth")}).startWork()
		w.progress()
		fault(w, w.settle())
		w.progress()
		assert.Equal(t, want, w.linearizable())
	}
}
