package registry

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"

	"github.com/hashicorp/go-hclog"

	"github.com/berth-scheduler/berth"
)

type fetcher struct {
	cache  cache
	logger hclog.Logger
}

// NewFetcher returns what gets the sources of a configuration that has this cache_dir.
//
// A digest that is in the cache needs no registry. A tag is always asked for, and
// comes from the cache only if the registry cannot be reached.
func NewFetcher(cacheDir string, logger hclog.Logger) berth.Fetcher {
	f := fetcher{logger: logger}
	if dir := cmp.Or(cacheDir, berth.DefaultCacheDir()); dir != "" {
		f.cache.dir = filepath.Join(dir, "registry")
	}
	return f.fetch
}

func (f fetcher) fetch(ctx context.Context, source string) (berth.Fetched, error) {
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
	keep := func() {
		if err := f.cache.keep(ref, a); err != nil {
			f.logger.Warn("a plugin could not be cached, so the next start needs its registry; set cache_dir to a folder that can be written", "source", source, "error", err)
		}
	}
	return berth.Fetched{Wasm: a.Wasm, Digest: a.Digest.String(), Accepted: keep}, nil
}

func (f fetcher) fallBack(ref Reference, outage error) (berth.Fetched, error) {
	kept, err := f.cache.artifact(ref)
	if err != nil {
		return berth.Fetched{}, fmt.Errorf("%w; the cache has no good copy either", outage)
	}
	f.logger.Warn("using the cached plugin that a tag named last; reload once the registry is back", "digest", kept.Digest.String(), "error", outage)
	return berth.Fetched{Wasm: kept.Wasm, Digest: kept.Digest.String(), Stale: true}, nil
}
