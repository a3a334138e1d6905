package registry

import (
	"encoding/json"
	"fmt"
	"time"

	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/specs-go"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2/content"

	"github.com/berth-scheduler/berth/host"
)

// These are from the Wasm OCI Artifact layout, which the CNCF's TAG Runtime has published.
const (
	configMediaType = "application/vnd.wasm.config.v0+json"
	moduleMediaType = "application/wasm"
)

type wasmConfig struct {
	Created      time.Time       `json:"created"`
	Architecture string          `json:"architecture"`
	OS           string          `json:"os"`
	LayerDigests []digest.Digest `json:"layerDigests"`
}

// An Artifact is a plugin as a registry holds it.
type Artifact struct {
	manifest []byte
	// Digest is that of the manifest, which in turn has the digest of the module.
	Digest digest.Digest
	Wasm   []byte
}

// A blob is a part of an artifact, with the descriptor by which the manifest names it.
type blob struct {
	ocispec.Descriptor
	content []byte
}

func newBlob(mediaType string, data []byte) blob {
	return blob{content.NewDescriptorFromBytes(mediaType, data), data}
}

// pack lays a module out as an artifact. The same module always gets the same digest,
// because the time of creation, which the layout's readers expect, is fixed.
func pack(name string, wasm []byte) (manifest blob, parts []blob) {
	module := newBlob(moduleMediaType, wasm)
	module.Annotations = map[string]string{ocispec.AnnotationTitle: name + ".wasm"}
	// Neither of the two values has a field that JSON could refuse.
	configText, _ := json.Marshal(wasmConfig{Created: time.Unix(0, 0).UTC(), Architecture: "wasm", OS: "wasip1", LayerDigests: []digest.Digest{module.Digest}})
	config := newBlob(configMediaType, configText)
	manifestText, _ := json.Marshal(ocispec.Manifest{
		Versioned: specs.Versioned{SchemaVersion: 2}, MediaType: ocispec.MediaTypeImageManifest,
		Config: config.Descriptor, Layers: []ocispec.Descriptor{module.Descriptor},
	})
	return newBlob(ocispec.MediaTypeImageManifest, manifestText), []blob{config, module}
}

// moduleOf finds the module in a manifest. It ignores the config, so that an artifact from a general tool such as oras will do.
func moduleOf(manifestText []byte) (ocispec.Descriptor, error) {
	var manifest struct{ Layers, Manifests []ocispec.Descriptor }
	notAPlugin := func(because string) (ocispec.Descriptor, error) {
		return ocispec.Descriptor{}, fmt.Errorf("it is not a plugin, as %s; want one layer of the type %s, as berth plugin push makes", because, moduleMediaType)
	}
	switch err := json.Unmarshal(manifestText, &manifest); {
	case err != nil:
		return notAPlugin("its manifest cannot be read")
	case len(manifest.Manifests) > 0:
		return notAPlugin("it is an index of other artifacts")
	case len(manifest.Layers) != 1:
		return notAPlugin(fmt.Sprintf("it has %d layers", len(manifest.Layers)))
	}
	switch layer := manifest.Layers[0]; {
	case layer.MediaType != moduleMediaType:
		return notAPlugin(fmt.Sprintf("its layer has the type %.100q", layer.MediaType))
	case layer.Digest.Validate() != nil || layer.Size <= 0:
		return notAPlugin("its layer has no valid digest and size")
	case layer.Size > host.MaxModuleSize:
		return ocispec.Descriptor{}, fmt.Errorf("its module has %d bytes, which is over the limit of %d MiB", layer.Size, host.MaxModuleSize>>20)
	default:
		return layer, nil
	}
}
