package berth_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-scheduler/berth"
)

const etcdTable = "[etcd]\nendpoints = ['127.0.0.1:2379']\nadvertise = 'http://127.0.0.1:7070/'\n"

func TestEtcdHasDefaults(t *testing.T) {
	config, err := berth.ParseConfig(strings.NewReader(etcdTable), "berth.toml")
	require.NoError(t, err)
	assert.Equal(t, &berth.EtcdConfig{Endpoints: []string{"127.0.0.1:2379"}, Advertise: "http://127.0.0.1:7070", Prefix: "/berth", Lease: 5 * time.Second}, config.Etcd)
}

func TestMistakesInEtcdAreNamed(t *testing.T) {
	with := func(before, after string) string { return strings.Replace(etcdTable, before, after, 1) }
	for _, c := range [][2]string{
		{etcdTable + "[server]\nstate_dir = 'state'", "server.state_dir: [etcd] holds the state in place of a folder"},
		{etcdTable + "[kubernetes]\n[profiles.default]", "etcd: it cannot be used with [kubernetes]"},
		{with("advertise", "#"), "etcd.advertise: it is missing"},
		{with("http://", ""), `etcd.advertise: found "127.0.0.1:7070/"; want the URL`},
		{with("127.0.0.1:7070", "0.0.0.0:7070"), "etcd.advertise: found"},
		{with("127.0.0.1:7070", ":7070"), "etcd.advertise: found"},
		{with("7070", "0"), "etcd.advertise: found"},
		{with("7070/", "7070/v1"), "etcd.advertise: found"},
		{with("http://", "http://user@"), "etcd.advertise: found"},
		{with("endpoints", "#"), "etcd.endpoints: it is missing"},
		{with("'127.0.0.1:2379'", ""), "etcd.endpoints: found []"},
		{with("['127.0.0.1:2379']", "'127.0.0.1:2379'"), "want a list of strings"},
		{with(":2379", ""), `etcd.endpoints: found "127.0.0.1"`},
		{with(":2379", ":2379,127.0.0.2:2379"), "etcd.endpoints: found"},
		{with("'127.0.0.1:2379'", "'http://127.0.0.1:2379'") + "ca = 'ca.pem'", "has no TLS, but"},
		{with("'127.0.0.1:2379'", "'http://127.0.0.1:2379', 'https://127.0.0.2:2379'"), "has no TLS, but"},
		{etcdTable + "prefix = '/'", "etcd.prefix: found"},
		{etcdTable + "lease = '1.5s'", "want whole seconds"},
		{etcdTable + "username = 'berth'", "only one of username and password_file is set"},
		{etcdTable + "tls_key = 'key.pem'", "only one of tls_cert and tls_key is set"},
	} {
		_, err := berth.ParseConfig(strings.NewReader(c[0]), "berth.toml")
		if assert.ErrorContains(t, err, c[1], c[0]) {
			assert.NotContains(t, err.Error(), "\n", "one mistake gets one line")
		}
	}
}
