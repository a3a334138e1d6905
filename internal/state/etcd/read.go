package etcd

import (
	"context"
	"errors"
	"fmt"

	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/berth-scheduler/berth/internal/state/store"
)

// entriesAtOnce is how many log entries one call reads. That is at most 64 MiB, and usually under one.
const entriesAtOnce = 128

// A position is how far the stored state has been read or written.
type position struct {
	last header // of the last entry, or of the snapshot if the log is empty
	// revision is etcd's, at which that was the last entry.
	revision int64
	snapshot header
	// snapshotRevision is 0 if there is no snapshot.
	snapshotRevision int64
}

// A reading is what lies between two positions.
type reading struct {
	content
	position
	// whole is set if the content is the whole state, and not a change to it.
	whole bool
}

// Load returns the stored records. It needs no election, and disturbs no replica.
func (c *Client) Load(ctx context.Context) (store.Records, error) {
	found, err := c.read(ctx, nil)
	if err != nil {
		return store.Records{}, err
	}
	return c.decode(found)
}

// HasState reports whether a replica or an import has ever used the prefix.
func (c *Client) HasState() bool { return !c.isEmpty }

func (c *Client) decode(r *reading) (store.Records, error) {
	records, err := r.records.Decode()
	if err != nil { // the checksum has ruled out damage
		return records, c.tooNew(err)
	}
	return records, nil
}

// read returns all that has been stored since a position, up to now. It returns the
// whole state if the position is nil, or if a snapshot has replaced entries that come after it.
func (c *Client) read(ctx context.Context, since *position) (*reading, error) {
	for {
		found, err := c.readAtOneRevision(ctx, since)
		if !errors.Is(err, rpctypes.ErrCompacted) {
			return found, err
		}
	}
}

func (c *Client) readAtOneRevision(ctx context.Context, since *position) (*reading, error) {
	snapshot, err := c.get(ctx, c.keys.snapshot)
	if err != nil {
		return nil, err
	}
	r := &reading{content: newContent(), position: position{revision: snapshot.Header.Revision}}
	if len(snapshot.Kvs) > 0 {
		if r.snapshot, _, err = splitHeader(snapshot.Kvs[0].Value); err != nil {
			return nil, c.damaged(fmt.Errorf("the snapshot: %w", err))
		}
		r.snapshotRevision = snapshot.Kvs[0].ModRevision
	}
	if r.whole = since == nil || since.last.Entry < r.snapshot.Entry; !r.whole {
		r.last = since.last
	} else if len(snapshot.Kvs) > 0 {
		if err := c.addBlob(ctx, r, snapshot.Kvs[0], c.keys.partsOfSnapshot); err != nil {
			return nil, err
		}
	}
	for more := true; more; {
		page, err := c.get(ctx, c.keys.entry(r.last.Entry+1),
			clientv3.WithRange(clientv3.GetPrefixRangeEnd(c.keys.log)), clientv3.WithRev(r.revision), clientv3.WithLimit(entriesAtOnce))
		if err != nil {
			return nil, err
		}
		for _, entry := range page.Kvs {
			if err := c.addEntry(ctx, r, entry); err != nil {
				return nil, err
			}
		}
		more = page.More
	}
	if r.whole {
		r.dropDeleted()
	}
	return r, nil
}

// addEntry takes in the next entry of the log. It skips one that it has had, since a write that was tried twice may land twice.
func (c *Client) addEntry(ctx context.Context, r *reading, entry *mvccpb.KeyValue) error {
	next := c.keys.entry(r.last.Entry + 1)
	if key := string(entry.Key); key < next {
		return nil
	} else if key > next {
		return c.damaged(fmt.Errorf("the key %s is missing", next))
	}
	if err := c.addBlob(ctx, r, entry, c.keys.partsOfEntry); err != nil {
		return err
	}
	if c.keys.entry(r.last.Entry) != next {
		return c.damaged(fmt.Errorf("the key %s holds entry %d", next, r.last.Entry))
	}
	return nil
}

func (c *Client) addBlob(ctx context.Context, r *reading, stored *mvccpb.KeyValue, partsOf func(uint64) string) error {
	h, lastPiece, err := splitHeader(stored.Value)
	if err != nil {
		return c.damaged(fmt.Errorf("the key %s: %w", stored.Key, err))
	}
	var blob []byte
	for i := range h.Parts {
		key := partKey(partsOf(h.Entry), i)
		part, err := c.get(ctx, key, clientv3.WithRev(r.revision))
		if err != nil {
			return err
		} else if len(part.Kvs) == 0 {
			return c.damaged(fmt.Errorf("the key %s is missing", key))
		}
		blob = append(blob, part.Kvs[0].Value...)
	}
	if err := r.add(append(blob, lastPiece...)); err != nil {
		return c.damaged(fmt.Errorf("the key %s: %w", stored.Key, err))
	}
	r.last = h
	return nil
}
