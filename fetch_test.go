package berth_test

import (
	"context"
	"crypto/sha256"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/internal/testkit/plugintest"
)

const someSource = "oci://registry.example.com/team/prefer:v1"

func pickedBy(entries ...berth.Entry) berth.Config {
	config := berth.Config{CacheDir: plugintest.CacheDir(), Profiles: map[string]berth.Profile{}}
	for i, e := range entries {
		config.Profiles[fmt.Sprint("p", i)] = berth.Profile{Picker: &e}
	}
	return config
}

func TestASourceIsFetchedOncePerLoadAndAcceptedOnlyWhenLive(t *testing.T) {
	module := plugintest.Preferring(t, 0)
	var fetches, accepted atomic.Int64
	fetcher := berth.WithFetcher(func(context.Context, string) (berth.Fetched, error) {
		return berth.Fetched{Wasm: module, Digest: fmt.Sprint("sha256:", fetches.Add(1)), Accepted: func() { accepted.Add(1) }}, nil
	})
	s, err := berth.New(t.Context(), pickedBy(berth.Entry{Source: someSource}, berth.Entry{Source: someSource, Plugin: "own-name"}), fetcher)
	require.NoError(t, err)
	defer s.Close()
	inUse := func() (described []string) {
		for _, p := range s.Plugins() {
			described = append(described, p.Name+" "+p.Digest)
		}
		return described
	}
	assert.Equal(t, []string{"prefer sha256:1", "own-name sha256:1"}, inUse())
	assert.EqualValues(t, 1, accepted.Load())

	_, err = s.Reconfigure(t.Context(), pickedBy(berth.Entry{Source: someSource}, berth.Entry{Plugin: "builtin:none"}))
	require.Error(t, err)
	assert.EqualValues(t, 1, accepted.Load())

	reloaded, err := s.Reload(t.Context())
	require.NoError(t, err)
	assert.Empty(t, reloaded.Started, "the module is the same, so its instances go on")
	assert.Equal(t, []string{"prefer sha256:3", "own-name sha256:3"}, inUse())
}

func TestMistakesInASource(t *testing.T) {
	module, artifact := plugintest.Preferring(t, 0), strings.Repeat("a", 64)
	fetcher := berth.WithFetcher(func(context.Context, string) (berth.Fetched, error) {
		return berth.Fetched{Wasm: module, Digest: "sha256:" + artifact}, nil
	})
	for want, e := range map[string]berth.Entry{
		`source is not a place in a registry; want "oci://`:     {Source: "plugins/prefer.wasm"},
		"source has a user or a password in it":                 {Source: "oci://deploy:secret@registry.example.com/prefer:v1"},
		"has a user or a password in it":                        {Source: "oci://deploy:se/secret@registry.example.com/prefer:v1"},
		`write source = "oci://…" instead`:                      {Plugin: someSource},
		"it cannot come from a source too":                      {Source: someSource, Plugin: "builtin:random"},
		"more than one of":                                      {Source: someSource, Wasm: module},
		"end source with @sha256:" + artifact:                   {Source: someSource, SHA256: artifact},
		fmt.Sprintf("has the sha256 %x", sha256.Sum256(module)): {Source: someSource, SHA256: strings.Repeat("b", 64)},
	} {
		_, err := berth.New(t.Context(), pickedBy(e), fetcher)
		if assert.ErrorContains(t, err, want) {
			assert.NotContains(t, err.Error(), "secret")
		}
	}
	_, err := berth.New(t.Context(), pickedBy(berth.Entry{Source: someSource}))
	assert.ErrorContains(t, err, "berth.WithFetcher")
}
