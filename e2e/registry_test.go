package e2e_test

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/host"
	"github.com/berth-scheduler/berth/internal/testkit/plugintest"
	"github.com/berth-scheduler/berth/internal/testkit/registrytest"
)

// pushPlugin returns the source that berth plugin push prints, and the digest in it.
func pushPlugin(t *testing.T, module []byte, source string) (pinned, digest string) {
	t.Helper()
	r := run(t, "", "plugin", "push", write(t, t.TempDir(), "plugin.wasm", module), source)
	require.Zero(t, r.status, r.stderr)
	pinned = strings.TrimSpace(r.stdout)
	_, digest, _ = strings.Cut(pinned, "@")
	return pinned, digest
}

func pickingFrom(source string) string {
	return "cache_dir = 'cache'\n" + anyPort + "state_dir = 'state'\n[profiles.default]\npicker = { source = '" + source + "' }\n"
}

func servePickerFrom(t *testing.T, source string) *daemon {
	d := serve(t, pickingFrom(source), nil)
	d.ok("POST /v1/candidates", threeCandidates)
	return d
}

func (d *daemon) onlyPlugin() berth.PluginInfo {
	plugins := all[berth.PluginInfo](d, "/v1/plugins")
	require.Len(d.t, plugins, 1)
	return plugins[0]
}

func TestAPushedPluginIsPulledUnchanged(t *testing.T) {
	t.Parallel()
	registry, module := registrytest.Start(t, registrytest.Options{}), plugintest.Stock(t, "least-allocated")
	pinned, _ := pushPlugin(t, module, registry.Address+"/team/spread:v1")
	assert.Regexp(t, "^"+registry.Source("team/spread@sha256:[0-9a-f]{64}$"), pinned)
	for _, reference := range []string{pinned, registry.Source("team/spread:v1"), registry.Address + "/team/spread:v1"} {
		out := filepath.Join(t.TempDir(), "new folder", "pulled.wasm")
		r := run(t, "", "plugin", "pull", reference, "-o", out)
		require.Zero(t, r.status, r.stderr)
		assert.Contains(t, r.stdout, pinned)
		pulled, err := os.ReadFile(out)
		require.NoError(t, err)
		assert.True(t, bytes.Equal(module, pulled))
	}

	run(t, "", "plugin", "push", "README.md", registry.Source("team/spread:v1")).failsInOneLine(t, 2, "README.md", "not a WebAssembly module")
	assert.Contains(t, run(t, "", "plugin", "pull", registry.Source("team/spread:v1"), "-o", filepath.Join(t.TempDir(), "p.wasm")).stdout, pinned, "a refused push leaves the tag")
}

func TestCheckScheduleAndSimulateFetchSources(t *testing.T) {
	t.Parallel()
	registry, dir := registrytest.Start(t, registrytest.Options{}), t.TempDir()
	_, digest := pushPlugin(t, plugintest.Preferring(t, 1), registry.Source("prefer:v1"))
	write(t, dir, "berth.toml", []byte(pickingFrom(registry.Source("prefer:v1"))))
	write(t, dir, "candidates.jsonl", []byte(`{"id": "first"}`+"\n"+`{"id": "second"}`))
	write(t, dir, "requests.jsonl", []byte(`{"id": "job"}`))
	output := shell(t, dir, `
		berth check
		berth schedule --candidates candidates.jsonl --requests requests.jsonl --json
		berth simulate -c berth.toml --candidates candidates.jsonl --requests requests.jsonl --json`)
	containsEach(t, output, "prefer:v1 is in use as "+digest, `"candidate":"second"`, `"placed":1,`)
}

