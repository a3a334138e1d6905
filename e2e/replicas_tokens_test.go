//go:build etcd

package e2e_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/berth-scheduler/berth/internal/testkit/etcdtest"
	"github.com/berth-scheduler/berth/internal/testkit/loopback"
)

func TestReplicasCheckScopesAndTheLeaderLogsTheChange(t *testing.T) {
	cluster := etcdtest.Start(t, etcdtest.Options{Members: 1})
	start := func(tokens string) *daemon {
		d := serveIn(t, tokenDir(t, tokens+replicaConfig(loopback.FreeAddress(t), cluster.Addresses()...)))
		d.await("admin", http.StatusOK)
		return d
	}
	leader, follower := start(scopedTokens), start(scopedTokens)
	follower.as("speech").submit(202, "job", `"queue": "speech"`)
	follower.as("vision").expect(403, "DELETE /v1/requests/job", "")
	follower.as("reader").expect(403, "DELETE /v1/requests/job", "")
	checkRevokingEndsWaits(t, follower)
	assert.Zero(t, leader.as("admin").metric("berth_replicas_differing"), "neither a path nor a secret is in the digest")

	lax := start(strings.Replace(scopedTokens, `scopes = ["read"]`, `scopes = ["admin"]`, 1))
	lax.as("reader").expect(403, "DELETE /v1/requests/job", "")
	leader.eventually(func() bool { return leader.as("admin").metric("berth_replicas_differing") == 1 })

	assert.Equal(t, []string{"admin POST /v1/reload 0"}, follower.loggedCalls("change"))
	assert.Equal(t, []string{"reader DELETE /v1/requests/{id} 0"}, follower.loggedCalls("call refused"))
	assert.Contains(t, leader.loggedCalls("change"), "speech POST /v1/requests job")
	assert.Contains(t, leader.loggedCalls("call refused"), "vision DELETE /v1/requests/{id} 0")
}
