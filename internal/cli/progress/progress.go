// Package progress shows, on a terminal, how far a long run has got.
package progress

import (
	"io"
	"os"
	"sync"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"
)

// patience is how long a run takes before it counts as long.
const patience = 300 * time.Millisecond

// A Bar counts steps, from any goroutine. It draws nothing unless it writes to a terminal.
type Bar struct {
	w           io.Writer // nil if it is not to be drawn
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

// New returns a bar for so many steps.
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
	if b.done++; b.drawn == nil && time.Since(b.began) < patience {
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
