package registry

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"sync"

	"github.com/hashicorp/go-hclog"
	"github.com/opencontainers/go-digest"

	"github.com/berth-scheduler/berth"
)

type fetcher struct {
	cache  cache
	logger hclog.Logger

	mu sync.Mutex
	// live has the digest that each tag stands for in this process. It is right even if the cache could not be written.
	live map[Reference]digest.Digest
}

// NewFetcher returns what gets the sources of a configuration that has this cache_dir.
//
// A digest that is in the cache needs no registry. A tag is always asked for, and
// comes from the cache only if the registry cannot be reached.
//
// A daemon gives the path of its configuration as the owner. It then falls back on what it
// has loaded last itself, whatever other programs have seen of a tag since.
func NewFetcher(cacheDir, owner string, logger hclog.Logger) berth.Fetcher {
	f := &fetcher{cache: cache{owner: owner}, logger: logger, live: map[Reference]digest.Digest{}}
	if dir := cmp.Or(cacheDir, berth.DefaultCacheDir()); dir != "" {
		f.cache.dir = filepath.Join(dir, "registry")
	}
	return f.fetch
}

func (f *fetcher) fetch(ctx context.Context, source string) (berth.Fetched, error) {
	ref, err := Parse(source)
	if err != nil {
		return berth.Fetched{}, err
	}
	if _, isPinned := ref.pin(); isPinned {
		if kept, err := f.cache.artifact(ref); err == nil {
			return berth.Fetched{Wasm: kept.Wasm, Digest: kept.Digest.String()}, nil
		}
	}
	a, err := pull(ctx, ref, f.cache)
	if errors.Is(err, ErrUnreachable) {
		return f.fallBack(ref, err)
	} else if err != nil {
		return berth.Fetched{}, err
	}
	return berth.Fetched{Wasm: a.Wasm, Digest: a.Digest.String(), Accepted: func() { f.keep(ref, a) }}, nil
}

func (f *fetcher) keep(ref Reference, a Artifact) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.live[ref] = a.Digest
	if err := f.cache.keep(ref, a); err != nil {
		f.logger.Warn("a plugin could not be cached, so a start or a reload needs its registry; set cache_dir to a folder that can be written", "source", ref.String(), "error", err)
	}
}

func (f *fetcher) fallBack(ref Reference, outage error) (berth.Fetched, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	wanted := ref
	if live, ok := f.live[ref]; ok {
		wanted = ref.At(live.String())
	}
	kept, err := f.cache.artifact(wanted)
	if err != nil {
		return berth.Fetched{}, fmt.Errorf("%w; the cache has no good copy either", outage)
	}
	f.logger.Warn("using the cached plugin that a tag named last; reload once the registry is back", "digest", kept.Digest.String(), "error", outage)
	return berth.Fetched{Wasm: kept.Wasm, Digest: kept.Digest.String(), Stale: true, Accepted: func() { f.keep(ref, kept) }}, nil
}
