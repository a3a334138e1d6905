//go:build etcd

package e2e_test

import (
	"net/http"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-scheduler/berth/internal/testkit/plugintest"
)

// deployFilter gives the default profile a filter, and turns on automatic rollbacks.
func (d *daemon) deployFilter(module []byte) {
	config, err := os.ReadFile(d.dir + "/berth.toml")
	require.NoError(d.t, err)
	write(d.t, d.dir, "plugins/new.wasm", module)
	write(d.t, d.dir, "berth.toml", []byte(strings.Replace(string(config), "[profiles.default]", "[rollback]\nautomatic = true\n[profiles.default]\nfilters = [{ plugin = 'new' }]", 1)))
	d.ok("POST /v1/reload", "")
}

func TestReplicasRollBackTogetherFromTheLeadersVersion(t *testing.T) {
	t.Parallel()
	s := startReplicas(t, replicaOptions{})
	first := s.settle()
	leader, follower, behind := s.at(first), s.at(first+1), s.at(first+2)
	good := leader.policy().Version
	for _, d := range []*daemon{leader, follower} {
		d.deployFilter(plugintest.Misbehaving(t, "", ""))
	}

	// The replica that is asked has never had the new version.
	outcome := behind.cli("rollback")
	assert.Equal(t, 1, outcome.status)
	containsEach(t, outcome.stdout, "The version "+good+" is live", "The replica "+follower.url+" has followed.")
	containsEach(t, outcome.stderr, "the replica "+behind.url+" was not rolled back (the version "+good+" runs here")
	for _, d := range []*daemon{leader, follower, behind} {
		assert.Equal(t, good, d.policy().Version)
		d.eventually(func() bool { return d.metric("berth_replicas_differing") == 0 })
	}
	assert.Nil(t, behind.policy().Rollback)
}

func TestReplicasEachRollBackABadVersionWhenTheyComeToLead(t *testing.T) {
	t.Parallel()
	s := startReplicas(t, replicaOptions{})
	leader := s.settle()
	s.at(leader).ok("PUT /v1/candidates/a", `{"capacity": {"cpu": 100}}`)
	for i := range 3 {
		s.at(i).deployFilter(plugintest.Misbehaving(t, "(unreachable)", ""))
	}
	recovers := func(d *daemon, id string) {
		require.Nil(t, d.policy().Rollback)
		d.eventually(func() bool { return d.try("POST /v1/schedule", markedRequest(id)).status == http.StatusOK })
		d.eventually(func() bool { return d.metric("berth_rolled_back") == 1 })
	}
	recovers(s.at(leader), "first")
	s.at(leader).stop(syscall.SIGTERM)
	successor := s.at(s.successor(leader))
	recovers(successor, "second")
	assert.Contains(t, successor.says("rollback"), "has followed")
}
