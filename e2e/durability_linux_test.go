package e2e_test

import (
	"os/exec"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

func TestAFailedWriteIsA503AndReservesNothing(t *testing.T) {
	d := serve(t, spreading, nil)
	d.ok("PUT /v1/candidates/a", `{"capacity": {"cpu": 2}}`)
	d.ok("POST /v1/schedule", `{"id": "kept", "demand": {"cpu": 1}}`)
	before := d.ok("GET /v1/candidates", "")
	limitFiles := func(size uint64) {
		require.NoError(t, unix.Prlimit(d.cmd.Process.Pid, unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: size, Max: unix.RLIM_INFINITY}, nil))
	}

	limitFiles(0)
	assert.Contains(t, d.expect(503, "POST /v1/schedule", `{"id": "r", "demand": {"cpu": 1}}`), "file too large")
	d.expect(503, "DELETE /v1/reservations/kept", "")
	d.expect(503, "DELETE /v1/candidates/a", "")
	d.expect(503, "PUT /v1/candidates/b", "{}")
	d.expect(503, "GET /readyz", "")
	assert.Equal(t, before, d.ok("GET /v1/candidates", ""))
	assert.Equal(t, "a", d.picked())

	limitFiles(unix.RLIM_INFINITY)
	d.eventually(func() bool { return d.try("GET /readyz", "").status == 200 })
	d.ok("POST /v1/schedule", `{"id": "next", "demand": {"cpu": 1}}`)
	assert.Equal(t, []struct{ Request string }{{"kept"}, {"next"}}, all[struct{ Request string }](d.crashAndRestart(), "/v1/reservations"))
}

func TestAFirstStartOnAFullDiskLeavesNothingInTheWay(t *testing.T) {
	dir := t.TempDir()
	config := write(t, dir, "berth.toml", []byte(spreading))
	full := finish(t, exec.Command("sh", "-c", `ulimit -f 16 && exec "$0" serve -c "$1"`, binary, config), "")
	assert.Contains(t, full.stderr, "file too large")
	assert.NotContains(t, serveIn(t, dir).logged(), "damaged")
}
