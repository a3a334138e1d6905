package plugintest

import (
	"bytes"
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/berth-scheduler/berth/internal/authoring/toolchain"
)

// NeedToolchain skips the test if a language's toolchain is missing, but in CI fails it.
func NeedToolchain(t testing.TB, language string) {
	t.Helper()
	for _, tools := range toolchain.All {
		if tools.Language == language {
			need(t, tools.Check(t.Context(), "."))
		}
	}
}

func need(t testing.TB, missing error) {
	t.Helper()
	if missing == nil || os.Getenv("CI") != "" {
		require.NoError(t, missing)
		return
	}
	// go test says nothing of a skip, so make test prints this file.
	if notes, err := os.OpenFile(os.Getenv("BERTH_SKIPPED"), os.O_WRONLY|os.O_APPEND, 0); err == nil {
		_, _ = notes.WriteString("skipped some tests: " + missing.Error() + "\n")
		_ = notes.Close()
	}
	t.Skip(missing)
}

// Compile builds the plugin in a folder, in whichever language it is.
func Compile(t testing.TB, dir string) []byte {
	t.Helper()
	tools, err := toolchain.For(dir)
	require.NoError(t, err)
	NeedToolchain(t, tools.Language)
	var log bytes.Buffer
	binary, err := tools.Build(t.Context(), dir, &log)
	require.NoError(t, err, log.String())
	require.NotContains(t, log.String(), "warning")
	return binary
}
