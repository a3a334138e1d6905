package e2e_test

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestUpdateSaysWhatChangedAndWhatToRun(t *testing.T) {
	t.Parallel()
	dir := filepath.Join(t.TempDir(), "mine")
	require.Zero(t, run(t, "", "plugin", "new", dir).status)
	write(t, dir, "berth-sdk/sdk/batch.go", []byte("package sdk\n"))
	write(t, dir, "berth-sdk/sdk/mine.go", []byte("package sdk\n"))
	write(t, dir, "vendor/modules.txt", nil)

	assert.Equal(t, `Updated berth-sdk: 1 file changed, 0 added, 0 removed.

These files were not as Berth wrote them. Your versions are now in .berth-backup/1, and are no longer built:
  berth-sdk/sdk/batch.go

These are not part of the SDK, and were left alone:
  berth-sdk/sdk/mine.go

In the plugin's folder, run:

  go mod vendor
  berth plugin build .
  go test

An older Berth may refuse the new build, so upgrade your daemons first.
`, shell(t, dir, "berth plugin update"))
	assert.Equal(t, result{stdout: filepath.Join(dir, "berth-sdk") + " is up to date.\n"}, run(t, "", "plugin", "update", dir))

	r := run(t, "", "plugin", "update", t.TempDir())
	assert.Equal(t, 2, r.status)
	assert.Contains(t, r.stderr, "holds no plugin")
}
