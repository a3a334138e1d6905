package registry

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"oras.land/oras-go/v2"
	"oras.land/oras-go/v2/content"

	"github.com/berth-scheduler/berth/internal/testkit/registrytest"
)

func parse(t *testing.T, text string) Reference {
	ref, err := Parse(text)
	require.NoError(t, err)
	return ref
}

func push(t *testing.T, source, module string) (digest string) {
	digest, err := Push(t.Context(), parse(t, source), "spread", []byte(module))
	require.NoError(t, err)
	return digest
}

func TestAPushHasThePublishedLayout(t *testing.T) {
	registry := registrytest.Start(t, registrytest.Options{})
	pushed := push(t, registry.Source("spread:v1"), "the module")
	assert.Equal(t, pushed, push(t, registry.Source("elsewhere:v2"), "the module"), "the digest follows from the module")

	repository := registry.Repository("spread:v1")
	described, text, err := oras.FetchBytes(t.Context(), repository, "v1", oras.DefaultFetchBytesOptions)
	require.NoError(t, err)
	assert.Equal(t, pushed, described.Digest.String())
	var manifest ocispec.Manifest
	require.NoError(t, json.Unmarshal(text, &manifest))
	assert.Equal(t, "application/vnd.oci.image.manifest.v1+json", manifest.MediaType)
	assert.Equal(t, "application/vnd.wasm.config.v0+json", manifest.Config.MediaType)
	module := digest.FromString("the module")
	assert.Equal(t, []ocispec.Descriptor{{
		MediaType: "application/wasm", Digest: module, Size: 10, Annotations: map[string]string{"org.opencontainers.image.title": "spread.wasm"},
	}}, manifest.Layers)
	config, err := content.FetchAll(t.Context(), repository, manifest.Config)
	require.NoError(t, err)
	assert.JSONEq(t, fmt.Sprintf(`{"created": "1970-01-01T00:00:00Z", "architecture": "wasm", "os": "wasip1", "layerDigests": [%q]}`, module), string(config))
}

func TestAnArtifactOfAGeneralToolWillDo(t *testing.T) {
	registry := registrytest.Start(t, registrytest.Options{})
	registry.PushLayers("spread:v1", "application/wasm", []byte("the module"))
	a, err := Pull(t.Context(), parse(t, registry.Source("spread:v1")))
	require.NoError(t, err)
	assert.Equal(t, "the module", string(a.Wasm))
}

func TestAManifestThatIsNotAPlugins(t *testing.T) {
	layer := func(digest digest.Digest, size int) string {
		return fmt.Sprintf(`{"mediaType": "application/wasm", "digest": %q, "size": %d}`, digest, size)
	}
	good := layer(digest.FromString(""), 1)
	for manifest, want := range map[string]string{
		`<html>`:                        "its manifest cannot be read",
		`{"manifests": [` + good + `]}`: "it is an index",
		`{}`:                            "it has 0 layers",
		`{"layers": [` + good + `,` + good + `]}`:                   "it has 2 layers",
		`{"layers": [` + layer("sha256:../../key", 1) + `]}`:        "no valid digest",
		`{"layers": [` + layer(digest.FromString(""), -1) + `]}`:    "no valid digest and size",
		`{"layers": [` + layer(digest.FromString(""), 1<<40) + `]}`: "over the limit of 64 MiB",
	} {
		_, err := moduleOf([]byte(manifest))
		assert.ErrorContains(t, err, want)
	}
}

func TestTheFilesSHA256IsNotTheDigest(t *testing.T) {
	registry := registrytest.Start(t, registrytest.Options{})
	push(t, registry.Source("spread:v1"), "the module")
	_, err := Pull(t.Context(), parse(t, registry.Source("spread@"+digest.FromString("the module").String())))
	assert.ErrorContains(t, err, "not the sha256 of the .wasm file")
}