func TestAReloadFollowsAMovedTagAndFailsNoRequest(t *testing.T) {
	t.Parallel()
	registry := registrytest.Start(t, registrytest.Options{})
	source := registry.Source("prefer:stable")
	_, digest := pushPlugin(t, plugintest.Preferring(t, 0), source)
	d := servePickerFrom(t, source)
	var answered atomic.Int64
	defer load(2, func(worker, i int) {
		assert.Contains(t, d.try("POST /v1/schedule?dry_run=true", fmt.Sprintf(`{"id": "%d/%d"}`, worker, i)).body, `"status":"placed"`)
		answered.Add(1)
	})()

	for live := range 2 {
		_, moved := pushPlugin(t, plugintest.Preferring(t, live+1), source)
		assert.Equal(t, fmt.Sprint(live), d.picked(), "nothing changes before the reload")
		assert.Equal(t, digest, d.onlyPlugin().Digest)
		assert.Contains(t, d.ok("POST /v1/reload", ""), `"started":["default/prefer"]`)
		assert.Equal(t, fmt.Sprint(live+1), d.picked())
		digest = moved
	}
	plugin := d.onlyPlugin()
	assert.Equal(t, []string{source, digest}, []string{plugin.Source, plugin.Digest})
	assert.Contains(t, d.says("get", "plugins"), source+" is in use as "+digest)
	assert.Contains(t, d.ok("POST /v1/reload", ""), `"started":[]`)
	assert.Positive(t, answered.Load())

	registry.Stop()
	d.says("rollback")
	assert.Equal(t, "1", d.picked(), "a rollback needs no registry")
	containsEach(t, d.says("reload"), "the rollback stays in force", "the registry could not be reached")
}

func TestARestartOutlastsAnOutageOfTheRegistry(t *testing.T) {
	t.Parallel()
	registry := registrytest.Start(t, registrytest.Options{})
	source := registry.Source("prefer:stable")
	pinned, digest := pushPlugin(t, plugintest.Preferring(t, 1), source)
	byTag, byDigest := servePickerFrom(t, source), servePickerFrom(t, pinned)
	pushPlugin(t, plugintest.Preferring(t, 2), source)
	registry.Stop()

	byTag, byDigest = byTag.crashAndRestart(), byDigest.crashAndRestart()
	for _, d := range []*daemon{byTag, byDigest} {
		assert.Equal(t, "1", d.picked())
		assert.Equal(t, digest, d.onlyPlugin().Digest)
	}
	assert.False(t, byDigest.onlyPlugin().Stale, "a digest cannot go out of date")
	assert.True(t, byTag.onlyPlugin().Stale)
	assert.EqualValues(t, 1, byTag.metric(`berth_plugin_stale{plugin="prefer",profile="default"}`))
	assert.Contains(t, byTag.says("status"), "! the plugin default/prefer may be out of date")
	assert.Contains(t, byTag.logged(), "using the cached plugin")
	assert.Contains(t, byTag.says("reload"), "the registry could not be reached, so these tags keep their earlier plugins: "+source)

	uncached := write(t, t.TempDir(), "berth.toml", []byte(pickingFrom(source)))
	run(t, "", "check", "-c", uncached).failsInOneLine(t, 1, source, "the registry could not be reached", "the cache has no good copy")

	registry.Resume()
	byTag.ok("POST /v1/reload", "")
	assert.Equal(t, "2", byTag.picked())
	assert.Contains(t, byTag.says("status", "--strict"), "no problems")
}

