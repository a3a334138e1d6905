package registry

import (
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-scheduler/berth/internal/testkit/loopback"
	"github.com/berth-scheduler/berth/internal/testkit/registrytest"
)

var errSent = errors.New("the request would have been sent")

// A deadEnd sends nothing, so a test may name any host.
type deadEnd struct{}

func (deadEnd) RoundTrip(*http.Request) (*http.Response, error) { return nil, errSent }

func TestPlainHTTPIsForLoopbackOnly(t *testing.T) {
	for _, c := range []struct {
		name, url          string
		registryOnLoopback bool
		want               error
	}{
		{"TLS goes anywhere", "https://registry.example.com/v2/", false, errSent},
		{"a registry on loopback needs none", "http://127.0.0.1:5000/v2/", true, errSent},
		{"nor by name", "http://localhost:5000/v2/", true, errSent},
		{"any other registry does", "http://registry.example.com/v2/", false, errPlainHTTP},
		{"a redirect that leaves loopback does", "http://storage.example.com/blob", true, errPlainHTTP},
		{"a registry elsewhere cannot send Berth to a plain port of its own machine", "http://127.0.0.1:7070/", false, errPlainHTTP},
	} {
		_, err := plainHTTPGuard{deadEnd{}, c.registryOnLoopback}.RoundTrip(httptest.NewRequest(http.MethodGet, c.url, nil)) //nolint:bodyclose // there is no response
		assert.ErrorIs(t, err, c.want, c.name)
	}
}

// inFrontOf starts a proxy to a registry, and returns its address. A request that intercept answers goes no further.
func inFrontOf(t *testing.T, registry *registrytest.Registry, intercept func(http.ResponseWriter, *http.Request) (answered bool)) string {
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: registry.Address})
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !intercept(w, r) {
			proxy.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(front.Close)
	return front.Listener.Addr().String()
}

// Most hosted registries trade the password for a token first.
func TestAPasswordIsTradedForAToken(t *testing.T) {
	registry, docker := registrytest.Start(t, registrytest.Options{}), t.TempDir()
	push(t, registry.Source("spread:v1"), "the module")
	front := inFrontOf(t, registry, func(w http.ResponseWriter, r *http.Request) bool {
		_, password, _ := r.BasicAuth()
		switch {
		case r.Header.Get("Authorization") == "Bearer granted":
			return false
		case r.URL.Path == "/token" && password == registrytest.Password:
			_, _ = w.Write([]byte(`{"token": "granted"}`))
		default:
			w.Header().Set("WWW-Authenticate", `Bearer realm="http://`+r.Host+`/token",service="test"`)
			w.WriteHeader(http.StatusUnauthorized)
		}
		return true
	})
	t.Setenv("DOCKER_CONFIG", docker)
	ref := parse(t, front+"/spread:v1")
	_, err := Pull(t.Context(), ref)
	assert.ErrorContains(t, err, "run docker login "+front)

	config := strings.ReplaceAll(string(registry.DockerConfig(registrytest.Password)), registry.Address, front)
	require.NoError(t, os.WriteFile(filepath.Join(docker, "config.json"), []byte(config), 0o600))
	a, err := Pull(t.Context(), ref)
	require.NoError(t, err)
	assert.Equal(t, "the module", string(a.Wasm))
}

func TestACredentialHelperIsAsked(t *testing.T) {
	registry, docker := registrytest.Start(t, registrytest.Options{WantsPassword: true}), t.TempDir()
	t.Setenv("DOCKER_CONFIG", docker)
	t.Setenv("PATH", docker)
	require.NoError(t, os.WriteFile(filepath.Join(docker, "config.json"), []byte(`{"credsStore": "vault"}`), 0o600))
	_, err := Pull(t.Context(), parse(t, registry.Source("spread:v1")))
	assert.ErrorContains(t, err, "docker-credential-vault")
	assert.NotErrorIs(t, err, ErrUnreachable)

	helper := "#!/bin/sh\necho '{\"Username\": \"" + registrytest.User + "\", \"Secret\": \"" + registrytest.Password + "\"}'\n"
	require.NoError(t, os.WriteFile(filepath.Join(docker, "docker-credential-vault"), []byte(helper), 0o700))
	push(t, registry.Source("spread:v1"), "the module")
}

func TestNoErrorRepeatsASecret(t *testing.T) {
	locked, docker := registrytest.Start(t, registrytest.Options{WantsPassword: true}), t.TempDir()
	t.Setenv("DOCKER_CONFIG", docker)
	config := fmt.Sprintf(`{"auths": {%q: {"auth": %q}}}`, locked.Address, base64.StdEncoding.EncodeToString([]byte("a-secret-with-no-user")))
	require.NoError(t, os.WriteFile(filepath.Join(docker, "config.json"), []byte(config), 0o600))
	_, err := Pull(t.Context(), parse(t, locked.Source("spread:v1")))
	require.ErrorContains(t, err, "base64(username:password)")
	assert.NotContains(t, err.Error(), "secret")

	storage := loopback.FreeAddress(t)
	redirecting := inFrontOf(t, locked, func(w http.ResponseWriter, r *http.Request) bool {
		http.Redirect(w, r, "http://"+storage+"/blob?signature=secret", http.StatusTemporaryRedirect)
		return true
	})
	_, err = Pull(t.Context(), parse(t, redirecting+"/spread:v1"))
	require.ErrorContains(t, err, storage+"/blob")
	assert.NotContains(t, err.Error(), "secret")
}

func TestARegistryThatFallsSilentIsAnOutage(t *testing.T) {
	registry := registrytest.Start(t, registrytest.Options{})
	push(t, registry.Source("spread:v1"), "the module")
	var pulling sync.WaitGroup
	for _, part := range []string{"/manifests/", "/blobs/"} {
		ref := parse(t, inFrontOf(t, registry, func(w http.ResponseWriter, r *http.Request) bool {
			if !strings.Contains(r.URL.Path, part) {
				return false
			}
			if part == "/blobs/" {
				_, _ = w.Write([]byte("the"))
				_ = http.NewResponseController(w).Flush()
			}
			<-r.Context().Done()
			return true
		})+"/spread:v1")
		pulling.Go(func() {
			_, err := Pull(t.Context(), ref)
			assert.ErrorIs(t, err, ErrUnreachable)
			assert.ErrorContains(t, err, map[string]string{"/manifests/": "deadline exceeded", "/blobs/": "i/o timeout"}[part])
		})
	}
	pulling.Wait()
}
