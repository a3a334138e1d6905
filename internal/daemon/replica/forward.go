package replica

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/http/httputil"
	"net/url"
	"sync"
	"sync/atomic"
	"time"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/internal/daemon/api"
	"github.com/berth-scheduler/berth/internal/input"
)

const (
	// forwardedHeader marks a call that comes from another replica.
	forwardedHeader = "Berth-Forwarded"
	// declinedHeader marks the answer of a replica that doesn't lead, and has done nothing with a forwarded call.
	declinedHeader = "Berth-Declined"
)

// errNotTaken means that a forwarded call has surely changed nothing, so it can go to the next leader.
var errNotTaken = errors.New("nothing has changed; try again")

var (
	errDeclined = errors.New("it does not lead")
	errNotLetIn = errors.New("not let in")
)

func wasForwarded(r *http.Request) bool { return r.Header.Get(forwardedHeader) != "" }

func decline(w http.ResponseWriter) error {
	w.Header().Set(declinedHeader, "true")
	return unavailable("this replica does not lead, and passes on no call that another has forwarded")
}

// A forwarder sends calls to the leader. A call keeps its client's token, so the leader checks that as for any other call.
type forwarder struct {
	transport *http.Transport
	buffers   buffers
	quiet     *log.Logger
}

func newForwarder(config *berth.EtcdConfig) (*forwarder, error) {
	trust, err := input.ClientTLS("replica_ca", config.ReplicaCA)
	if err != nil {
		return nil, err
	}
	return &forwarder{quiet: log.New(io.Discard, "", 0), transport: &http.Transport{
		DialContext:     (&net.Dialer{Timeout: holdFor}).DialContext,
		TLSClientConfig: trust, TLSHandshakeTimeout: holdFor,
		// The daemon closes a connection that has been idle for two minutes. A call that was sent just then would be in doubt.
		IdleConnTimeout: time.Minute, MaxIdleConnsPerHost: 256,
		DisableCompression: true,
	}}, nil
}

func (f *forwarder) close() { f.transport.CloseIdleConnections() }

// ping returns why a replica cannot be reached, if it cannot.
func (f *forwarder) ping(ctx context.Context, replica string) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, replica+"/healthz", nil)
	if err != nil {
		return err
	}
	answer, err := f.transport.RoundTrip(request)
	if err != nil {
		return err
	}
	defer answer.Body.Close()
	if _, err = io.Copy(io.Discard, answer.Body); err == nil && answer.StatusCode != http.StatusOK {
		return fmt.Errorf("/healthz answers %s", answer.Status)
	}
	return err
}

// forward passes on the leader's answer, or returns an error and writes nothing. If the answer breaks off, so does the client's connection.
func (f *forwarder) forward(ctx context.Context, c api.LeaderCall, leader string) (failure error) {
	target, err := url.Parse(leader)
	if err != nil {
		return unavailable(fmt.Sprintf("the leader's address is wrong: %v", err))
	}
	var connected atomic.Bool
	in := c.Request.WithContext(httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { connected.Store(true) }}))
	in.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(c.Body)), nil }
	in.Body, _ = in.GetBody()
	in.ContentLength, in.TransferEncoding = int64(len(c.Body)), nil
	proxy := httputil.ReverseProxy{
		Transport: f.transport, BufferPool: &f.buffers, ErrorLog: f.quiet,
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(target)
			r.Out.Header.Set(forwardedHeader, "true")
			r.Out.Header.Del("Origin") // this replica has checked it against the host that the client used
			r.Out.Header.Del("Expect") // the body has been read
			// With one of these, the transport would send a call again by itself, and hide that the first may have been taken.
			r.Out.Header.Del("Idempotency-Key")
			r.Out.Header.Del("X-Idempotency-Key")
		},
		ModifyResponse: func(answer *http.Response) error {
			if answer.Header.Get(declinedHeader) != "" {
				return errDeclined
			}
			if answer.StatusCode == http.StatusUnauthorized { // the client is not to blame, since this replica has let it in
				return errNotLetIn
			}
			return nil
		},
		ErrorHandler: func(_ http.ResponseWriter, _ *http.Request, err error) { failure = err },
	}
	proxy.ServeHTTP(c.Writer, in)
	if failure == nil {
		return nil
	}
	if errors.Is(failure, errNotLetIn) {
		return unavailable(fmt.Sprintf("the leader %s refuses a token that this replica accepts, and nothing has changed; give all replicas the same tokens", leader))
	}
	problem := fmt.Sprintf("the leader %s gave no answer (%v)", leader, cmp.Or(context.Cause(ctx), failure))
	if errors.Is(failure, errDeclined) || !connected.Load() || in.Method == http.MethodGet {
		return fmt.Errorf("%s; %w", problem, errNotTaken)
	}
	return unavailable(problem + "; " + inDoubt)
}

// buffers spares the proxy an allocation of 32 KiB for each call.
type buffers struct{ pool sync.Pool }

func (b *buffers) Get() []byte {
	if buffer, ok := b.pool.Get().(*[]byte); ok {
		return *buffer
	}
	return make([]byte, 32<<10)
}

func (b *buffers) Put(buffer []byte) { b.pool.Put(&buffer) }
