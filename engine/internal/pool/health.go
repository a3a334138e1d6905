package pool

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/berth-scheduler/berth/abi"
)

// When so many calls in a row have each ended an instance, the plugin is given a rest.
// Callers that may skip it then do, so that it doesn't cost every request its deadline.
// Each further failure doubles the rest.
const (
	faultsBeforeRest = 5
	firstRest        = time.Second
	longestRest      = 30 * time.Second
)

// Health tells how a plugin has fared.
type Health struct {
	Faults       int
	LastFault    string
	Failing      bool
	RestingUntil time.Time // zero unless it keeps failing
}

type health struct {
	failing    atomic.Bool // spares healthy calls the lock
	firstAsked atomic.Int64

	mu          sync.Mutex
	faults      int
	lastFault   string
	endedInARow int // instances
	failingHook abi.Hook
	restUntil   int64
}

// Health returns how the plugin has fared.
func (p *Pool) Health() Health {
	h := &p.health
	h.mu.Lock()
	defer h.mu.Unlock()
	report := Health{Faults: h.faults, LastFault: h.lastFault, Failing: h.failing.Load()}
	if h.endedInARow >= faultsBeforeRest {
		report.RestingUntil = time.Unix(0, h.restUntil).UTC()
	}
	return report
}

// FirstAsked returns the time of the plugin's first call that was not a notice, or 0.
func (p *Pool) FirstAsked() int64 { return p.health.firstAsked.Load() }

func (h *health) succeeded(hook abi.Hook) {
	if !h.failing.Load() {
		return
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if hook == h.failingHook { // another hook may work while this one hangs
		h.endedInARow = 0
		h.failing.Store(false)
	}
}

func (h *health) failed(hook abi.Hook, message string, endedInstance bool, now int64) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.failing.Store(true)
	h.faults++
	h.lastFault, h.failingHook = message, hook
	if endedInstance {
		h.endedInARow++
		h.startRest(now)
	}
}

func (h *health) startRest(now int64) {
	const maxDoublings = 5
	doublings := min(max(h.endedInARow-faultsBeforeRest, 0), maxDoublings)
	h.restUntil = now + int64(min(firstRest<<doublings, longestRest))
}

func (h *health) keepsFailing() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.endedInARow >= faultsBeforeRest
}

// A Rest says whether a caller that may skip the plugin should.
type Rest uint8

// The states of rest.
const (
	Awake   Rest = iota
	Resting      // skip the plugin
	OnTrial      // its rest is over, and one caller may try it
)

// Rest tells whether the plugin is resting at a time, and after which fault.
// If the caller is about to call, it takes the trial, and the plugin goes on resting for all others.
func (p *Pool) Rest(now int64, aboutToCall bool) (rest Rest, lastFault string) {
	h := &p.health
	if !h.failing.Load() {
		return Awake, ""
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	switch {
	case h.endedInARow < faultsBeforeRest:
		return Awake, ""
	case now < h.restUntil:
		return Resting, h.lastFault
	case aboutToCall:
		h.startRest(now)
	}
	return OnTrial, h.lastFault
}
