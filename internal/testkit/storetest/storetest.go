// Package storetest has the tests that every store must pass.
package storetest

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/engine"
	"github.com/berth-scheduler/berth/internal/state/store"
	"github.com/berth-scheduler/berth/internal/testkit/plugintest"
	"github.com/berth-scheduler/berth/queue"
)

// Run tests a kind of store. Each call of prepare makes an empty one, and returns a function that opens it.
func Run(t *testing.T, prepare func(*testing.T) (open func() store.Store)) {
	for name, test := range map[string]func(*testing.T, *subject){
		"every kind of record comes back as it was written": everyKind,
		"random writes and restarts match a map":            randomWrites,
		"a large change is all or nothing to a reader":      largeChanges,
		"a write that fails changes nothing":                failedWrite,
		"a backup has the same records":                     backup,
		"only an empty store takes an import":               importing,
	} {
		t.Run(name, func(t *testing.T) {
			s := &subject{t: t, open: prepare(t), want: store.NewRecords()}
			s.Store = s.open()
			defer func() { require.NoError(t, s.Close()) }()
			s.check()
			test(t, s)
			s.check()
			s.reopen()
			s.check()
		})
	}
}

// A subject is a store, with the records that it should have.
type subject struct {
	store.Store
	t    *testing.T
	open func() store.Store
	want store.Records
}

func (s *subject) reopen() {
	require.NoError(s.t, s.Close())
	s.Store = s.open()
}

func (s *subject) write(records store.Records) {
	require.NoError(s.t, s.Write(records))
	s.want.Add(records)
}

func (s *subject) check() {
	s.t.Helper()
	stored, err := s.Load()
	require.NoError(s.t, err)
	RequireSame(s.t, s.want, stored)
}

// RequireSame compares records. It skips those of want that are deleted, and prints only the first that differs.
func RequireSame(t testing.TB, want, got store.Records) {
	t.Helper()
	wanted, err := want.Encode()
	require.NoError(t, err)
	maps.DeleteFunc(wanted, func(_ store.Key, data []byte) bool { return data == nil })
	found, err := got.Encode()
	require.NoError(t, err)
	for key, data := range wanted {
		require.True(t, bytes.Equal(data, found[key]), "%q: want %.200s, got %.200s", key, data, found[key])
	}
	require.Len(t, slices.Collect(maps.Keys(found)), len(wanted))
}

