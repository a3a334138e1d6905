// Package registry moves plugins to and from OCI registries, and keeps the copies that
// let Berth start while a registry is down.
package registry

import (
	"errors"
	"fmt"
	"strings"

	"github.com/opencontainers/go-digest"
	"oras.land/oras-go/v2/registry"
)

const (
	scheme        = "oci://"
	wantReference = "want HOST/REPOSITORY:TAG or HOST/REPOSITORY@sha256:DIGEST"
)

// A Reference names an artifact in a registry, by a tag or by a digest.
type Reference struct{ parts registry.Reference }

// Parse reads a reference, with or without "oci://". If it has both a tag and a digest, the digest counts.
func Parse(text string) (Reference, error) {
	bare := strings.TrimPrefix(strings.TrimSpace(text), scheme)
	host, _, _ := strings.Cut(bare, "/")
	_, afterAt, _ := strings.Cut(bare, "@")
	switch { // these two don't repeat the text, which may hold a password
	case strings.Contains(bare, "://"):
		return Reference{}, errors.New("the reference is a URL; " + wantReference)
	case strings.Contains(afterAt, "/"): // a digest has no slash
		return Reference{}, errors.New("the reference has a user or a password in it; put those in Docker's credentials file instead")
	}
	parts, err := registry.ParseReference(bare)
	switch {
	case err != nil:
		return Reference{}, fmt.Errorf("%.300q: %.400w; %s, with the repository in lower case", text, err, wantReference)
	case !strings.ContainsAny(host, ".:") && host != "localhost":
		// Docker would take this for an account on its own registry.
		return Reference{}, fmt.Errorf("%.300q doesn't begin with a registry's host; %s, where HOST has a dot or a port", text, wantReference)
	case parts.Reference == "":
		return Reference{}, fmt.Errorf("%.300q has no tag or digest; %s", text, wantReference)
	}
	return Reference{parts}, nil
}

// String returns the reference as an entry's source has it.
func (r Reference) String() string { return scheme + r.parts.String() }

// At returns the reference to an artifact of the same repository.
func (r Reference) At(digest string) Reference {
	r.parts.Reference = digest
	return r
}

// pin returns the reference's digest. It reports false for a tag.
func (r Reference) pin() (digest.Digest, bool) {
	d, err := r.parts.Digest()
	return d, err == nil
}
