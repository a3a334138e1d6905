package store_test

import (
	"bytes"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/internal/state/store"
	"github.com/berth-scheduler/berth/internal/testkit/plugintest"
)

var copies = flag.Int("copies", 150, "how many damaged copies of each format to open")

// A history is a store that has had random commits, together with the records that it should
// hold.
type history struct {
	dir         string
	store       store.Store
	now, before store.Records // after the last commit, and before it
}

func writeHistory(t *testing.T, seed uint64, commits int) *history {
	h, random := &history{dir: t.TempDir(), now: store.NewRecords()}, rand.New(rand.NewPCG(seed, 0))
	var err error
	h.store, err = open(h.dir)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, h.store.Close()) })
	for range commits {
		h.commit(t, random)
	}
	return h
}

// commit writes and deletes records of many sizes, so that pages split, merge and overflow.
func (h *history) commit(t *testing.T, random *rand.Rand) {
	change, deleting := store.NewRecords(), random.Float64()
	for range 1 + random.IntN(150) {
		id := fmt.Sprint("r", random.IntN(400))
		labels := map[string]string{"note": strings.Repeat("x", 1<<random.IntN(8)*[]int{1, 1, 1, 40}[random.IntN(4)])}
		switch {
		case random.Float64() < deleting:
			change.Reservations[id], change.Candidates[id] = nil, nil
		case random.IntN(10) == 0:
			change.Candidates[id] = &berth.Candidate{ID: id, Labels: labels}
		default:
			change.Reservations[id] = &berth.Reservation{Request: berth.Request{ID: id, Labels: labels}, Placements: []berth.Placement{{Candidate: "n", Count: 1}}}
		}
	}
	change.Seeds["last"] = new(fmt.Sprint(random.Uint64()))
	require.NoError(t, h.store.Write(change))
	h.before, h.now = h.now, store.NewRecords()
	h.now.Add(h.before)
	h.now.Add(change)
	maps.DeleteFunc(h.now.Candidates, func(_ string, c *berth.Candidate) bool { return c == nil })
	maps.DeleteFunc(h.now.Reservations, func(_ string, r *berth.Reservation) bool { return r == nil })
}

func TestASoundFileIsNeverTakenForDamaged(t *testing.T) {
	for seed := range plugintest.Seeds(t, 2) {
		h, random := writeHistory(t, seed, 0), rand.New(rand.NewPCG(seed, 1))
		for range 40 {
			h.commit(t, random)
			got, warnings, err := reopen(folderWith(t, map[string][]byte{store.FileName: readFile(t, h.dir, store.FileName)}))
			require.NoError(t, err)
			require.Empty(t, warnings)
			require.Equal(t, h.now, got)
		}
	}
}

// damage returns a copy with a flipped bit, zeroed or misplaced pages, or its end cut off.
func damage(file []byte, random *rand.Rand) (damaged []byte, how string) {
	size := os.Getpagesize()
	damaged = slices.Clone(file)
	pages := (len(bytes.TrimRight(file, "\x00")) + size - 1) / size // bbolt grows a file ahead of its use
	page := random.IntN([]int{2, pages, pages, pages, pages, pages}[random.IntN(6)])
	switch random.IntN(6) {
	case 0:
		clear(damaged[page*size : min(page+1+random.IntN(3), pages)*size])
		return damaged, fmt.Sprint("pages zeroed from ", page)
	case 1:
		end := page*size + random.IntN(2)*random.IntN(size)
		return damaged[:end], fmt.Sprint("cut at ", end)
	case 2:
		from := 2 + random.IntN(pages-2)
		copy(damaged[page*size:], file[from*size:][:size])
		return damaged, fmt.Sprintf("page %d written over page %d", from, page)
	}
	at := page*size + random.IntN([]int{size, 128}[random.IntN(2)]) // a page's structure is at its start
	damaged[at] ^= 1 << random.IntN(8)
	return damaged, fmt.Sprint("a bit flipped at ", at)
}

func TestADamagedFileOpensWholeOrWarnsOrIsRefused(t *testing.T) {
	h := writeHistory(t, plugintest.Seed(t), 12)
	for format, file := range map[store.Format][]byte{store.Format1: backup(t, h.store, store.Format1), store.Format2: readFile(t, h.dir, store.FileName)} {
		outcomes := map[string]int{}
		for seed := range plugintest.Seeds(t, *copies) {
			damaged, how := damage(file, rand.New(rand.NewPCG(seed, 2)))
			dir := folderWith(t, map[string][]byte{store.FileName: damaged})
			switch got, warnings, err := reopen(dir); {
			case err != nil:
				outcomes["refused"]++
				require.Regexp(t, "restore (it from )?a backup", err.Error(), how)
				require.True(t, bytes.Equal(damaged, readFile(t, dir, store.FileName)), how)
			case warnings != "":
				outcomes["warned"]++
				require.Contains(t, warnings, "the last commit may be gone", how)
				require.True(t, reflect.DeepEqual(got, h.now) || reflect.DeepEqual(got, h.before), how)
			case format == store.Format1 && !reflect.DeepEqual(got, h.now):
				outcomes["changed, which takes checksums to notice"]++
			default:
				outcomes["whole"]++
				require.Equal(t, h.now, got, how)
			}
			require.NoError(t, os.RemoveAll(dir))
		}
		t.Logf("format %s: %v", format, outcomes)
		assert.Positive(t, outcomes["refused"])
		assert.Positive(t, outcomes["warned"])
	}
}

func TestABackupRefusesToCopyDamage(t *testing.T) {
	h := writeHistory(t, 1, 1)
	file, err := os.OpenFile(h.dir+"/"+store.FileName, os.O_WRONLY, 0)
	require.NoError(t, err)
	defer file.Close()
	_, err = file.WriteAt([]byte("?"), int64(bytes.Index(readFile(t, h.dir, store.FileName), []byte(*h.now.Seeds["last"]))))
	require.NoError(t, err)
	assert.ErrorContains(t, h.store.Backup(new(bytes.Buffer), store.Format2), "does not match its checksum")
}
