// Package fleet gives an overview of all candidates that is cheap enough to ask for every few seconds.
package fleet

import (
	"maps"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/berth-scheduler/berth/engine"
)

const (
	// pageSize is how many candidates are copied at a time. A decision that wants to reserve waits for at most one page.
	pageSize = 64
	// sharedFor is how long one snapshot serves all readers. Many open pages then copy no more than one page that asks every second.
	sharedFor = time.Second
)

// A Reader takes snapshots of the candidates. It is safe for concurrent use.
type Reader struct {
	list func(engine.Page) []engine.CandidateState

	mu     sync.Mutex
	latest *Snapshot
}

// NewReader returns a reader of the candidates that a function lists.
func NewReader(list func(engine.Page) []engine.CandidateState) *Reader { return &Reader{list: list} }

// A Snapshot is a copy of the candidates, sorted by id. It never changes.
// It is read in pages, so two candidates in it may be from moments that are a little apart.
type Snapshot struct {
	candidates []engine.CandidateState
	// labels and resources are the names that any candidate has, sorted. Devices are listed under their kind.
	labels, resources []string
}

// Snapshot returns a snapshot that was finished at most a second ago.
func (r *Reader) Snapshot() *Snapshot {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.latest == nil {
		r.latest = r.take()
		time.AfterFunc(sharedFor, r.forget)
	}
	return r.latest
}

func (r *Reader) forget() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.latest = nil
}

func (r *Reader) take() *Snapshot {
	var pages [][]engine.CandidateState
	labels, resources := map[string]bool{}, map[string]bool{}
	for after := ""; ; {
		page := r.list(engine.Page{After: after, Limit: pageSize})
		for i := range page {
			for name := range page[i].Labels {
				labels[name] = true
			}
			for name := range page[i].Capacity {
				resources[engine.ResourceKind(name)] = true
			}
		}
		pages = append(pages, page)
		if len(page) < pageSize {
			return &Snapshot{slices.Concat(pages...), sortedNames(labels), sortedNames(resources)}
		}
		after = page[len(page)-1].ID
		runtime.Gosched() // a decision that waited for the lock runs now, even if every core is busy
	}
}

// sortedNames never returns nil, which would be null in JSON.
func sortedNames(set map[string]bool) []string {
	names := slices.AppendSeq([]string{}, maps.Keys(set))
	slices.Sort(names)
	return names
}
