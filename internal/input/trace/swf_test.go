package trace_test

import (
	"bytes"
	"compress/gzip"
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/berth-scheduler/berth/internal/input"
	"github.com/berth-scheduler/berth/internal/input/trace"
)

// swfLog is made up. Jobs 5 to 8 each break one rule.
const swfLog = `; Computer: made up
; MaxNodes: 4
; MaxProcs: 16
;
 1   0 5  100  4   -1 -1  8 7200 -1 1  3  2 -1 -1 -1 -1 -1
10  60 0   30  1   -1 -1  1   60 -1 1  3 -1 -1 -1 -1 -1 -1
 2  60 0 95.7 16 12.5 -1 -1  600 -1 1 -1 -1 -1 -1 -1 -1 -1
 4  30 0  500  2   -1 -1  2   90 -1 0  1  1 -1 -1 -1 -1 -1
 5  70 0   10 -1   -1 -1 -1   60 -1 5  1  1 -1 -1 -1 -1 -1
 6  80 0   10 17   -1 -1 17   60 -1 1  1  1 -1 -1 -1 -1 -1
 7  90 0    0  1   -1 -1  1   60 -1 5  1  1 -1 -1 -1 -1 -1
 8 100 0   10  1   -1 -1  1   -1 -1 1  1  1 -1 -1 -1 -1 -1
`

const swfRequests = `{"id":"1","labels":{"group":"2","user":"3"},"demand":{"cpu":8},"estimate":"2h0m0s","at":0,"duration":100}
{"id":"4","labels":{"group":"1","user":"1"},"demand":{"cpu":2},"estimate":"1m30s","at":30,"duration":90}
{"id":"2","demand":{"cpu":16},"estimate":"10m0s","at":60,"duration":95}
{"id":"10","labels":{"user":"3"},"demand":{"cpu":1},"estimate":"1m0s","at":60,"duration":30}
`

// swfJob returns a line for a job of one processor.
func swfJob(number, submit, run, estimate string) string {
	return strings.Join([]string{number, submit, "0", run, "1 -1 -1 1", estimate, "-1 1 -1 -1 -1 -1 -1 -1 -1\n"}, " ")
}

func TestAnSWFLogsJobsBecomeRequests(t *testing.T) {
	got, notes, err := trace.SWF(strings.NewReader(swfLog), trace.Requests)
	require.NoError(t, err)
	assert.Equal(t, strings.Fields(swfRequests), strings.Fields(string(got)))
	assert.Equal(t, []string{
		"left out 4 of 8 jobs: 1 without a size, 1 larger than the machine's 16 processors, 1 without a run time, 1 without an estimate",
		"cut the run time to the estimate for 1 of 4 requests",
	}, notes)
}

func TestAnSWFLogsMachineBecomesOneCandidate(t *testing.T) {
	for header, fromNodes := range map[string]bool{
		"; MaxProcs: 16\n; MaxNodes: many\n": false,
		";maxprocs:16 (12 4)\n":              false,
		"; MaxNodes: 16\n":                   true,
		"; MaxProcs: -1\n; MaxNodes: 16\n":   true,
	} {
		got, notes, err := trace.SWF(strings.NewReader(header+swfJob("1", "0", "5", "9")), trace.Candidates)
		require.NoError(t, err, header)
		assert.JSONEq(t, `{"id": "pool", "capacity": {"cpu": 16}}`, string(got), header)
		assert.Equal(t, fromNodes, len(notes) > 0, header)
		_, err = input.Candidates(bytes.NewReader(got))
		assert.NoError(t, err)
	}
}

func TestAnSWFLogWithoutEstimatesKeepsItsJobs(t *testing.T) {
	got, notes, err := trace.SWF(strings.NewReader("; MaxProcs: 2\n"+swfJob("1", "3", "50", "-1")+swfJob("2", "4", "-1", "60")), trace.Requests)
	require.NoError(t, err)
	assert.JSONEq(t, `{"id": "1", "demand": {"cpu": 1}, "at": 3, "duration": 50}`, string(got))
	assert.Equal(t, []string{"no usable job has an estimate, so the jobs are kept without one", "left out 1 of 2 jobs: 1 without a run time"}, notes)
}

func TestAnSWFLogIsReadHoweverItWasSaved(t *testing.T) {
	crlf := strings.ReplaceAll(swfLog, "\n", "\r\n")
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(crlf)
	require.NoError(t, err)
	for name, text := range map[string]string{
		"a byte-order mark":    "\ufeff" + swfLog,
		"CRLF":                 crlf,
		"CR":                   strings.ReplaceAll(swfLog, "\n", "\r"),
		"UTF-16":               utf16,
		"tabs":                 strings.ReplaceAll(swfLog, " ", "\t"),
		"blank lines":          "\n" + swfLog + "\n \t\n\n",
		"no last line end":     strings.TrimSpace(swfLog),
		"a comment in Latin-1": "; Acknowledge: Ren\xe9\n" + swfLog,
	} {
		got, _, err := trace.SWF(strings.NewReader(text), trace.Requests)
		require.NoError(t, err, name)
		assert.Equal(t, strings.Fields(swfRequests), strings.Fields(string(got)), name)
	}
}

func TestABadSWFLogIsRefusedByLine(t *testing.T) {
	const header = "; MaxProcs: 2\n"
	job := swfJob("1", "0", "5", "9")
	var packed bytes.Buffer
	packer := gzip.NewWriter(&packed)
	_, err := io.WriteString(packer, swfLog)
	require.NoError(t, err)
	require.NoError(t, packer.Close())
	for text, want := range map[string]string{
		"":                               "line 1: it has no jobs",
		header:                           "line 1: it has no jobs",
		packed.String():                  "line 1: the file is compressed with gzip; unpack it",
		";\x00 \x00":                     "line 1: found bytes that are not UTF-8",
		job:                              "line 1: the header gives neither MaxProcs nor MaxNodes",
		";\n; MaxProcs: 1,024\n" + job:   `line 2: MaxProcs is "1,024"`,
		header + "; MaxProcs: 4\n" + job: `line 2: MaxProcs is "4" here, and "2" on line 1`,
		header + job + "\n" + job:        "line 4: the job number 1 is already on line 2",
		header + job + "2 0 5":           `line 3: want 18 fields split by spaces or tabs, or a comment that starts with ";", and found 3`,
		header + "0 " + job:              "and found 19",

		header + swfJob("1", "0", "1,5", "9"):  `line 2: the run time (field 4) is "1,5"`,
		header + swfJob("1", "0", "5", "NaN"):  `line 2: the requested time (field 9) is "NaN"`,
		header + swfJob("1", "5e12", "5", "9"): `line 2: the submit time (field 2) is "5e12"; want a number up to 4000000000`,
		header + swfJob("1", "-1", "5", "9"):   "line 2: the submit time (field 2) is -1",
		header + swfJob("1", "0", "0", "9"):    "line 2: no job can be replayed: 1 without a run time",
	} {
		_, _, err := trace.SWF(strings.NewReader(text), trace.Requests)
		assert.ErrorContains(t, err, want)
	}
}
