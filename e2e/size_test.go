package e2e_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-scheduler/berth/internal/testkit/plugintest"
)

// A library may rename a build tag, or a new import may go round it. The build would then grow without a word.
func TestReleaseBuildsLeaveOutWhatNothingCalls(t *testing.T) {
	t.Parallel()
	unwanted := map[string]string{
		"gonum/plot's formats other than SVG": `gonum.org/v1/plot/vg/vg(eps|img|pdf|tex)|go-pdf/fpdf|~sbinet/gg`,
		"the validators of Envoy's messages":  `envoyproxy/go-control-plane/.*\.pb\.validate\.go`,
		"the libraries of the tests":          `chromedp|openai-go|kin-openapi|stretchr/testify`,
	}
	for _, recipe := range []string{"scripts/dist", "examples/kubernetes/Dockerfile"} {
		t.Run(filepath.Base(recipe), func(t *testing.T) {
			text, err := os.ReadFile(filepath.Join(plugintest.Root(), recipe))
			require.NoError(t, err)
			build := regexp.MustCompile(`go build .*-tags (\S+) .*\./cmd/berth`).FindStringSubmatch(string(text))
			require.NotNil(t, build, "it has no go build of ./cmd/berth with -tags")
			assert.Regexp(t, `-ldflags ['"]-s -w `, build[0], "the binary is not stripped")

			list := exec.Command("go", "list", "-deps", "-tags", build[1], "-f", "{{.ImportPath}} {{.GoFiles}}", "./cmd/berth")
			list.Dir = plugintest.Root()
			linked, err := list.Output()
			require.NoError(t, err)
			for what, pattern := range unwanted {
				assert.Empty(t, regexp.MustCompile(pattern).FindAllString(string(linked), -1), "the binary holds %s", what)
			}
		})
	}
}
