//go:build compat

package e2e_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-scheduler/berth/internal/testkit/plugintest"
)

func TestCompatAReleasedScaffoldBuildsBeforeAndAfterAnUpdate(t *testing.T) {
	eachRelease(t, func(t *testing.T, released build) {
		for _, c := range []struct{ language, source, sdk, unitTest string }{
			{"go", "main.go", "berth-sdk", "go test ./..."},
			{"rust", "src/lib.rs", "berth-sdk", "cargo test"},
			{"c", "plugin.c", "berth.h", "make test"},
		} {
			t.Run(c.language, func(t *testing.T) {
				t.Parallel()
				plugintest.NeedToolchain(t, c.language)
				dir, fresh := filepath.Join(t.TempDir(), "mine"), filepath.Join(t.TempDir(), "mine")
				released.succeed(t, "plugin", "new", dir, "--lang", c.language)
				today.succeed(t, "plugin", "new", fresh, "--lang", c.language)
				source, err := os.ReadFile(filepath.Join(dir, c.source))
				require.NoError(t, err)
				write(t, dir, c.source, []byte(strings.ReplaceAll(string(source), "Prefers the candidate", "Likes the node")))

				buildAndDecide := func() string {
					today.succeed(t, "plugin", "build", dir)
					assert.Contains(t, today.succeed(t, "plugin", "inspect", filepath.Join(dir, "plugins", "mine.wasm")), "Likes the node")
					return today.succeed(t, "schedule", "-c", filepath.Join(dir, "berth.toml"), "--seed", "1", "--json", "--explain",
						"--candidates", filepath.Join(dir, "candidates.jsonl"), "--requests", filepath.Join(dir, "requests.jsonl"))
				}
				decisions := buildAndDecide()
				assert.Contains(t, decisions, `"raw":`, "the scorer has an opinion, or nothing is compared")

				before := t.TempDir()
				require.NoError(t, os.CopyFS(before, os.DirFS(dir)))
				today.succeed(t, "plugin", "update", dir)
				assert.NoDirExists(t, filepath.Join(dir, ".berth-backup"), "a file of the released SDK was taken for an author's edit")
				today.exec(t, "diff", "-r", "-x", c.sdk, "-x", "berth-sdk.sum", before, dir)
				today.exec(t, "diff", "-r", filepath.Join(fresh, c.sdk), filepath.Join(dir, c.sdk))
				assert.Contains(t, today.succeed(t, "plugin", "update", dir), "is up to date")

				assertKept(t, "the decisions", decisions, buildAndDecide())
				assert.NotContains(t, shell(t, dir, c.unitTest), "warning")
			})
		}
	})
}
