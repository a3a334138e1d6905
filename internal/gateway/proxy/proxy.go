// Package proxy is the gateway's standalone front end: an OpenAI-compatible reverse proxy.
package proxy

import (
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"sync/atomic"
	"time"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/internal/gateway"
	"github.com/berth-scheduler/berth/internal/gateway/paths"
	"github.com/berth-scheduler/berth/internal/guard"
)

const (
	connectTimeout = 2 * time.Second
	// anthropicKeyHeader is where Anthropic's clients put their key.
	anthropicKeyHeader = "X-Api-Key"
)

// A Proxy forwards requests to the endpoints that the router picks.
type Proxy struct {
	config    *berth.GatewayConfig
	router    *gateway.Router
	access    *guard.Access
	bodies    *guard.Bodies
	responded func(status int)
	// pooled keeps connections open for later requests, and fresh doesn't.
	pooled, fresh *http.Transport
	// keptBytes counts the bodies that have been sent, and are kept for a retry.
	keptBytes atomic.Int64
}

// New returns a proxy. It calls responded with the status of each response.
func New(c *berth.GatewayConfig, router *gateway.Router, access *guard.Access, bodies *guard.Bodies, responded func(status int)) *Proxy {
	dial := (&net.Dialer{Timeout: connectTimeout}).DialContext
	return &Proxy{
		config: c, router: router, access: access, bodies: bodies, responded: responded,
		// vLLM and llama.cpp close an idle connection after five seconds. The proxy closes it first.
		pooled: &http.Transport{DialContext: dial, DisableCompression: true, MaxIdleConnsPerHost: 256, IdleConnTimeout: 3 * time.Second},
		fresh:  &http.Transport{DialContext: dial, DisableCompression: true, DisableKeepAlives: true},
	}
}

// Close ends the idle connections to the endpoints.
func (p *Proxy) Close() { p.pooled.CloseIdleConnections() }

func (p *Proxy) ServeHTTP(raw http.ResponseWriter, r *http.Request) {
	w := &clientWriter{ResponseWriter: raw, timeout: min(p.config.IdleTimeout, longestWrite)}
	defer func() { p.responded(w.status) }()
	if err := p.serve(w, r); err != nil {
		refuse(w, r, err)
	}
}

func (p *Proxy) serve(w *clientWriter, r *http.Request) error {
	if err := p.admit(r); err != nil {
		return err
	}
	target := paths.Parse(r.Method, r.URL.EscapedPath())
	if !target.Exposed {
		return gateway.ErrNotForwarded
	}
	if own, err := p.router.Answer(target); err != nil {
		return err
	} else if own != nil {
		respond(w, http.StatusOK, map[string]string{"content-type": "application/json"}, own)
		return nil
	}
	data, err := p.bodies.Read(w.ResponseWriter, r)
	body := &heldBody{proxy: p, data: data}
	defer body.drop()
	if err != nil {
		return err
	}
	route, err := p.router.Route(r.Context(), gateway.Request{Route: target, Header: r.Header.Get, Body: data})
	if err != nil {
		return err
	}
	defer route.Done()
	forwarder := httputil.ReverseProxy{
		Rewrite:       func(r *httputil.ProxyRequest) { p.rewrite(r, target) },
		Transport:     &exchange{proxy: p, route: route, body: body, needsFresh: target.Writes},
		FlushInterval: -1,
		ErrorLog:      log.New(io.Discard, "", 0), // it would log routine disconnects; the route logs the failures
		ErrorHandler:  refuse,
	}
	forwarder.ServeHTTP(w, r)
	return nil
}

// admit takes the token from either header that clients send their API key in.
func (p *Proxy) admit(r *http.Request) error {
	if key := "Bearer " + r.Header.Get(anthropicKeyHeader); p.access.HasToken() && p.access.CheckToken(key) == nil {
		r.Header.Set("Authorization", key)
	}
	return p.access.Admit(r)
}

func (p *Proxy) rewrite(r *httputil.ProxyRequest, target paths.Route) {
	r.SetXForwarded()
	r.Out.Header.Del("Expect") // the body has been read
	for _, name := range gateway.SteeringHeaders {
		r.Out.Header.Del(name)
	}
	if target.Kind.Stores() { // the gateway must be able to read the id
		r.Out.Header.Del("Accept-Encoding")
	}
	if p.access.HasToken() {
		r.Out.Header.Del("Authorization")
		r.Out.Header.Del(anthropicKeyHeader)
	}
}
