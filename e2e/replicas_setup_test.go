//go:build etcd

package e2e_test

import (
	"errors"
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/berth-scheduler/berth/internal/input"
	"github.com/berth-scheduler/berth/internal/testkit/etcdtest"
	"github.com/berth-scheduler/berth/internal/testkit/loopback"
)

func TestReplicasRefuseAPrefixThatIsNotTheirsAndWriteNothing(t *testing.T) {
	t.Parallel()
	cluster := etcdtest.Start(t, etcdtest.Options{Members: 1})
	for key, value := range map[string]string{"/registry/pods/a": "x", "/newer/format": "berth 2", "/berthing/a": "x"} {
		_, err := cluster.Client.Put(t.Context(), key, value)
		require.NoError(t, err)
	}
	dir, revision := t.TempDir(), cluster.Revision()
	backup := write(t, dir, "backup.db", []byte(serve(t, anyPort, nil).ok("GET /v1/backup", "")))
	config := replicaConfig(loopback.FreeAddress(t), cluster.Addresses()...)
	for prefix, want := range map[string]string{
		"/registry":  `the prefix "/registry" already holds foreign data, such as the key "/registry/pods/a"`,
		"/newer/a/b": `the prefix "/newer/a/b" lies inside "/newer"`,
		"/newer/":    `the state under the prefix "/newer" comes from a newer Berth`,
	} {
		path := write(t, dir, "berth.toml", fmt.Appendf(nil, "%sprefix = %q", config, prefix))
		for _, args := range [][]string{{"serve"}, {"state", "export"}, {"state", "import", backup}} {
			r := run(t, "", append(args, "-c", path)...)
			assert.Equal(t, 2, r.status)
			assert.Contains(t, r.stderr, want)
		}
	}
	assert.Contains(t, run(t, "", "state", "export", "-c", write(t, dir, "berth.toml", []byte(config))).stderr, `etcd has nothing under the prefix "/berth"`)
	assert.Equal(t, revision, cluster.Revision())
	assert.NoDirExists(t, filepath.Join(dir, "state"))
}

func TestReplicasMayStartBeforeEtcd(t *testing.T) {
	t.Parallel()
	cluster := etcdtest.Start(t, etcdtest.Options{Members: 1})
	cluster.Members[0].Kill()
	d := serve(t, replicaConfig(loopback.FreeAddress(t), cluster.Addresses()...), nil)
	assert.Contains(t, d.expect(503, "PUT /v1/candidates/n", "{}"), "connection refused")
	assert.Empty(t, d.cluster().Leader)
	assert.Equal(t, 1, run(t, "", "state", "export", "-c", filepath.Join(d.dir, "berth.toml")).status)
	cluster.Members[0].Start()
	d.eventually(func() bool { return d.try("GET /readyz", "").status == http.StatusOK })
	d.ok("PUT /v1/candidates/n", "{}")
	cluster.Members[0].Kill()
	assert.Zero(t, d.stop(syscall.SIGTERM))
}

func TestReplicasDoNotServeAnEmptyStateInPlaceOfOneThatVanished(t *testing.T) {
	t.Parallel()
	cluster, address := etcdtest.Start(t, etcdtest.Options{Members: 1}), loopback.FreeAddress(t)
	d := serve(t, strings.Replace(replicaConfig(address, cluster.Addresses()...), "http://"+address, "http://"+loopback.FreeAddress(t), 1), nil)
	d.eventually(func() bool { return strings.Contains(d.logged(), "cannot reach itself") })
	d.ok("PUT /v1/candidates/n", "{}")
	backup := d.ok("GET /v1/backup", "")
	_, err := cluster.Client.Delete(t.Context(), "/berth/", clientv3.WithPrefix())
	require.NoError(t, err)
	d.eventually(func() bool { return strings.Contains(d.expect(503, "GET /v1/candidates", ""), "has vanished") })
	require.Zero(t, run(t, backup, "state", "import", "-c", filepath.Join(d.dir, "berth.toml"), "-").status)
	d.eventually(func() bool { return d.try("GET /v1/candidates/n", "").status == http.StatusOK })
}

