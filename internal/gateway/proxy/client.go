package proxy

import (
	"cmp"
	"net/http"
	"time"

	"github.com/berth-scheduler/berth/internal/gateway"
)

// longestWrite is how long a client may leave a piece of the response unread, unless idle_timeout is shorter.
const longestWrite = time.Minute

// A clientWriter records the response's status. It also flushes each write, and fails one that takes too long.
type clientWriter struct {
	http.ResponseWriter
	timeout time.Duration
	status  int
}

func (c *clientWriter) Unwrap() http.ResponseWriter { return c.ResponseWriter }

func (c *clientWriter) WriteHeader(status int) {
	c.status = status
	c.ResponseWriter.WriteHeader(status)
}

func (c *clientWriter) Write(data []byte) (int, error) {
	control := http.NewResponseController(c.ResponseWriter)
	_ = control.SetWriteDeadline(time.Now().Add(c.timeout))
	n, err := c.ResponseWriter.Write(data)
	// Clear the deadline after each good write. In HTTP/2, a deadline that stayed set would end the
	// stream while the model server is still working on the next piece.
	if err = cmp.Or(err, control.Flush()); err == nil {
		_ = control.SetWriteDeadline(time.Time{})
	}
	return n, err
}

func refuse(w http.ResponseWriter, _ *http.Request, err error) {
	refusal := gateway.RefusalOf(err)
	respond(w, refusal.Status, refusal.Headers(), refusal.Body())
}

func respond(w http.ResponseWriter, status int, headers map[string]string, body []byte) {
	for name, value := range headers {
		w.Header().Set(name, value)
	}
	w.WriteHeader(status)
	_, _ = w.Write(body) // it fails only if the client has gone
}
