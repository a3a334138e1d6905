//go:build etcd

package e2e_test

import (
	"fmt"
	"math"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/berth-scheduler/berth/internal/testkit/plugintest"
)

func thousandOnReplicas(b *testing.B) *replicaSet {
	s := startReplicas(b, replicaOptions{members: 3, config: fmt.Sprintf("plugin_dir = %q\n", filepath.Join(plugintest.Root(), "bin", "plugins")) + wasmProfile})
	s.at(0).putThousand()
	return s
}

// BenchmarkReplicasRate gives each a second in turn. Three replicas, three members of etcd and the clients share the machine and its disk.
func BenchmarkReplicasRate(b *testing.B) {
	embedded, s := thousand(b), thousandOnReplicas(b)
	leader := s.settle()
	value := strings.Repeat("x", 400) // about the records of one decision
	var numbers atomic.Int64
	var file, direct, spread, puts float64
	for b.Loop() {
		file += rate(clients, func(n int64) { embedded.must("POST /v1/schedule", distinct(n)) }, &numbers)
		direct += rate(clients, func(n int64) { s.at(leader).must("POST /v1/schedule", distinct(n)) }, &numbers)
		spread += rate(clients, func(n int64) { s.at(int(n)).must("POST /v1/schedule", distinct(n)) }, &numbers)
		puts += rate(clients, func(n int64) {
			_, err := s.etcd.Client.Put(b.Context(), fmt.Sprint("/other/", n), value)
			assert.NoError(b, err)
		}, &numbers)
	}
	for unit, value := range map[string]float64{"embedded/s": file, "leader/s": direct, "any-replica/s": spread, "etcd-puts/s": puts} {
		b.ReportMetric(value/float64(b.N), unit)
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(direct/file, "leader/embedded")
	b.ReportMetric(spread/file, "any-replica/embedded")
	b.ReportMetric(s.at(leader).metric("berth_reservations")/s.at(leader).metric(`berth_store_writes_total{result="ok"}`), "decisions/commit")
}

// BenchmarkEtcdSize reports the size of etcd's file, and the memory of the leader and of a follower. Give it -benchtime 300000x.
func BenchmarkEtcdSize(b *testing.B) {
	s := thousandOnReplicas(b)
	leader := s.settle()
	soak(b, s.at(leader), func(when string) {
		status, err := s.etcd.Client.Status(b.Context(), s.etcd.Addresses()[0])
		require.NoError(b, err)
		b.ReportMetric(float64(status.DbSize)/1e6, when+"-etcd-MB")
		b.ReportMetric(s.at(leader).metric("process_resident_memory_bytes")/1e6, when+"-leader-MB")
		b.ReportMetric(s.at(leader+1).metric("process_resident_memory_bytes")/1e6, when+"-follower-MB")
	})
}

// BenchmarkReplicasFailover times the gap from a signal to the leader until a follower acknowledges a new reservation.
// The lease is 5 seconds.
func BenchmarkReplicasFailover(b *testing.B) {
	const reservations = 100_000
	s := thousandOnReplicas(b)
	var numbers atomic.Int64
	leading := s.at(s.settle())
	stop := load(clients, func(int, int) {
		n := numbers.Add(1)
		leading.must("POST /v1/schedule", strings.Replace(distinct(n), "{", `{"ttl": "1h", `, 1))
	})
	for numbers.Load() < reservations {
		time.Sleep(10 * time.Millisecond)
	}
	stop()

	gaps := map[syscall.Signal][]float64{}
	for b.Loop() {
		for _, signal := range []syscall.Signal{syscall.SIGKILL, syscall.SIGTERM} {
			leader, request := s.settle(), distinct(numbers.Add(1))
			if signal == syscall.SIGKILL {
				s.awaitRenewal()
			}
			began := time.Now()
			require.NoError(b, s.at(leader).cmd.Process.Signal(signal))
			follower := s.at(s.successor(leader))
			follower.eventually(func() bool { return follower.try("POST /v1/schedule", request).status == http.StatusOK })
			gaps[signal] = append(gaps[signal], time.Since(began).Seconds())
			require.EqualValues(b, numbers.Load(), follower.metric("berth_reservations"))
			<-s.at(leader).exited
			s.restart(leader)
		}
	}
	b.ReportMetric(0, "ns/op")
	for signal, name := range map[syscall.Signal]string{syscall.SIGKILL: "killed", syscall.SIGTERM: "stopped"} {
		b.ReportMetric(slices.Min(gaps[signal]), name+"-least-s")
		b.ReportMetric(slices.Max(gaps[signal]), name+"-most-s")
	}
}

// awaitRenewal returns just after the leader has renewed its lease. That is the worst moment for it to die.
func (s *replicaSet) awaitRenewal() {
	id, before := clientv3.LeaseID(leadersKey(s.t, s.etcd).Lease), int64(math.MaxInt64)
	require.Eventually(s.t, func() bool {
		lease, err := s.etcd.Client.TimeToLive(s.t.Context(), id)
		require.NoError(s.t, err)
		renewed := lease.TTL > before
		before = lease.TTL
		return renewed
	}, time.Minute, 5*time.Millisecond)
}
