package etcdtest

import (
	"context"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/berth-scheduler/berth/internal/testkit/loopback"
)

// A peerNetwork carries the calls between the members, so that one can be cut off from the others.
type peerNetwork struct {
	mu       sync.Mutex
	isolated *Member
	// unchanged ends when a member is cut off, and with it all calls. Those that are still allowed are made again.
	unchanged context.Context
	change    context.CancelFunc
}

// route returns the URL at which the others call a member that listens at an address.
func (n *peerNetwork) route(t testing.TB, to *Member, address string) string {
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: address})
	proxy.FlushInterval, proxy.ErrorLog = -1, log.New(io.Discard, "", 0)
	server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		n.mu.Lock()
		isCut := n.isolated == to || n.isolated != nil && n.isolated.id == r.Header.Get("X-Server-From")
		unchanged := n.unchanged
		n.mu.Unlock()
		if isCut {
			panic(http.ErrAbortHandler)
		}
		ctx, cancel := context.WithCancel(r.Context())
		defer cancel()
		defer context.AfterFunc(unchanged, cancel)()
		proxy.ServeHTTP(w, r.WithContext(ctx))
	})}
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", loopback.FreeAddress(t))
	require.NoError(t, err)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(func() { _ = server.Close() })
	return "http://" + listener.Addr().String()
}

func (n *peerNetwork) isolate(m *Member) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.change != nil {
		n.change()
	}
	n.isolated = m
	n.unchanged, n.change = context.WithCancel(context.Background())
}

// Isolate cuts a member off from the others until rejoin is called. Clients still reach it. The cluster must be [Options.Separable].
func (c *Cluster) Isolate(m *Member) (rejoin func()) {
	status, err := c.Client.Status(c.t.Context(), m.Address)
	require.NoError(c.t, err)
	m.id = fmt.Sprintf("%x", status.Header.MemberId)
	c.peers.isolate(m)
	return func() { c.peers.isolate(nil) }
}
