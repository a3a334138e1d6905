package gang

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/berth-scheduler/berth/internal/kube/events"
)

// A step is the writes that take a gang one stage further. It runs in the background, and so must
// not touch the gang. It may return a function that does, which the next pass calls.
type step func(ctx context.Context) (afterwards func())

// startSteps starts the next step of each gang that has one, and counts the gangs.
func (c *Controller) startSteps(now time.Time) (counts Counts) {
	c.reviewPreemptions(now)
	for _, g := range slices.SortedFunc(maps.Values(c.gangs), func(a, b *gang) int { return cmp.Compare(a.history.turn, b.history.turn) }) {
		if len(g.waiting)+len(g.unreadable) > 0 && g.grants == nil {
			counts.Waiting++
			if slices.ContainsFunc(g.notices, func(n notice) bool { return n.reason == events.GroupRefused || n.reason == events.BadAnnotation }) {
				counts.Refused++
			}
		}
		if g.busy {
			continue
		}
		slots := c.writes.slots
		if g.preemption.stage >= preemptionCleared {
			slots = c.writes.victimSlot
		}
		if next := c.nextStep(g, now); next != nil {
			c.start(g, next, slots)
		}
	}
	return counts
}

// nextStep returns nil if there is nothing to write now.
func (c *Controller) nextStep(g *gang, now time.Time) step {
	if g.preemption.by != "" {
		return c.preemptionStep(g, now)
	}
	if g.grants != nil {
		return c.planStep(g, now)
	}
	for _, find := range []func(*gang, time.Time) step{c.evictionStep, c.strandedStep, c.releaseStep, c.promiseStep} {
		if next := find(g, now); next != nil {
			return next
		}
	}
	return nil
}

// gangsAtOnce is how many steps run in parallel. The client's rate limit still applies.
const gangsAtOnce = 8

// writes has the steps that are under way.
type writes struct {
	slots chan struct{}
	// victimSlot lets one victim be evicted at a time, because two may count on the same disruption budget.
	victimSlot chan struct{}
	running    sync.WaitGroup

	mu       sync.Mutex
	finished []func()
}

func (c *Controller) start(g *gang, next step, slots chan struct{}) {
	w, term := &c.writes, c.term
	g.busy = true
	w.running.Go(func() {
		slots <- struct{}{}
		afterwards := next(term)
		<-slots
		w.mu.Lock()
		defer w.mu.Unlock()
		w.finished = append(w.finished, func() {
			g.busy, g.dueAt = false, time.Now()
			if afterwards != nil {
				afterwards()
			}
		})
		c.signal()
	})
}

// finish hands the gangs whose steps have ended back to the pass.
func (w *writes) finish() {
	w.mu.Lock()
	finished := w.finished
	w.finished = nil
	w.mu.Unlock()
	for _, afterwards := range finished {
		afterwards()
	}
}
