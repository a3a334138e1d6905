package registry

import (
	"bytes"
	"context"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/hashicorp/go-hclog"
	"github.com/opencontainers/go-digest"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/internal/testkit/registrytest"
)

// fetchAndAccept does what a load that succeeds does.
func fetchAndAccept(t *testing.T, fetch berth.Fetcher, source string) string {
	t.Helper()
	fetched, err := fetch(t.Context(), source)
	require.NoError(t, err)
	if fetched.Accepted != nil {
		fetched.Accepted()
	}
	return string(fetched.Wasm)
}

func TestOnlyAnOutageFallsBackToTheCache(t *testing.T) {
	t.Setenv("DOCKER_CONFIG", t.TempDir())
	status := func(code int) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(code) }
	}
	cutShort := func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/vnd.oci.image.manifest.v1+json")
		w.Header().Set("Docker-Content-Digest", digest.FromString("the whole").String())
		w.Header().Set("Content-Length", "9")
		_, _ = w.Write([]byte("the"))
	}
	registry := registrytest.Start(t, registrytest.Options{})
	push(t, registry.Source("spread:v1"), "the module")
	for name, c := range map[string]struct {
		fault   http.HandlerFunc
		refusal string
	}{
		"unavailable":            {fault: status(http.StatusServiceUnavailable)},
		"too many requests":      {fault: status(http.StatusTooManyRequests)},
		"an answer is cut short": {fault: cutShort},
		"the connection drops":   {fault: func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }},
		"the tag is deleted":     {status(http.StatusNotFound), "no such repository or tag"},
		"access is withdrawn":    {status(http.StatusForbidden), "has refused access"},
	} {
		t.Run(name, func(t *testing.T) {
			var broken atomic.Bool
			source := "oci://" + inFrontOf(t, registry, func(w http.ResponseWriter, r *http.Request) bool {
				isBroken := broken.Load()
				if isBroken {
					c.fault(w, r)
				}
				return isBroken
			}) + "/spread:v1"
			fetch := NewFetcher(t.TempDir(), "", hclog.NewNullLogger())
			fetchAndAccept(t, fetch, source)
			broken.Store(true)

			fetched, err := fetch(t.Context(), source)
			if c.refusal != "" {
				assert.ErrorContains(t, err, c.refusal)
				return
			}
			require.NoError(t, err)
			assert.True(t, fetched.Stale)
			assert.Equal(t, "the module", string(fetched.Wasm))
		})
	}
}

func TestWhatIsCachedIsNotFetchedAgain(t *testing.T) {
	registry := registrytest.Start(t, registrytest.Options{})
	pushed := push(t, registry.Source("spread:v1"), "the module")
	var manifests, modules atomic.Int64
	repository := "oci://" + inFrontOf(t, registry, func(_ http.ResponseWriter, r *http.Request) bool {
		if strings.Contains(r.URL.Path, "/blobs/") {
			modules.Add(1)
		} else {
			manifests.Add(1)
		}
		return false
	}) + "/spread"
	fetch := NewFetcher(t.TempDir(), "", hclog.NewNullLogger())
	for _, version := range []string{":v1", ":v1", "@" + pushed} {
		assert.Equal(t, "the module", fetchAndAccept(t, fetch, repository+version))
	}
	assert.EqualValues(t, 2, manifests.Load(), "a tag is asked for each time, and a digest is not")
	assert.EqualValues(t, 1, modules.Load())
}

func TestADamagedCacheIsNeverUsedAndIsRepaired(t *testing.T) {
	registry, dir := registrytest.Start(t, registrytest.Options{}), t.TempDir()
	source := registry.Source("spread:v1")
	fetch := func(ctx context.Context, source string) (berth.Fetched, error) { // each time as after a restart
		return NewFetcher(dir, "", hclog.NewNullLogger())(ctx, source)
	}
	push(t, source, "the module")
	fetchAndAccept(t, fetch, source)
	files, err := filepath.Glob(filepath.Join(dir, "registry", "*", "*"))
	require.NoError(t, err)
	require.Len(t, files, 3)
	for _, file := range files {
		registry.Stop()
		assert.Equal(t, "the module", fetchAndAccept(t, fetch, source))
		require.NoError(t, os.WriteFile(file, []byte("the modulE"), 0o600))
		_, err := fetch(t.Context(), source)
		assert.ErrorContains(t, err, "the cache has no good copy")
		registry.Resume()
		assert.Equal(t, "the module", fetchAndAccept(t, fetch, source))
	}
}

func TestACacheThatCannotBeWrittenIsAWarning(t *testing.T) {
	registry, notAFolder := registrytest.Start(t, registrytest.Options{}), filepath.Join(t.TempDir(), "file")
	require.NoError(t, os.WriteFile(notAFolder, nil, 0o600))
	push(t, registry.Source("spread:v1"), "the module")
	var log bytes.Buffer
	fetch := NewFetcher(notAFolder, "", hclog.New(&hclog.LoggerOptions{Output: &log}))
	assert.Equal(t, "the module", fetchAndAccept(t, fetch, registry.Source("spread:v1")))
	assert.Contains(t, log.String(), "a start or a reload needs its registry")
}

func TestADaemonFallsBackOnItsOwnLastPlugin(t *testing.T) {
	registry, dir := registrytest.Start(t, registrytest.Options{}), t.TempDir()
	source := registry.Source("spread:v1")
	start := func(owner string) berth.Fetcher { return NewFetcher(dir, owner, hclog.NewNullLogger()) }
	daemon := start("daemon")
	push(t, source, "deployed")
	fetchAndAccept(t, daemon, source)
	push(t, source, "only checked")
	fetchAndAccept(t, start(""), source)
	registry.Stop()

	assert.Equal(t, "only checked", fetchAndAccept(t, start("a new daemon"), source))
	assert.Equal(t, "deployed", fetchAndAccept(t, daemon, source), "at a reload")
	assert.Equal(t, "deployed", fetchAndAccept(t, start("daemon"), source), "at a restart")
}

func TestAnOutageNeverBringsAnOlderPluginBack(t *testing.T) {
	registry, dir := registrytest.Start(t, registrytest.Options{}), t.TempDir()
	source, fetch := registry.Source("spread:v1"), NewFetcher(dir, "daemon", hclog.NewNullLogger())
	push(t, source, "older")
	fetchAndAccept(t, fetch, source)
	push(t, source, "newer")
	require.NoError(t, os.Mkdir(filepath.Join(dir, "registry", "sha256", digest.FromString("newer").Encoded()), 0o700)) // so that it cannot be cached
	fetchAndAccept(t, fetch, source)
	registry.Stop()
	_, err := fetch(t.Context(), source)
	assert.ErrorContains(t, err, "the cache has no good copy")
}
