package engine

import (
	"cmp"
	"sync"
	"sync/atomic"

	"github.com/berth-scheduler/berth/engine/internal/table"
)

const (
	// maxComparisons is how many live decisions may wait for their shadows. Further ones are skipped.
	maxComparisons = 1024
	// maxFeedBytes is roughly what a feed may keep in memory, and its reader may have as much again.
	// Past that the feed drops everything, and the copy of the state is made anew.
	maxFeedBytes = 32 << 20
)

// A shadowFeed has the engine's changes and its live decisions in one order. A reader that makes
// each change in turn therefore meets each decision in the state that it was made in. Adding never waits for the reader.
type shadowFeed struct {
	// open is false while nothing is to be added. It changes only under mu.
	open        atomic.Bool
	changes     atomic.Uint64 // counts the steps that have changed the state
	comparisons atomic.Int64  // that have been added and not yet dealt with
	wake        chan struct{}
	// newRules is set during an update that changes the rules. The table's lock guards it.
	newRules func(*table.Tx)

	mu          sync.Mutex
	entries     []feedEntry
	bytes       int
	overflowed  bool
	readerWaits bool
}

// A feedEntry is one of four things: a comparison, a whole state, a change of the rules, or else a change.
type feedEntry struct {
	comparison *comparison
	contents   *table.Contents
	setRules   func(*table.Tx)
	change     table.Change
	now        int64
}

// addUpdate must be called at the end of each update, with its changes.
func (f *shadowFeed) addUpdate(changes []table.Change, now int64) {
	rules := f.newRules
	f.newRules = nil
	if !f.open.Load() {
		return
	}
	for i := range changes {
		if c := &changes[i]; c.BearsOnDecisions() {
			f.addChange(&feedEntry{change: c.Kept(), now: now}, bytesOfChange(c))
		}
	}
	if rules != nil { // last, because a queue can go only once its leases have ended
		f.addChange(&feedEntry{setRules: rules}, 0)
	}
}

func (f *shadowFeed) addChange(e *feedEntry, bytes int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.changes.Add(1)
	f.add(e, bytes)
}

func (f *shadowFeed) hasRoomToCompare() bool { return f.comparisons.Load() < maxComparisons }

// addComparison skips a decision during which the state has changed, because no single state is the one that it saw.
func (f *shadowFeed) addComparison(changesSeen uint64, c *comparison) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if !f.open.Load() || f.changes.Load() != changesSeen {
		c.tally.skipped.Add(1)
		return
	}
	f.comparisons.Add(1)
	f.add(&feedEntry{comparison: c}, bytesOfRequest(c.request))
}

func (f *shadowFeed) add(e *feedEntry, bytes int) {
	const perEntry = 512
	if !f.open.Load() {
		return
	}
	f.entries = append(f.entries, *e)
	if f.bytes += perEntry + bytes; f.bytes > maxFeedBytes {
		f.drop()
		f.overflowed = true
	}
	f.wakeReader()
}

func (f *shadowFeed) wakeReader() {
	if f.readerWaits {
		f.readerWaits = false
		select {
		case f.wake <- struct{}{}:
		default:
		}
	}
}

func (f *shadowFeed) drop() {
	f.open.Store(false)
	f.skip(f.entries)
	f.entries, f.bytes, f.overflowed = nil, 0, false
}

func (f *shadowFeed) skip(entries []feedEntry) {
	for i := range entries {
		if c := entries[i].comparison; c != nil {
			c.tally.skipped.Add(1)
			f.comparisons.Add(-1)
		}
	}
}

// start opens the feed, with the whole state as its first entry.
func (f *shadowFeed) start(t *table.Table) {
	t.Read(func(r table.Reader) {
		contents := r.Contents()
		f.mu.Lock()
		defer f.mu.Unlock()
		f.drop()
		f.open.Store(true)
		f.changes.Add(1) // a cycle that began earlier may have missed some
		f.add(&feedEntry{contents: &contents}, 0)
	})
}

func (f *shadowFeed) stop() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.drop()
	f.wakeReader() // so that it lets go of its copy of the state
}

// take returns all entries, and keeps the memory of some earlier ones for the next.
// If there are none and the reader is about to wait, the next entry wakes it.
func (f *shadowFeed) take(earlier []feedEntry, aboutToWait bool) (entries []feedEntry, overflowed bool) {
	clear(earlier)
	f.mu.Lock()
	defer f.mu.Unlock()
	entries, f.entries, f.bytes = f.entries, earlier[:0], 0
	f.readerWaits = aboutToWait && len(entries) == 0
	return entries, f.overflowed
}

// bytesOfChange counts a reservation when it is made, and again when it ends, because either entry may be all that keeps it in memory.
func bytesOfChange(c *table.Change) int {
	res := cmp.Or(c.After, c.Before)
	if res == nil {
		return bytesPerListed * c.CandidateEntries()
	}
	return bytesOfRequest(&requestOf(res).request) + bytesPerListed*len(res.Parts)
}

const bytesPerListed = 64

func bytesOfRequest(r *Request) int {
	bytes := bytesPerListed*(len(r.Only)+len(r.Exclude)+len(r.Labels)) + sizeOfTexts(r.Spec)
	for i := range r.Roles {
		bytes += sizeOfTexts(r.Roles[i].Spec)
	}
	return bytes
}
