package e2e_test

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-scheduler/berth/internal/testkit/plugintest"
)

func TestPackagesLinkOnlyWhatTheyPromise(t *testing.T) {
	const own = `^github.com/berth-scheduler/berth`
	for packages, allowed := range map[string]string{
		"./abi ./sdk ./plugins-wasm/...": own + `/(abi|sdk|internal/kernel|plugins-wasm)`,
		"./engine":                       own + `/(abi|sdk|internal/kernel|engine|internal/diagnostics/spelling)`,
		"./queue":                        own + `/(abi|sdk|internal/kernel|engine|queue|internal/network|internal/diagnostics/spelling)`,
		".":                              own + `($|/(abi|sdk|internal/kernel|engine|queue|host|plugins-wasm|internal/network|internal/diagnostics/(lograte|shell|spelling|toslog)))|wazero|go-hclog|BurntSushi/toml|fatih/color|mattn/go-(colorable|isatty)|x/sys/`,
	} {
		cmd := exec.Command("go", append([]string{"list", "-deps", "-f", "{{if not .Standard}}{{.ImportPath}}{{end}}"}, strings.Fields(packages)...)...)
		cmd.Dir = plugintest.Root()
		output, err := cmd.Output()
		require.NoError(t, err)
		for dependency := range strings.FieldsSeq(string(output)) {
			assert.Regexp(t, allowed, dependency, packages)
		}
	}
}
