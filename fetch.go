package berth

import (
	"context"
	"errors"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"
)

const sourcePrefix = "oci://"

// A Fetcher gets the module that an [Entry]'s Source names. Each load of a configuration
// calls it once for each source, and makes those calls at the same time.
type Fetcher func(ctx context.Context, source string) (Fetched, error)

// Fetched is a module as a [Fetcher] has found it.
type Fetched struct {
	Wasm []byte
	// Digest is that of the artifact in the registry, such as "sha256:…".
	Digest string
	// Stale is set if the registry could not be reached, so that this is what the source named earlier.
	Stale bool
	// Accepted, if set, is called once the configuration is live. It is not called for one that
	// is refused, so a cache that is filled from here holds only modules that load.
	Accepted func()
}

// WithFetcher lets an entry have a Source. The library itself talks to no registry.
func WithFetcher(f Fetcher) Option { return func(o *options) { o.fetcher = f } }

// nameOfSource returns "spread" for "oci://host/plugins/spread:v1".
func nameOfSource(source string) string {
	name := path.Base(source)
	if i := strings.IndexAny(name, ":@"); i >= 0 {
		return name[:i]
	}
	return name
}

// userBeforeHost tells the @ that ends a password from that of a digest, which no slash follows.
var userBeforeHost = regexp.MustCompile(`@.*/`)

// checkSourceForm leaves the rest to the fetcher. It doesn't repeat the source, which may hold a password.
func checkSourceForm(source string) error {
	reference, hasPrefix := strings.CutPrefix(source, sourcePrefix)
	_, repository, _ := strings.Cut(reference, "/")
	switch {
	case !hasPrefix || repository == "":
		return errors.New(`source is not a place in a registry; want "oci://HOST/REPOSITORY:TAG" or "oci://HOST/REPOSITORY@sha256:…", or plugin = "NAME" for a file`)
	case userBeforeHost.MatchString(reference):
		return errors.New("source has a user or a password in it; put those in Docker's credentials file instead")
	}
	return nil
}

// fetches has the outcome of fetching each source. A call waits for it.
type fetches map[string]func() (Fetched, error)

// startFetches asks for each source once, so that a tag means the same module in every profile.
// It asks for all at once, so that a registry that hangs costs one timeout.
func (s *Scheduler) startFetches(ctx context.Context, plugins, earlier []*plugin) fetches {
	started := fetches{}
	for _, p := range plugins {
		source := p.entry.Source
		if source == "" || started[source] != nil || p.namesakeAmong(earlier) != nil {
			continue
		}
		fetch := sync.OnceValues(func() (Fetched, error) { return s.fetch(ctx, source) })
		started[source] = fetch
		go func() { _, _ = fetch() }() // loading the plugin reads the outcome
	}
	return started
}

func (s *Scheduler) fetch(ctx context.Context, source string) (Fetched, error) {
	if s.options.fetcher == nil {
		return Fetched{}, errors.New("this program fetches nothing from a registry; get the file with berth plugin pull, or give the scheduler berth.WithFetcher")
	}
	fetched, err := s.options.fetcher(ctx, source)
	if err == nil && len(fetched.Wasm) == 0 {
		err = errors.New(source + " is empty; want a WebAssembly module")
	}
	if fetched.Accepted != nil {
		fetched.Accepted = sync.OnceFunc(fetched.Accepted) // several entries may have this source
	}
	return fetched, err
}

// acceptFetched tells the fetcher that a version is live.
func (v *version) acceptFetched() {
	for _, p := range v.plugins {
		if p.origin.Accepted != nil {
			p.origin.Accepted()
			p.origin.Accepted = nil // it may hold the module's bytes
		}
	}
}

// staleSources returns, sorted, the sources whose registries could not be reached.
func (v *version) staleSources() (sources []string) {
	for _, p := range v.plugins {
		if p.origin.Stale {
			sources = append(sources, p.source)
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(sources)))
}
