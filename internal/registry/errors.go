package registry

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"regexp"

	"oras.land/oras-go/v2/content"
	"oras.land/oras-go/v2/errdef"
	"oras.land/oras-go/v2/registry/remote/auth"
	"oras.land/oras-go/v2/registry/remote/errcode"
)

// ErrUnreachable means that the registry gave no answer, or said that it is in trouble. A later try may work.
var ErrUnreachable = errors.New("the registry could not be reached")

const wantArtifactDigest = "want the digest that berth plugin push prints, which is not the sha256 of the .wasm file"

// A credentialsError is a fault of Docker's credentials file, or of a helper that it names.
type credentialsError struct{ error }

// explain tells an outage from a refusal, and says what to do about a refusal.
func explain(ref Reference, err error) error {
	status := 0
	if response, ok := errors.AsType[*errcode.ErrorResponse](err); ok {
		status = response.StatusCode
	}
	unreadable, isOfCredentials := errors.AsType[credentialsError](err)
	_, isOfNetwork := errors.AsType[net.Error](err)
	untrusted, isOfCertificate := errors.AsType[*tls.CertificateVerificationError](err)
	_, isPinned := ref.pin()
	login := "run docker login " + ref.parts.Registry + ", or set DOCKER_CONFIG to the folder of a config.json that has the password"
	switch {
	case errors.Is(err, context.Canceled):
		return context.Canceled
	case errors.Is(err, errPlainHTTP), errors.Is(err, http.ErrSchemeMismatch):
		return errPlainHTTP
	case isOfCertificate:
		return fmt.Errorf("%w; if the registry has an authority of its own, add that to the system's, or name its file in SSL_CERT_FILE", untrusted)
	case isOfCredentials:
		return errors.New("cannot read Docker's credentials: " + withoutSecrets(unreadable))
	case errors.Is(err, auth.ErrBasicCredentialNotFound):
		return errors.New("the registry wants a password; " + login)
	case status == http.StatusUnauthorized, status == http.StatusForbidden:
		return fmt.Errorf("the registry has refused access, with the status %d; check the repository's name, and %s", status, login)
	case errors.Is(err, errNoManifest) && isPinned:
		return errors.New("the registry has no artifact with this digest; " + wantArtifactDigest)
	case status == http.StatusInternalServerError && isPinned: // as the reference registry answers if the digest is that of a layer
		return fmt.Errorf("%w: %s; if it is up, the digest may be wrong: %s", ErrUnreachable, withoutSecrets(err), wantArtifactDigest)
	case errors.Is(err, errNoManifest):
		return errors.New("the registry has no such repository or tag")
	case errors.Is(err, errdef.ErrNotFound):
		return errors.New("the registry has the artifact's manifest, but has lost its module; push the plugin again")
	case errors.Is(err, content.ErrMismatchedDigest), errors.Is(err, content.ErrTrailingData):
		return errors.New("what the registry sent doesn't match its digest, so it was not used; the registry's copy may be damaged")
	case isOfNetwork, errors.Is(err, io.ErrUnexpectedEOF), status >= http.StatusInternalServerError, status == http.StatusTooManyRequests, status == http.StatusRequestTimeout:
		return fmt.Errorf("%w: %s", ErrUnreachable, withoutSecrets(err))
	}
	return errors.New(withoutSecrets(err))
}

var (
	// A registry may redirect to a URL whose query is a signature.
	urlQuery = regexp.MustCompile(`(https?://[^?"\s]*)\?[^"\s]*`)
	// oras-go quotes a credential that it cannot split into a user and a password.
	quotedCredential = regexp.MustCompile(`(?s)auth '.*'`)
)

// withoutSecrets is for a library's errors, which reach the log and the API.
func withoutSecrets(err error) string {
	return quotedCredential.ReplaceAllString(urlQuery.ReplaceAllString(err.Error(), "$1"), "auth")
}