func TestABadArtifactIsRefusedAndTheLastGoodPluginGoesOn(t *testing.T) {
	t.Parallel()
	registry := registrytest.Start(t, registrytest.Options{})
	const name = "prefer:stable"
	source, other := registry.Source(name), plugintest.Preferring(t, 2)
	_, digest := pushPlugin(t, plugintest.Preferring(t, 1), source)
	d := servePickerFrom(t, source)
	isRefused := func(reference, because string) {
		t.Helper()
		write(t, d.dir, "berth.toml", []byte(pickingFrom(reference)))
		assert.Contains(t, d.expect(422, "POST /v1/reload", ""), because)
		assert.Equal(t, "1", d.picked())
		assert.Equal(t, digest, d.onlyPlugin().Digest)

		out := write(t, t.TempDir(), "plugin.wasm", []byte("earlier"))
		run(t, "", "plugin", "pull", reference, "-o", out).failsInOneLine(t, 2, reference, because)
		kept, err := os.ReadFile(out)
		require.NoError(t, err)
		assert.Equal(t, "earlier", string(kept))
	}
	isRefused(registry.Source(fmt.Sprintf("prefer@sha256:%x", sha256.Sum256(nil))), "the registry has no artifact with this digest")
	isRefused(registry.Source("prefer:other"), "the registry has no such repository or tag")

	registry.PushLayers(name, "application/vnd.oci.image.layer.v1.tar+gzip", other)
	isRefused(source, "it is not a plugin, as its layer has the type")
	registry.PushLayers(name, "application/wasm", []byte("a text"))
	isRefused(source, "not a WebAssembly module")
	registry.PushLayers(name, "application/wasm", plugintest.Assemble(t, `(module (memory (export "memory") 1))`))
	isRefused(source, "berth_manifest")
	registry.PushLayers(name, "application/wasm", make([]byte, host.MaxModuleSize+1))
	isRefused(source, "over the limit of 64 MiB")

	pushPlugin(t, other, source)
	registry.Replace(fmt.Sprintf("sha256:%x", sha256.Sum256(other)), plugintest.Preferring(t, 0))
	isRefused(source, "doesn't match its digest")

	registry.Stop()
	assert.Equal(t, "1", d.crashAndRestart().picked(), "nothing that was refused has reached the cache")
}

func TestARegistrysPasswordComesFromDockersFile(t *testing.T) {
	registry, docker := registrytest.Start(t, registrytest.Options{WantsPassword: true}), t.TempDir()
	t.Setenv("DOCKER_CONFIG", docker)
	source := registry.Source("prefer:stable")
	module := write(t, t.TempDir(), "prefer.wasm", plugintest.Preferring(t, 1))
	run(t, "", "plugin", "push", module, source).failsInOneLine(t, 2, "the registry wants a password; run docker login "+registry.Address)

	write(t, docker, "config.json", registry.DockerConfig(registrytest.Password))
	pushPlugin(t, plugintest.Preferring(t, 1), source)
	d := servePickerFrom(t, source)
	pushPlugin(t, plugintest.Preferring(t, 2), source)

	write(t, docker, "config.json", registry.DockerConfig("expired-password"))
	assert.Contains(t, d.expect(422, "POST /v1/reload", ""), "the registry has refused access")
	assert.Equal(t, "1", d.picked())

	write(t, docker, "config.json", registry.DockerConfig(registrytest.Password))
	d.ok("POST /v1/reload", "")
	assert.Equal(t, "2", d.picked(), "a new password needs no restart")
	assert.NotRegexp(t, registrytest.Password+"|expired-password", d.logged()+d.ok("GET /v1/plugins", ""))
}

func TestARegistrysCertificateIsChecked(t *testing.T) {
	t.Parallel()
	plugintest.Tool(t, "openssl")
	dir := t.TempDir()
	shell(t, dir, "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=registry -addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out cert.pem")
	registry := registrytest.Start(t, registrytest.Options{CertFile: filepath.Join(dir, "cert.pem"), KeyFile: filepath.Join(dir, "key.pem")})
	push := []string{"plugin", "push", write(t, dir, "prefer.wasm", plugintest.Preferring(t, 1)), registry.Source("prefer:v1")}
	run(t, "", push...).failsInOneLine(t, 2, "certificate signed by unknown authority", "SSL_CERT_FILE")

	if runtime.GOOS == "linux" { // macOS asks its keychain instead
		trusting := command(push...)
		trusting.Env = append(trusting.Env, "SSL_CERT_FILE="+filepath.Join(dir, "cert.pem"))
		r := finish(t, trusting, "")
		assert.Zero(t, r.status, r.stderr)
	}
}
