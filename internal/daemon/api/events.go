package api

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"time"

	"github.com/berth-scheduler/berth/queue"
)

const eventStream = "text/event-stream"

// keepAliveEvery is how long a stream may be silent. Proxies close a connection that seems idle.
const keepAliveEvery = 15 * time.Second

// streamEvents sends server-sent events. A reader that falls too far behind is cut off, and gets a 410 when it reconnects.
func (s *server) streamEvents(c call) (err error) {
	after, given := s.Queue.LastEvent(), cmp.Or(c.Header.Get("Last-Event-ID"), c.query.Get("after"))
	if given != "" {
		if after, err = strconv.ParseUint(given, 10, 64); err != nil {
			return refuse(http.StatusBadRequest, "after is %.30q; want the seq of an event", given)
		}
	}
	events, err := s.nextEvents(c, after, 0)
	if err != nil {
		return err
	}
	if err := c.confirmed(); err != nil {
		return err
	}
	c.w.Header().Set("Content-Type", eventStream)
	c.w.Header().Set("Cache-Control", "no-store")
	c.w.WriteHeader(http.StatusOK)
	if given == "" { // so that a reader that reconnects before the first event misses none
		_, _ = fmt.Fprintf(c.w, "id: %d\n\n", after)
	}
	s.keepSending(c, after, events)
	return nil
}

// keepSending begins with some events. It returns no error, because the status has been sent.
func (s *server) keepSending(c call, after uint64, events []queue.Event) {
	connection := http.NewResponseController(c.w)
	for err := error(nil); err == nil && s.Serving.Err() == nil && c.revoked() == nil; events, err = s.nextEvents(c, after, keepAliveEvery) {
		// Flush reports a write that has failed.
		for _, e := range events {
			_, _ = fmt.Fprintf(c.w, "id: %d\ndata: ", e.Seq)
			encode(c.w, e)
			_, _ = fmt.Fprint(c.w, "\n")
			after = e.Seq
		}
		if len(events) == 0 {
			_, _ = fmt.Fprint(c.w, ": alive\n\n")
		}
		if connection.Flush() != nil {
			return
		}
	}
}

// nextEvents returns none if none come within a time.
func (s *server) nextEvents(c call, after uint64, wait time.Duration) ([]queue.Event, error) {
	ctx, stop := s.untilStopping(c, wait)
	defer stop()
	events, err := s.Queue.Events(ctx, after)
	if errors.Is(err, context.DeadlineExceeded) {
		return nil, nil
	}
	return events, err
}
