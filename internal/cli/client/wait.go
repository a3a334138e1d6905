package client

import (
	"context"
	"net/http"
	"net/url"
	"time"

	"github.com/berth-scheduler/berth/queue"
)

// Wait returns a request as soon as it no longer waits. It goes on while the daemon is down, and
// calls onOutage at the start of each such time. If the request has ended, [IsNotFound] is true of the error.
func (c *Client) Wait(ctx context.Context, id string, onOutage func()) (Item[queue.Status], error) {
	poll := onRequest(http.MethodGet, id)
	poll.wait = 30 * time.Second // proxies close a connection that is silent for much longer
	poll.query = url.Values{"wait": {poll.wait.String()}}
	for wasDown := false; ; {
		status, err := fetch[queue.Status](ctx, c, poll, "state")
		isDown := IsTemporary(err)
		switch {
		case isDown && !wasDown:
			onOutage()
		case !isDown && (err != nil || status.Value.State != queue.StateWaiting):
			return status, err
		}
		wasDown = isDown
		if err := pause(ctx); err != nil {
			return status, err
		}
	}
}
