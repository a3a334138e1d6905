package etcd

import (
	"context"
	"errors"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/berth-scheduler/berth/internal/state/store"
	"github.com/berth-scheduler/berth/queue"
)

// A tail keeps the last events for the readers who come to it after a failover. Both limits apply.
const keptEvents, keptEventBytes = 10_000, 8 << 20

// A Copy is a replica's own copy of the stored records.
type Copy interface {
	// Replace is given the whole state, and Apply a change to it.
	Replace(store.Records) error
	Apply(store.Records) error
}

// A Tail keeps a copy up to date. It is for one goroutine at a time.
type Tail struct {
	client *Client
	copy   Copy
	at     *position // nil before the first read

	events     [][]byte
	eventBytes int
}

// Tail returns a tail that has read nothing yet.
func (c *Client) Tail(into Copy) *Tail { return &Tail{client: c, copy: into} }

// CatchUp brings the copy up to all that is stored at this moment.
func (t *Tail) CatchUp(ctx context.Context) error {
	found, err := t.client.read(ctx, t.at)
	if err != nil {
		return err
	}
	return t.deliver(found)
}

// Follow applies each later write, until the context ends or the state cannot be read. Call CatchUp first.
func (t *Tail) Follow(ctx context.Context) error {
	const pause = 50 * time.Millisecond
	for {
		// A watch ends if its member loses the others, or if etcd has compacted the history that it needs.
		// Whatever the cause, a read from the present state mends it, or tells what is wrong.
		t.watch(ctx)
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(pause):
		}
		if err := t.CatchUp(ctx); err != nil && !errors.Is(err, ErrUnreachable) {
			return err
		}
	}
}

func (t *Tail) watch(ctx context.Context) {
	changes, stop := t.client.watch(ctx, t.client.keys.log, clientv3.WithRev(t.at.revision+1), clientv3.WithFilterDelete())
	defer stop()
	for change := range changes {
		found := &reading{content: newContent(), position: *t.at}
		for _, event := range change.Events {
			found.revision = event.Kv.ModRevision
			if t.client.addEntry(ctx, found, event.Kv) != nil {
				return
			}
		}
		if change.Err() != nil || t.deliver(found) != nil {
			return
		}
	}
}

// watch watches a prefix on a stream of its own. A stream keeps the token that it began with, which may have expired.
func (c *Client) watch(ctx context.Context, prefix string, options ...clientv3.OpOption) (changes clientv3.WatchChan, stop func()) {
	watcher := clientv3.NewWatcher(c.etcd)
	return watcher.Watch(clientv3.WithRequireLeader(ctx), prefix, append(options, clientv3.WithPrefix())...), func() { _ = watcher.Close() }
}

func (t *Tail) deliver(found *reading) error {
	records, err := t.client.decode(found)
	if err != nil {
		return err
	}
	if found.whole {
		t.events, t.eventBytes = nil, 0
		err = t.copy.Replace(records)
	} else {
		err = t.copy.Apply(records)
	}
	if err != nil {
		return err
	}
	t.at = new(found.position)
	for _, event := range found.events {
		t.events, t.eventBytes = append(t.events, event), t.eventBytes+len(event)
		for len(t.events) > keptEvents || t.eventBytes > keptEventBytes {
			t.eventBytes -= len(t.events[0])
			t.events[0], t.events = nil, t.events[1:]
		}
	}
	return nil
}

// Events returns the last events that the tail has read, oldest first.
func (t *Tail) Events() []queue.Event { return decodeEvents(t.events) }
