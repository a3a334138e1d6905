package registry

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/google/renameio/v2"
	"github.com/opencontainers/go-digest"
)

// A cache keeps artifacts in a folder, which several processes may share. The zero cache keeps nothing.
//
//	sha256/HEX   a manifest or a module, under its digest
//	tags/HEX     the digest that a tag last had, under the sha256 of the reference and of an owner
type cache struct {
	dir string
	// owner, if set, gets a record of each tag that no other user of the folder changes.
	owner string
}

func (c cache) blobPath(d digest.Digest) string {
	return filepath.Join(c.dir, d.Algorithm().String(), d.Encoded())
}

// tagPaths returns the owner's record of a tag, and then the one that all share.
func (c cache) tagPaths(ref Reference) []string {
	path := func(owner string) string {
		return filepath.Join(c.dir, "tags", digest.FromString(ref.String()+" "+owner).Encoded())
	}
	return slices.Compact([]string{path(c.owner), path("")})
}

func (c cache) digestOf(ref Reference) (digest.Digest, error) {
	if pinned, isPinned := ref.pin(); isPinned {
		return pinned, nil
	}
	for _, path := range c.tagPaths(ref) {
		if recorded, err := c.read(path); !errors.Is(err, fs.ErrNotExist) {
			return digest.Digest(recorded), err
		}
	}
	return "", fs.ErrNotExist
}

func (c cache) read(path string) ([]byte, error) {
	if c.dir == "" {
		return nil, fs.ErrNotExist
	}
	return os.ReadFile(path)
}

// blob checks the digest on every read, so a damaged file is as good as a missing one.
func (c cache) blob(d digest.Digest) ([]byte, error) {
	if err := d.Validate(); err != nil {
		return nil, err
	}
	data, err := c.read(c.blobPath(d))
	if err == nil && d.Algorithm().FromBytes(data) != d {
		return nil, fmt.Errorf("%s is damaged", c.blobPath(d))
	}
	return data, err
}

// artifact returns the artifact of a digest, or the one that a tag had when it was last kept.
func (c cache) artifact(ref Reference) (a Artifact, err error) {
	if a.Digest, err = c.digestOf(ref); err != nil {
		return a, err
	}
	if a.manifest, err = c.blob(a.Digest); err != nil {
		return a, err
	}
	module, err := moduleOf(a.manifest)
	if err != nil {
		return a, err
	}
	a.Wasm, err = c.blob(module.Digest)
	return a, err
}

// keep writes the tag last, so that a crash never leaves it naming what isn't there.
func (c cache) keep(ref Reference, a Artifact) error {
	if c.dir == "" {
		return errors.New("the user has no cache folder")
	}
	module, err := moduleOf(a.manifest)
	if err != nil {
		return err
	}
	if err := write(c.blobPath(module.Digest), a.Wasm); err != nil {
		return err
	}
	if err := write(c.blobPath(a.Digest), a.manifest); err != nil {
		return err
	}
	if _, isPinned := ref.pin(); isPinned {
		return nil
	}
	for _, path := range c.tagPaths(ref) {
		err = errors.Join(err, write(path, []byte(a.Digest)))
	}
	return err
}

func write(path string, data []byte) error {
	if present, err := os.ReadFile(path); err == nil && bytes.Equal(present, data) {
		return nil
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	return renameio.WriteFile(path, data, 0o600, renameio.WithTempDir(filepath.Dir(path)))
}
