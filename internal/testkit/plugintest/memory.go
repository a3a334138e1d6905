package plugintest

import (
	"fmt"
	"os"
	"runtime"
	"testing"

	"github.com/stretchr/testify/require"
)

// VirtualMemory returns the bytes that the process has mapped, which unlike the
// heap includes guests and their code. It is 0 on systems other than Linux.
func VirtualMemory(t testing.TB) (bytes int64) {
	t.Helper()
	if runtime.GOOS != "linux" {
		return 0
	}
	statm, err := os.ReadFile("/proc/self/statm")
	require.NoError(t, err)
	_, err = fmt.Sscan(string(statm), &bytes)
	require.NoError(t, err)
	return bytes * int64(os.Getpagesize())
}
