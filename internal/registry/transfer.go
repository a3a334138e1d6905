package registry

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2/content"
	"oras.land/oras-go/v2/errdef"
	"oras.land/oras-go/v2/registry/remote"
)

const (
	// answerTimeout is for the manifest, and for each pause within a module. It is short, because a start waits this long for a registry that hangs.
	answerTimeout = 10 * time.Second
	// transferTimeout is for a module.
	transferTimeout = 2 * time.Minute
	maxManifestSize = 4 << 20
)

var errNoManifest = errors.New("the registry has no such manifest")

// Push stores a module under a tag, and returns the artifact's digest. The name is the plugin's own.
func Push(ctx context.Context, ref Reference, name string, wasm []byte) (digest string, err error) {
	if _, isPinned := ref.pin(); isPinned {
		return "", fmt.Errorf("%s has a digest, which follows from what is pushed; want HOST/REPOSITORY:TAG", ref)
	}
	ctx, cancel := context.WithTimeout(ctx, transferTimeout)
	defer cancel()
	manifest, parts := pack(name, wasm)
	return manifest.Digest.String(), connect(ref, func(repository *remote.Repository) error {
		// The tag moves last, so a push that fails halfway leaves it as it was.
		for _, part := range parts {
			if err := repository.Push(ctx, part.Descriptor, bytes.NewReader(part.content)); err != nil {
				return err
			}
		}
		return repository.PushReference(ctx, manifest.Descriptor, bytes.NewReader(manifest.content), ref.parts.Reference)
	})
}

// Pull gets an artifact, and checks its digests. It uses no cache.
func Pull(ctx context.Context, ref Reference) (Artifact, error) { return pull(ctx, ref, cache{}) }

// pull always asks the registry for the manifest, and for the module only if the cache lacks it.
func pull(ctx context.Context, ref Reference, kept cache) (a Artifact, err error) {
	err = connect(ref, func(repository *remote.Repository) (err error) {
		if a, err = pullManifest(ctx, repository); err != nil {
			return err
		}
		module, err := moduleOf(a.manifest)
		if err != nil {
			return err
		}
		if a.Wasm, err = kept.blob(module.Digest); err != nil {
			a.Wasm, err = pullModule(ctx, repository, module)
		}
		return err
	})
	return a, err
}

func pullManifest(ctx context.Context, repository *remote.Repository) (Artifact, error) {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	described, body, err := repository.FetchReference(ctx, repository.Reference.Reference)
	if errors.Is(err, errdef.ErrNotFound) {
		return Artifact{}, errNoManifest
	} else if err != nil {
		return Artifact{}, err
	}
	defer body.Close()
	if described.Size > maxManifestSize {
		return Artifact{}, fmt.Errorf("its manifest is over the limit of %d MiB", maxManifestSize>>20)
	}
	manifest, err := readVerified(body, described)
	return Artifact{manifest: manifest, Digest: described.Digest}, err
}

func pullModule(ctx context.Context, repository *remote.Repository, module ocispec.Descriptor) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, transferTimeout)
	defer cancel()
	ctx, giveUp := context.WithCancelCause(ctx)
	silence := time.AfterFunc(answerTimeout, func() { giveUp(os.ErrDeadlineExceeded) })
	defer silence.Stop()
	body, err := repository.Blobs().Fetch(ctx, module)
	if err != nil {
		return nil, err
	}
	defer body.Close()
	return readVerified(io.TeeReader(body, postponer{silence}), module)
}

// A postponer starts its timer again whenever bytes arrive.
type postponer struct{ timer *time.Timer }

func (p postponer) Write(data []byte) (int, error) {
	p.timer.Reset(answerTimeout)
	return len(data), nil
}

// readVerified stands in for content.ReadAll, whose own limit on size is below ours.
func readVerified(r io.Reader, described ocispec.Descriptor) ([]byte, error) {
	verifier := content.NewVerifyReader(r, described)
	data, err := io.ReadAll(verifier)
	if err != nil {
		return nil, err
	}
	return data, verifier.Verify()
}
