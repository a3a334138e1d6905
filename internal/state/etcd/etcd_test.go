//go:build etcd

package etcd_test

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"math/rand/v2"
	"path"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/internal/state/etcd"
	"github.com/berth-scheduler/berth/internal/state/store"
	"github.com/berth-scheduler/berth/internal/testkit/etcdtest"
	"github.com/berth-scheduler/berth/internal/testkit/storetest"
	"github.com/berth-scheduler/berth/queue"
)

func start(t *testing.T) *etcdtest.Cluster { return etcdtest.Start(t, etcdtest.Options{Members: 1}) }

func settings(address string) *berth.EtcdConfig {
	return &berth.EtcdConfig{Endpoints: []string{address}, Prefix: "/berth", Lease: 10 * time.Second}
}

func connect(t *testing.T, config *berth.EtcdConfig) *etcd.Client {
	client, err := etcd.Connect(t.Context(), config)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, client.Close()) })
	return client
}

func lead(t *testing.T, config *berth.EtcdConfig) store.Store {
	s, err := connect(t, config).TakeAlone(t.Context(), hclog.Default())
	require.NoError(t, err)
	return s
}

func load(t *testing.T, cluster *etcdtest.Cluster) store.Records {
	records, err := connect(t, settings(cluster.Members[0].Address)).Load(t.Context())
	require.NoError(t, err)
	return records
}

func candidate(id, label string) store.Records {
	records := store.NewRecords()
	records.Candidates[id] = &berth.Candidate{ID: id, Labels: map[string]string{"label": label}}
	return records
}

func keysUnder(t *testing.T, cluster *etcdtest.Cluster, prefix string) (keys []string) {
	found, err := cluster.Client.Get(t.Context(), prefix, clientv3.WithPrefix(), clientv3.WithKeysOnly())
	require.NoError(t, err)
	for _, stored := range found.Kvs {
		keys = append(keys, string(stored.Key))
	}
	return keys
}

func depose(t *testing.T, cluster *etcdtest.Cluster) {
	_, err := cluster.Client.Delete(t.Context(), "/berth/replicas/", clientv3.WithPrefix())
	require.NoError(t, err)
}

func TestEtcdIsAStore(t *testing.T) {
	cluster := start(t)
	storetest.Run(t, func(t *testing.T) func() store.Store {
		config := settings(cluster.Members[0].Address)
		config.Prefix = "/" + t.Name()
		return func() store.Store { return lead(t, config) }
	})
}

func TestALeaderThatLostItsPlaceWritesAndConfirmsNothing(t *testing.T) {
	cluster := start(t)
	config := settings(cluster.Members[0].Address)
	for _, records := range []store.Records{store.NewRecords(), candidate("late", ""), storetest.Bulk(0)} {
		old := lead(t, config)
		depose(t, cluster)
		successor, revision := lead(t, config), cluster.Revision()
		require.ErrorIs(t, old.Write(records), etcd.ErrDeposed)
		assert.Equal(t, revision, cluster.Revision())
		require.NoError(t, errors.Join(old.Close(), successor.Close()))
	}
}

func TestALargeWriteThatBreaksOffLeavesNothing(t *testing.T) {
	cluster := start(t)
	wire := etcdtest.NewWire(t, cluster.Members[0].Address)
	old := lead(t, settings(wire.Address))
	require.NoError(t, old.Write(candidate("before", "")))

	wire.CutAfter(1 << 20)
	failed := make(chan error)
	go func() { failed <- old.Write(storetest.Bulk(0)) }()
	require.Eventually(t, func() bool { return len(keysUnder(t, cluster, "/berth/parts/")) > 0 }, time.Minute, time.Millisecond)
	depose(t, cluster)
	wire.Mend()
	err := <-failed
	require.ErrorIs(t, err, etcd.ErrDeposed)
	require.NotErrorIs(t, err, store.ErrInDoubt)
	storetest.RequireSame(t, candidate("before", ""), load(t, cluster))

	// The next entry has the same number, and must not be mixed with the parts that were left.
	want := candidate("after", "")
	require.NoError(t, lead(t, settings(cluster.Members[0].Address)).Write(want))
	want.Add(candidate("before", ""))
	storetest.RequireSame(t, want, load(t, cluster))
}

