package etcd

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/berth-scheduler/berth/internal/state/store"
)

// These are the numbers of log entries that the first call reads, and that any call reads.
const firstPage, largestPage = 16, 1024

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
	if err := c.addLog(ctx, r); err != nil {
		return nil, err
	}
	if r.whole {
		r.dropDeleted()
	}
	return r, nil
}

// addLog takes in the entries after the last one of a reading. An entry may have a hundred bytes or
// half a megabyte, so the pages grow while they come quickly, and shrink when one doesn't come in time.
func (c *Client) addLog(ctx context.Context, r *reading) error {
	for size := uint64(firstPage); ; {
		first, began := r.last.Entry+1, time.Now()
		page, err := try(ctx, c, func(ctx context.Context) (*clientv3.GetResponse, error) {
			// The range has an end, and no limit, because etcd walks a whole range even if it returns only the start.
			page, err := c.etcd.Get(ctx, c.keys.entry(first), clientv3.WithRange(c.keys.entry(first+size)), clientv3.WithRev(r.revision))
			if err != nil {
				size = 1
			}
			return page, err
		})
		if err != nil {
			return err
		}
		isQuick := time.Since(began) < c.patience()/10
		for _, entry := range page.Kvs {
			if err := c.addEntry(ctx, r, entry); err != nil {
				return err
			}
		}
		if uint64(len(page.Kvs)) < size {
			return c.checkLogEnds(ctx, r)
		}
		if isQuick {
			size = min(2*size, largestPage)
		}
	}
}

// checkLogEnds makes sure that a missing entry is not taken for the end of the log.
func (c *Client) checkLogEnds(ctx context.Context, r *reading) error {
	next := c.keys.entry(r.last.Entry + 1)
	rest, err := c.get(ctx, next, clientv3.WithRange(clientv3.GetPrefixRangeEnd(c.keys.log)), clientv3.WithRev(r.revision), clientv3.WithCountOnly())
	if err == nil && rest.Count > 0 {
		return c.missing(next)
	}
	return err
}

func (c *Client) missing(key string) error {
	return c.damaged(fmt.Errorf("the key %s is missing", key))
}

// addEntry takes in the next entry of the log. It skips one that it has had, since a write that was tried twice may land twice.
func (c *Client) addEntry(ctx context.Context, r *reading, entry *mvccpb.KeyValue) error {
	next := c.keys.entry(r.last.Entry + 1)
	if key := string(entry.Key); key < next {
		return nil
	} else if key > next {
		return c.missing(next)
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
			return c.missing(key)
		}
		blob = append(blob, part.Kvs[0].Value...)
	}
	if err := r.add(append(blob, lastPiece...)); err != nil {
		return c.damaged(fmt.Errorf("the key %s: %w", stored.Key, err))
	}
	r.last = h
	return nil
}
