package etcd

import (
	"context"
	"errors"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
)

const (
	// minLogSize is how long the log gets, uncompressed, before a snapshot replaces it. With a larger
	// snapshot, the log gets as long as that. So snapshots never cost more than the writes between them.
	minLogSize = 16 << 20
	// entryCost is added to the size of each entry, because many small ones take longer to read than their bytes suggest.
	entryCost = 1 << 10
)

// trimIfDue starts a snapshot in the background. The caller holds writing.
func (t *Term) trimIfDue() {
	last, snapshot := t.at.last, t.at.snapshot
	if t.trimming || last.Logged-snapshot.Logged+int64(last.Entry-snapshot.Entry)*entryCost < max(minLogSize, snapshot.Size) {
		return
	}
	t.trimming = true
	t.trims.Go(func() {
		snapshot, err := t.trim()
		if err != nil && t.lasts.Err() == nil {
			t.logger.Warn("etcd's data could not be trimmed, and grows until that succeeds", "error", err)
		}
		t.writing.Lock()
		defer t.writing.Unlock()
		if err != nil { // so that the next try waits for as many writes again
			snapshot = header{Entry: t.at.last.Entry, Size: t.at.snapshot.Size, Logged: t.at.last.Logged}
		}
		t.at.snapshot, t.trimming = snapshot, false
	})
}

// trim replaces the log with a snapshot, and compacts etcd's history. It reads the state from etcd, so it holds up no decision.
func (t *Term) trim() (header, error) {
	keys := t.client.keys
	state, err := t.client.read(t.lasts, nil)
	if err != nil {
		return header{}, err
	}
	state.events = nil
	pieces, size := state.pieces()
	h := header{Entry: state.last.Entry, Parts: len(pieces) - 1, Size: size, Logged: state.last.Logged}
	if err := t.putParts(keys.partsOfSnapshot(h.Entry), pieces[:h.Parts]); err != nil {
		return h, err
	}
	// An attempt that lands late must not put an older snapshot in the place of a newer one.
	isNext := clientv3.Compare(clientv3.ModRevision(keys.snapshot), "=", state.snapshotRevision)
	err = t.ifLeading(t.lasts, clientv3.OpTxn([]clientv3.Cmp{isNext}, []clientv3.Op{
		clientv3.OpPut(keys.snapshot, h.with(pieces[h.Parts])),
		clientv3.OpDelete(keys.log, clientv3.WithRange(keys.entry(h.Entry+1))),
		clientv3.OpDelete(keys.parts, clientv3.WithRange(keys.partsOfSnapshot(h.Entry))),
	}, nil))
	if err == nil && !t.client.config.KeepHistory && state.snapshotRevision > 0 {
		// The history since the snapshot before stays, for the readers and watches that are under way.
		t.compact(state.snapshotRevision)
	}
	return h, err
}

func (t *Term) compact(revision int64) {
	_, err := try(t.lasts, t.client, func(ctx context.Context) (*clientv3.CompactResponse, error) {
		return t.client.etcd.Compact(ctx, revision)
	})
	if errors.Is(err, rpctypes.ErrPermissionDenied) {
		t.logger.Warn("etcd lets only root compact its history, so it will fill up; start it with --auto-compaction-retention, and set keep_history = true")
	} else if err != nil && !errors.Is(err, rpctypes.ErrCompacted) && t.lasts.Err() == nil { // someone else may have compacted
		t.logger.Warn("etcd's history could not be compacted; the next snapshot tries again", "error", err)
	}
}
