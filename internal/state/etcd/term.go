package etcd

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/hashicorp/go-hclog"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/berth-scheduler/berth/internal/state/store"
)

// ErrDeposed is the error of a write by a replica that no longer leads. Unless
// the error is also a [store.ErrInDoubt], no attempt at that write has changed anything.
var ErrDeposed = errors.New("this replica no longer leads")

// A Term is the [store.Store] of a replica, for as long as it leads. Its first failed write
// ends it. The replica then doesn't know what etcd has, and must read the state again.
type Term struct {
	Victory
	logger hclog.Logger
	lasts  context.Context
	end    context.CancelCauseFunc

	writing sync.Mutex // held for a whole write, because entries must land in order
	at      position
	// trimming is set while a snapshot is being written.
	trimming bool
	trims    sync.WaitGroup
}

// Begin starts the term. It first brings a tail up to the last write of the leader before, which can write no more.
func (v Victory) Begin(ctx context.Context, tail *Tail, logger hclog.Logger) (*Term, error) {
	t := &Term{Victory: v, logger: logger}
	// A campaign also returns if the replica's own lease ran out while it waited.
	if err := t.ifLeading(ctx); err != nil {
		return nil, err
	}
	if err := tail.CatchUp(ctx); err != nil {
		return nil, err
	}
	t.at = *tail.at
	t.lasts, t.end = context.WithCancelCause(context.Background())
	return t, nil
}

// Lasts ends with the term. Its cause tells why.
func (t *Term) Lasts() context.Context { return t.lasts }

// ifLeading runs operations in one transaction, on the condition that the replica still leads. Every write goes through it.
func (t *Term) ifLeading(ctx context.Context, ops ...clientv3.Op) error {
	if len(ops) == 0 {
		// A member answers an empty transaction from its own data, which may be old. For a read, it asks the others.
		ops = append(ops, clientv3.OpGet(t.key, clientv3.WithCountOnly()))
	}
	leads := []clientv3.Cmp{clientv3.Compare(clientv3.CreateRevision(t.key), "=", t.created)}
	result, err := t.client.transact(ctx, leads, ops...)
	if err == nil && !result.Succeeded {
		return ErrDeposed
	}
	return err
}

// Write appends an entry to the log. Without records, it only confirms that the replica still leads.
func (t *Term) Write(records store.Records) (err error) {
	t.writing.Lock()
	defer t.writing.Unlock()
	if t.lasts.Err() != nil {
		return ErrDeposed
	}
	defer func() {
		if err != nil {
			t.end(err)
		}
	}()
	if records.Len() == 0 {
		return t.ifLeading(t.lasts)
	}
	entry, err := encodeContent(records)
	if err != nil {
		return err
	}
	pieces, size := entry.pieces()
	h := header{Entry: t.at.last.Entry + 1, Parts: len(pieces) - 1, Size: size, Logged: t.at.last.Logged + size}
	if err := t.putParts(t.client.keys.partsOfEntry(h.Entry), pieces[:h.Parts]); err != nil {
		return err
	}
	// Even a refusal leaves the write in doubt, because an earlier attempt at it may have landed.
	if err := t.ifLeading(t.lasts, clientv3.OpPut(t.client.keys.entry(h.Entry), h.with(pieces[h.Parts]))); err != nil {
		return fmt.Errorf("%w (%w)", store.ErrInDoubt, err)
	}
	t.at.last = h
	t.trimIfDue()
	return nil
}

// putParts may leave parts behind that no header counts. They do no harm, and the next snapshot deletes them.
func (t *Term) putParts(prefix string, parts [][]byte) error {
	for i, part := range parts {
		if err := t.ifLeading(t.lasts, clientv3.OpPut(partKey(prefix, i), string(part))); err != nil {
			return err
		}
	}
	return nil
}

// Load returns all records.
func (t *Term) Load() (store.Records, error) { return t.client.Load(t.lasts) }

// Backup writes the records as a berth.db.
func (t *Term) Backup(w io.Writer, format store.Format) error {
	records, err := t.Load()
	if err != nil {
		return err
	}
	return store.WriteBackup(w, records, format, "")
}

// Close ends the term's writes. The replica keeps the leader's place until it leaves.
func (t *Term) Close() error {
	t.writing.Lock() // so that no write starts a snapshot after the wait
	t.end(ErrDeposed)
	t.writing.Unlock()
	t.trims.Wait()
	return nil
}
