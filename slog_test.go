package berth_test

import (
	"log/slog"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/host"
	"github.com/berth-scheduler/berth/internal/testkit/plugintest"
)

func TestSlogGetsEachLineWithItsLevelAndAttributes(t *testing.T) {
	// The guest logs four bytes at the levels debug and warn, and then traps.
	guest := plugintest.Guest(t, `"hooks": ["filter"]`, `(data (i32.const 2000) "a\22\0ab")
		(func (export "berth_filter") (param i32) (result i32)
			(call $log (i32.const 0) (i32.const 2000) (i32.const 4)) (call $log (i32.const 2) (i32.const 2000) (i32.const 4)) (unreachable))`)
	config := berth.Config{Limits: berth.Limits{Timeout: plugintest.Patience}, Profiles: map[string]berth.Profile{"default": {Filters: []berth.Entry{{Name: "loud", Wasm: guest}}}}}
	for name, option := range map[string]func(*slog.Logger) berth.Option{
		"its own host":  berth.WithSlog,
		"a shared host": func(l *slog.Logger) berth.Option { return berth.WithHost(host.New(host.Options{Slog: l})) },
	} {
		var log strings.Builder
		var level slog.LevelVar
		s, err := berth.New(t.Context(), config, berth.WithoutCache(), option(slog.New(slog.NewJSONHandler(&log, &slog.HandlerOptions{Level: &level}))))
		require.NoError(t, err)
		require.NoError(t, s.Put(berth.Candidate{ID: "a"}))

		_, err = s.Schedule(t.Context(), berth.Request{ID: "r"})
		require.Error(t, err)
		assert.Regexp(t, `"level":"WARN","msg":"plugin says","plugin":"[^"]*loud","text":"a\\" b"`, log.String(), name)
		assert.Contains(t, log.String(), `"level":"ERROR","msg":"plugin instance ended"`, name)
		assert.NotContains(t, log.String(), "DEBUG", name)

		level.Set(slog.LevelDebug)
		_, _ = s.Schedule(t.Context(), berth.Request{ID: "r"})
		assert.Contains(t, log.String(), `"level":"DEBUG","msg":"plugin says"`, name)
		require.NoError(t, s.Close())
	}
}
