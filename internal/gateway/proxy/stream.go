package proxy

import (
	"context"
	"errors"
	"io"
	"time"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/internal/gateway"
	"github.com/berth-scheduler/berth/internal/gateway/scrape"
)

// firstBytes is enough to tell a stream that begins with an error.
const firstBytes = 512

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
	// first is what begin has read, and afterFirst is the error that came with it.
	first      []byte
	afterFirst error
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
func (s *stream) begin(body io.ReadCloser) error {
	s.body, s.first = body, make([]byte, firstBytes)
	n, err := io.ReadAtLeast(body, s.first, 1)
	s.timer.Stop()
	if s.first = s.first[:n]; err == io.EOF { //nolint:errorlint // as a reader returns it
		s.afterFirst, err = io.EOF, nil
	}
	return err
}

func (s *stream) Read(into []byte) (n int, err error) {
	switch {
	case len(s.first) > 0:
		n = copy(into, s.first)
		s.first = s.first[n:]
	case s.afterFirst != nil:
		return 0, s.afterFirst
	default:
		// The timer runs only here, so a client that reads slowly is not held against the server.
		s.timer.Reset(s.idle)
		n, err = s.body.Read(into)
		s.timer.Stop()
	}
	if s.isAnswer {
		s.route.Received(into[:n])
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
