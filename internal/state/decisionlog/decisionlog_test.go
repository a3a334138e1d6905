package decisionlog

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-scheduler/berth"
	"github.com/berth-scheduler/berth/internal/input/trace"
)

func readFile(t *testing.T, paths ...string) trace.Trace {
	var joined []byte
	for _, path := range paths {
		text, err := os.ReadFile(path)
		require.NoError(t, err)
		joined = append(joined, text...)
	}
	read, err := Read(bytes.NewReader(joined))
	require.NoError(t, err)
	return read
}

func TestAVersion1LogIsRead(t *testing.T) {
	const s = time.Second
	assert.Equal(t, trace.Trace{
		Start: time.Date(2026, time.December, 25, 10, 0, 0, 0, time.UTC),
		Log:   &trace.Log{Gaps: 2, Lost: 8, Placed: 1, Refused: 2, Endless: 1},
		Events: []trace.Event{
			{Put: []berth.Candidate{{ID: "a", Capacity: berth.Resources{"cpu": berth.Units(2)}, Metrics: map[string]float64{"load": 1}}}},
			{Put: []berth.Candidate{{ID: "b", Metrics: map[string]float64{}}}},
			{Job: &trace.Job{Request: berth.Request{ID: "old"}, Running: []berth.Placement{{Candidate: "a", Count: 1}}, Leaves: true, Stay: 9 * s, Until: 9 * s}},
			{At: s, Metrics: &trace.Metrics{Candidate: "a", Values: map[string]float64{"load": 2}}},
			{At: 2 * s, Job: &trace.Job{Request: berth.Request{ID: "x"}, Leaves: true, Stay: 2 * s, Until: 5 * s}},
			{At: 3 * s, Job: &trace.Job{Request: berth.Request{ID: "x"}, Leaves: true, Stay: 2 * s, Until: 5 * s}},
			{At: 6 * s, Job: &trace.Job{Request: berth.Request{ID: "x#6"}}},
			{At: 7 * s, Remove: "b"},
			{At: 9 * s, Remove: "a"},
		},
	}, readFile(t, "testdata/version1.jsonl"))
}

func TestABadLogIsRefusedByLine(t *testing.T) {
	const at = `"time":"2026-12-25T10:00:00Z"`
	const start, ready = `{"event":"start","version":1,` + at + "}\n", `{"event":"ready",` + at + "}\n"
	for text, want := range map[string]string{
		ready: `line 1: a decision log begins with the event "start"`,
		`{"event":"start","version":2,"new":true}`:                "line 1: the log has version 2",
		start + `{"event":"re` + "\n" + ready:                     "line 2: the JSON ends too early",
		start + "nonsense":                                        "line 2: invalid JSON",
		start + `{"event":"ready"}`:                               "line 2: time is missing",
		start + `{"event":"placed",` + at + `}`:                   "line 2: request is missing",
		start + `{"event":"other",` + at + `}`:                    `line 2: the event "other" is unknown`,
		start + `{"event":"candidate","candidate":{},` + at + `}`: "line 2: id is",
	} {
		_, err := Read(strings.NewReader(text))
		assert.ErrorContains(t, err, want)
	}
}

func recorded(t *testing.T, path string, maxSize int64) (*Recorder, *berth.Scheduler) {
	r := New(path, maxSize, hclog.NewNullLogger())
	s, err := berth.New(t.Context(), berth.Config{Profiles: map[string]berth.Profile{"default": {}}})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, s.Close()) })
	require.NoError(t, s.Put(berth.Candidate{ID: "n"}))
	return r, s
}

func visit(t *testing.T, s *berth.Scheduler, times int) {
	for i := range times {
		_, err := s.Schedule(t.Context(), berth.Request{ID: fmt.Sprint(i)})
		require.NoError(t, err)
		require.NoError(t, s.Release(fmt.Sprint(i)))
	}
}

func TestEachFileStaysUnderTheCapAndReplaysAlone(t *testing.T) {
	const maxSize = 20 << 10
	path := filepath.Join(t.TempDir(), "logs", "decisions")
	r, s := recorded(t, path, maxSize)
	require.NoError(t, r.Start(s))
	visit(t, s, 140)
	for i := range 10 { // still held when the first file is full
		_, err := s.Schedule(t.Context(), berth.Request{ID: fmt.Sprint("stays-", i)})
		require.NoError(t, err)
	}
	require.NoError(t, r.Close())
	for _, name := range []string{path, path + ".1"} {
		info, err := os.Stat(name)
		require.NoError(t, err)
		assert.LessOrEqual(t, info.Size(), int64(maxSize))
		assert.Equal(t, "n", readFile(t, name).Events[0].Put[0].ID)
	}
	assert.Equal(t, &trace.Log{Placed: 150}, readFile(t, path+".1", path).Log)
}

func TestAWriterThatFallsBehindHoldsUpNoDecisionAndLeavesAGap(t *testing.T) {
	path := filepath.Join(t.TempDir(), "decisions")
	r, s := recorded(t, path, 1<<30)
	// Nothing takes what is pending, as if the disk hung.
	require.NoError(t, r.follow(s, 4<<10))
	visit(t, s, 10)
	_, err := s.Schedule(t.Context(), berth.Request{ID: "unseen"})
	require.NoError(t, err)

	r.file.caughtUp = time.Time{}
	r.file.write(r.events.Take())
	require.NoError(t, r.Close())
	read := readFile(t, path)
	assert.Equal(t, &trace.Log{Gaps: 1, Lost: 17, Placed: 2}, read.Log)
	assert.EqualValues(t, 17, r.Lost())
	assert.NotEmpty(t, read.Events[len(read.Events)-1].Job.Running, "the state follows the gap")
}

func TestAFailedWriteIsAGapAndTheLogGoesOn(t *testing.T) {
	path := filepath.Join(t.TempDir(), "decisions")
	r, s := recorded(t, path, 1<<30)
	require.NoError(t, r.follow(s, maxPendingBytes))
	require.NoError(t, r.file.out.Close())
	visit(t, s, 3)
	r.file.write(r.events.Take())
	r.file.caughtUp = time.Time{}
	visit(t, s, 1)
	r.file.write(r.events.Take())
	require.NoError(t, r.Close())
	assert.Equal(t, &trace.Log{Gaps: 1, Lost: 6, Placed: 1}, readFile(t, path).Log)
}

func TestAnotherFileIsLeftAloneAndATinyCapOnlyLosesRecords(t *testing.T) {
	path := filepath.Join(t.TempDir(), "notes")
	require.NoError(t, os.WriteFile(path, []byte("precious"), 0o600))
	r, s := recorded(t, path, 1<<20)
	assert.ErrorContains(t, r.Start(s), "is not a decision log")
	text, _ := os.ReadFile(path)
	assert.Equal(t, "precious", string(text))

	r, s = recorded(t, path+".log", 100)
	require.NoError(t, r.Start(s))
	visit(t, s, 1)
	require.NoError(t, r.Close())
	assert.EqualValues(t, 2, r.Lost())
}
