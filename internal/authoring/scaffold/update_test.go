package scaffold_test

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-scheduler/berth/internal/authoring/scaffold"
)

// sdkFile names one file of the SDK in each language.
var sdkFile = map[string]string{"go": "berth-sdk/sdk/batch.go", "rust": "berth-sdk/src/lib.rs", "c": "berth.h"}

func newPlugin(t *testing.T, language string) string {
	dir := filepath.Join(t.TempDir(), "my [plugins]", "mine")
	_, err := scaffold.New(dir, language, "scorer")
	require.NoError(t, err)
	return dir
}

func write(t *testing.T, dir, name, content string) {
	require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o700))
	require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
}

// contents maps the name of each regular file under dir to its text.
func contents(t *testing.T, dir string) map[string]string {
	files := map[string]string{}
	require.NoError(t, fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		text, err := os.ReadFile(filepath.Join(dir, name))
		files[name] = string(text)
		return err
	}))
	return files
}

func withoutBackups(files map[string]string) map[string]string {
	maps.DeleteFunc(files, func(name, _ string) bool { return strings.HasPrefix(name, ".berth-backup/") })
	return files
}

func update(t *testing.T, dir string) scaffold.Update {
	sdk, err := scaffold.FindSDK(t.Context(), dir)
	require.NoError(t, err)
	u, err := sdk.Update()
	require.NoError(t, err)
	return u
}

// age makes files part of an older SDK: it writes them, and records that Berth did.
func age(t *testing.T, dir string, files map[string]string) {
	checksums := contents(t, dir)["berth-sdk.sum"]
	for name, text := range files {
		write(t, dir, name, text)
		checksums = regexp.MustCompile(`(?m)^\w+  `+regexp.QuoteMeta(name)+`\n`).ReplaceAllString(checksums, "")
		checksums += fmt.Sprintf("%x  %s\n", sha256.Sum256([]byte(text)), name)
	}
	write(t, dir, "berth-sdk.sum", checksums)
}

func failedUpdate(t *testing.T, dir string) error {
	sdk, err := scaffold.FindSDK(t.Context(), dir)
	require.NoError(t, err)
	before := contents(t, dir)
	_, err = sdk.Update()
	assert.Equal(t, before, contents(t, dir), "a failed update changes nothing")
	return err
}

func TestAnOlderSDKIsReplacedOnceAndNeedsNoBackup(t *testing.T) {
	for language, file := range sdkFile {
		t.Run(language, func(t *testing.T) {
			dir := newPlugin(t, language)
			write(t, dir, "README.md", "my own\r\n")
			write(t, dir, "berth-sdk-notes/todo", "my own")
			want := contents(t, dir)
			age(t, dir, map[string]string{file: "older\n"})

			assert.Equal(t, scaffold.Update{Changed: []string{"berth-sdk.sum", file}}, update(t, dir))
			assert.Equal(t, want, contents(t, dir))
			assert.Zero(t, update(t, dir))
			assert.Equal(t, want, contents(t, dir))
		})
	}
}

func TestEachEditOfTheSDKIsNamedAndKept(t *testing.T) {
	for language, file := range sdkFile {
		t.Run(language, func(t *testing.T) {
			dir := newPlugin(t, language)
			want := contents(t, dir)
			for _, edit := range []string{"first edit", "second edit"} {
				write(t, dir, file, edit)
				assert.Equal(t, []string{file}, update(t, dir).Edited)
				assert.Equal(t, want, withoutBackups(contents(t, dir)))
			}
			after := contents(t, dir)
			assert.Equal(t, "first edit", after[".berth-backup/1/"+file])
			assert.Equal(t, "second edit", after[".berth-backup/2/"+file])
		})
	}
}

