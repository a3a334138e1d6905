package main

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode"
	"unicode/utf16"

	"github.com/hashicorp/go-hclog"
	"github.com/spf13/cobra"
)

type logLevel struct{ hclog.Level }

func (l *logLevel) Type() string { return "level" }

func (l *logLevel) Set(text string) error {
	if l.Level = hclog.LevelFromString(text); l.Level == hclog.NoLevel {
		return errors.New("want debug, info, warn, error or off")
	}
	return nil
}

func logger(cmd *cobra.Command) hclog.Logger {
	format := cmd.Flag("log-format")
	return hclog.New(&hclog.LoggerOptions{
		Output:     visibleWriter{cmd.ErrOrStderr()},
		Level:      hclog.LevelFromString(cmd.Flag("log-level").Value.String()),
		JSONFormat: format != nil && format.Value.String() == "json",
	})
}

// A visibleWriter escapes the characters that would hide or reorder text on a screen,
// such as U+202E. A JSON string keeps its value. The logger writes whole lines.
type visibleWriter struct{ to io.Writer }

func (w visibleWriter) Write(line []byte) (int, error) {
	var visible strings.Builder
	for _, r := range string(line) {
		if r == '\n' || unicode.IsGraphic(r) {
			visible.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&visible, `\u%04x`, unit)
		}
	}
	if _, err := io.WriteString(w.to, visible.String()); err != nil {
		return 0, err
	}
	return len(line), nil
}
