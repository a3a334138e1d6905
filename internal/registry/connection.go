package registry

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"

	"oras.land/oras-go/v2/registry/remote"
	"oras.land/oras-go/v2/registry/remote/auth"
	"oras.land/oras-go/v2/registry/remote/credentials"
	"oras.land/oras-go/v2/registry/remote/retry"

	"github.com/berth-scheduler/berth/internal/guard"
)

// connect gives a reference's repository to a function. It speaks TLS, unless the registry is on loopback and answers in plain HTTP.
func connect(ref Reference, use func(*remote.Repository) error) error {
	onLoopback := guard.IsLoopback((&url.URL{Host: ref.parts.Registry}).Hostname())
	client := &auth.Client{
		Client:     &http.Client{Transport: plainHTTPGuard{retry.NewTransport(nil), onLoopback}},
		Header:     http.Header{"User-Agent": {"berth"}},
		Cache:      auth.NewCache(),
		Credential: dockerCredential,
	}
	repository := &remote.Repository{Reference: ref.parts, Client: client}
	err := use(repository)
	if onLoopback && errors.Is(err, http.ErrSchemeMismatch) {
		repository.PlainHTTP = true
		err = use(repository)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", ref, explain(ref, err))
	}
	return nil
}

var errPlainHTTP = errors.New("plain HTTP is only for a registry on loopback; give the registry a TLS certificate")

// A plainHTTPGuard also sees the addresses that a registry names: those of redirects, of tokens and of uploads.
type plainHTTPGuard struct {
	next               http.RoundTripper
	registryOnLoopback bool
}

func (g plainHTTPGuard) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.URL.Scheme == "https" || g.registryOnLoopback && guard.IsLoopback(r.URL.Hostname()) {
		return g.next.RoundTrip(r)
	}
	if r.Body != nil {
		_ = r.Body.Close() // a RoundTripper must, even when it fails
	}
	return nil, errPlainHTTP
}

// dockerCredential reads the file each time that a registry asks, so a new password needs no restart.
func dockerCredential(ctx context.Context, host string) (auth.Credential, error) {
	if os.Getenv("DOCKER_CONFIG") == "" && os.Getenv("HOME") == "" { // as in a service, which may still pull what is public
		return auth.EmptyCredential, nil
	}
	store, err := credentials.NewStoreFromDocker(credentials.StoreOptions{})
	if err != nil {
		return auth.EmptyCredential, credentialsError{err}
	}
	credential, err := credentials.Credential(store)(ctx, host)
	if err != nil {
		return auth.EmptyCredential, credentialsError{fmt.Errorf("%s: %w", store.ConfigPath(), err)}
	}
	return credential, nil
}
