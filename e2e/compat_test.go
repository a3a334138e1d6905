//go:build compat

package e2e_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-scheduler/berth/internal/testkit/plugintest"
)

// A build is a source tree in which make build has run: a release's, or today's.
type build struct{ dir string }

var today = build{plugintest.Root()}

func (b build) path(parts ...string) string { return filepath.Join(b.dir, filepath.Join(parts...)) }
func (b build) binary() string              { return b.path("bin", "berth") }

func (b build) run(t testing.TB, args ...string) result {
	cmd := command(args...)
	cmd.Path = b.binary()
	return finish(t, cmd, "")
}

func (b build) succeed(t testing.TB, args ...string) string {
	t.Helper()
	r := b.run(t, args...)
	require.Zero(t, r.status, "%s %q: %s", b.binary(), args, r.stderr)
	return r.stdout
}

func (b build) serve(t testing.TB, dir string) *daemon { return serveWith(t, b.binary(), dir) }

// exec runs another program in the tree.
func (b build) exec(t testing.TB, program string, args ...string) string {
	t.Helper()
	cmd := exec.Command(program, args...)
	cmd.Dir = b.dir
	r := finish(t, cmd, "")
	require.Zero(t, r.status, "%s %q: %s", program, args, r.stderr)
	return r.stdout
}

func releaseCommits(t testing.TB) (commits []string) {
	list, err := os.ReadFile("releases.txt")
	require.NoError(t, err)
	for line := range strings.Lines(string(list)) {
		line, _, _ = strings.Cut(line, "#")
		commits = append(commits, strings.Fields(line)...)
	}
	require.NotEmpty(t, commits)
	return commits
}

// buildRelease builds a commit from git's history, unless an earlier run has.
func buildRelease(t testing.TB, commit string) build {
	b := build{today.path("bin", "releases", commit)}
	if _, err := os.Stat(b.path("built")); err == nil {
		return b
	}
	require.NoError(t, exec.Command("git", "cat-file", "-e", commit).Run(), "the history lacks the release %s; in a shallow clone, run git fetch --unshallow", commit)
	archive := filepath.Join(t.TempDir(), "release.tar")
	today.exec(t, "git", "archive", "--output", archive, commit)
	require.NoError(t, os.MkdirAll(b.dir, 0o700))
	b.exec(t, "tar", "-xf", archive)
	b.exec(t, "make", "build", "VERSION="+commit)
	write(t, b.dir, "built", nil)
	return b
}

func eachRelease(t *testing.T, check func(t *testing.T, released build)) {
	for _, commit := range releaseCommits(t) {
		t.Run(commit, func(t *testing.T) { check(t, buildRelease(t, commit)) })
	}
}

// leaves maps the path of each value in a stream of JSON to its text. An empty list or object counts as a value.
func leaves(t testing.TB, stream string) map[string]string {
	found := map[string]string{}
	var walk func(path string, value json.RawMessage)
	walk = func(path string, value json.RawMessage) {
		var object map[string]json.RawMessage
		var list []json.RawMessage
		switch {
		case json.Unmarshal(value, &object) == nil && len(object) > 0:
			for key, child := range object {
				walk(path+"."+key, child)
			}
		case json.Unmarshal(value, &list) == nil && len(list) > 0:
			found[path+".length"] = fmt.Sprint(len(list))
			for i, child := range list {
				walk(fmt.Sprintf("%s[%d]", path, i), child)
			}
		default:
			found[path] = string(value)
		}
	}
	for i, decoder := 0, json.NewDecoder(strings.NewReader(stream)); decoder.More(); i++ {
		var value json.RawMessage
		require.NoError(t, decoder.Decode(&value), stream)
		walk(fmt.Sprint(i), value)
	}
	return found
}

// assertKept wants every field of the release's JSON in today's, which may have more.
// The values must be equal too, except under the keys that are named as varying.
func assertKept(t testing.TB, what, released, current string, varying ...string) {
	t.Helper()
	want, got := leaves(t, released), leaves(t, current)
	require.NotEmpty(t, want, what)
	var differences []string
	for _, path := range slices.Sorted(maps.Keys(want)) {
		value, present := got[path]
		if varies := slices.Contains(varying, path[strings.LastIndex(path, ".")+1:]); !present {
			differences = append(differences, path+" is gone")
		} else if !varies && value != want[path] {
			differences = append(differences, fmt.Sprintf("%s was %s, and is %s", path, want[path], value))
		}
	}
	assert.Empty(t, differences[:min(len(differences), 10)], what)
}

// assertNoneGone wants each of the release's names among today's.
func assertNoneGone(t testing.TB, what string, released, current []string) {
	t.Helper()
	require.NotEmpty(t, released, what)
	gone := slices.DeleteFunc(slices.Clone(released), func(name string) bool { return slices.Contains(current, name) })
	assert.Empty(t, gone, "%s that the release had are gone", what)
}
