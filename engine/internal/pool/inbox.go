package pool

import (
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
)

// A Notice tells a stateful plugin of one change.
type Notice interface {
	// Tell makes the call.
	Tell(Slot) error
	// Retold reports whether the change is an earlier one, told again to a new instance.
	Retold() bool
}

// A Sender posts notices. Several may share one plugin.
type Sender interface {
	// Retell returns the notices that bring a new instance up to date. At the moment
	// that they describe, before any further change, it must call [Pool.Resume].
	Retell(*Pool) []Notice
}

// An inbox holds the notices that a stateful plugin has yet to hear.
//
// When the plugin's instance ends, its memory ends too. Notices are then dropped until
// the next instance is needed. That instance first has each sender retell what still matters.
type inbox struct {
	// posted counts the changes that concern the plugin, also those whose notices were dropped.
	posted atomic.Uint64
	// backlog counts the waiting notices that are retold. They may take long to hear.
	backlog atomic.Int64

	mu      sync.Mutex
	notices []Notice
	// senders has each sender, and whether the present instance is up to date with it.
	senders map[Sender]bool

	// These belong to whoever has the plugin's one slot.
	heard         uint64 // how many of the posted changes the instance knows of
	instanceEnded bool   // since notices were last taken
}

// Attach lets a sender post notices.
func (p *Pool) Attach(s Sender) {
	b := &p.inbox
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.senders == nil {
		b.senders = map[Sender]bool{}
	}
	if _, attached := b.senders[s]; !attached {
		b.senders[s] = true
	}
}

// Detach forgets a sender.
func (p *Pool) Detach(s Sender) {
	p.inbox.mu.Lock()
	defer p.inbox.mu.Unlock()
	delete(p.inbox.senders, s)
}

// Senders returns those that are attached.
func (p *Pool) Senders() []Sender {
	p.inbox.mu.Lock()
	defer p.inbox.mu.Unlock()
	return slices.Collect(maps.Keys(p.inbox.senders))
}

// Post queues a notice, and reports whether it did. It doesn't if the sender will have to retell anyway.
func (p *Pool) Post(from Sender, n Notice) (queued bool) {
	b := &p.inbox
	b.mu.Lock()
	defer b.mu.Unlock()
	b.posted.Add(1)
	if !b.senders[from] {
		return false
	}
	b.notices = append(b.notices, n)
	if n.Retold() {
		b.backlog.Add(1)
	}
	return true
}

// Resume takes a sender's notices again. So many retold notices will come before them.
func (p *Pool) Resume(from Sender, retold int) {
	b := &p.inbox
	b.mu.Lock()
	defer b.mu.Unlock()
	b.backlog.Add(int64(retold))
	if _, attached := b.senders[from]; attached {
		b.senders[from] = true
	}
}

// Posted counts the changes that have concerned the plugin.
func (p *Pool) Posted() uint64 { return p.inbox.posted.Load() }

// Heard counts those of the posted changes that the instance knows of.
func (s Slot) Heard() uint64 { return s.pool.inbox.heard }

// InstanceEnded reports, to a notice that has just been told, whether the instance ended on it.
func (s Slot) InstanceEnded() bool { return s.pool.inbox.instanceEnded }

// Deliver returns once the plugin has heard its waiting notices. It does not wait for a
// plugin that keeps failing or has a backlog. The next user of the slot then does the telling.
func (p *Pool) Deliver() {
	if p.inbox.backlog.Load() > 0 {
		return
	}
	hear := func(s Slot) { _ = s.hear(context.Background()) } // the caller of the hook has been told of any fault
	if !p.tryUse(hear) && !p.health.keepsFailing() {
		_ = p.Use(context.Background(), hear) // a closed plugin need not hear
	}
}

// DeliverBacklog is like [Pool.Deliver], but always waits. Its only error is the context's.
func (p *Pool) DeliverBacklog(ctx context.Context) error {
	_ = p.Use(ctx, func(s Slot) {
		for range 2 { // the second time is for what happened during the first
			_ = s.hear(ctx)
		}
	})
	return ctx.Err()
}

// CatchUp leaves a stateful plugin with an instance that has heard all there is to hear.
// Its error is the fault that ended the last instance that it tried, or the context's.
func (s Slot) CatchUp(ctx context.Context, skippable bool) (err error) {
	const attempts = 3 // enough to get past one notice on which the plugin always fails
	p := s.pool
	for range attempts {
		for sender := p.inbox.senderToAsk(); sender != nil; sender = p.inbox.senderToAsk() {
			p.inbox.putFirst(sender.Retell(p))
		}
		err = s.hear(ctx)
		if !p.inbox.instanceEnded || skippable && p.health.keepsFailing() {
			break
		}
	}
	return err
}

// hear tells the waiting notices. It stops only if the instance or the context ends,
// because no other failure of the plugin can undo the change that it was told of.
func (s Slot) hear(ctx context.Context) error {
	b := &s.pool.inbox
	notices := b.takeAll()
	for i, n := range notices {
		if err := ctx.Err(); err != nil {
			b.putFirst(notices[i:])
			return err
		}
		if n.Retold() {
			b.backlog.Add(-1)
		}
		if err := n.Tell(s); b.instanceEnded {
			return err
		}
	}
	return nil
}

// forget notes that the instance has ended.
func (b *inbox) forget() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.notices, b.instanceEnded = nil, true
	b.backlog.Store(0)
	for s := range b.senders {
		b.senders[s] = false
	}
}

// senderToAsk returns a sender that the instance is not up to date with, or nil.
func (b *inbox) senderToAsk() Sender {
	b.mu.Lock()
	defer b.mu.Unlock()
	for s, upToDate := range b.senders {
		if !upToDate {
			return s
		}
	}
	return nil
}

func (b *inbox) putFirst(notices []Notice) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.notices = slices.Concat(notices, b.notices)
}

func (b *inbox) takeAll() (notices []Notice) {
	b.mu.Lock()
	defer b.mu.Unlock()
	notices, b.notices = b.notices, nil
	b.heard, b.instanceEnded = b.posted.Load(), false
	return notices
}