// Sample has records of every kind, under ids that a careless format would mix up.
func Sample() store.Records {
	r, at := store.NewRecords(), time.Date(2026, 1, 5, 10, 0, 0, 1, time.UTC)
	for i, id := range []string{"a", "a/", "a/b", "../a", "tab\there", "line\nbreak", `"quoted"\`, "ünï 日本", "<&>\u2028"} {
		request := berth.Request{ID: id, Demand: berth.Resources{"cpu": berth.Units(1)}, Spec: map[string]json.RawMessage{"any": json.RawMessage("{\"html\":\"<&>\"}")}}
		r.Candidates[id] = &berth.Candidate{ID: id, Labels: map[string]string{id: id}, Capacity: berth.Resources{"cpu": berth.Units(8)}, Cordoned: true, TTL: berth.Duration(time.Minute)}
		r.Reservations[id] = &berth.Reservation{Request: request, Placements: []berth.Placement{{Candidate: id, Count: 1, Score: 1.0 / 3}}, Expires: at}
		r.Requests[id] = &queue.Record{ID: id, State: queue.StatePreempted, Request: &request, Turn: uint64(i + 1), Arrived: at, Since: at, By: "other", Deadline: at}
		r.Seeds[id] = new("digest")
	}
	r.Counters[store.LastEvent] = new(uint64(math.MaxUint64 - 1))
	return r
}

func everyKind(_ *testing.T, s *subject) {
	s.write(store.NewRecords())
	s.write(Sample())
}

func randomWrites(t *testing.T, s *subject) {
	random := rand.New(rand.NewPCG(plugintest.Seed(t), 0))
	for round := range 100 {
		records := store.NewRecords()
		for range random.IntN(8) {
			id := fmt.Sprint(random.IntN(10))
			records.Candidates[id], records.Seeds[id] = nil, nil
			if random.IntN(3) > 0 {
				records.Candidates[id], records.Seeds[id] = &berth.Candidate{ID: id, Labels: map[string]string{"round": fmt.Sprint(round)}}, new("")
			}
		}
		s.write(records)
		if random.IntN(20) == 0 {
			s.reopen()
		}
		s.check()
	}
}

// Bulk has 1,000 candidates and a gang of 10,000, which all bear a mark. Each of the two takes over 1.5 MiB, even when it is compressed.
func Bulk(mark int) store.Records {
	r, source := store.NewRecords(), rand.NewChaCha8([32]byte{byte(mark)})
	noise := func(size int) string {
		data := make([]byte, size)
		_, _ = source.Read(data)
		return hex.EncodeToString(data)
	}
	for i := range 1000 {
		id := fmt.Sprint("node-", i)
		r.Candidates[id] = &berth.Candidate{ID: id, Labels: map[string]string{"mark": fmt.Sprint(mark), "noise": noise(1600)}}
	}
	gang := &berth.Reservation{Request: berth.Request{ID: "gang", Count: 10_000, Labels: map[string]string{"mark": fmt.Sprint(mark)}}}
	for i := range gang.Request.Count {
		allocations := map[string]engine.Allocation{"device": {Choice: noise(160)}}
		gang.Placements = append(gang.Placements, berth.Placement{Candidate: fmt.Sprint("node-", i%1000), Count: 1, Allocations: allocations})
	}
	r.Reservations["gang"] = gang
	return r
}

func largeChanges(t *testing.T, s *subject) {
	s.write(Bulk(0))
	var reading sync.WaitGroup
	written := make(chan struct{})
	reading.Go(func() {
		for {
			stored, err := s.Load()
			if !assert.NoError(t, err) || !assert.Len(t, stored.Candidates, 1000) {
				return
			}
			marks := map[string]bool{stored.Reservations["gang"].Request.Labels["mark"]: true}
			for _, c := range stored.Candidates {
				marks[c.Labels["mark"]] = true
			}
			assert.Len(t, marks, 1)
			select {
			case <-written:
				return
			default:
			}
		}
	})
	defer reading.Wait()
	defer close(written)
	for mark := 1; mark <= 4; mark++ {
		s.write(Bulk(mark))
	}
}

func failedWrite(t *testing.T, s *subject) {
	s.write(Sample())
	records := store.NewRecords()
	records.Candidates["a"], records.Candidates["new"] = nil, &berth.Candidate{ID: "new"}
	records.Reservations["no JSON"] = &berth.Reservation{Placements: []berth.Placement{{Score: math.NaN()}}}
	err := s.Write(records)
	require.Error(t, err)
	require.NotErrorIs(t, err, store.ErrInDoubt)
	s.reopen()
}

func backup(t *testing.T, s *subject) {
	s.write(Sample())
	firstRelease := Sample()
	clear(firstRelease.Requests)
	clear(firstRelease.Counters)
	for format, want := range map[store.Format]store.Records{store.Format1: firstRelease, store.Format2: Sample()} {
		var copied bytes.Buffer
		require.NoError(t, s.Backup(&copied, format))
		path := filepath.Join(t.TempDir(), "backup")
		require.NoError(t, os.WriteFile(path, copied.Bytes(), 0o400))
		found, err := store.ReadFile(path)
		require.NoError(t, err)
		RequireSame(t, want, found)
	}
}

func importing(t *testing.T, s *subject) {
	// A daemon that has had no work leaves only this behind.
	used := store.NewRecords()
	used.Seeds["removed"], used.Counters[store.LastEvent] = new("digest"), new(uint64(math.MaxUint64))
	require.NoError(t, s.Write(used))

	require.NoError(t, store.Import(s, Sample()))
	s.want = Sample()
	s.want.Counters = used.Counters // no number of an event is used twice
	s.check()
	require.ErrorIs(t, store.Import(s, Bulk(0)), store.ErrNotEmpty)
}
