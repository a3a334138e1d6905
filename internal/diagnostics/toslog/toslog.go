// Package toslog lets code that logs through hclog write to a logger of log/slog.
package toslog

import (
	"context"
	"io"
	"log/slog"
	"slices"

	"github.com/hashicorp/go-hclog"
)

var levels = map[hclog.Level]slog.Level{
	hclog.Trace: slog.LevelDebug - 4, hclog.Debug: slog.LevelDebug, hclog.Info: slog.LevelInfo, hclog.Warn: slog.LevelWarn, hclog.Error: slog.LevelError,
}

// New returns a logger whose lines go to a slog logger, with their levels and attributes.
func New(to *slog.Logger) hclog.Logger {
	intercepting := hclog.NewInterceptLogger(&hclog.LoggerOptions{Output: io.Discard, Level: hclog.Off})
	intercepting.RegisterSink(sink{to})
	return logger{intercepting, to}
}

// A logger takes its level from the slog logger, where it may change at any time.
type logger struct {
	hclog.Logger
	to *slog.Logger
}

func (l logger) With(args ...any) hclog.Logger { return logger{l.Logger.With(args...), l.to} }

func (l logger) GetLevel() hclog.Level {
	for level := hclog.Trace; level <= hclog.Error; level++ {
		if l.to.Enabled(context.Background(), levels[level]) {
			return level
		}
	}
	return hclog.Off
}

type sink struct{ to *slog.Logger }

func (s sink) Accept(_ string, level hclog.Level, message string, args ...any) {
	args = slices.Clone(args)
	for i, arg := range args {
		if quoted, ok := arg.(hclog.Quote); ok { // slog's handlers do their own quoting
			args[i] = string(quoted)
		}
	}
	s.to.Log(context.Background(), levels[level], message, args...)
}
