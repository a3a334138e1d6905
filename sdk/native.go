//go:build !wasip1

package sdk

import (
	"context"
	"log/slog"
)

// Register makes p the plugin of this WebAssembly module. Call it from an init
// function, as main never runs in a guest. In a native build it does nothing.
func Register(Plugin) {}

func logLine(level LogLevel, line string) {
	const step = slog.LevelInfo - slog.LevelDebug
	slog.Log(context.Background(), slog.LevelDebug+step*slog.Level(min(level, LogError)), line)
}
