// Package watch notices when files change, however they are replaced: written
// in place, renamed over, or behind a symbolic link that is swapped.
package watch

import (
	"context"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/fsnotify/fsnotify"
)

const (
	// settleTime is how long files must stay unchanged before a change is reported, so that a
	// half-written file isn't read.
	settleTime = 100 * time.Millisecond
	// pollInterval is how often the files are checked without an event. Some changes send
	// none, such as those on a network file system.
	pollInterval = 2 * time.Second
)

// A Watcher compares files with how they looked when they were noted. A file system event only
// triggers a comparison, so the Watcher never has to interpret events.
type Watcher struct {
	events *fsnotify.Watcher

	mu    sync.Mutex
	noted map[string]fs.FileInfo // nil for a file that is absent
}

// New returns a watcher of no files.
func New() (*Watcher, error) {
	events, err := fsnotify.NewWatcher()
	return &Watcher{events: events}, err
}

// Close ends the watcher.
func (w *Watcher) Close() error { return w.events.Close() }

// Forget stops watching all files.
func (w *Watcher) Forget() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.noted = nil
	for _, dir := range w.events.WatchList() {
		_ = w.events.Remove(dir) // it may be gone
	}
}

// Note starts watching files, and records their current state. Call it before reading them, so
// that a change during the read is not missed.
func (w *Watcher) Note(paths ...string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.noted == nil {
		w.noted = map[string]fs.FileInfo{}
	}
	for _, path := range paths {
		if path == "" {
			continue
		}
		target, _ := filepath.EvalSymlinks(path)
		for _, each := range []string{path, target} {
			if each != "" {
				_ = w.events.Add(filepath.Dir(each)) // if the folder cannot be watched, polling still finds the change
			}
		}
		w.noted[path], _ = os.Stat(path)
	}
}

func (w *Watcher) statAll() (now map[string]fs.FileInfo, changed bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	now = map[string]fs.FileInfo{}
	for _, path := range slices.Collect(maps.Keys(w.noted)) {
		now[path], _ = os.Stat(path)
	}
	return now, !maps.EqualFunc(now, w.noted, unchanged)
}

func unchanged(a, b fs.FileInfo) bool {
	if a == nil || b == nil {
		return a == b
	}
	return os.SameFile(a, b) && a.Size() == b.Size() && a.Mode() == b.Mode() && a.ModTime().Equal(b.ModTime())
}

// Run calls changed whenever the files differ from their noted state and have stopped
// changing. That function must call Note again, or it will be called again for the same
// change. Run returns when the context ends.
func (w *Watcher) Run(ctx context.Context, changed func()) {
	// Files that keep changing, as during back-to-back deployments, are reported after this
	// many waits.
	const maxWaits = 10
	var previous map[string]fs.FileInfo
	timer, checkScheduled, waits := time.NewTimer(pollInterval), false, 0
	defer timer.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-w.events.Errors: // events may have been lost, so check the files
		case <-w.events.Events:
		case <-timer.C:
			now, differs := w.statAll()
			checkScheduled = false
			if differs && (waits == maxWaits || maps.EqualFunc(now, previous, unchanged)) {
				changed()
				differs = false
			}
			previous, waits = now, waits+1
			if !differs {
				previous, waits = nil, 0
				timer.Reset(pollInterval)
				continue
			}
		}
		if !checkScheduled {
			checkScheduled = true
			timer.Reset(settleTime)
		}
	}
}
