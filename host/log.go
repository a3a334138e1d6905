package host

import (
	"bytes"
	"regexp"
	"strings"
	"unicode"

	"github.com/hashicorp/go-hclog"

	"github.com/berth-scheduler/berth/abi"
	"github.com/berth-scheduler/berth/internal/diagnostics/lograte"
)

// says logs a line that a guest has written.
func says(log *lograte.Log, level abi.LogLevel, text []byte) {
	log.Says(hclog.Debug+hclog.Level(min(level, abi.LogError)), func() string { return clip(text) })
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

func (o *output) flush(log *lograte.Log) {
	for line := range bytes.Lines(o.text) {
		says(log, abi.LogInfo, bytes.TrimRight(line, "\r\n"))
	}
	o.text = o.text[:0]
}

// crashReport matches the first line of what Go's runtime writes as it dies,
// which the other SDKs imitate.
var crashReport = regexp.MustCompile(`(?m)^(panic|fatal error): .*`)

// crash flushes the output, less the report of a crash, which it returns.
func (o *output) crash(log *lograte.Log) (message, stack string) {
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
