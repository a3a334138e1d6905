// Package progress shows a progress bar on a terminal during a long run.
package progress

import (
	"io"
	"os"
	"sync"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"
)

// showAfter delays the bar, so that a short run shows none.
const showAfter = 300 * time.Millisecond

// A Bar counts finished steps. Step may be called from any goroutine. A Bar draws nothing
// unless its writer is a terminal.
type Bar struct {
	w           io.Writer // nil if the output is not a terminal
	mu          sync.Mutex
	title       string
	done, total int
	began       time.Time
	drawn       *progressbar.ProgressBar
}

// IsTerminal reports whether w writes to a terminal.
func IsTerminal(w io.Writer) bool {
	file, ok := w.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

// New returns a bar for a run of total steps.
func New(w io.Writer, title string, total int) *Bar {
	if !IsTerminal(w) {
		w = nil
	}
	return &Bar{w: w, title: title, total: total, began: time.Now()}
}

// Step counts one step.
func (b *Bar) Step() {
	if b.w == nil {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.done++
	if b.drawn == nil && time.Since(b.began) < showAfter {
		return
	}
	if b.drawn == nil {
		b.drawn = progressbar.NewOptions(b.total,
			progressbar.OptionSetWriter(b.w), progressbar.OptionSetDescription(b.title), progressbar.OptionSetWidth(25),
			progressbar.OptionShowCount(), progressbar.OptionThrottle(100*time.Millisecond), progressbar.OptionClearOnFinish())
	}
	_ = b.drawn.Set(b.done) // a bar that cannot be drawn must not stop the run
}

// Clear takes the bar off the screen.
func (b *Bar) Clear() {
	if b.drawn != nil {
		_ = b.drawn.Clear()
	}
}
