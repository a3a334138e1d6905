package e2e_test

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTheStateIsExportedAndImportedWithoutEtcd(t *testing.T) {
	const config = anyPort + "[profiles.default]\n[queues.team]"
	d := serve(t, config, nil)
	assert.JSONEq(t, `{"leader": "`+d.url+`", "self": "`+d.url+`", "replicas": []}`, d.ok("GET /v1/cluster", ""))
	d.ok("PUT /v1/candidates/n", `{"capacity": {"cpu": 1}}`)
	d.submit(200, "running", `"demand": {"cpu": 1}`)
	d.submit(202, "waiting", `"queue": "team", "demand": {"cpu": 1}`)
	requests := d.ok("GET /v1/requests", "")

	dir := t.TempDir()
	from, to := filepath.Join(d.dir, "berth.toml"), write(t, dir, "berth.toml", []byte(config))
	file, backup := filepath.Join(d.dir, "state", "berth.db"), filepath.Join(dir, "backup.db")
	refused := func(want string, args ...string) {
		t.Helper()
		r := run(t, "", append([]string{"state"}, args...)...)
		assert.Equal(t, result{stderr: r.stderr, status: 2}, r)
		assert.Contains(t, r.stderr, want)
	}
	refused("take a backup with GET /v1/backup", "export", "-c", from)
	refused("a running daemon has the file open", "import", "-c", to, file)
	refused("there is no state to export", "export", "-c", to)
	d.stop(syscall.SIGTERM)
	refused("is a daemon's own state", "export", "-c", from, "-o", file)
	refused("exists, and is not a sound backup", "export", "-c", from, "-o", to)
	refused("use: berth state export", "export", "-c", from, backup)
	require.Zero(t, run(t, "", "state", "export", "-c", from, "-o", backup).status)
	require.Equal(t, result{stderr: "exported the state (candidates: 1, reservations: 1, waiting requests: 1)\n"}, run(t, "", "state", "export", "-c", from, "-o", backup))

	whole, err := os.ReadFile(backup)
	require.NoError(t, err)
	refused("is damaged or is not Berth's", "import", "-c", to, write(t, dir, "cut.db", whole[:len(whole)/3]))
	refused("is damaged or is not Berth's", "import", "-c", to, from)
	refused("it is empty", "import", "-c", to, "-")
	refused("want one backup", "import", "-c", to)
	refused("the store is not empty (candidates: 1, reservations: 1, waiting requests: 1)", "import", "-c", from, backup)
	assert.NoDirExists(t, filepath.Join(dir, "state"))

	assert.Regexp(t, "a queue that the configuration lacks.*queue=team", run(t, "", "state", "import", "-c", write(t, t.TempDir(), "berth.toml", nil), backup).stderr)
	require.Equal(t, result{stderr: "imported the state (candidates: 1, reservations: 1, waiting requests: 1)\n"}, run(t, "", "state", "import", "-c", to, backup))
	d = serveIn(t, dir)
	assert.Equal(t, requests, d.ok("GET /v1/requests", ""))
	refused("in use by another daemon", "import", "-c", to, backup)
}
