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

// Lanes limits the number of concurrent requests separately for each kind of request, called a
// lane. One kind that is stuck then cannot block the others.
type Lanes struct {
	// Width is the most requests that one lane may have in progress.
	Width int

	mu   sync.Mutex
	busy map[string]int
}

// Enter counts a request in a lane, or returns a [Refusal] if the lane is full. After a
// successful Enter, the caller must call Leave.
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

// Leave stops counting a request that Enter accepted.
func (l *Lanes) Leave(lane string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.busy[lane]--
	if l.busy[lane] == 0 {
		delete(l.busy, lane)
	}
}

// Bodies reads request bodies, and limits both the size of each and their total size. The
// total counts only bytes that have arrived, so a slow client cannot use up the allowance with
// a body that it has yet to send.
type Bodies struct {
	// Limit is the largest size of one body, in bytes.
	Limit int64
	// Spare is added to the limit on all bodies together. It is for bodies that are limited elsewhere, such as those that wait.
	Spare int64
	// Timeout is how long a body may take to arrive. Bodies does not enforce it. It is here
	// for callers, such as the ext_proc service, that have no HTTP server to do so.
	Timeout    time.Duration
	bytesInUse atomic.Int64
}

// ErrSlowBody is the refusal for a client that takes too long to send its body.
var ErrSlowBody error = &Refusal{http.StatusRequestTimeout, "the body did not arrive within read_timeout"}

// All bodies in memory may add up to bodiesAtOnce times [Bodies.Limit].
const bodiesAtOnce = 16

// Read reads a request's body. The caller must pass the result to Release, even after an
// error.
func (b *Bodies) Read(w http.ResponseWriter, r *http.Request) ([]byte, error) {
	var body []byte
	var err error = &http.MaxBytesError{Limit: b.Limit}
	if r.ContentLength <= b.Limit {
		body, err = io.ReadAll(countingReader{http.MaxBytesReader(w, r.Body, b.Limit), b})
	}
	if err != nil {
		w.Header().Set("Connection", "close") // otherwise the server would wait for the rest of the body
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

// Append adds a chunk to a body that arrives in pieces. The caller must pass the final result
// to Release, even after an error.
func (b *Bodies) Append(body, chunk []byte) ([]byte, error) {
	if int64(len(body)+len(chunk)) > b.Limit {
		return body, b.tooLarge()
	}
	return append(body, chunk...), b.addBytes(len(chunk))
}

func (b *Bodies) tooLarge() error {
	return &Refusal{http.StatusRequestEntityTooLarge, fmt.Sprintf("the body is over the limit of %d bytes, which is max_body", b.Limit)}
}

func (b *Bodies) addBytes(bytes int) error {
	total := b.bytesInUse.Add(int64(bytes))
	if (total-b.Spare)/bodiesAtOnce > b.Limit {
		return &Refusal{http.StatusTooManyRequests, fmt.Sprintf("too many large bodies are under way, which may add up to %d times max_body; try again shortly", bodiesAtOnce)}
	}
	return nil
}

// Release subtracts a body from the total.
func (b *Bodies) Release(body []byte) { b.bytesInUse.Add(-int64(len(body))) }

type countingReader struct {
	io.Reader
	bodies *Bodies
}

func (c countingReader) Read(p []byte) (int, error) {
	n, err := c.Reader.Read(p)
	return n, cmp.Or(c.bodies.addBytes(n), err)
}
