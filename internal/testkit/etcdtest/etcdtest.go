// Package etcdtest runs real members of etcd on loopback. The program etcd must be on the PATH.
package etcdtest

import (
	"context"
	"crypto/tls"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"

	"github.com/berth-scheduler/berth/internal/testkit/loopback"
)

// A Cluster has etcd's default limits. It ends with its test.
type Cluster struct {
	Members []*Member
	Client  *clientv3.Client
	t       testing.TB
	peers   peerNetwork
}

// A Member is one process of etcd.
type Member struct {
	// Address is where clients reach it.
	Address string
	t       testing.TB
	id      string // set once it has been isolated
	args    []string
	log     *os.File
	cmd     *exec.Cmd // nil while it is down
}

// Options are for [Start].
type Options struct {
	Members int
	// Separable allows [Cluster.Isolate].
	Separable bool
	// TLS, if set, is how a client connects. Flags must then give the members their certificates.
	TLS   *tls.Config
	Flags []string
}

// Start returns once the cluster answers.
func Start(t testing.TB, o Options) *Cluster {
	c, dir, scheme := &Cluster{t: t}, t.TempDir(), "http://"
	if o.TLS != nil {
		scheme = "https://"
	}
	c.peers.isolate(nil)
	var peers []string
	for i := range o.Members {
		name, peerAddress, m := fmt.Sprint("member-", i), loopback.FreeAddress(t), &Member{Address: loopback.FreeAddress(t), t: t}
		peer := "http://" + peerAddress
		if o.Separable {
			peer = c.peers.route(t, m, peerAddress)
		}
		m.args = append([]string{
			"--name", name, "--data-dir", filepath.Join(dir, name), "--listen-peer-urls", "http://" + peerAddress, "--initial-advertise-peer-urls", peer,
			"--listen-client-urls", scheme + m.Address, "--advertise-client-urls", scheme + m.Address,
		}, o.Flags...)
		var err error
		m.log, err = os.Create(filepath.Join(dir, name+".log"))
		require.NoError(t, err)
		c.Members, peers = append(c.Members, m), append(peers, name+"="+peer)
	}
	for _, m := range c.Members {
		m.args = append(m.args, "--initial-cluster", strings.Join(peers, ","))
		m.Start()
		t.Cleanup(m.end)
	}
	var err error
	reconnect := grpc.WithConnectParams(grpc.ConnectParams{Backoff: backoff.Config{BaseDelay: 50 * time.Millisecond, MaxDelay: 50 * time.Millisecond, Multiplier: 1}, MinConnectTimeout: 5 * time.Second})
	c.Client, err = clientv3.New(clientv3.Config{Endpoints: c.Addresses(), TLS: o.TLS, Logger: zap.NewNop(), DialOptions: []grpc.DialOption{reconnect}})
	require.NoError(t, err)
	t.Cleanup(func() { _ = c.Client.Close() })
	c.Revision()
	return c
}

// Addresses lists those of the members.
func (c *Cluster) Addresses() (addresses []string) {
	for _, m := range c.Members {
		addresses = append(addresses, m.Address)
	}
	return addresses
}

// Revision waits until the cluster answers, and returns its revision. Every write raises that.
func (c *Cluster) Revision() (revision int64) {
	require.Eventually(c.t, func() bool {
		ctx, cancel := context.WithTimeout(c.t.Context(), time.Second)
		defer cancel()
		found, err := c.Client.Get(ctx, "anything")
		if err == nil {
			revision = found.Header.Revision
		}
		return err == nil
	}, time.Minute, 10*time.Millisecond, "etcd answers")
	return revision
}

// Leader returns the member that leads etcd itself.
func (c *Cluster) Leader() (leader *Member) {
	require.Eventually(c.t, func() bool {
		for _, m := range c.Members {
			ctx, cancel := context.WithTimeout(c.t.Context(), time.Second)
			status, err := c.Client.Status(ctx, m.Address)
			cancel()
			if err == nil && status.Leader == status.Header.MemberId {
				leader = m
			}
		}
		return leader != nil
	}, time.Minute, 10*time.Millisecond, "a member leads")
	return leader
}

// Start starts a member that was killed again, with its data.
func (m *Member) Start() {
	m.cmd = exec.Command("etcd", m.args...)
	m.cmd.Stderr = m.log
	require.NoError(m.t, m.cmd.Start())
}

// Signal sends a signal, such as one that pauses the member.
func (m *Member) Signal(s os.Signal) { require.NoError(m.t, m.cmd.Process.Signal(s)) }

// Kill ends the member as a crash does.
func (m *Member) Kill() {
	if m.cmd != nil {
		_ = m.cmd.Process.Kill()
		_ = m.cmd.Wait()
		m.cmd = nil
	}
}

func (m *Member) end() {
	m.Kill()
	_ = m.log.Close()
	if logged, _ := os.ReadFile(m.log.Name()); m.t.Failed() {
		m.t.Logf("the log of etcd at %s ends:\n%s", m.Address, logged[max(0, len(logged)-600):])
	}
}