func TestWhatTheSDKDroppedGoesAndWhatTheAuthorAddedStays(t *testing.T) {
	dir := newPlugin(t, "go")
	for _, name := range []string{"berth-sdk/sdk/mine.go", "berth-sdk/mine/a.go", "berth-sdk/shared/mine.go"} {
		write(t, dir, name, "my own")
	}
	want := contents(t, dir)
	require.NoError(t, os.Symlink("nowhere", filepath.Join(dir, "berth-sdk/link")))
	age(t, dir, map[string]string{"berth-sdk/gone/deep/old.go": "older", "berth-sdk/shared/old.go": "older", "berth-sdk/sdk/old.go": "older"})
	write(t, dir, "berth-sdk/sdk/old.go", "my edit")

	u := update(t, dir)
	assert.Equal(t, scaffold.Update{
		Changed: []string{"berth-sdk.sum"},
		Removed: []string{"berth-sdk/gone/deep/old.go", "berth-sdk/sdk/old.go", "berth-sdk/shared/old.go"},
		Edited:  []string{"berth-sdk/sdk/old.go"},
		Backup:  filepath.Join(dir, ".berth-backup", "1"),
		Own:     []string{"berth-sdk/link", "berth-sdk/mine/", "berth-sdk/sdk/mine.go", "berth-sdk/shared/mine.go"},
	}, u)
	assert.Equal(t, want, withoutBackups(contents(t, dir)))
	assert.Equal(t, map[string]string{"berth-sdk/sdk/old.go": "my edit"}, contents(t, u.Backup))
	assert.NoDirExists(t, filepath.Join(dir, "berth-sdk/gone"))
	assert.FileExists(t, filepath.Join(dir, "berth-sdk/link"))
	assert.True(t, update(t, dir).IsEmpty())
}

func TestWithoutUsableChecksumsAFileThatDiffersIsKept(t *testing.T) {
	dir := newPlugin(t, "c")
	write(t, dir, "berth.h", "of unknown origin")
	require.NoError(t, os.Remove(filepath.Join(dir, "berth-sdk.sum")))
	assert.Equal(t, map[string]string{"berth.h": "of unknown origin"}, contents(t, update(t, dir).Backup))

	write(t, dir, "berth.h", "my edit")
	write(t, dir, "berth-sdk.sum", "my notes")
	assert.Equal(t, map[string]string{"berth.h": "my edit", "berth-sdk.sum": "my notes"}, contents(t, update(t, dir).Backup))
}

func TestChecksumsCannotRemoveAFileOutsideTheCopy(t *testing.T) {
	dir := newPlugin(t, "rust")
	age(t, dir, map[string]string{"src/lib.rs": "my own", "../beside": "my own"})
	assert.Empty(t, update(t, dir).Removed)
	assert.FileExists(t, filepath.Join(dir, "src/lib.rs"))
	assert.FileExists(t, filepath.Join(dir, "../beside"))
}

func TestWindowsLineEndsAreNoEdit(t *testing.T) {
	checkOut := func(dir string) {
		for name, text := range contents(t, dir) {
			write(t, dir, name, strings.ReplaceAll(text, "\n", "\r\n"))
		}
	}
	for language, file := range sdkFile {
		current, older := newPlugin(t, language), newPlugin(t, language)
		age(t, older, map[string]string{file: "older\n"})
		checkOut(current)
		checkOut(older)
		before := contents(t, current)
		assert.Zero(t, update(t, current), language)
		assert.Equal(t, before, contents(t, current), language)
		assert.Equal(t, scaffold.Update{Changed: []string{"berth-sdk.sum", file}}, update(t, older), language)
	}
}

func TestAMissingCopyIsRestored(t *testing.T) {
	for language, file := range sdkFile {
		dir := newPlugin(t, language)
		want := contents(t, dir)
		name, _, _ := strings.Cut(file, "/")
		require.NoError(t, os.RemoveAll(filepath.Join(dir, name)))
		assert.Contains(t, update(t, dir).Added, file)
		assert.Equal(t, want, contents(t, dir), language)
	}
}

func TestAnUpdateThatWasKilledHalfwayIsFinishedByTheNext(t *testing.T) {
	dir := newPlugin(t, "go")
	want := contents(t, dir)
	const replaced, movedAway, notReached = "berth-sdk/LICENSE", "berth-sdk/go.mod", "berth-sdk/sdk/batch.go"
	age(t, dir, map[string]string{replaced: "older", movedAway: "older", notReached: "older"})
	write(t, dir, replaced, want[replaced])
	require.NoError(t, os.Remove(filepath.Join(dir, movedAway)))

	assert.Equal(t, scaffold.Update{Added: []string{movedAway}, Changed: []string{"berth-sdk.sum", notReached}}, update(t, dir))
	assert.Equal(t, want, contents(t, dir))
}

