package store_test

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.etcd.io/bbolt"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/engine"
	"github.com/berth-scheduler/berth/internal/state/store"
	"github.com/berth-scheduler/berth/internal/testkit/plugintest"
	"github.com/berth-scheduler/berth/queue"
)

func open(dir string) (store.Store, error) { return store.Open(dir, hclog.NewNullLogger()) }

// reopen returns all that the store in a folder holds, and the warnings of its opening.
func reopen(dir string) (all store.Records, warnings string, err error) {
	var log strings.Builder
	s, err := store.Open(dir, hclog.New(&hclog.LoggerOptions{Output: &log, Level: hclog.Warn}))
	if err != nil {
		return all, log.String(), err
	}
	all, err = s.Load()
	return all, log.String(), errors.Join(err, s.Close())
}

func readFile(t *testing.T, dir, name string) []byte {
	content, err := os.ReadFile(filepath.Join(dir, name))
	require.NoError(t, err)
	return content
}

func folderWith(t *testing.T, files map[string][]byte) string {
	dir := t.TempDir()
	for name, content := range files {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), content, 0o600))
	}
	return dir
}

func backup(t *testing.T, s store.Store, format store.Format) []byte {
	var file bytes.Buffer
	require.NoError(t, s.Backup(&file, format))
	return file.Bytes()
}

// handmade writes a bbolt file with exactly these buckets and values, without using the
// store's code.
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
	s, err := open(handmade(t, map[string]map[string]string{
		"meta":       {"version": "1"},
		"seeds":      {"n": `"digest"`},
		"candidates": {"n": `{"id":"n","labels":{"zone":"a"},"capacity":{"cpu":9007199254740991.999},"used":{"cpu":0.5},"sets":{"s":["x"]},"cordoned":true}`},
		"reservations": {"r": `{"request":{"id":"r","profile":"p","count":2,"demand":{"cpu":1},"labels":{"a":"b"},"spec":{"k":["<"]},"only":[],"exclude":["m"],"ttl":"30s"},` +
			`"placements":[{"candidate":"n","count":2,"score":0.5,"allocations":{"gpu":{"choice":"big","demand":{"h100":1}}}}],"expires":"2030-01-02T03:04:05.000000006Z"}`},
	}))
	require.NoError(t, err)
	defer s.Close()
	want := store.Records{
		Seeds: map[string]*string{"n": new("digest")}, Requests: map[string]*queue.Record{}, Counters: map[string]*uint64{},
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
		many[fmt.Sprint(i)] = fmt.Sprintf(`{"id":"%d"}`, i)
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
		handmade(t, map[string]map[string]string{"meta": {"version": "3"}}):          `format version "3", and this Berth reads versions up to 2`,
		handmade(t, map[string]map[string]string{"photos": {}}):                      "is not Berth's",
		damaged(func([]byte) []byte { return bytes.Repeat([]byte("text"), 4*page) }): "is damaged",
		damaged(func([]byte) []byte { return nil }):                                  "the file is empty",
		damaged(func(b []byte) []byte { return b[:5*page] }):                         "is damaged",
		damaged(func(b []byte) []byte { clear(b[4*page : 7*page]); return b }):       "is damaged",
	} {
		before, err := os.ReadFile(filepath.Join(dir, store.FileName))
		require.NoError(t, err)
		_, err = open(dir)
		assert.ErrorContains(t, err, want)
		after, err := os.ReadFile(filepath.Join(dir, store.FileName))
		require.NoError(t, err)
		assert.True(t, bytes.Equal(before, after))
	}
}

