//go:build etcd

package e2e_test

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/berth-scheduler/berth/internal/daemon/api"
	"github.com/berth-scheduler/berth/internal/testkit/etcdtest"
	"github.com/berth-scheduler/berth/internal/testkit/loopback"
)

// A replicaSet is three daemons on one etcd.
type replicaSet struct {
	t    testing.TB
	etcd *etcdtest.Cluster
	replicaOptions
	urls []string
	// wires has, for each replica, its connections to the members of etcd.
	wires [][]*etcdtest.Wire

	mu      sync.Mutex
	daemons []*daemon
}

type replicaOptions struct {
	members int           // of etcd; default: 1
	lease   time.Duration // default: Berth's
	wired   bool
	binary  string
	// config comes before the tables [server] and [etcd].
	config string
}

func tomlList(values []string) string { return `["` + strings.Join(values, `", "`) + `"]` }

// replicaConfig ends in the table [etcd], so more of its keys may follow.
func replicaConfig(address string, endpoints ...string) string {
	return fmt.Sprintf("\n[server]\nlisten = %q\n[etcd]\nadvertise = 'http://%s'\nendpoints = %s\n", address, address, tomlList(endpoints))
}

func startReplicas(t testing.TB, o replicaOptions) *replicaSet {
	o.binary = cmp.Or(o.binary, daemonBinary)
	s := &replicaSet{t: t, replicaOptions: o, etcd: etcdtest.Start(t, etcdtest.Options{Members: max(o.members, 1), Separable: o.wired}), wires: make([][]*etcdtest.Wire, 3)}
	for i := range 3 {
		address, dir, endpoints := loopback.FreeAddress(t), t.TempDir(), s.etcd.Addresses()
		for k := 0; o.wired && k < len(endpoints); k++ {
			wire := etcdtest.NewWire(t, endpoints[k])
			s.wires[i], endpoints[k] = append(s.wires[i], wire), wire.Address
		}
		config := cmp.Or(o.config, "[profiles.default]") + replicaConfig(address, endpoints...)
		if o.lease > 0 {
			config += fmt.Sprintf("lease = '%v'\n", o.lease)
		}
		write(t, dir, "berth.toml", []byte(config))
		s.urls, s.daemons = append(s.urls, "http://"+address), append(s.daemons, s.serveIn(dir))
	}
	s.settle()
	return s
}

func (s *replicaSet) serveIn(dir string) *daemon {
	d := serveWith(s.t, s.binary, dir)
	s.t.Cleanup(func() {
		if s.t.Failed() {
			s.t.Logf("the log of %s:\n%s", d.url, d.logged())
		}
	})
	return d
}

func (s *replicaSet) at(i int) *daemon {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.daemons[i%len(s.daemons)]
}

// restart starts a replica that has ended.
func (s *replicaSet) restart(i int) {
	d := s.serveIn(s.at(i).dir)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.daemons[i] = d
}

func (d *daemon) cluster() (c api.Cluster) {
	if a := d.try("GET /v1/cluster", ""); a.status == http.StatusOK {
		c = parse[api.Cluster](d.t, a.body)
	}
	return c
}

// settle waits until all three replicas are ready, are in line and name one leader. It returns that one's index.
func (s *replicaSet) settle() (leader int) {
	s.t.Helper()
	require.Eventually(s.t, func() bool {
		leader = slices.Index(s.urls, s.at(0).cluster().Leader)
		for i := range 3 {
			d := s.at(i)
			if c := d.cluster(); leader < 0 || c.Leader != s.urls[leader] || len(c.Replicas) != 3 || d.try("GET /readyz", "").status != http.StatusOK || d.metric("berth_replica_can_lead") != 1 {
				return false
			}
		}
		return true
	}, 2*time.Minute, 20*time.Millisecond, "the replicas settle")
	return leader
}

// successor waits until another replica than one serves as the leader, and returns its index.
func (s *replicaSet) successor(old int) (leader int) {
	s.t.Helper()
	require.Eventually(s.t, func() bool {
		for _, leader = range []int{(old + 1) % 3, (old + 2) % 3} {
			if s.at(leader).cluster().Leader == s.urls[leader] {
				return true
			}
		}
		return false
	}, 2*time.Minute, 10*time.Millisecond, "another replica takes over")
	return leader
}

func (s *replicaSet) eachWire(replica int, do func(*etcdtest.Wire)) {
	for _, wire := range s.wires[replica] {
		do(wire)
	}
}

func jsonList(count int, item func(i int) string) string {
	items := make([]string, count)
	for i := range items {
		items[i] = item(i)
	}
	return "[" + strings.Join(items, ",") + "]"
}

// leadersKey returns the oldest key in the election.
func leadersKey(t testing.TB, cluster *etcdtest.Cluster) *mvccpb.KeyValue {
	oldest, err := cluster.Client.Get(t.Context(), "/berth/replicas/election/", clientv3.WithFirstCreate()...)
	require.NoError(t, err)
	return oldest.Kvs[0]
}

func deleteOldestKey(t testing.TB, cluster *etcdtest.Cluster) {
	_, err := cluster.Client.Delete(t.Context(), string(leadersKey(t, cluster).Key))
	require.NoError(t, err)
}
