// Package proxy is the gateway's standalone front end: an OpenAI-compatible reverse proxy.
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

// A Proxy forwards requests for paths under /v1/ to the endpoints that the router picks.
type Proxy struct {
	router    *gateway.Router
	access    *guard.Access
	bodies    *guard.Bodies
	responded func(status int)
	transport *http.Transport
}

// New returns a proxy. It calls responded with the status of each response.
func New(router *gateway.Router, access *guard.Access, bodies *guard.Bodies, responded func(status int)) *Proxy {
	return &Proxy{router, access, bodies, responded, &http.Transport{
		DialContext:         (&net.Dialer{Timeout: connectTimeout}).DialContext,
		DisableCompression:  true,
		MaxIdleConnsPerHost: 256,
		// vLLM closes an idle connection after five seconds, and a request sent just then
		// would be lost. So the proxy closes it first.
		IdleConnTimeout: 3 * time.Second,
	}}
}

// Close ends the idle connections to the endpoints.
func (p *Proxy) Close() { p.transport.CloseIdleConnections() }

func (p *Proxy) ServeHTTP(raw http.ResponseWriter, r *http.Request) {
	w := &clientWriter{ResponseWriter: raw}
	defer func() { p.responded(w.status) }()
	if err := p.forward(w, r); err != nil {
		writeError(w, gateway.StatusOf(err), err.Error())
	}
}

func (p *Proxy) forward(w *clientWriter, r *http.Request) error {
	if err := p.access.Admit(r); err != nil {
		return err
	}
	// A model server's other paths are for its operators, and must not be exposed to clients.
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
		Transport:     failoverTransport{p.transport, route, body},
		FlushInterval: -1,
		ErrorLog:      log.New(io.Discard, "", 0), // it would log routine disconnects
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

// A failoverTransport tries each destination in turn until one accepts a connection. It does
// not retry after any other failure, because the server may already be working on the request.
type failoverTransport struct {
	transport http.RoundTripper
	route     *gateway.Route
	body      []byte
}

func (t failoverTransport) RoundTrip(r *http.Request) (response *http.Response, err error) {
	for _, address := range t.route.Destinations {
		t.route.ServedBy(address)
		out := r.Clone(r.Context())
		out.URL.Scheme, out.URL.Host, out.Host = "http", address, ""
		out.Body, out.ContentLength, out.TransferEncoding = nil, int64(len(t.body)), nil
		if len(t.body) > 0 {
			out.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(t.body)), nil }
			out.Body, _ = out.GetBody()
		}
		if out.Header["Idempotency-Key"] != nil || out.Header["X-Idempotency-Key"] != nil {
			out.GetBody = nil // otherwise net/http would retry the request by itself
		}
		response, err = t.transport.RoundTrip(out)
		if failure, ok := errors.AsType[*net.OpError](err); !ok || failure.Op != "dial" || r.Context().Err() != nil {
			break
		}
	}
	return response, err
}

// A clientWriter records the response's status. It also flushes each write, and fails one that
// takes longer than writeTimeout.
type clientWriter struct {
	http.ResponseWriter
	status int
}

func (c *clientWriter) Unwrap() http.ResponseWriter { return c.ResponseWriter }

func (c *clientWriter) WriteHeader(status int) {
	c.status = status
	c.ResponseWriter.WriteHeader(status)
}

func (c *clientWriter) Write(data []byte) (int, error) {
	// Clear the deadline after each write. In HTTP/2, a deadline that stayed set would end the
	// stream while the model server is still working on the next piece.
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
