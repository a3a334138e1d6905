package guard

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"sync"
	"sync/atomic"
	"time"
)

// Lanes bounds the work under way in each of several lanes, so that one that is
// stuck doesn't hold up the others.
type Lanes struct {
	Width int

	mu   sync.Mutex
	busy map[string]int
}

// Enter takes a place in a lane, which Leave gives back.
func (l *Lanes) Enter(lane string) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.busy[lane] >= l.Width {
		return &Refusal{http.StatusTooManyRequests, fmt.Sprintf("%d requests of this kind are under way, which is max_concurrent; try again shortly", l.Width)}
	}
	if l.busy == nil {
		l.busy = map[string]int{}
	}
	l.busy[lane]++
	return nil
}

// Leave gives back a place.
func (l *Lanes) Leave(lane string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.busy[lane]--; l.busy[lane] == 0 {
		delete(l.busy, lane)
	}
}

// Bodies reads requests' bodies. It counts the bytes that have arrived, not the
// clients, so slow ones take nothing from the rest.
type Bodies struct {
	Limit int64
	// Timeout is for a front that has no HTTP server to enforce it.
	Timeout time.Duration
	held    atomic.Int64
}

// ErrSlowBody refuses a client that takes too long.
var ErrSlowBody error = &Refusal{http.StatusRequestTimeout, "the body did not arrive within read_timeout"}

// bodiesAtOnce is how many bodies of the largest size may be held.
const bodiesAtOnce = 16

// Read returns a body, to be given back with Release even on an error.
func (b *Bodies) Read(w http.ResponseWriter, r *http.Request) ([]byte, error) {
	var body []byte
	var err error = &http.MaxBytesError{Limit: b.Limit}
	if r.ContentLength <= b.Limit {
		body, err = io.ReadAll(counted{http.MaxBytesReader(w, r.Body, b.Limit), b})
	}
	if err != nil {
		w.Header().Set("Connection", "close") // or the server would wait for the rest
	}
	if _, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return body, b.tooLarge()
	}
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return body, ErrSlowBody
	}
	if _, refused := errors.AsType[*Refusal](err); err != nil && !refused {
		return body, &Refusal{http.StatusBadRequest, "the body could not be read: " + err.Error()}
	}
	return body, err
}

// Append adds a chunk to a body that arrives in pieces, and is given back likewise.
func (b *Bodies) Append(body, chunk []byte) ([]byte, error) {
	if int64(len(body)+len(chunk)) > b.Limit {
		return body, b.tooLarge()
	}
	return append(body, chunk...), b.hold(len(chunk))
}

func (b *Bodies) tooLarge() error {
	return &Refusal{http.StatusRequestEntityTooLarge, fmt.Sprintf("the body is over the limit of %d bytes, which is max_body", b.Limit)}
}

func (b *Bodies) hold(bytes int) error {
	if b.held.Add(int64(bytes))/bodiesAtOnce > b.Limit {
		return &Refusal{http.StatusTooManyRequests, "too many large bodies are under way; try again shortly"}
	}
	return nil
}

// Release stops counting a body.
func (b *Bodies) Release(body []byte) { b.held.Add(-int64(len(body))) }

type counted struct {
	io.Reader
	bodies *Bodies
}

func (c counted) Read(p []byte) (int, error) {
	n, err := c.Reader.Read(p)
	return n, cmp.Or(c.bodies.hold(n), err)
}
