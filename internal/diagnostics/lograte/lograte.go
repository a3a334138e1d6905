// Package lograte keeps one plugin from filling the log.
package lograte

import (
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/berth-scheduler/berth/sdk"
)

// In each window a plugin may log so many lines, and so many faults besides.
const (
	window          = 10 * time.Second
	linesPerWindow  = 100
	faultsPerWindow = 3
)

// A Log takes what one plugin says and does wrong, and counts what it leaves out.
type Log struct {
	logger hclog.Logger

	mu                     sync.Mutex
	opened                 time.Time
	lines, faults, dropped int
}

// New returns a log for a logger that already names the plugin.
func New(logger hclog.Logger) *Log { return &Log{logger: logger} }

// Says logs a line of the plugin's own.
func (l *Log) Says(level hclog.Level, text func() string) {
	if level >= l.logger.GetLevel() && l.allow(&l.lines, linesPerWindow) {
		l.logger.Log(level, "plugin says", "text", hclog.Quote(text()))
	}
}

// Fault logs a failure under a message. Where names the call, as keys and values.
func (l *Log) Fault(message string, f *sdk.Fault, where ...any) {
	if !l.allow(&l.faults, faultsPerWindow) {
		return
	}
	details := []any{"fault", f.Message}
	if f.Stack != "" {
		// The logger would spell each tab as \t.
		details = append(details, "stack", strings.ReplaceAll(f.Stack, "\t", "    "))
	}
	l.logger.With(where...).Error(message, details...)
}

func (l *Log) allow(used *int, limit int) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if now := time.Now(); now.Sub(l.opened) >= window {
		if l.dropped > 0 {
			l.logger.Warn("lines were left out of the log", "count", l.dropped)
		}
		l.opened, l.lines, l.faults, l.dropped = now, 0, 0, 0
	}
	if *used++; *used <= limit {
		return true
	}
	if l.dropped++; l.dropped == 1 {
		l.logger.Warn("too much to log; leaving lines out", "for", window)
	}
	return false
}
