package shell

import (
	"os/exec"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestAShellReadsAPathBackAsOneWord(t *testing.T) {
	for _, path := range []string{"plugins", "my plugins", "it's", "$HOME", "`true`", "a;b", "*", "~", `a\b`, "größe", ""} {
		output, err := exec.Command("sh", "-c", "printf '[%s]' "+Path(path)).Output()
		assert.NoError(t, err)
		assert.Equal(t, "["+path+"]", string(output))
	}
	assert.Equal(t, "a/b.wasm", Path("a/b.wasm"))
	assert.Equal(t, "./-o", Path("-o"))
}
