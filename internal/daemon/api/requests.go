package api

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/internal/input"
	"github.com/berth-scheduler/berth/queue"
)

const maxWait = time.Hour

// readingQueue wraps the handler of a route that reads the queue. Under Kubernetes, that is empty until the cluster has been read.
func readingQueue(handle func(*server, call) error) func(*server, call) error {
	return func(s *server, c call) error {
		if s.Journal == nil {
			if err := s.Ready(); err != nil {
				return refuse(http.StatusServiceUnavailable, "%v", err)
			}
		}
		return handle(s, c)
	}
}

func (s *server) submit(c call) error {
	if s.Journal == nil {
		return errMirrored
	}
	request, err := input.ParseRequest(c.body)
	if err != nil {
		return invalid(err)
	}
	if err := s.checkQueue(c, queueOf(&request), request.ID); err != nil {
		return err
	}
	*c.change = change{kind: traffic, id: request.ID}
	var status queue.Status
	err = s.Journal.CommitQueued(request.ID, func() (err error) {
		status, err = s.Queue.Submit(c.Context(), request)
		return err
	})
	if err != nil {
		return err
	}
	if status.State == queue.StateWaiting {
		c.w.Header().Set("Content-Type", "application/json")
		c.w.WriteHeader(http.StatusAccepted)
	}
	return reply(c, status)
}

func (s *server) cancel(c call) error {
	if s.Journal == nil {
		return errMirrored
	}
	err := s.commitOwnQueued(c, s.Queue.Cancel)
	if err == nil {
		c.w.WriteHeader(http.StatusNoContent)
	}
	return err
}

func (s *server) getRequest(c call) error {
	if c.query.Has("wait") {
		wait, err := time.ParseDuration(c.query.Get("wait"))
		if err != nil || wait < 0 || wait > maxWait {
			return refuse(http.StatusBadRequest, `wait is %.20q; want a time such as "30s", up to an hour`, c.query.Get("wait"))
		}
		ctx, stop := s.untilStopping(c, wait)
		defer stop()
		status, err := s.Queue.Wait(ctx, c.PathValue("id"))
		if err == nil {
			return reply(c, status)
		} else if !errors.Is(err, ctx.Err()) || c.revoked() != nil {
			return err
		}
	}
	status, err := s.Queue.Status(c.Context(), c.PathValue("id"))
	if err != nil {
		return err
	}
	return reply(c, status)
}

// untilStopping returns a context that ends with the call, after a time, or when the daemon stops serving.
func (s *server) untilStopping(c call, longest time.Duration) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithTimeout(c.Context(), longest)
	unregister := context.AfterFunc(s.Serving, cancel)
	return ctx, func() {
		unregister()
		cancel()
	}
}

func (s *server) listRequests(c call) error {
	filter := queue.Filter{State: queue.State(c.query.Get("state")), Queue: c.query.Get("queue"), Labels: map[string]string{}, Match: c.query.Get("match")}
	for _, label := range c.query["label"] {
		key, value, found := strings.Cut(label, "=")
		if _, repeated := filter.Labels[key]; label != "" && (!found || repeated) {
			return refuse(http.StatusBadRequest, "label is %.60q; want KEY=VALUE, and each key only once", label)
		} else if found {
			filter.Labels[key] = value
		}
	}
	fetch := func(page berth.Page) ([]queue.Status, error) { return s.Queue.List(c.Context(), filter, page) }
	return replyWithPageOrError(c, fetch, func(status queue.Status) string { return status.ID })
}

func (s *server) listQueues(c call) error {
	return reply(c, list[queue.Summary]{Items: s.Queue.Queues()})
}

func (s *server) listWaiting(c call) error {
	after, err := strconv.Atoi(cmp.Or(c.query.Get("after"), "0"))
	if err != nil || after < 0 {
		return refuse(http.StatusBadRequest, "after is %.20q; want a position", c.query.Get("after"))
	}
	fetch := func(page berth.Page) ([]queue.Status, error) {
		return s.Queue.Waiting(c.Context(), c.PathValue("name"), after, page.Limit)
	}
	return replyWithPageOrError(c, fetch, func(status queue.Status) string { return strconv.Itoa(status.Position) })
}
