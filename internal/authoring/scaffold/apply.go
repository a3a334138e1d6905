package scaffold

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
)

// backupFolder is where a plugin's folder keeps the edited files that updates have replaced. Its
// name starts with a dot, so Go doesn't take them for packages.
const backupFolder = ".berth-backup"

// A swap changes a plugin's folder by renames alone, so that it can be undone, and so that no
// file is ever half written. An edited file goes straight to the backup, and never through the
// scratch folder, which is deleted.
type swap struct {
	dir, scratch string
	backup       string // empty until an edited file needs it
	done         []rename
}

type rename struct{ from, to string }

// apply carries out an update, and returns the folder to which it moved the edited files.
func apply(dir string, u Update, files map[string][]byte) (backup string, err error) {
	scratch, err := os.MkdirTemp(dir, ".berth-update-")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(scratch)
	for _, name := range slices.Concat(u.Added, u.Changed) {
		if err := create(filepath.Join(scratch, "new", name), files[name]); err != nil {
			return "", err
		}
	}
	// The checksums go last. If the process is killed before that, the next update still knows
	// the older SDK's files, and finishes the job.
	names := slices.Concat(u.Removed, u.Added, u.Changed)
	if i := slices.Index(names, checksumFile); i >= 0 {
		names = append(slices.Delete(names, i, i+1), checksumFile)
	}
	s := swap{dir: dir, scratch: scratch}
	for _, name := range names {
		if err := s.replace(name, u); err != nil {
			return "", errors.Join(err, s.undo())
		}
	}
	for _, name := range u.Removed {
		s.removeEmptyFolders(filepath.Join(dir, name))
	}
	return s.backup, nil
}

func (s *swap) replace(name string, u Update) (err error) {
	file, old := filepath.Join(s.dir, name), filepath.Join(s.scratch, "old", name)
	if slices.Contains(u.Edited, name) {
		if old, err = s.backupPath(name); err != nil {
			return err
		}
	}
	if !slices.Contains(u.Added, name) {
		err = s.move(file, old)
	}
	if err != nil || slices.Contains(u.Removed, name) {
		return err
	}
	return s.move(filepath.Join(s.scratch, "new", name), file)
}

// backupPath gives each update a folder of its own, numbered one higher than any before it.
func (s *swap) backupPath(name string) (string, error) {
	if s.backup == "" {
		backups := filepath.Join(s.dir, backupFolder)
		entries, err := os.ReadDir(backups)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return "", fmt.Errorf("keeping your version of %s: %w", name, err)
		}
		latest := 0
		for _, entry := range entries {
			if number, err := strconv.Atoi(entry.Name()); err == nil {
				latest = max(latest, number)
			}
		}
		s.backup = filepath.Join(backups, strconv.Itoa(latest+1))
	}
	return filepath.Join(s.backup, name), nil
}

func (s *swap) move(from, to string) error {
	// A rename would overwrite it. On macOS, it may be an author's file whose name differs in case.
	if _, err := os.Lstat(to); err == nil {
		return fmt.Errorf("%s is in the way; move it away, and run this again", to)
	}
	if err := os.MkdirAll(filepath.Dir(to), 0o777); err != nil {
		return err
	}
	if err := os.Rename(from, to); err != nil {
		return err
	}
	s.done = append(s.done, rename{from, to})
	return nil
}

func (s *swap) undo() (failures error) {
	for _, r := range slices.Backward(s.done) {
		if err := os.Rename(r.to, r.from); err != nil {
			failures = errors.Join(failures, fmt.Errorf("a change could not be undone, so run the update again: %w", err))
		}
	}
	// Only now, because the renames above need their folders.
	for _, r := range s.done {
		s.removeEmptyFolders(r.to)
	}
	return failures
}

// removeEmptyFolders removes the folders that a file has left empty, up to the plugin's own.
func (s *swap) removeEmptyFolders(file string) {
	for folder := filepath.Dir(file); folder != filepath.Clean(s.dir); folder = filepath.Dir(folder) {
		if info, err := os.Lstat(folder); err != nil || !info.IsDir() || os.Remove(folder) != nil {
			return
		}
	}
}