func TestReplicasTakeTheStateOfAFileAndGiveItBack(t *testing.T) {
	t.Parallel()
	single := serve(t, twoTeams, nil)
	single.ok("PUT /v1/candidates/n", `{"capacity": {"gpu": 4}}`)
	single.submit(200, "borrowed", `"queue": "speech", "demand": {"gpu": 4}, "ttl": "1h"`)
	single.submit(202, "next", `"queue": "vision", "demand": {"gpu": 4}`)
	state := func(d *daemon) []string {
		return []string{d.ok("GET /v1/candidates", ""), d.ok("GET /v1/reservations", ""), d.ok("GET /v1/requests", "")}
	}
	configOf := func(d *daemon) string { return filepath.Join(d.dir, "berth.toml") }
	before, backup := state(single), filepath.Join(t.TempDir(), "backup.db")
	single.stop(syscall.SIGTERM)
	require.Zero(t, run(t, "", "state", "export", "-c", configOf(single), "-o", backup).status)

	s := startReplicas(t, replicaOptions{config: teamsOnReplicas})
	importing := []string{"state", "import", "-c", configOf(s.at(0)), backup}
	assert.Contains(t, run(t, "", importing...).stderr, "stop every replica")
	for i := range 3 {
		s.at(i).stop(syscall.SIGTERM)
	}
	assert.Equal(t, result{stderr: "imported the state (candidates: 1, reservations: 1, waiting requests: 1)\n"}, run(t, "", importing...))
	assert.Contains(t, run(t, "", importing...).stderr, "the store is not empty")
	for i := range 3 {
		s.restart(i)
	}
	follower := s.at(s.settle() + 1)
	assert.Equal(t, before, state(follower))
	_, live := follower.events("?after=2")
	follower.submit(202, "later", `"queue": "vision", "demand": {"gpu": 4}`)
	assert.Equal(t, []string{"3 waiting later"}, story(live, 1))

	for _, copied := range []string{run(t, "", "state", "export", "-c", configOf(follower)).stdout, follower.ok("GET /v1/backup", "")} {
		dir := t.TempDir()
		require.Zero(t, run(t, copied, "state", "import", "-c", write(t, dir, "berth.toml", []byte(twoTeams)), "-").status)
		assert.Equal(t, state(follower), state(serveIn(t, dir)))
	}
}

