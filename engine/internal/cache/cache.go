// Package cache keeps the results of pure plugins.
//
// Few candidates change between two decisions, and real requests repeat. So a plugin's
// raw scores and verdicts are kept by the request's shape, which is all of the request that
// a pure plugin may read. The plugin is then asked only about the rows that have changed.
//
// A cycle begins a [Session], gets an [Entry] for each plugin from it, and asks through that entry.
package cache

import (
	"encoding/binary"
	"sync"
	"sync/atomic"

	"github.com/berth-scheduler/berth/engine/internal/splitmix"
)

// A Cache is safe for concurrent use. The zero value is empty. What it keeps depends
// on the requests alone, so that a seeded run also repeats the calls of its plugins.
type Cache struct {
	// seen has the hashes of recent shapes. Results are kept only for a shape that repeats.
	seen [4096]atomic.Uint64

	mu      sync.Mutex
	entries map[key]*Entry
	keys    []key // of the entries
	bytes   int64
	draw    uint64 // the number that chose the last entry to drop
}

type key struct {
	user  *User
	shape string
}

// A User is one plugin in one role, or a whole profile. The zero value has not used the cache yet.
type User struct {
	uses atomic.Uint64 // of cached results
	// poorUses counts the uses in a row that saved little, and then the uses that the pause has skipped.
	poorUses   atomic.Int64
	smallCalls atomic.Int64
}

// worthCaching is false for most small batches. With those the cache saves only the few microseconds that any call
// of a guest takes. That counts for a busy plugin on a small fleet, where an entry is small too.
func (u *User) worthCaching(rows, allRows int) bool {
	const smallBatch, smallFleet, busy = 32, 128, 1000
	return rows >= smallBatch || allRows < smallFleet && (u.smallCalls.Load() >= busy || u.smallCalls.Add(1) >= busy)
}

// After so many uses in a row that saved little, a user goes without the cache for so many more.
const poorUsesBeforePause, pauseLength = 64, 1024

// paused counts one use that the pause skips, if there is a pause.
func (u *User) paused() bool {
	if u.poorUses.Load() < poorUsesBeforePause {
		return false
	}
	if u.poorUses.Add(1) >= poorUsesBeforePause+pauseLength {
		u.poorUses.Store(0)
	}
	return true
}

// NoteUse notes whether a use of the cache has saved much.
func (u *User) NoteUse(savedMuch bool) {
	if !savedMuch {
		u.poorUses.Add(1)
	} else if u.poorUses.Load() != 0 {
		u.poorUses.Store(0)
	}
}

// hashOf is the same in every run. It needs no table, which would seldom be in the processor's cache.
func hashOf(shape []byte) uint64 {
	hash := uint64(len(shape))
	for len(shape) > 0 {
		var word [8]byte
		shape = shape[copy(word[:], shape):]
		hash = splitmix.Mix(hash ^ binary.LittleEndian.Uint64(word[:]))
	}
	return hash
}

// seenBefore reports whether a shape has come recently, and notes that it has now.
func (c *Cache) seenBefore(shape []byte) bool {
	hash := hashOf(shape)
	first, second := &c.seen[hash%uint64(len(c.seen))], &c.seen[hash>>32%uint64(len(c.seen))]
	if first.Load() == hash || second.Load() == hash {
		return true
	}
	first.Store(hash)
	second.Store(hash)
	return false
}

// find returns an entry, which it makes if need be. It returns nil if the entry alone would pass the limit.
func (c *Cache) find(user *User, shape []byte, size, limit int64) *Entry {
	c.mu.Lock()
	defer c.mu.Unlock()
	found := c.entries[key{user, string(shape)}]
	if found == nil {
		if size > limit {
			return nil
		}
		if c.entries == nil {
			c.entries = map[key]*Entry{}
		}
		k := key{user, string(shape)}
		found = &Entry{user: user}
		c.entries[k], c.keys = found, append(c.keys, k)
	}
	size = size*max(found.copies.Load(), 1) + found.reasonBytes.Load()
	if size > found.size {
		c.bytes, found.size = c.bytes+size-found.size, size
	}
	c.shrink(limit)
	return found
}

// shrink drops entries as if at random. Dropping the oldest would miss every time on shapes that come in turn.
func (c *Cache) shrink(limit int64) {
	for c.bytes > limit {
		c.draw = splitmix.Mix(c.draw)
		i, last := c.draw%uint64(len(c.keys)), len(c.keys)-1
		c.bytes -= c.entries[c.keys[i]].size
		delete(c.entries, c.keys[i])
		c.keys[i], c.keys[last] = c.keys[last], key{}
		c.keys = c.keys[:last]
	}
}