func TestAnUpdateThatFailsHalfwayIsUndone(t *testing.T) {
	dir := newPlugin(t, "go")
	// An update gets to the edited file after it has removed, added and changed others.
	age(t, dir, map[string]string{"berth-sdk/gone/old.go": "older", "berth-sdk/LICENSE": "older"})
	require.NoError(t, os.RemoveAll(filepath.Join(dir, "berth-sdk/sdk/vec")))
	write(t, dir, sdkFile["go"], "my edit")
	write(t, dir, ".berth-backup", "a file is in the way")
	assert.ErrorContains(t, failedUpdate(t, dir), "keeping your version of "+sdkFile["go"])
	assert.NoDirExists(t, filepath.Join(dir, "berth-sdk/sdk/vec"))
}

func TestNothingIsWrittenThroughALinkOrOverTheWrongKindOfFile(t *testing.T) {
	for _, name := range []string{"berth-sdk/src", "berth-sdk/src/lib.rs", "berth-sdk.sum"} {
		dir := newPlugin(t, "rust")
		write(t, dir, sdkFile["rust"], "my edit")
		path, shared := filepath.Join(dir, name), filepath.Join(dir, "shared")
		require.NoError(t, os.Rename(path, shared))
		require.NoError(t, os.Symlink(shared, path))
		assert.ErrorContains(t, failedUpdate(t, dir), name+" is a link to "+shared)

		require.NoError(t, os.Remove(path))
		if name == "berth-sdk/src" {
			write(t, dir, name, "my own")
		} else {
			write(t, path, "notes", "my own")
		}
		assert.ErrorContains(t, failedUpdate(t, dir), name+" is not a ")
	}
}

func TestAPluginThatUsesNoCopyIsExplained(t *testing.T) {
	const module = "module mine\nrequire github.com/berth-scheduler/berth v0.1.0\n"
	for _, c := range []struct{ language, file, text, want string }{
		{"go", "go.mod", module + "replace (\n\tgithub.com/berth-scheduler/berth => ../berth\n)\n", "go.mod takes the SDK from ../berth; update that instead"},
		{"go", "go.mod", module + "// replace github.com/berth-scheduler/berth => ./berth-sdk\n", "update it with go get"},
		{"go", "go.mod", "module mine\n", "want a folder that berth plugin new made"},
		{"go", "go.mod", "modul mine\n", "unknown directive: modul"},
		{"go", "berth-sdk/.git/HEAD", "", "berth-sdk is a git checkout"},
		{"rust", "Cargo.toml", "[dependencies.berth]\npath = '../berth/sdk/rust'", "Cargo.toml takes the SDK from ../berth/sdk/rust"},
		{"rust", "Cargo.toml", "[dependencies]\nberth = '1'", "gives no path for berth"},
		{"rust", "Cargo.toml", "[dependencies]\nother = '1'", "has no dependency named berth"},
		{"rust", "Cargo.toml", "[dependencies", "Cargo.toml: toml:"},
		{"c", "plugin.c", `#include "../berth/sdk/c/berth.h"`, `none of its files has #include "berth.h"`},
		{"c", "main.go", "package main", "it has no go.mod"},
	} {
		dir := newPlugin(t, c.language)
		write(t, dir, c.file, c.text)
		_, err := scaffold.FindSDK(t.Context(), dir)
		assert.ErrorContains(t, err, c.want)
	}
}

func TestALinkedSDKIsExplained(t *testing.T) {
	for language, file := range sdkFile {
		dir := newPlugin(t, language)
		name, _, _ := strings.Cut(file, "/")
		require.NoError(t, os.Rename(filepath.Join(dir, name), filepath.Join(dir, "..", "shared")))
		require.NoError(t, os.Symlink("../elsewhere", filepath.Join(dir, name)))
		_, err := scaffold.FindSDK(t.Context(), dir)
		assert.ErrorContains(t, err, name+" is a link to ../elsewhere")
	}
}
