package proxy

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"net/http/httptrace"
	"sync/atomic"
	"time"

	"github.com/berth-scheduler/berth/internal/gateway"
	"github.com/berth-scheduler/berth/internal/gateway/scrape"
)

// maxErrorBytes is the most that is kept of a server's error while the request is tried elsewhere.
const maxErrorBytes = 1 << 20

// An exchange sends one request to endpoints until one answers it. The client is sent nothing
// before the first byte of that answer's body, so every failure up to then can be hidden from it.
type exchange struct {
	proxy *Proxy
	route *gateway.Route
	body  *heldBody
	// needsFresh is set if the request must not risk a connection that has been used before.
	needsFresh bool
	// lastError is the latest error that a server gave. The client gets it if no other server does better.
	lastError *http.Response
}

// RoundTrip implements [http.RoundTripper].
func (x *exchange) RoundTrip(r *http.Request) (*http.Response, error) {
	defer x.body.drop()
	for body := x.body.reader(); ; {
		response, fault := x.attempt(r, body)
		if fault == nil {
			return response, nil
		}
		if err := r.Context().Err(); err != nil { // the client has left, which is no fault of the server's
			return nil, err
		}
		if body = x.body.reader(); body == nil {
			x.route.Fail(fault)
		} else if x.route.Retry(r.Context(), fault) {
			continue
		}
		if x.lastError != nil {
			return x.lastError, nil
		}
		return nil, refusalFor(fault)
	}
}

func refusalFor(f *gateway.Fault) error {
	if f.Cause == gateway.CauseTimeout {
		return gateway.ErrNoFirstByte
	}
	return &gateway.Refusal{Status: http.StatusBadGateway, Reason: "the model server could not be reached, or broke off"}
}

// attempt returns either a response whose body has begun, or a fault.
func (x *exchange) attempt(r *http.Request, body *bodyReader) (*http.Response, *gateway.Fault) {
	s := newStream(r.Context(), x.route, x.proxy.config)
	response, err := x.send(s.ctx, r, body)
	if err == nil && response.StatusCode == http.StatusSwitchingProtocols { // a WebSocket, which the proxy only passes on
		s.timer.Stop()
		x.route.Responded(response.StatusCode)
		x.route.Received(nil)
		return response, nil
	}
	if err == nil {
		err = s.begin(response)
	}
	if err != nil {
		defer s.Close()
		return nil, s.faultOf(err)
	}
	response.Body = s
	if fault := x.route.FaultOf(response.StatusCode, s.first); fault != nil {
		x.keepError(response)
		return nil, fault
	}
	x.route.Responded(response.StatusCode)
	s.isAnswer = true
	return response, nil
}

func (x *exchange) keepError(response *http.Response) {
	defer response.Body.Close()
	if text, err := io.ReadAll(io.LimitReader(response.Body, maxErrorBytes)); err == nil && len(text) < maxErrorBytes {
		response.Body, x.lastError = io.NopCloser(bytes.NewReader(text)), response
	}
}

// send repeats a request on a new connection if an old one ends at once and without a word. A server may close a
// connection just as it is used again, as llama.cpp does after each stream. That is no failure.
func (x *exchange) send(ctx context.Context, r *http.Request, body *bodyReader) (*http.Response, error) {
	const atOnce = time.Second
	if x.needsFresh {
		return x.proxy.fresh.RoundTrip(x.outgoing(ctx, r, body))
	}
	x.needsFresh = true // for any retry, so that a request is repeated like this at most once
	var reused, answered atomic.Bool
	began := time.Now()
	response, err := x.proxy.pooled.RoundTrip(x.outgoing(httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		GotConn:              func(c httptrace.GotConnInfo) { reused.Store(c.Reused) },
		GotFirstResponseByte: func() { answered.Store(true) },
	}), r, body))
	wasClosed := err != nil && reused.Load() && !answered.Load() && ctx.Err() == nil && !scrape.FailedToConnect(err) && time.Since(began) < atOnce
	if !wasClosed || x.proxy.config.Retries == 0 {
		return response, err
	}
	if body = x.body.reader(); body == nil {
		return nil, err
	}
	return x.proxy.fresh.RoundTrip(x.outgoing(ctx, r, body))
}

func (x *exchange) outgoing(ctx context.Context, r *http.Request, body *bodyReader) *http.Request {
	out := r.Clone(ctx)
	out.URL.Scheme, out.URL.Host, out.Host = "http", x.route.Destinations[0], ""
	out.Body, out.ContentLength, out.TransferEncoding = nil, int64(len(body.rest)), nil
	if out.ContentLength > 0 {
		out.Body = body
	}
	if prefiller := x.route.Prefiller(); prefiller != "" {
		out.Header.Set(gateway.PrefillerHeader, prefiller)
	}
	if key := x.route.APIKey(); key != "" {
		out.Header.Set("Authorization", "Bearer "+key)
		out.Header.Del(anthropicKeyHeader)
	}
	return out
}
