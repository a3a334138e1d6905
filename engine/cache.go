package engine

import (
	"encoding/binary"
	"hash/maphash"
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
// The cache never changes a decision.
func (e *Engine) SetResultCache(bytes int64) { e.cacheBytes.Store(max(bytes, 0)) }

// A resultCache belongs to one set of profiles, and ends with it.
type resultCache struct {
	// seen has the hashes of recent shapes. One is kept only once it repeats.
	seen [4096]atomic.Uint64

	mu      sync.Mutex
	entries map[cacheKey]*results
	bytes   int64
}

type cacheKey struct {
	step  *step
	shape string
}

var shapeSeed = maphash.MakeSeed()

// repeats reports whether the request's shape has been seen before.
func (c *cycle) repeats() bool {
	if !c.shapeKnown {
		c.shape, c.shapeKnown = c.appendShape(c.shape[:0]), true
		hash := maphash.Bytes(shapeSeed, c.shape)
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
	if !s.pure || len(c.rows) < minCachedBatch || c.placed() > 0 || limit == 0 {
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
		found = new(results)
		rc.entries[cacheKey{s, string(shape)}] = found
	}
	if size += found.reasonBytes.Load(); size > found.size {
		rc.bytes, found.size = rc.bytes+size-found.size, size
	}
	if rc.bytes > limit {
		rc.shrink(limit)
	}
	return found
}

func (rc *resultCache) shrink(limit int64) {
	for key, victim := range rc.entries { // in a map's random order
		if rc.bytes <= limit {
			return
		}
		rc.bytes -= victim.size
		delete(rc.entries, key)
	}
}
