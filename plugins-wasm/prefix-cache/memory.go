package prefixcache

import "github.com/berth-scheduler/berth/plugins-wasm/internal/hash"

const ways = 8

// A memory is a cache of fixed size, as in a processor: a key has one bucket,
// where it takes the place of the least recently sent. It never allocates, and
// what a departed candidate was sent just ages out.
type memory struct {
	buckets []bucket
	clock   uint32
}

type bucket struct {
	keys   [ways]uint64 // 0 for none
	sentAt [ways]uint32
}

func newMemory(blocks int) memory { return memory{buckets: make([]bucket, blocks/ways)} }

// find returns the way that holds an owner's block, or -1.
func (m *memory) find(owner, block uint64) (b *bucket, key uint64, way int) {
	key = hash.Mix(owner^block) | 1
	b = &m.buckets[(key>>32)*uint64(len(m.buckets))>>32]
	for way := range ways {
		if b.keys[way] == key {
			return b, key, way
		}
	}
	return b, key, -1
}

func (m *memory) run(owner uint64, blocks []uint64) int {
	for i, block := range blocks {
		if _, _, way := m.find(owner, block); way < 0 {
			return i
		}
	}
	return len(blocks)
}

// add goes backward, so that if a prompt's blocks evict each other its start stays.
func (m *memory) add(owner uint64, blocks []uint64) {
	for i := len(blocks) - 1; i >= 0; i-- {
		m.clock++
		b, key, way := m.find(owner, blocks[i])
		if way < 0 {
			way = b.oldest(m.clock)
		}
		b.keys[way], b.sentAt[way] = key, m.clock
	}
}

func (b *bucket) oldest(now uint32) (oldest int) {
	for way := range ways {
		if b.keys[way] == 0 {
			return way
		}
		if now-b.sentAt[way] > now-b.sentAt[oldest] { // right even when the clock wraps
			oldest = way
		}
	}
	return oldest
}

func (m *memory) forget(owner uint64, blocks []uint64) {
	for _, block := range blocks {
		if b, _, way := m.find(owner, block); way >= 0 {
			b.keys[way] = 0
		}
	}
}
