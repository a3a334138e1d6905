package e2e_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-scheduler/berth/internal/testkit/plugintest"
)

const picking = anyPort + "[profiles.default]\npicker = { plugin = 'prefer' }\n"

const threeCandidates = `[{"id": "0"}, {"id": "1"}, {"id": "2"}]`

func TestSwapsUnderLoadFailNoRequest(t *testing.T) {
	d := serve(t, picking, map[string][]byte{"prefer": plugintest.Preferring(t, 0)})
	d.ok("POST /v1/candidates", threeCandidates)
	var answered atomic.Int64
	stop := load(8, func(worker, i int) {
		a := d.try("POST /v1/schedule", fmt.Sprintf(`{"id": "%d/%d"}`, worker, i))
		assert.Contains(t, a.body, `"status":"placed"`)
		answered.Add(1)
	})
	defer stop()

	live := 0
	for swap := 1; swap <= 100; swap++ {
		binary := plugintest.Preferring(t, swap%3)
		if broken := [][]byte{nil, binary[:len(binary)/2], plugintest.Misbehaving(t, "", "")}; swap%4 == 0 {
			write(t, d.dir, "plugins/prefer.wasm", broken[swap%3])
			d.expect(422, "POST /v1/reload", "")
			assert.Contains(t, d.ok("GET /v1/plugins", ""), `"ok":false,"error":`)
		} else {
			write(t, d.dir, "plugins/prefer.wasm", binary)
			d.ok("POST /v1/reload", "")
			live = swap % 3
		}
		require.Equal(t, fmt.Sprint(live), d.picked())
		before := answered.Load()
		d.eventually(func() bool { return answered.Load() > before })
	}
	assert.Contains(t, d.logged(), "reload refused")
	assert.Zero(t, d.metric("berth_last_reload_successful"))
}

func TestAChangeTakesEffectByItself(t *testing.T) {
	d := serve(t, picking, map[string][]byte{"prefer": plugintest.Preferring(t, 0)})
	d.ok("POST /v1/candidates", threeCandidates)
	becomes := func(want string) { d.eventually(func() bool { return d.picked() == want }) }

	write(t, d.dir, "plugins/prefer.wasm", plugintest.Preferring(t, 1))
	becomes("1")
	require.NoError(t, os.Rename(write(t, d.dir, "new.tmp", plugintest.Preferring(t, 2)), filepath.Join(d.dir, "plugins/prefer.wasm")))
	becomes("2")

	// The configuration names a plugin that only comes later, and a new port.
	write(t, d.dir, "berth.toml", []byte(strings.NewReplacer("prefer", "later", ":0", ":1").Replace(picking)))
	d.eventually(func() bool { return strings.Contains(d.try("GET /v1/plugins", "").body, "later.wasm does not exist") })
	assert.Equal(t, "2", d.picked())
	write(t, d.dir, "plugins/later.wasm", plugintest.Preferring(t, 0))
	d.eventually(func() bool { return strings.Contains(d.logged(), "need a restart") })
	assert.Equal(t, "0", d.picked())
	assert.Contains(t, d.ok("POST /v1/reload", ""), `"started":[],"needs_restart":["server.listen"]`)
	assert.NotContains(t, d.ok("GET /metrics", ""), `plugin="prefer"`)

	require.NoError(t, d.cmd.Process.Signal(syscall.SIGHUP))
	d.eventually(func() bool { return strings.Contains(d.logged(), `"cause":"SIGHUP"`) })
}

func TestTheSymlinkSwapOfAConfigMapTakesEffect(t *testing.T) {
	dir := t.TempDir()
	publish := func(version int) {
		folder := fmt.Sprint("..", version)
		write(t, dir, folder+"/berth.toml", []byte("plugin_dir = '.'\n"+picking))
		write(t, dir, folder+"/prefer.wasm", plugintest.Preferring(t, version))
		require.NoError(t, os.Symlink(folder, filepath.Join(dir, "..data_tmp")))
		require.NoError(t, os.Rename(filepath.Join(dir, "..data_tmp"), filepath.Join(dir, "..data")))
		require.NoError(t, os.RemoveAll(filepath.Join(dir, fmt.Sprint("..", version-1))))
	}
	publish(0)
	for _, name := range []string{"berth.toml", "prefer.wasm"} {
		require.NoError(t, os.Symlink("..data/"+name, filepath.Join(dir, name)))
	}
	d := serveIn(t, dir)
	d.ok("POST /v1/candidates", threeCandidates)
	for version := 1; version <= 2; version++ {
		publish(version)
		d.eventually(func() bool { return d.picked() == fmt.Sprint(version) })
	}
}
