package discovery_test

import (
	"context"
	"net"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/net/dns/dnsmessage"

	"github.com/berth-scheduler/berth/internal/gateway/discovery"
)

// nameServer answers with the addresses 127.0.0.1 up to 127.0.0.N, and fails for N = 0.
func nameServer(t *testing.T, n *atomic.Int32) *net.Resolver {
	conn, err := net.ListenPacket("udp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, conn.Close()) })
	go func() {
		for buffer := make([]byte, 512); ; {
			size, from, err := conn.ReadFrom(buffer)
			var m dnsmessage.Message
			if err != nil || m.Unpack(buffer[:size]) != nil {
				return
			}
			m.Response, m.Authoritative = true, true
			for i := range byte(n.Load()) {
				if q := m.Questions[0]; q.Type == dnsmessage.TypeA {
					m.Answers = append(m.Answers, dnsmessage.Resource{Header: dnsmessage.ResourceHeader{Name: q.Name, Class: q.Class}, Body: &dnsmessage.AResource{A: [4]byte{127, 0, 0, i + 1}}})
				}
			}
			answer, _ := m.Pack()
			_, _ = conn.WriteTo(answer, from)
		}
	}()
	return &net.Resolver{PreferGo: true, Dial: func(context.Context, string, string) (net.Conn, error) {
		return net.Dial("udp", conn.LocalAddr().String())
	}}
}

func TestANamesAddressesAreFollowedAndOutliveAFailure(t *testing.T) {
	var n atomic.Int32
	n.Store(1)
	ctx, cancel := context.WithCancel(t.Context())
	var reports [][]discovery.Endpoint
	source := discovery.DNS{Host: "pool.test.", Port: "8000", Every: time.Millisecond, Resolver: nameServer(t, &n), Logger: hclog.NewNullLogger()}
	source.Watch(ctx, func(found []discovery.Endpoint) {
		reports = append(reports, found)
		n.Store([]int32{2, 0, 1, 1}[min(len(reports), 4)-1])
		if len(reports) == 4 {
			cancel()
		}
	})
	one, two := discovery.Endpoint{Address: "127.0.0.1:8000"}, discovery.Endpoint{Address: "127.0.0.2:8000"}
	for i, want := range [][]discovery.Endpoint{{one}, {one, two}, {one, two}, {one}} {
		assert.ElementsMatch(t, want, reports[i])
	}
}