func TestAWriteWithoutAnAnswerIsTriedAgainAndThenEndsTheTerm(t *testing.T) {
	cluster := start(t)
	wire := etcdtest.NewWire(t, cluster.Members[0].Address)
	s := lead(t, settings(wire.Address))
	follower := follow(t, cluster)

	wire.CutAnswers()
	written := make(chan error)
	go func() { written <- s.Write(candidate("a", "")) }()
	follower.await(candidate("a", ""))
	wire.Reset()
	wire.Mend()
	require.NoError(t, <-written)

	wire.CutAnswers()
	require.ErrorIs(t, s.Write(candidate("a", "in doubt")), store.ErrInDoubt)
	wire.Mend()
	require.ErrorIs(t, s.Write(candidate("b", "")), etcd.ErrDeposed)
	follower.await(candidate("a", "in doubt"))
	storetest.RequireSame(t, candidate("a", "in doubt"), load(t, cluster))
}

// A follower is a copy that a tail keeps up to date.
type follower struct {
	t    *testing.T
	tail *etcd.Tail
	stop func()

	mu       sync.Mutex
	records  store.Records
	replaced int
}

func (f *follower) Replace(all store.Records) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.records = all
	f.replaced++
	return nil
}

func (f *follower) Apply(changes store.Records) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.records.Add(changes)
	return nil
}

func follow(t *testing.T, cluster *etcdtest.Cluster) *follower {
	f := &follower{t: t}
	f.tail = connect(t, settings(cluster.Members[0].Address)).Tail(f)
	require.NoError(t, f.tail.CatchUp(t.Context()))
	f.resume()
	t.Cleanup(func() { f.stop() })
	return f
}

func (f *follower) resume() {
	ctx, cancel := context.WithCancel(f.t.Context())
	var following sync.WaitGroup
	following.Go(func() { assert.ErrorIs(f.t, f.tail.Follow(ctx), context.Canceled) })
	f.stop = func() {
		cancel()
		following.Wait()
	}
}

func (f *follower) await(want store.Records) {
	f.t.Helper()
	require.Eventually(f.t, func() bool {
		f.mu.Lock()
		defer f.mu.Unlock()
		return assert.ObjectsAreEqual(want.Candidates, f.records.Candidates)
	}, time.Minute, 5*time.Millisecond)
}

func TestAFollowerGoesOnAfterItsHistoryIsCompacted(t *testing.T) {
	cluster := start(t)
	s, f := lead(t, settings(cluster.Members[0].Address)), follow(t, cluster)
	write := func(seq uint64) store.Records {
		records := candidate("a", fmt.Sprint(seq))
		records.Events = []queue.Event{{Seq: seq, Kind: queue.EventWaiting}}
		require.NoError(t, s.Write(records))
		return records
	}
	f.await(write(1))

	f.stop()
	for seq := range uint64(300) { // more than one page
		write(2 + seq)
	}
	_, err := cluster.Client.Compact(t.Context(), cluster.Revision())
	require.NoError(t, err)
	f.resume()
	f.await(candidate("a", "301"))
	f.await(write(302))

	f.stop()
	assert.Equal(t, 1, f.replaced, "the log still had all that was missed")
	events := f.tail.Events()
	require.Len(t, events, 302)
	for i, e := range events {
		require.EqualValues(t, i+1, e.Seq)
	}
}