func TestReplicasUseTLSAndCredentials(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	shell(t, dir, `
		for name in ca stranger; do openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=$name -keyout $name.key -out $name.pem; done
		openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /O=test -keyout own.key -out own.pem -CA ca.pem -CAkey ca.key \
			-addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE -addext extendedKeyUsage=serverAuth,clientAuth`)
	in := func(name string) string { return filepath.Join(dir, name) }
	trust, err := input.ClientTLS("ca", in("ca.pem"))
	require.NoError(t, err)
	own, err := input.KeyPair(in("own.pem"), in("own.key"))
	require.NoError(t, err)
	trust.Certificates = append(trust.Certificates, *own)
	cluster := etcdtest.Start(t, etcdtest.Options{Members: 1, TLS: trust, Flags: []string{
		"--cert-file", in("own.pem"), "--key-file", in("own.key"), "--client-cert-auth", "--trusted-ca-file", in("ca.pem"), "--bcrypt-cost", "4",
	}})
	ctx, admin := t.Context(), cluster.Client
	require.NoError(t, errors.Join(
		failureOf(admin.UserAdd(ctx, "root", "other")), failureOf(admin.UserGrantRole(ctx, "root", "root")),
		failureOf(admin.UserAdd(ctx, "berth", "pass word")), failureOf(admin.RoleAdd(ctx, "berth")), failureOf(admin.UserGrantRole(ctx, "berth", "berth")),
		failureOf(admin.RoleGrantPermission(ctx, "berth", "/berth/", clientv3.GetPrefixRangeEnd("/berth/"), clientv3.PermissionType(clientv3.PermReadWrite))),
		failureOf(admin.AuthEnable(ctx)),
	))
	write(t, dir, "password", []byte("\ufeffpass word\r\n"))
	write(t, dir, "token", []byte("secret\n"))
	config := func(edits ...string) string {
		address := loopback.FreeAddress(t)
		return strings.NewReplacer("DIR", dir).Replace(strings.NewReplacer(edits...).Replace(fmt.Sprintf(`
			[profiles.default]
			[server]
			listen = %q
			token_file = "DIR/token"
			tls_cert = "DIR/own.pem"
			tls_key = "DIR/own.key"
			[etcd]
			advertise = "https://%s"
			endpoints = ["https://%s"]
			ca = "DIR/ca.pem"
			tls_cert = "DIR/own.pem"
			tls_key = "DIR/own.key"
			username = "berth"
			password_file = "DIR/password"
			replica_ca = "DIR/./ca.pem"`, address, address, cluster.Members[0].Address)))
	}
	start := func(edits ...string) *daemon {
		d := serve(t, config(edits...), nil)
		d.url, d.client = strings.Replace(d.url, "http", "https", 1), &http.Client{Transport: &http.Transport{TLSClientConfig: trust.Clone()}}
		d.header.Set("Authorization", "Bearer secret")
		return d
	}
	startReady := func(edits ...string) *daemon {
		d := start(edits...)
		d.eventually(func() bool {
			return d.try("GET /readyz", "").status == http.StatusOK && d.metric("berth_replica_can_lead") == 1
		})
		return d
	}

	leader, follower := startReady(), startReady()
	follower.ok("PUT /v1/candidates/n", "{}")
	follower.header.Set("Authorization", "Bearer wrong")
	follower.expect(401, "GET /v1/candidates", "")
	follower.expect(401, "GET /v1/cluster", "")
	follower.header.Set("Authorization", "Bearer secret")
	write(t, dir, "other-token", []byte("other"))
	misfit := start("DIR/token", "DIR/other-token")
	misfit.header.Set("Authorization", "Bearer other")
	misfit.eventually(func() bool {
		return strings.Contains(misfit.expect(503, "GET /v1/candidates", ""), "give all replicas the same token")
	})
	misfit.stop(syscall.SIGTERM)
	assert.Contains(t, startReady("./ca.pem", "stranger.pem").expect(503, "GET /v1/candidates", ""), "certificate signed by unknown authority")
	assert.Contains(t, start("DIR/ca.pem", "DIR/stranger.pem").expect(503, "GET /readyz", ""), "certificate signed by unknown authority")
	for want, edits := range map[string][]string{
		"authentication failed.*set username and password_file": {"DIR/password", "DIR/token"},
		"permission denied.*may read and write under /other/":   {"[etcd]", "[etcd]\nprefix = '/other'"},
	} {
		r := run(t, "", "serve", "-c", write(t, t.TempDir(), "berth.toml", []byte(config(edits...))))
		assert.Equal(t, 2, r.status)
		assert.Regexp(t, want, r.stderr)
	}

	// A restart of etcd makes the tokens that it has given out worthless.
	cluster.Members[0].Kill()
	cluster.Members[0].Start()
	follower.eventually(func() bool { return follower.try("PUT /v1/candidates/m", "{}").status == http.StatusOK })
	follower.eventually(func() bool { return follower.metric("berth_candidates") == 2 })
	assert.Zero(t, leader.stop(syscall.SIGTERM))
	follower.eventually(func() bool { return follower.try("GET /v1/candidates/m", "").status == http.StatusOK })
	assert.NotContains(t, leader.logged()+follower.logged(), "pass word")
}

func failureOf[T any](_ T, err error) error { return err }
