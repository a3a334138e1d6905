package main

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

func runJobs(t *testing.T, jobs string) error {
	path := filepath.Join(t.TempDir(), "jobs.jsonl")
	require.NoError(t, os.WriteFile(path, []byte(jobs), 0o600))
	return run(t.Context(), "berth.toml", path)
}

func TestAPreemptedCommandIsStoppedAndRunsAgain(t *testing.T) {
	notes := filepath.Join(t.TempDir(), "notes")
	// The victim runs until it is stopped, unless the urgent job has run.
	victim := `trap 'echo stopped >> "$0"; exit 1' TERM; echo started >> "$0"; until grep -q urgent "$0"; do sleep 0.05; done`
	require.NoError(t, runJobs(t, fmt.Sprintf(`
		{"id": "victim", "demand": {"slots": 2}, "command": ["sh", "-c", %q, %q]}
		{"id": "urgent", "demand": {"slots": 1}, "priority": 1, "after": "2s", "command": ["sh", "-c", "echo urgent >> \"$0\"", %[2]q]}`, victim, notes)))
	written, err := os.ReadFile(notes)
	require.NoError(t, err)
	require.Equal(t, "started\nstopped\nurgent\nstarted\n", string(written))
}

func TestAJobThatCanNeverRunEndsTheRun(t *testing.T) {
	require.ErrorContains(t, runJobs(t, `{"id": "huge", "demand": {"slots": 3}, "command": ["true"]}`), "huge: 0 of 1 candidates fit")
}

func TestAFailedJobFailsTheRun(t *testing.T) {
	require.ErrorContains(t, runJobs(t, `{"id": "a", "command": ["false"]} {"id": "b", "command": ["true"]}`), "1 of 2 jobs failed")
}

func TestTheSampleJobsAreSound(t *testing.T) {
	jobs, err := readJobs("jobs.jsonl")
	require.NoError(t, err)
	require.Len(t, jobs, 3)
}
