package proxy

import (
	"io"
	"sync"
)

// The bodies that are kept for a retry may add up to keptAtOnce times max_body.
const keptAtOnce = 16

// A heldBody is a request's body, for as long as it may be needed. Until it has been sent, it counts against the
// limit on all bodies. After that it is kept only if there is room, so long prompts under way never refuse a new request.
type heldBody struct {
	proxy *Proxy

	mu    sync.Mutex // the transport reads in a goroutine of its own
	data  []byte
	state bodyState
}

type bodyState uint8

const (
	unsent bodyState = iota
	kept
	dropped
)

// reader returns nil if the body has been dropped.
func (b *heldBody) reader() *bodyReader {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.state == dropped {
		return nil
	}
	return &bodyReader{body: b, rest: b.data}
}

func (b *heldBody) sent() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.state != unsent {
		return
	}
	p := b.proxy
	p.bodies.Release(b.data)
	b.state = kept
	if p.keptBytes.Add(int64(len(b.data)))/keptAtOnce > p.bodies.Limit {
		b.dropLocked()
	}
}

func (b *heldBody) drop() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.dropLocked()
}

func (b *heldBody) dropLocked() {
	switch b.state {
	case unsent:
		b.proxy.bodies.Release(b.data)
	case kept:
		b.proxy.keptBytes.Add(-int64(len(b.data)))
	}
	b.data, b.state = nil, dropped
}

// A bodyReader lets go of the body at its end, because the transport keeps the reader for the whole response.
type bodyReader struct {
	body *heldBody
	rest []byte
}

func (r *bodyReader) Read(into []byte) (int, error) {
	n := copy(into, r.rest)
	if r.rest = r.rest[n:]; len(r.rest) > 0 {
		return n, nil
	}
	r.rest = nil
	r.body.sent()
	return n, io.EOF
}

func (r *bodyReader) Close() error { return nil }
