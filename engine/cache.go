package engine

import (
	"encoding/binary"
	"hash/crc32"
	"sync"
	"sync/atomic"
)

// Between two decisions few candidates change, and real requests repeat. So the
// results of pure plugins are kept by the request's shape, which is all of it but
// its id. This file finds the place for them, and reuse.go keeps them true.

// DefaultResultCache is the default bound on those results, in bytes.
const DefaultResultCache = 32 << 20

const (
	// minCachedBatch is the size below which calling a plugin is as quick as not.
	minCachedBatch = 32
	maxShapeBytes  = 4096
	// After so many uses in a row that saved little, a step goes without the cache for a while.
	vainUses, pausedUses = 64, 1024
)

// SetResultCache bounds the bytes kept of pure plugins' results; 0 keeps none.
// The cache changes no decision as long as those plugins are as pure as they say.
// Spot checks look for one that is not, and end its caching.
func (e *Engine) SetResultCache(bytes int64) { e.cacheBytes.Store(max(bytes, 0)) }

// A resultCache belongs to one set of profiles, and ends with it. What it keeps
// depends on the requests alone, so that a seeded run repeats its plugins' calls too.
type resultCache struct {
	// seen has the hashes of recent shapes. One is kept only once it repeats.
	seen [4096]atomic.Uint64

	mu      sync.Mutex
	entries map[cacheKey]*results
	keys    []cacheKey // of the entries
	bytes   int64
	draw    uint64 // chose the last to go
}

type cacheKey struct {
	step  *step
	shape string
}

// repeats reports whether the request's shape has been seen before.
func (c *cycle) repeats() bool {
	if !c.shapeKnown {
		c.shape, c.shapeKnown = c.appendShape(c.shape[:0]), true
		hash := mix(uint64(crc32.ChecksumIEEE(c.shape)))
		seen := &c.profiles.cache.seen
		first, second := &seen[hash%uint64(len(seen))], &seen[hash>>32%uint64(len(seen))]
		if c.shapeRepeats = first.Load() == hash || second.Load() == hash; !c.shapeRepeats {
			first.Store(hash)
			second.Store(hash)
		}
	}
	return c.shapeRepeats && len(c.shape) <= maxShapeBytes
}

func (c *cycle) appendShape(shape []byte) []byte {
	shape = binary.AppendUvarint(binary.AppendUvarint(shape, uint64(c.request.count())), uint64(len(c.demands)))
	for _, d := range c.demands {
		shape = binary.AppendVarint(appendName(shape, d.name), d.value)
	}
	return appendEntries(appendEntries(shape, &c.names, c.request.Labels), &c.names, c.request.Spec)
}

func appendEntries[V ~string | ~[]byte](shape []byte, names *list[struct{}], entries map[string]V) []byte {
	*names = (*names)[:0]
	for name := range entries {
		*names = append(*names, named[struct{}]{name: name})
	}
	names.sort()
	shape = binary.AppendUvarint(shape, uint64(len(entries)))
	for _, key := range *names {
		if len(shape) > maxShapeBytes {
			break
		}
		value := entries[key.name]
		shape = append(binary.AppendUvarint(appendName(shape, key.name), uint64(len(value))), value[:min(len(value), maxShapeBytes)]...)
	}
	return shape
}

// resultsOf returns where a step's results for this request are kept, or nil if
// they are not to be. A gang's later rounds see holds that are no one else's.
func (c *cycle) resultsOf(s *step) *results {
	limit := c.engine.cacheBytes.Load()
	if !s.pure() || len(c.rows) < minCachedBatch || c.placed() > 0 || limit == 0 {
		return nil
	}
	if s.vain.Load() >= vainUses {
		if s.vain.Add(1) >= vainUses+pausedUses {
			s.vain.Store(0)
		}
		return nil
	}
	if !c.repeats() {
		return nil
	}
	const overhead = 256
	if r := c.profiles.cache.find(s, c.shape, int64(8*c.gridRows+len(c.shape)+overhead), limit); r != nil && !r.useless.Load() {
		return r
	}
	return nil
}

func (rc *resultCache) find(s *step, shape []byte, size, limit int64) *results {
	rc.mu.Lock()
	defer rc.mu.Unlock()
	found := rc.entries[cacheKey{s, string(shape)}]
	if found == nil {
		if size > limit {
			return nil
		}
		if rc.entries == nil {
			rc.entries = map[cacheKey]*results{}
		}
		key := cacheKey{s, string(shape)}
		found = new(results)
		rc.entries[key], rc.keys = found, append(rc.keys, key)
	}
	if size += found.reasonBytes.Load(); size > found.size {
		rc.bytes, found.size = rc.bytes+size-found.size, size
	}
	if rc.bytes > limit {
		rc.shrink(limit)
	}
	return found
}

// shrink drops entries as if at random, as dropping the oldest would miss each of a cycle of shapes.
func (rc *resultCache) shrink(limit int64) {
	for rc.bytes > limit {
		rc.draw = mix(rc.draw)
		i, last := rc.draw%uint64(len(rc.keys)), len(rc.keys)-1
		rc.bytes -= rc.entries[rc.keys[i]].size
		delete(rc.entries, rc.keys[i])
		rc.keys[i], rc.keys[last] = rc.keys[last], cacheKey{}
		rc.keys = rc.keys[:last]
	}
}
