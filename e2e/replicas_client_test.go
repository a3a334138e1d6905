//go:build etcd

package e2e_test

import (
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/berth-scheduler/berth/queue"
)

func TestReplicasAsTheClientShowsThem(t *testing.T) {
	t.Parallel()
	s := startReplicas(t, replicaOptions{})
	leader := s.settle()
	asked, odd := s.at(leader+1), s.at(leader+2)
	assert.Regexp(t, s.urls[leader]+` leader \w+ \w+ - yes\n`, asked.says("status", "--strict"))

	config, err := os.ReadFile(odd.dir + "/berth.toml")
	assert.NoError(t, err)
	write(t, odd.dir, "berth.toml", append(config, "[queues.extra]\n"...))
	odd.says("reload")
	asked.eventually(func() bool {
		return strings.Contains(asked.cli("status").stdout, "! the replica "+odd.url+" differs in its configuration")
	})
	assert.Regexp(t, odd.url+` follower \w+ \w+ configuration yes\n$`, asked.says("get", "replica", strings.TrimPrefix(odd.url, "http://")))

	// Odd ids pass through a follower, and its events go on after a failover.
	events := asked.inBackground("events", "--json", "--after", "0", "--request", "..")
	asked.submits("..")
	assert.Equal(t, queue.EventWaiting, parse[queue.Event](t, events.next(events.stdout)).Kind)
	s.at(leader).stop(syscall.SIGTERM)
	s.successor(leader)
	asked.eventually(func() bool { return asked.cli("why", "..").status == 0 })
	asked.says("cancel", "..")
	assert.Equal(t, queue.EventWithdrawn, parse[queue.Event](t, events.next(events.stdout)).Kind)

	s.etcd.Leader().Kill()
	asked.eventually(func() bool { return asked.try("GET /readyz", "").status != 200 })
	withoutEtcd := asked.cli("status")
	assert.Equal(t, 1, withoutEtcd.status)
	containsEach(t, withoutEtcd.stdout, "is not ready", "Queues are not shown: ", "max-score")
}