func TestSnapshotsKeepEtcdSmall(t *testing.T) {
	for _, keepHistory := range []bool{false, true} {
		cluster := start(t)
		config := settings(cluster.Members[0].Address)
		config.KeepHistory = keepHistory
		s, current, absent := lead(t, config), follow(t, cluster), follow(t, cluster)
		absent.stop()
		first := cluster.Revision()

		want := storetest.Bulk(0)
		require.NoError(t, s.Write(want))
		for snapshots, n := int64(0), 0; snapshots < 3; n++ {
			require.Less(t, n, 100, "snapshots are taken")
			if n%10 == 9 { // a new leader goes on counting where the last one stopped
				require.NoError(t, s.Close())
				s = lead(t, config)
			}
			records := candidate("busy", strings.Repeat(fmt.Sprint(n%10), 1<<20))
			require.NoError(t, s.Write(records))
			want.Add(records)
			require.Eventually(t, func() bool { return len(keysUnder(t, cluster, "/berth/log/")) < 16 }, time.Minute, time.Millisecond)
			found, err := cluster.Client.Get(t.Context(), "/berth/snapshot", clientv3.WithKeysOnly())
			require.NoError(t, err)
			if len(found.Kvs) > 0 {
				snapshots = found.Kvs[0].Version
			}
		}

		storetest.RequireSame(t, want, load(t, cluster))
		absent.resume()
		absent.await(want)
		current.await(want)
		blobs := map[string]bool{}
		for _, key := range keysUnder(t, cluster, "/berth/parts/") {
			blobs[path.Dir(key)] = true
		}
		assert.Len(t, blobs, 1, "only the last snapshot has parts")
		assert.Eventually(t, func() bool {
			_, err := cluster.Client.Get(t.Context(), "/berth/format", clientv3.WithRev(first))
			return errors.Is(err, rpctypes.ErrCompacted) != keepHistory
		}, time.Minute, time.Millisecond)
	}
}

func TestALogOfLargeEntriesIsReadOverASlowLink(t *testing.T) {
	cluster := start(t)
	s, want, source := lead(t, settings(cluster.Members[0].Address)), store.NewRecords(), rand.NewChaCha8([32]byte{})
	for i := range 16 {
		noise := make([]byte, 400<<10)
		_, _ = source.Read(noise)
		records := candidate(fmt.Sprint(i), hex.EncodeToString(noise))
		require.NoError(t, s.Write(records))
		want.Add(records)
	}
	wire := etcdtest.NewWire(t, cluster.Members[0].Address)
	wire.Slow(3 << 20) // too slow for all entries in one call
	got, err := connect(t, settings(wire.Address)).Load(t.Context())
	require.NoError(t, err)
	storetest.RequireSame(t, want, got)
}

func TestManySmallEntriesGetASnapshotTooAndAWideGapIsNoticed(t *testing.T) {
	cluster := start(t)
	config, text := settings(cluster.Members[0].Address), compressed(t, "candidates\t\"a\"\t"+`{"id":"a","labels":{"label":""}}`)
	require.NoError(t, lead(t, config).Close())
	put := func(n int) clientv3.Op {
		return clientv3.OpPut(fmt.Sprintf("/berth/log/%020d", n), fmt.Sprintf(`{"entry":%d,"size":50,"logged":%d}`, n, 50*n)+"\n"+text)
	}
	for n := 1; n <= 16_000; n += 100 {
		var ops []clientv3.Op
		for i := range 100 {
			ops = append(ops, put(n+i))
		}
		_, err := cluster.Client.Txn(t.Context()).Then(ops...).Commit()
		require.NoError(t, err)
	}
	require.NoError(t, lead(t, config).Write(candidate("a", "last")))
	require.Eventually(t, func() bool { return len(keysUnder(t, cluster, "/berth/log/")) == 0 }, time.Minute, 50*time.Millisecond)
	storetest.RequireSame(t, candidate("a", "last"), load(t, cluster))

	_, err := cluster.Client.Do(t.Context(), put(20_000))
	require.NoError(t, err)
	_, err = connect(t, config).Load(t.Context())
	require.ErrorContains(t, err, "16002 is missing")
}

