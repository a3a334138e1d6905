package berth

import (
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/berth-scheduler/berth/queue"
)

// ErrGone means that the events after some point are no longer kept. Note [Queue.LastEvent], list the requests, and go on from that number.
var ErrGone = errors.New("those events are not kept")

const (
	// keptEvents is how many events a queue keeps for its readers. An event counts once more for each four of its placements.
	keptEvents = 100_000
	// eventsAtOnce is the most events that one call returns.
	eventsAtOnce = 1000
)

// An outbox holds a queue's steps until they are confirmed, and then keeps their events for readers.
// A reader takes events at its own pace, so one that stalls holds up nobody.
type outbox struct {
	journal func(uint64, queue.Step) // nil if each step counts as confirmed at once

	mu       sync.Mutex
	lastStep uint64
	pending  []*pendingStep
	events   []queue.Event
	weight   int    // of those events
	lastSeq  uint64 // of the last event that was confirmed
	// more is closed at the next event, and each watch at the next event of its request.
	more    chan struct{}
	watches map[string]map[chan struct{}]bool
}

type pendingStep struct {
	queue.Step
	number uint64
	// done is closed when the step is confirmed, or taken back with an error. It is nil if nobody need wait for the step.
	done chan struct{}
	err  error
}

func (o *outbox) init(options QueueOptions) {
	o.journal, o.lastSeq, o.watches = options.Journal, options.Saved.Seq, map[string]map[chan struct{}]bool{}
	first := len(options.Events)
	for seq := o.lastSeq; first > 0 && options.Events[first-1].Seq == seq; seq-- {
		first--
	}
	for _, e := range options.Events[first:] {
		o.publish(e)
	}
}

func (o *outbox) post(step queue.Step) {
	if !step.NeedsStoring() && o.latest() == nil { // it matters only if it has to be taken back with earlier steps
		return
	}
	number := o.add(&pendingStep{Step: step, done: make(chan struct{})})
	if o.journal == nil {
		o.confirm(number)
	} else {
		o.journal(number, step)
	}
}

// postReversal keeps only the step's events, because the rest of it must never be taken back.
func (o *outbox) postReversal(step queue.Step, journal func(uint64, queue.Step)) {
	var number uint64 // 0 needs no confirmation
	if len(step.Events) > 0 {
		number = o.add(&pendingStep{Step: queue.Step{Events: step.Events, Seq: step.Seq}})
	}
	journal(number, step)
}

func (o *outbox) add(p *pendingStep) (number uint64) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.lastStep++
	p.number, o.pending = o.lastStep, append(o.pending, p)
	return p.number
}

// latest returns the last step that is not yet confirmed, or nil.
func (o *outbox) latest() *pendingStep {
	o.mu.Lock()
	defer o.mu.Unlock()
	if last := len(o.pending) - 1; last >= 0 && o.pending[last].done != nil {
		return o.pending[last]
	}
	return nil
}

func (o *outbox) confirm(number uint64) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for len(o.pending) > 0 && o.pending[0].number <= number {
		p := o.pending[0]
		o.pending[0], o.pending = nil, o.pending[1:]
		for _, e := range p.Events {
			o.publish(e)
		}
		p.finish(nil)
	}
}

// fail gives up all pending steps, and returns them.
func (o *outbox) fail(cause error) (steps []queue.Step) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, p := range o.pending {
		steps = append(steps, p.Step)
		p.finish(cause)
	}
	o.pending = nil
	return steps
}

func (p *pendingStep) finish(err error) {
	if p.done != nil {
		p.err = err
		close(p.done)
	}
}

func weightOf(e *queue.Event) int { return 1 + len(e.Placements)/4 }

func (o *outbox) publish(e queue.Event) {
	o.events, o.weight, o.lastSeq = append(o.events, e), o.weight+weightOf(&e), e.Seq
	for o.weight > keptEvents && len(o.events) > 1 {
		o.weight -= weightOf(&o.events[0])
		o.events[0], o.events = queue.Event{}, o.events[1:]
	}
	if o.more != nil {
		close(o.more)
		o.more = nil
	}
	for watch := range o.watches[e.Request] {
		close(watch)
	}
	delete(o.watches, e.Request)
}

// eventsAfter returns the next events. If there are none, it returns a channel that is closed when there are.
func (o *outbox) eventsAfter(seq uint64) (events []queue.Event, more <-chan struct{}, err error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	oldest := o.lastSeq - uint64(len(o.events))
	switch {
	case seq < oldest || seq > o.lastSeq:
		return nil, nil, fmt.Errorf("%w: the last event is %d, and those after %d are kept; begin again from now, and then list the requests", ErrGone, o.lastSeq, oldest)
	case seq < o.lastSeq:
		rest := o.events[seq-oldest:]
		return slices.Clone(rest[:min(len(rest), eventsAtOnce)]), nil, nil
	case o.more == nil:
		o.more = make(chan struct{})
	}
	return nil, o.more, nil
}

func (o *outbox) lastEvent() uint64 {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.lastSeq
}

// watch returns a channel that is closed at a request's next event. Call stop when it is no longer wanted.
func (o *outbox) watch(id string) (changed <-chan struct{}, stop func()) {
	o.mu.Lock()
	defer o.mu.Unlock()
	own := make(chan struct{})
	if o.watches[id] == nil {
		o.watches[id] = map[chan struct{}]bool{}
	}
	o.watches[id][own] = true
	return own, func() {
		o.mu.Lock()
		defer o.mu.Unlock()
		delete(o.watches[id], own)
		if len(o.watches[id]) == 0 {
			delete(o.watches, id)
		}
	}
}
