package store_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.etcd.io/bbolt"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/engine"
	"github.com/berth-scheduler/berth/internal/store"
)

// handmade writes a file by the format's own terms, bucket by bucket.
func handmade(t *testing.T, buckets map[string]map[string]string) (dir string) {
	dir = t.TempDir()
	db, err := bbolt.Open(filepath.Join(dir, store.FileName), 0o600, nil)
	require.NoError(t, err)
	require.NoError(t, db.Update(func(tx *bbolt.Tx) error {
		for name, records := range buckets {
			b, err := tx.CreateBucket([]byte(name))
			require.NoError(t, err)
			for key, value := range records {
				require.NoError(t, b.Put([]byte(key), []byte(value)))
			}
		}
		return nil
	}))
	require.NoError(t, db.Close())
	return dir
}

// The texts here are format version 1, which every later Berth must read.
func TestVersion1OpensWhole(t *testing.T) {
	s, err := store.Open(handmade(t, map[string]map[string]string{
		"meta":       {"version": "1"},
		"seeds":      {"n": `"digest"`},
		"candidates": {"n": `{"id":"n","labels":{"zone":"a"},"capacity":{"cpu":9007199254740991.999},"used":{"cpu":0.5},"sets":{"s":["x"]},"cordoned":true}`},
		"reservations": {"r": `{"request":{"id":"r","profile":"p","count":2,"demand":{"cpu":1},"labels":{"a":"b"},"spec":{"k":["<"]},"only":[],"exclude":["m"],"ttl":"30s"},` +
			`"placements":[{"candidate":"n","count":2,"score":0.5,"allocations":{"gpu":{"choice":"big","demand":{"h100":1}}}}],"expires":"2030-01-02T03:04:05.000000006Z"}`},
	}))
	require.NoError(t, err)
	defer s.Close()
	want := store.Records{
		Seeds: map[string]*string{"n": new("digest")},
		Candidates: map[string]*berth.Candidate{"n": {
			ID: "n", Labels: map[string]string{"zone": "a"}, Capacity: berth.Resources{"cpu": berth.Milli(1000<<53 - 1)},
			Used: berth.Resources{"cpu": berth.Milli(500)}, Sets: map[string][]string{"s": {"x"}}, Cordoned: true,
		}},
		Reservations: map[string]*berth.Reservation{"r": {
			Request: berth.Request{
				ID: "r", Profile: "p", Count: 2, Demand: berth.Resources{"cpu": berth.Units(1)}, Labels: map[string]string{"a": "b"},
				Spec: map[string]json.RawMessage{"k": []byte(`["<"]`)}, Only: []string{}, Exclude: []string{"m"}, TTL: berth.Duration(30 * time.Second),
			},
			Placements: []berth.Placement{{Candidate: "n", Count: 2, Score: 0.5, Allocations: map[string]engine.Allocation{"gpu": {Choice: "big", Demand: berth.Resources{"h100": berth.Units(1)}}}}},
			Expires:    time.Date(2030, 1, 2, 3, 4, 5, 6, time.UTC),
		}},
	}
	for range 2 { // and what it writes reads the same
		got, err := s.Load()
		require.NoError(t, err)
		require.Equal(t, want, got)
		require.NoError(t, s.Write(got))
	}
}

func TestWhatCannotBeReadIsRefusedUntouched(t *testing.T) {
	many := map[string]string{}
	for i := range 2000 {
		many[fmt.Sprint(i)] = `{"id":"x"}`
	}
	damaged := func(damage func([]byte) []byte) string {
		dir := handmade(t, map[string]map[string]string{"meta": {"version": "1"}, "candidates": many})
		content, err := os.ReadFile(filepath.Join(dir, store.FileName))
		require.NoError(t, err)
		require.NoError(t, os.WriteFile(filepath.Join(dir, store.FileName), damage(content), 0o600))
		return dir
	}
	page := os.Getpagesize()
	for dir, want := range map[string]string{
		handmade(t, map[string]map[string]string{"meta": {"version": "2"}}):          `format version "2", and this Berth reads version 1`,
		handmade(t, map[string]map[string]string{"photos": {}}):                      "is not Berth's",
		damaged(func([]byte) []byte { return bytes.Repeat([]byte("text"), 4*page) }): "is damaged",
		damaged(func(b []byte) []byte { return b[:5*page] }):                         "is damaged",
		damaged(func(b []byte) []byte { clear(b[4*page : 7*page]); return b }):       "is damaged",
	} {
		before, err := os.ReadFile(filepath.Join(dir, store.FileName))
		require.NoError(t, err)
		_, err = store.Open(dir)
		assert.ErrorContains(t, err, want)
		after, err := os.ReadFile(filepath.Join(dir, store.FileName))
		require.NoError(t, err)
		assert.True(t, bytes.Equal(before, after))
	}
}
