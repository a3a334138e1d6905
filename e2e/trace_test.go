package e2e_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestTraceImportPrintsOnePartAndKeepsNotesOutOfIt(t *testing.T) {
	const log = "; MaxProcs: 4\n1 0 0 30 2 -1 -1 2 60 -1 1 -1 -1 -1 -1 -1 -1 -1\n2 5 0 0 2 -1 -1 2 60 -1 5 -1 -1 -1 -1 -1 -1 -1\n"
	imported := func(flags string) result { return run(t, log, strings.Fields("trace import - "+flags)...) }
	assert.Equal(t, result{stdout: `{"id":"pool","capacity":{"cpu":4}}` + "\n"}, imported("--format swf --part candidates"))
	assert.Equal(t, result{
		stdout: `{"id":"1","demand":{"cpu":2},"estimate":"1m0s","at":0,"duration":30}` + "\n",
		stderr: "berth: left out 1 of 2 jobs: 1 without a run time\n",
	}, imported("--format swf --part requests"))
	assert.Contains(t, imported("--format swf --part requests --times").stderr, "--times has no effect")

	for flags, want := range map[string]string{
		"--part requests":                     "want --format alibaba-gpu-2023 or --format swf",
		"--format swf":                        "choose one with --part candidates or --part requests",
		"--format swf --part jobs":            `--part is "jobs"; want candidates or requests`,
		"--format swf --part requests second": "want one file, and got 2",
	} {
		r := imported(flags)
		assert.Equal(t, result{stderr: r.stderr, status: 2}, r)
		assert.Contains(t, r.stderr, want)
	}
}
