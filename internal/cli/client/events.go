package client

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/berth-scheduler/berth/queue"
)

// maxSilence is how long a stream may be silent before it counts as broken. The daemon sends something every 15 seconds.
const maxSilence = 45 * time.Second

// A Follower gets the daemon's events in order, each once.
type Follower struct {
	// After is the number of the last event that is not wanted. If it is nil, the events begin now.
	After *uint64
	// Event ends the following if it returns an error.
	Event func(Item[queue.Event]) error
	// Connected is called each time that the stream opens, and Lost each time that an open stream breaks.
	Connected, Lost func()
}

// Follow reads events until the context ends, and keeps f.After up to date. If the stream breaks, it connects again
// for as long as that takes. It returns an error if the first connection fails, or if the daemon refuses a later one.
// If the daemon no longer has the next event, [IsGone] is true of the error.
func (c *Client) Follow(ctx context.Context, f *Follower) error {
	for hasConnected := false; ; {
		opened, err := c.readStream(ctx, f)
		hasConnected = hasConnected || opened
		switch {
		case ctx.Err() != nil:
			return ctx.Err()
		case err != nil && (opened || !hasConnected || !IsTemporary(err)):
			return err
		case opened:
			f.Lost()
		}
		if err := pause(ctx); err != nil {
			return err
		}
	}
}

// readStream reads one connection to its end. A stream that breaks is no error.
func (c *Client) readStream(ctx context.Context, f *Follower) (opened bool, _ error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	watchdog := time.AfterFunc(c.timeout, func() { cancel(errTimeout) })
	defer watchdog.Stop()
	stream := call{method: http.MethodGet, path: "/v1/events"}
	if f.After != nil {
		stream.query = url.Values{"after": {strconv.FormatUint(*f.After, 10)}}
	}
	response, err := c.open(ctx, stream)
	if err != nil {
		return false, err
	}
	defer response.Body.Close()
	if mediaType(response) != "text/event-stream" {
		return false, c.notBerth(response)
	}
	f.Connected()

	lines := bufio.NewScanner(response.Body)
	lines.Buffer(nil, maxAnswer)
	var m message
	for watchdog.Reset(maxSilence); lines.Scan(); watchdog.Reset(maxSilence) {
		watchdog.Stop() // a slow reader of the output is not a silent daemon
		field, value, _ := strings.Cut(lines.Text(), ":")
		switch {
		case field == "id":
			m.id = strings.TrimSpace(value)
		case field == "data":
			m.data += value
		case lines.Text() == "": // only now is the message whole
			if err := f.take(m); err != nil {
				return true, err
			}
			m = message{}
		}
	}
	return true, nil
}

// A message is one server-sent event. One without data only says where the stream begins, or that it is alive.
type message struct{ id, data string }

func (f *Follower) take(m message) error {
	if m.data != "" {
		var event Item[queue.Event]
		if err := json.Unmarshal([]byte(m.data), &event); err != nil {
			return fmt.Errorf("the event %.30q cannot be read (%w); use a berth of the daemon's version", m.id, err)
		}
		if err := f.Event(event); err != nil {
			return err
		}
	}
	if seq, err := strconv.ParseUint(m.id, 10, 64); err == nil {
		f.After = &seq
	}
	return nil
}
