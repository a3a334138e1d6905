package store

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// replaceFile replaces a file atomically. It calls write to create and sync a temporary file,
// and then renames that file to path. A crash leaves either the old file or the complete new
// one.
func replaceFile(path string, write func(tempPath string) error) error {
	// Replace a symbolic link's target and not the link, so that the state stays on the disk
	// that the operator chose.
	path, err := followLinks(path)
	if err != nil {
		return err
	}
	tempPath := path + ".new"
	if err := os.Remove(tempPath); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := write(tempPath); err != nil {
		_ = os.Remove(tempPath) // it may not exist, and the next attempt removes it too
		return err
	}
	if err := os.Rename(tempPath, path); err != nil {
		return err
	}
	return syncFolder(filepath.Dir(path))
}

// followLinks returns the file that a path leads to. That file need not exist, but its folder must.
func followLinks(path string) (string, error) {
	if resolved, err := filepath.EvalSymlinks(path); !errors.Is(err, fs.ErrNotExist) {
		return resolved, err
	}
	folder, err := filepath.EvalSymlinks(filepath.Dir(path))
	if err != nil {
		return "", fmt.Errorf("it links to %s, whose folder is missing; is that disk mounted?", path)
	}
	target, err := os.Readlink(path)
	if errors.Is(err, fs.ErrNotExist) {
		return path, nil
	} else if err != nil {
		return "", err
	}
	if !filepath.IsAbs(target) {
		target = filepath.Join(folder, target)
	}
	return followLinks(target)
}

// copyFile returns once the copy is durable.
func copyFile(from, to string) error {
	file, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	return errors.Join(copyFileTo(from, file), file.Sync(), file.Close())
}

func copyFileTo(path string, to io.Writer) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	_, err = io.Copy(to, file)
	return err
}

// syncFolder syncs a folder, so that a file that was just created or renamed in it survives a
// crash.
func syncFolder(dir string) error {
	folder, err := os.Open(dir)
	if errors.Is(err, os.ErrPermission) { // the parent of the state folder need not be readable
		return nil
	} else if err != nil {
		return err
	}
	return errors.Join(folder.Sync(), folder.Close())
}
