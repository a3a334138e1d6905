package engine

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/berth-scheduler/berth/abi"
)

// After so many calls in a row have each ended an instance, a plugin that may
// be skipped is rested, so that it doesn't cost every request its deadline.
// Each further failure doubles the rest.
const (
	faultsBeforeRest = 5
	firstRest        = time.Second
	longestRest      = 30 * time.Second
)

// Health tells how a plugin has fared.
type Health struct {
	Faults    int    `json:"faults"`
	LastFault string `json:"last_fault,omitempty"`
	// Failing is set from a failure until the same hook next succeeds.
	Failing bool `json:"failing"`
	// RestingUntil, if set, is when a role that may be skipped next tries the plugin.
	RestingUntil time.Time `json:"resting_until,omitzero"`
	// NotPure, if set, is the evidence that the plugin is not as pure as it says. It is then not cached.
	NotPure string `json:"not_pure,omitempty"`
}

type health struct {
	failing atomic.Bool // spares healthy calls the lock

	healthMu    sync.Mutex
	faults      int
	lastFault   string
	streak      int
	failingHook abi.Hook
	restUntil   int64
}

// Health returns how the plugin has fared.
func (p *Plugin) Health() Health {
	p.healthMu.Lock()
	defer p.healthMu.Unlock()
	h := Health{Faults: p.faults, LastFault: p.lastFault, Failing: p.failing.Load()}
	if evidence := p.impurity.Load(); evidence != nil {
		h.NotPure = *evidence
	}
	if p.streak >= faultsBeforeRest {
		h.RestingUntil = time.Unix(0, p.restUntil).UTC()
	}
	return h
}

func (h *health) succeeded(hook abi.Hook) {
	if h.failing.Load() {
		h.healthMu.Lock()
		if hook == h.failingHook { // another hook may work while this one hangs
			h.streak = 0
			h.failing.Store(false)
		}
		h.healthMu.Unlock()
	}
}

func (h *health) failed(hook abi.Hook, message string, endedInstance bool, now int64) {
	h.healthMu.Lock()
	defer h.healthMu.Unlock()
	h.failing.Store(true)
	h.faults++
	h.lastFault, h.failingHook = message, hook
	if endedInstance {
		h.streak++
		h.rest(now)
	}
}

func (h *health) rest(now int64) {
	const maxDoublings = 5
	doublings := min(max(h.streak-faultsBeforeRest, 0), maxDoublings)
	h.restUntil = now + int64(min(firstRest<<doublings, longestRest))
}

// worn reports whether the plugin has failed often enough in a row to be rested.
func (h *health) worn() bool {
	h.healthMu.Lock()
	defer h.healthMu.Unlock()
	return h.streak >= faultsBeforeRest
}

// resting reports whether to go without the plugin. Once a rest is over, one
// caller is let through to try it.
func (h *health) resting(now int64, calling bool) (lastFault string, resting bool) {
	if !h.failing.Load() {
		return "", false
	}
	h.healthMu.Lock()
	defer h.healthMu.Unlock()
	if h.streak < faultsBeforeRest {
		return "", false
	}
	if resting = now < h.restUntil; !resting && calling {
		h.rest(now)
	}
	return h.lastFault, resting
}
