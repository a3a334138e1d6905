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
	// settle is how long files must stay as they are, so that one isn't read half written.
	settle = 100 * time.Millisecond
	// poll covers what sends no event, such as a network file system.
	poll = 2 * time.Second
)

// A Watcher knows how some files looked when they were last read. Events only
// make it look again, so it needn't know which event means what.
type Watcher struct {
	events *fsnotify.Watcher

	mu    sync.Mutex
	known map[string]fs.FileInfo // nil for a file that is absent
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
	w.known = nil
	for _, dir := range w.events.WatchList() {
		_ = w.events.Remove(dir) // it may be gone
	}
}

// Note watches files from how they look now. Call it before reading them.
func (w *Watcher) Note(paths ...string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.known == nil {
		w.known = map[string]fs.FileInfo{}
	}
	for _, path := range paths {
		if path == "" {
			continue
		}
		target, _ := filepath.EvalSymlinks(path)
		for _, each := range []string{path, target} {
			if each != "" {
				_ = w.events.Add(filepath.Dir(each)) // polling stands in for a folder that cannot be watched
			}
		}
		w.known[path], _ = os.Stat(path)
	}
}

func (w *Watcher) look() (now map[string]fs.FileInfo, changed bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	now = map[string]fs.FileInfo{}
	for _, path := range slices.Collect(maps.Keys(w.known)) {
		now[path], _ = os.Stat(path)
	}
	return now, !maps.EqualFunc(now, w.known, same)
}

func same(a, b fs.FileInfo) bool {
	if a == nil || b == nil {
		return a == b
	}
	return os.SameFile(a, b) && a.Size() == b.Size() && a.Mode() == b.Mode() && a.ModTime().Equal(b.ModTime())
}

// Run calls changed whenever the files differ from how they were noted, and have
// settled. That function is to note them anew.
func (w *Watcher) Run(ctx context.Context, changed func()) {
	// Files that never settle, as under one deployment after another, are read even so.
	const maxWaits = 10
	var previous map[string]fs.FileInfo
	timer, soon, waits := time.NewTimer(poll), false, 0
	defer timer.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-w.events.Errors: // events were lost, so there is all the more reason to look
		case <-w.events.Events:
		case <-timer.C:
			now, differs := w.look()
			if soon = false; differs && (waits == maxWaits || maps.EqualFunc(now, previous, same)) {
				changed()
				differs = false
			}
			if previous, waits = now, waits+1; !differs {
				previous, waits = nil, 0
				timer.Reset(poll)
				continue
			}
		}
		if !soon {
			soon = true
			timer.Reset(settle)
		}
	}
}
