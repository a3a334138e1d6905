package proxy

import (
	"context"
	"errors"
	"io"
	"net/http"
	"slices"
	"time"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/internal/gateway"
	"github.com/berth-scheduler/berth/internal/gateway/scrape"
)

const (
	// firstBytes is enough to tell a stream that begins with an error.
	firstBytes = 512
	// A JSON answer of up to wholeBytes is read to its end before the client is sent any of it. A part of it would be of no use.
	wholeBytes = 1 << 20
)

// A stream is the body of a server's response. It ends the call if the server is silent for too long,
// and tells the route what arrives.
type stream struct {
	client context.Context
	ctx    context.Context
	cancel context.CancelCauseFunc
	timer  *time.Timer
	idle   time.Duration
	route  *gateway.Route

	body io.ReadCloser // nil until the response has come
	// first is what begin has read.
	first   []byte
	isEmpty bool
	// isAnswer is set once this is the response that the client gets.
	isAnswer bool
}

func newStream(client context.Context, route *gateway.Route, c *berth.GatewayConfig) *stream {
	s := &stream{client: client, route: route, idle: c.IdleTimeout}
	s.ctx, s.cancel = context.WithCancelCause(client)
	s.timer = time.AfterFunc(c.FirstByteTimeout, func() { s.cancel(gateway.ErrSilent) })
	return s
}

// begin waits for the first byte of the body, or for its end.
func (s *stream) begin(response *http.Response) error {
	defer s.timer.Stop()
	s.body, s.first = response.Body, make([]byte, firstBytes)
	n, err := io.ReadAtLeast(s.body, s.first, 1)
	s.first = s.first[:n]
	if errors.Is(err, io.EOF) {
		s.isEmpty = true
		return nil
	}
	if length := int(response.ContentLength); err == nil && s.first[0] == '{' && length > n && length <= wholeBytes {
		s.timer.Reset(s.idle)
		s.first = slices.Grow(s.first, length-n)[:length]
		_, err = io.ReadFull(s.body, s.first[n:])
	}
	return err
}

func (s *stream) Read(into []byte) (n int, err error) {
	switch {
	case len(s.first) > 0:
		n = copy(into, s.first)
		s.first = s.first[n:]
	case s.isEmpty:
		err = io.EOF
	default:
		// The timer runs only here, so a client that reads slowly is not held against the server.
		s.timer.Reset(s.idle)
		n, err = s.body.Read(into)
		s.timer.Stop()
	}
	if s.isAnswer {
		if n > 0 || errors.Is(err, io.EOF) {
			s.route.Received(into[:n])
		}
		if err != nil && !errors.Is(err, io.EOF) && s.client.Err() == nil {
			s.route.Fail(s.faultOf(err))
		}
	}
	return n, err
}

func (s *stream) faultOf(err error) *gateway.Fault {
	switch {
	case errors.Is(context.Cause(s.ctx), gateway.ErrSilent):
		return &gateway.Fault{Cause: gateway.CauseTimeout, Err: gateway.ErrSilent}
	case scrape.FailedToConnect(err):
		return &gateway.Fault{Cause: gateway.CauseConnect, Err: err}
	}
	return &gateway.Fault{Cause: gateway.CauseDropped, Err: err}
}

func (s *stream) Close() error {
	defer s.cancel(nil)
	if s.timer.Stop(); s.body == nil {
		return nil
	}
	return s.body.Close()
}