func TestAnUpgradeThatIsCutOffAnywhereLosesNothing(t *testing.T) {
	h := writeHistory(t, plugintest.Seed(t), 10)
	old := backup(t, h.store, store.Format1)
	upgraded := folderWith(t, map[string][]byte{"berth.db": old})
	_, _, err := reopen(upgraded)
	require.NoError(t, err)
	assert.Equal(t, old, readFile(t, upgraded, "berth.db.v1"))

	// Until the last rename, an upgrade writes only other files.
	fresh := readFile(t, upgraded, "berth.db")
	for name, left := range map[string]map[string][]byte{
		"while it keeps the old file":    {"berth.db.v1.new": old[:len(old)/2]},
		"before the new file is begun":   {"berth.db.v1": old},
		"while it writes the new file":   {"berth.db.v1": old, "berth.db.new": fresh[:len(fresh)/2]},
		"before the new file is renamed": {"berth.db.v1": old, "berth.db.new": fresh},
	} {
		left["berth.db"] = old
		dir := folderWith(t, left)
		got, warnings, err := reopen(dir)
		require.NoError(t, err, name)
		assert.Empty(t, warnings, name)
		assert.Equal(t, h.now, got, name)
		assert.Equal(t, old, readFile(t, dir, "berth.db.v1"), name)
		assert.NoFileExists(t, filepath.Join(dir, "berth.db.new"), name)
	}
}

func TestAnUpgradeWithoutRoomLeavesTheOldFile(t *testing.T) {
	old := backup(t, writeHistory(t, 1, 3).store, store.Format1)
	dir := folderWith(t, map[string][]byte{"berth.db": old})
	require.NoError(t, os.MkdirAll(filepath.Join(dir, "berth.db.new", "in the way"), 0o700))
	_, _, err := reopen(dir)
	require.ErrorContains(t, err, "upgrading it from format 1")
	assert.Equal(t, old, readFile(t, dir, "berth.db"))
}

func TestWhatAFirstStartOnAFullDiskLeftIsNoObstacle(t *testing.T) {
	dir := t.TempDir()
	db, err := bbolt.Open(filepath.Join(dir, store.FileName), 0o600, nil)
	require.NoError(t, err)
	require.NoError(t, db.Close())
	require.NoError(t, os.Truncate(filepath.Join(dir, store.FileName), int64(2*os.Getpagesize())))
	got, warnings, err := reopen(dir)
	require.NoError(t, err)
	assert.Equal(t, store.NewRecords(), got)
	assert.Contains(t, warnings, "never written to")
}

func TestRecordsOfALaterReleaseAreRefusedAndNotDropped(t *testing.T) {
	for want, record := range map[string][2]string{`unknown kind "waiting"`: {"waiting", `{}`}, `unknown field "rank"`: {"candidates", `{"id":"x","rank":1}`}} {
		kind, data := record[0], record[1]
		sum := crc32.Checksum([]byte(kind+"\x00x\x00"+data), crc32.MakeTable(crc32.Castagnoli))
		_, _, err := reopen(handmade(t, map[string]map[string]string{
			"meta": {"version": "2", "sum": string(binary.BigEndian.AppendUint64(nil, uint64(sum)))},
			kind:   {"x": string(binary.BigEndian.AppendUint32(nil, sum)) + data},
		}))
		assert.ErrorContains(t, err, want)
		assert.ErrorContains(t, err, "run the newer Berth")
	}
}

func TestASecondDaemonIsKeptOut(t *testing.T) {
	_, _, err := reopen(writeHistory(t, 1, 1).dir)
	assert.ErrorContains(t, err, "in use by another daemon")
}

func TestALinkToAFileThatIsMissingStaysALink(t *testing.T) {
	dir, disk := t.TempDir(), filepath.Join(t.TempDir(), "disk")
	link := filepath.Join(dir, store.FileName)
	require.NoError(t, os.Symlink(filepath.Join(disk, "state.db"), link))
	_, _, err := reopen(dir)
	require.ErrorContains(t, err, "whose folder is missing")

	require.NoError(t, os.Mkdir(disk, 0o700))
	_, _, err = reopen(dir)
	require.NoError(t, err)
	assert.FileExists(t, filepath.Join(disk, "state.db"))
	_, err = os.Readlink(link)
	assert.NoError(t, err)
}
