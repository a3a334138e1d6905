// Package registrytest runs a real OCI registry on loopback: the program docker-registry, as Debian packages it.
package registrytest

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"github.com/stretchr/testify/require"
	"oras.land/oras-go/v2"
	"oras.land/oras-go/v2/registry/remote"

	"github.com/berth-scheduler/berth/internal/testkit/loopback"
	"github.com/berth-scheduler/berth/internal/testkit/plugintest"
)

// A registry that wants a password accepts these.
const (
	User     = "deploy"
	Password = "open-sesame"
	// passwordHash is the bcrypt hash of Password, as htpasswd -B writes it.
	passwordHash = "$2y$04$JtO/r8b9osNa1wiZfYi3SOBcKIo12qfSlF1r3mpaBKSV9ifPqlUOC"
)

// A Registry ends with its test.
type Registry struct {
	Address string
	t       testing.TB
	dir     string
	cmd     *exec.Cmd // nil while it is down
}

// Options are for [Start].
type Options struct {
	WantsPassword bool
	// CertFile and KeyFile, if set, make it speak TLS.
	CertFile, KeyFile string
}

// Start returns once the registry listens.
func Start(t testing.TB, o Options) *Registry {
	r := &Registry{Address: loopback.FreeAddress(t), t: t, dir: t.TempDir()}
	config := fmt.Sprintf("version: 0.1\nstorage: {filesystem: {rootdirectory: data}}\nhttp: {addr: %q, tls: {certificate: %q, key: %q}}\n", r.Address, o.CertFile, o.KeyFile)
	if o.WantsPassword {
		config += "auth: {htpasswd: {realm: test, path: htpasswd}}\n"
		require.NoError(t, os.WriteFile(filepath.Join(r.dir, "htpasswd"), []byte(User+":"+passwordHash+"\n"), 0o600))
	}
	require.NoError(t, os.WriteFile(filepath.Join(r.dir, "config.yml"), []byte(config), 0o600))
	t.Cleanup(r.Stop)
	r.Resume()
	return r
}

// Resume starts a registry that was stopped again, with its data.
func (r *Registry) Resume() {
	cmd := exec.Command(plugintest.Tool(r.t, "docker-registry"), "serve", "config.yml")
	cmd.Dir = r.dir
	require.NoError(r.t, cmd.Start())
	r.cmd = cmd
	require.Eventually(r.t, func() bool {
		connection, err := new(net.Dialer).DialContext(r.t.Context(), "tcp", r.Address)
		return err == nil && connection.Close() == nil
	}, plugintest.Patience, 5*time.Millisecond, "the registry listens")
}

// Stop kills the registry.
func (r *Registry) Stop() {
	if r.cmd != nil {
		_ = r.cmd.Process.Kill() // it may have ended by itself
		_ = r.cmd.Wait()
		r.cmd = nil
	}
}

// Source turns "name:tag" into what an entry's source has.
func (r *Registry) Source(name string) string { return "oci://" + r.Address + "/" + name }

// Repository gives direct access to "name:tag", in a registry with no password and no TLS.
func (r *Registry) Repository(name string) *remote.Repository {
	repository, err := remote.NewRepository(r.Address + "/" + name)
	require.NoError(r.t, err)
	repository.PlainHTTP = true
	return repository
}

// PushLayers stores any content under "name:tag", as a general tool such as oras would.
func (r *Registry) PushLayers(name, mediaType string, contents ...[]byte) {
	ctx, repository := r.t.Context(), r.Repository(name)
	var layers []ocispec.Descriptor
	for _, content := range contents {
		layer, err := oras.PushBytes(ctx, repository, mediaType, content)
		require.NoError(r.t, err)
		layers = append(layers, layer)
	}
	manifest, err := oras.PackManifest(ctx, repository, oras.PackManifestVersion1_1, "application/vnd.unknown.artifact.v1", oras.PackManifestOptions{Layers: layers})
	require.NoError(r.t, err)
	require.NoError(r.t, repository.Tag(ctx, manifest, repository.Reference.Reference))
}

// Replace puts other bytes where the registry keeps the content of a digest.
func (r *Registry) Replace(of string, content []byte) {
	hex := digest.Digest(of).Encoded()
	path := filepath.Join(r.dir, "data/docker/registry/v2/blobs/sha256", hex[:2], hex, "data")
	require.FileExists(r.t, path)
	require.NoError(r.t, os.WriteFile(path, content, 0o600))
}

// DockerConfig returns the config.json that docker login writes for this registry.
func (r *Registry) DockerConfig(password string) []byte {
	auth := base64.StdEncoding.EncodeToString([]byte(User + ":" + password))
	text, err := json.Marshal(map[string]map[string]map[string]string{"auths": {r.Address: {"auth": auth}}})
	require.NoError(r.t, err)
	return text
}