func compressed(t *testing.T, lines ...string) string {
	var value bytes.Buffer
	w := gzip.NewWriter(&value)
	fmt.Fprintln(w, strings.Join(lines, "\n"))
	require.NoError(t, w.Close())
	return value.String()
}

// The keys are written out here as docs/state.md gives them, because users have stored them so.
func TestFormat1Opens(t *testing.T) {
	cluster := start(t)
	snapshot := compressed(t, "candidates\t\"a\"\t"+`{"id":"a","labels":{"label":"old"}}`, "candidates\t\"b\"\t"+`{"id":"b"}`)
	entry := compressed(t, "candidates\t\"b\"\t", "candidates\t\"c\\tc\"\t"+`{"id":"c\tc","labels":{"label":"new"}}`, "event\t\"\"\t"+`{"seq":3,"event":"reloaded"}`)
	for key, value := range map[string]string{
		"format":   "berth 1",
		"snapshot": `{"entry":6,"parts":1,"size":1,"logged":1}` + "\n" + snapshot[10:],
		"parts/00000000000000000006/snapshot/000000": snapshot[:10],
		"log/00000000000000000007":                   `{"entry":7,"parts":1,"size":1,"logged":2}` + "\n" + entry[10:],
		"parts/00000000000000000007/entry/000000":    entry[:10],
	} {
		_, err := cluster.Client.Put(t.Context(), "/berth/"+key, value)
		require.NoError(t, err)
	}
	want, f := candidate("a", "old"), follow(t, cluster)
	want.Add(candidate("c\tc", "new"))
	f.stop()
	storetest.RequireSame(t, want, f.records)
	assert.Equal(t, []queue.Event{{Seq: 3, Kind: queue.EventReloaded}}, f.tail.Events())
}

func TestDamagedAndNewerDataAreRefused(t *testing.T) {
	cluster := start(t)
	entry := func(line string) string { return `{"entry":2}` + "\n" + compressed(t, line) }
	const first, second = "log/00000000000000000001", "log/00000000000000000002"
	for i, c := range []struct{ key, value, want string }{
		{"format", "berth 2", `comes from a newer Berth (it has format version "2"`},
		{"format", "other", "holds foreign data"},
		{"format", "", "holds foreign data"},
		{second, entry("budgets\t\"a\"\t{}"), `comes from a newer Berth (it holds records of the unknown kind "budgets")`},
		{second, entry("candidates\t\"a\"\t" + `{"id": "a", "price": 1}`), `comes from a newer Berth (the record "a" in "candidates" cannot be read: json: unknown field "price")`},
		{second, "garbage", "is damaged"},
		{second, entry("no tabs"), "is damaged"},
		{first, "", first + " is missing"},
		{first, entry("seeds\t\"a\"\t"), "is damaged"},
		{"snapshot", "garbage", "is damaged"},
		{"parts/00000000000000000001/entry/000001", "", "000001 is missing"},
		{"parts/00000000000000000001/entry/000001", "short", "is damaged"},
	} {
		config := settings(cluster.Members[0].Address)
		config.Prefix = fmt.Sprint("/", i)
		s := lead(t, config)
		require.NoError(t, errors.Join(s.Write(storetest.Bulk(0)), s.Write(candidate("a", "")), s.Close()))
		op := clientv3.OpPut(config.Prefix+"/"+c.key, c.value)
		if c.value == "" {
			op = clientv3.OpDelete(config.Prefix + "/" + c.key)
		}
		_, err := cluster.Client.Do(t.Context(), op)
		require.NoError(t, err)

		client, err := etcd.Connect(t.Context(), config)
		if err == nil {
			_, err = client.Load(t.Context())
			require.NoError(t, client.Close())
		}
		assert.ErrorContains(t, err, c.want, c.key)
	}
}
