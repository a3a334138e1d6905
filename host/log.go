package host

import (
	"bytes"
	"regexp"
	"strings"
	"sync"
	"time"
	"unicode"

	"github.com/hashicorp/go-hclog"

	"github.com/berth-scheduler/berth/abi"
	"github.com/berth-scheduler/berth/sdk"
)

// In each window a plugin may log so many lines, and so many faults besides.
const (
	logWindow       = 10 * time.Second
	linesPerWindow  = 100
	faultsPerWindow = 3
)

// A guestLog is the way from a plugin's instances to the log.
type guestLog struct {
	logger hclog.Logger

	mu                     sync.Mutex
	opened                 time.Time
	lines, faults, dropped int
}

func (l *guestLog) allow(used *int, limit int) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if now := time.Now(); now.Sub(l.opened) >= logWindow {
		if l.dropped > 0 {
			l.logger.Warn("lines were left out of the log", "count", l.dropped)
		}
		l.opened, l.lines, l.faults, l.dropped = now, 0, 0, 0
	}
	if *used++; *used <= limit {
		return true
	}
	if l.dropped++; l.dropped == 1 {
		l.logger.Warn("too much to log; leaving lines out", "for", logWindow)
	}
	return false
}

func (l *guestLog) line(level abi.LogLevel, text []byte) {
	severity := hclog.Debug + hclog.Level(min(level, abi.LogError))
	if severity >= l.logger.GetLevel() && l.allow(&l.lines, linesPerWindow) {
		l.logger.Log(severity, "plugin says", "text", hclog.Quote(clip(text)))
	}
}

func (l *guestLog) fault(f *sdk.Fault) {
	if l.allow(&l.faults, faultsPerWindow) {
		l.logger.Error("plugin instance ended", "fault", f.Message, "stack", f.Stack)
	}
}

// output holds what a guest has written during a call. It is logged when the
// call ends, as only then is it known whether it tells of a crash.
type output struct{ text []byte }

func (o *output) write(data []byte) {
	const keep = 32 << 10
	o.text = append(o.text, data...)
	if len(o.text) > 2*keep {
		o.text = append(o.text[:0], o.text[len(o.text)-keep:]...)
	}
}

func (o *output) flush(log *guestLog) {
	for line := range bytes.Lines(o.text) {
		log.line(abi.LogInfo, bytes.TrimRight(line, "\r\n"))
	}
	o.text = o.text[:0]
}

// crashReport matches the first line of what Go's runtime writes as it dies,
// which the other SDKs imitate.
var crashReport = regexp.MustCompile(`(?m)^(panic|fatal error): .*`)

// crash flushes the output, less the report of a crash, which it returns.
func (o *output) crash(log *guestLog) (message, stack string) {
	if at := crashReport.FindIndex(o.text); at != nil {
		message, stack = clip(o.text[at[0]:at[1]]), string(bytes.TrimSpace(o.text[at[1]:]))
		o.text = o.text[:at[0]]
	}
	o.flush(log)
	return message, stack
}

// clip makes one bounded line of a guest's bytes.
func clip(data []byte) string { return printable(string(data[:min(len(data), abi.MaxText)]), "") }

// printable replaces invalid UTF-8, and the control characters not in keep.
func printable(text, keep string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) && !strings.ContainsRune(keep, r) {
			return ' '
		}
		return r
	}, text)
}
