// Package proxy is the gateway's own front: an OpenAI-compatible reverse proxy.
package proxy

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"path"
	"strings"
	"time"

	"github.com/berth-scheduler/berth/internal/gateway"
	"github.com/berth-scheduler/berth/internal/guard"
)

const (
	connectTimeout = 2 * time.Second
	// writeTimeout is how long a client may leave a piece of the response unread.
	writeTimeout = time.Minute
)

// A Proxy forwards what is under /v1/.
type Proxy struct {
	router    *gateway.Router
	access    *guard.Access
	bodies    *guard.Bodies
	responded func(status int)
	transport *http.Transport
}

// New returns a proxy that tells of each response's status.
func New(router *gateway.Router, access *guard.Access, bodies *guard.Bodies, responded func(status int)) *Proxy {
	return &Proxy{router, access, bodies, responded, &http.Transport{
		DialContext:         (&net.Dialer{Timeout: connectTimeout}).DialContext,
		DisableCompression:  true,
		MaxIdleConnsPerHost: 256,
		// vLLM closes an idle connection after five seconds, and a request that met that would be lost.
		IdleConnTimeout: 3 * time.Second,
	}}
}

// Close ends the idle connections to the endpoints.
func (p *Proxy) Close() { p.transport.CloseIdleConnections() }

func (p *Proxy) ServeHTTP(raw http.ResponseWriter, r *http.Request) {
	w := &client{ResponseWriter: raw}
	defer func() { p.responded(w.status) }()
	if err := p.forward(w, r); err != nil {
		writeError(w, gateway.StatusOf(err), err.Error())
	}
}

func (p *Proxy) forward(w *client, r *http.Request) error {
	if err := p.access.Admit(r); err != nil {
		return err
	}
	// The servers' other routes are for their operators.
	if !strings.HasPrefix(path.Clean(r.URL.Path), "/v1/") {
		return &guard.Refusal{Status: http.StatusNotFound, Reason: "only what is under /v1/ is forwarded"}
	}
	body, err := p.bodies.Read(w.ResponseWriter, r)
	defer p.bodies.Release(body)
	if err != nil {
		return err
	}
	route, err := p.router.Route(r.Context(), gateway.Request{Path: r.URL.Path, Header: r.Header.Get, Body: body})
	if err != nil {
		return err
	}
	defer route.Done()
	forwarder := httputil.ReverseProxy{
		Rewrite:       p.rewrite,
		Transport:     attempts{p.transport, route, body},
		FlushInterval: -1,
		ErrorLog:      log.New(io.Discard, "", 0), // a client that leaves is no news
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, _ error) {
			writeError(w, http.StatusBadGateway, "the model server could not be reached, or broke off")
		},
	}
	forwarder.ServeHTTP(w, r)
	return nil
}

func (p *Proxy) rewrite(r *httputil.ProxyRequest) {
	r.SetXForwarded()
	r.Out.Header.Del(gateway.DestinationHeader)
	r.Out.Header.Del("Expect") // the body has been read
	for _, name := range gateway.SteeringHeaders {
		r.Out.Header.Del(name)
	}
	if p.access.HasToken() {
		r.Out.Header.Del("Authorization")
	}
}

// attempts tries each destination in turn until one can be connected to. Once
// one has the request it may be at work on it, so no other gets it.
type attempts struct {
	transport http.RoundTripper
	route     *gateway.Route
	body      []byte
}

func (a attempts) RoundTrip(r *http.Request) (response *http.Response, err error) {
	for _, address := range a.route.Destinations {
		a.route.ServedBy(address)
		out := r.Clone(r.Context())
		out.URL.Scheme, out.URL.Host, out.Host = "http", address, ""
		out.Body, out.ContentLength, out.TransferEncoding = nil, int64(len(a.body)), nil
		if len(a.body) > 0 {
			out.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(a.body)), nil }
			out.Body, _ = out.GetBody()
		}
		if out.Header["Idempotency-Key"] != nil || out.Header["X-Idempotency-Key"] != nil {
			out.GetBody = nil // or the transport would itself send it again
		}
		response, err = a.transport.RoundTrip(out)
		if failure, ok := errors.AsType[*net.OpError](err); !ok || failure.Op != "dial" || r.Context().Err() != nil {
			break
		}
	}
	return response, err
}

// A client notes the status, and has only so long to take each piece.
type client struct {
	http.ResponseWriter
	status int
}

func (c *client) Unwrap() http.ResponseWriter { return c.ResponseWriter }

func (c *client) WriteHeader(status int) {
	c.status = status
	c.ResponseWriter.WriteHeader(status)
}

func (c *client) Write(data []byte) (int, error) {
	// In HTTP/2 a deadline that is left standing would end a stream while its server thinks.
	control := http.NewResponseController(c.ResponseWriter)
	_ = control.SetWriteDeadline(time.Now().Add(writeTimeout))
	defer func() { _ = control.SetWriteDeadline(time.Time{}) }()
	n, err := c.ResponseWriter.Write(data)
	return n, cmp.Or(err, control.Flush())
}

func writeError(w http.ResponseWriter, status int, message string) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_, _ = w.Write(gateway.ErrorBody(status, message)) // it fails only if the client has gone
}
