// Package loopback finds addresses for the servers that tests start, stop and start again.
package loopback

import (
	"fmt"
	"math/rand/v2"
	"net"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
)

// Ports are taken from below the range that the system gives to outgoing connections.
// Otherwise one of those could take the port of a process while that is down.
const firstPort, ports = 10_000, 20_000

var lastPort = func() *atomic.Int64 {
	last := new(atomic.Int64)
	last.Store(rand.Int64N(ports)) // other tests may be running
	return last
}()

// FreeAddress returns an address on loopback that nothing listens on, and never the same one twice.
func FreeAddress(t testing.TB) string {
	for range ports {
		address := fmt.Sprint("127.0.0.1:", firstPort+lastPort.Add(1)%ports)
		if l, err := new(net.ListenConfig).Listen(t.Context(), "tcp", address); err == nil {
			require.NoError(t, l.Close())
			return address
		}
	}
	t.Fatal("no port is free")
	return ""
}
