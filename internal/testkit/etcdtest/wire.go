package etcdtest

import (
	"net"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/berth-scheduler/berth/internal/testkit/loopback"
)

// A Wire passes connections on to an address, and can fail as a network does.
type Wire struct {
	// Address is the wire's own end.
	Address string

	mu          sync.Mutex
	mended      *sync.Cond
	connections []net.Conn
	// sendsHeld and answersHeld stop the data in each direction.
	sendsHeld, answersHeld bool
	// allowance, if it is above 0, is how many more bytes pass before the wire is cut.
	allowance int
	perByte   time.Duration
}

// NewWire returns a wire that ends with its test.
func NewWire(t testing.TB, to string) *Wire {
	w := &Wire{Address: loopback.FreeAddress(t)}
	w.mended = sync.NewCond(&w.mu)
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", w.Address)
	require.NoError(t, err)
	t.Cleanup(func() {
		_ = listener.Close()
		w.Reset()
		w.Mend()
	})
	go func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			far, err := new(net.Dialer).DialContext(t.Context(), "tcp", to)
			if err != nil {
				_ = near.Close()
				continue
			}
			w.change(func() { w.connections = append(w.connections, near, far) })
			go w.carry(near, far, &w.sendsHeld)
			go w.carry(far, near, &w.answersHeld)
		}
	}()
	return w
}

func (w *Wire) carry(from, to net.Conn, held *bool) {
	defer to.Close()
	for buffer := make([]byte, 32<<10); ; {
		n, err := from.Read(buffer)
		w.mu.Lock()
		if w.allowance > 0 {
			w.allowance -= n
			w.sendsHeld, w.answersHeld = w.allowance <= 0, w.allowance <= 0
		}
		for *held {
			w.mended.Wait()
		}
		delay := time.Duration(n) * w.perByte
		w.mu.Unlock()
		time.Sleep(delay)
		if _, writeErr := to.Write(buffer[:n]); err != nil || writeErr != nil {
			return
		}
	}
}

func (w *Wire) change(do func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	do()
	w.mended.Broadcast()
}

// Cut lets nothing through, and tells neither end. What was sent meanwhile arrives after [Wire.Mend].
func (w *Wire) Cut() { w.change(func() { w.sendsHeld, w.answersHeld = true, true }) }

// Slow limits the wire's speed in each direction.
func (w *Wire) Slow(bytesPerSecond int) {
	w.change(func() { w.perByte = time.Second / time.Duration(bytesPerSecond) })
}

// CutAfter is [Wire.Cut] once some more bytes have passed.
func (w *Wire) CutAfter(bytes int) { w.change(func() { w.allowance = bytes }) }

// CutAnswers is [Wire.Cut] for only the way back. So a write takes effect, and its sender never knows.
func (w *Wire) CutAnswers() { w.change(func() { w.answersHeld = true }) }

// Mend lets data through again.
func (w *Wire) Mend() {
	w.change(func() { w.sendsHeld, w.answersHeld, w.allowance = false, false, 0 })
}

// Reset closes the present connections. The data that they hold is lost.
func (w *Wire) Reset() {
	w.change(func() {
		for _, c := range w.connections {
			_ = c.Close()
		}
		w.connections = nil
	})
}
