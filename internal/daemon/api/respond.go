package api

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/internal/guard"
	"github.com/berth-scheduler/berth/internal/state/durable"
	"github.com/berth-scheduler/berth/queue"
)

// writeTimeout is how long a client has to read a response.
const writeTimeout = time.Minute

// A response records its status for the metrics. It also sets a write deadline, so that a
// client that doesn't read cannot block a handler forever.
type response struct {
	http.ResponseWriter
	status int
}

func (r *response) WriteHeader(status int) {
	r.status = status
	r.extendDeadline()
	r.Header().Set("X-Content-Type-Options", "nosniff")
	r.ResponseWriter.WriteHeader(status)
}

func (r *response) Write(data []byte) (int, error) {
	if r.status == 0 {
		r.WriteHeader(http.StatusOK)
	} else if r.Header().Get("Content-Type") == eventStream { // it has no end, so each part gets the time
		r.extendDeadline()
	}
	return r.ResponseWriter.Write(data)
}

func (r *response) extendDeadline() {
	_ = http.NewResponseController(r.ResponseWriter).SetWriteDeadline(time.Now().Add(writeTimeout))
}

// Unwrap lets an [http.ResponseController] reach the connection.
func (r *response) Unwrap() http.ResponseWriter { return r.ResponseWriter }

func reply[T any](c call, body T) error {
	if err := c.confirmed(); err != nil {
		return err
	}
	c.w.Header().Set("Content-Type", "application/json")
	encode(c.w, body)
	return nil
}

func encode[T any](w http.ResponseWriter, body T) {
	encoder := json.NewEncoder(w)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(body) // it fails only if the client has gone
}

// A problem is the body of an error response, in the format of RFC 9457.
type problem struct {
	Type   string `json:"type"`
	Title  string `json:"title"`
	Status int    `json:"status"`
	Detail string `json:"detail"`
}

func refuse(status int, format string, args ...any) error {
	return &guard.Refusal{Status: status, Reason: fmt.Sprintf(format, args...)}
}

func invalid(err error) error { return refuse(http.StatusBadRequest, "%v", err) }

func statusOf(err error) int {
	if refusal, ok := errors.AsType[*guard.Refusal](err); ok {
		return refusal.Status
	}
	switch {
	case errors.Is(err, durable.ErrNotStored), errors.Is(err, durable.ErrUnconfirmed), errors.Is(err, berth.ErrClosed), errors.Is(err, context.Canceled):
		return http.StatusServiceUnavailable
	case errors.Is(err, berth.ErrInvalid):
		return http.StatusBadRequest
	case errors.Is(err, berth.ErrNotFound):
		return http.StatusNotFound
	case errors.Is(err, berth.ErrConflict):
		return http.StatusConflict
	case errors.Is(err, berth.ErrGone):
		return http.StatusGone
	case errors.Is(err, queue.ErrFull):
		return http.StatusTooManyRequests
	}
	return http.StatusInternalServerError
}

func writeProblem(w http.ResponseWriter, err error) {
	status := statusOf(err)
	switch status {
	case http.StatusUnauthorized:
		w.Header().Set("WWW-Authenticate", "Bearer")
	case http.StatusTooManyRequests, http.StatusServiceUnavailable:
		w.Header().Set("Retry-After", "1")
	}
	w.Header().Set("Content-Type", "application/problem+json")
	w.WriteHeader(status)
	encode(w, problem{"about:blank", http.StatusText(status), status, err.Error()})
}

// A list is one page of results. Next is the URL of the next page, or empty on the last page.
type list[T any] struct {
	Items []T    `json:"items"`
	Next  string `json:"next"`
}

const defaultPageSize, maxPageSize = 1000, 10_000

func (c call) limit(byDefault int) (int, error) {
	limit, err := strconv.Atoi(cmp.Or(c.query.Get("limit"), strconv.Itoa(byDefault)))
	if err != nil || limit < 1 || limit > maxPageSize {
		return 0, refuse(http.StatusBadRequest, "limit is %.20q; want 1 to %d", c.query.Get("limit"), maxPageSize)
	}
	return limit, nil
}

func replyWithPage[T any](c call, fetch func(berth.Page) []T, id func(T) string) error {
	return replyWithPageOrError(c, func(page berth.Page) ([]T, error) { return fetch(page), nil }, id)
}

func replyWithPageOrError[T any](c call, fetch func(berth.Page) ([]T, error), id func(T) string) error {
	limit, err := c.limit(defaultPageSize)
	if err != nil {
		return err
	}
	var page list[T]
	if page.Items, err = fetch(berth.Page{After: c.query.Get("after"), Limit: limit + 1}); err != nil {
		return err
	}
	if len(page.Items) > limit {
		query := url.Values{}
		maps.Copy(query, c.query)
		query.Set("after", id(page.Items[limit-1]))
		page.Items, page.Next = page.Items[:limit], c.URL.EscapedPath()+"?"+query.Encode()
	}
	return reply(c, page)
}
