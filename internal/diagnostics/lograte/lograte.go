// Package lograte limits how often a plugin or a client can cause a log line, so that neither can flood the log.
package lograte

import (
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/berth-scheduler/berth/sdk"
)

// The limits for one plugin. Its own lines and its faults are counted separately.
const (
	window          = 10 * time.Second
	linesPerWindow  = 100
	faultsPerWindow = 3
)

// A Log writes the lines and faults of one source, such as a plugin. It drops those over the limit, and reports
// later how many it dropped.
type Log struct {
	logger hclog.Logger

	mu                     sync.Mutex
	windowStart            time.Time
	lines, faults, dropped int
}

// New returns a Log that writes to logger. The logger should already carry the source's name.
func New(logger hclog.Logger) *Log { return &Log{logger: logger} }

// Says logs a line that the plugin wrote. It calls text only if the line will be logged.
func (l *Log) Says(level hclog.Level, text func() string) {
	if level >= l.logger.GetLevel() && l.allow(&l.lines, linesPerWindow) {
		l.logger.Log(level, "plugin says", "text", hclog.Quote(text()))
	}
}

// Line logs a line of Berth's own, within the same limit as [Log.Says].
func (l *Log) Line(level hclog.Level, message string, fields ...any) {
	if level >= l.logger.GetLevel() && l.allow(&l.lines, linesPerWindow) {
		l.logger.Log(level, message, fields...)
	}
}

// Fault logs a plugin's failure. The where arguments are key-value pairs that identify the
// call.
func (l *Log) Fault(message string, f *sdk.Fault, where ...any) {
	if !l.allow(&l.faults, faultsPerWindow) {
		return
	}
	details := []any{"fault", f.Message}
	if f.Stack != "" {
		// The logger would print each tab as \t.
		details = append(details, "stack", strings.ReplaceAll(f.Stack, "\t", "    "))
	}
	l.logger.With(where...).Error(message, details...)
}

func (l *Log) allow(used *int, limit int) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if now := time.Now(); now.Sub(l.windowStart) >= window {
		if l.dropped > 0 {
			l.logger.Warn("lines were left out of the log", "count", l.dropped)
		}
		l.windowStart, l.lines, l.faults, l.dropped = now, 0, 0, 0
	}
	*used++
	if *used <= limit {
		return true
	}
	l.dropped++
	if l.dropped == 1 {
		l.logger.Warn("too much to log; leaving lines out", "for", window)
	}
	return false
}
